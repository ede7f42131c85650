"""Database tuning as in CDBTune (Zhang et al. 2019): the state is the server's counters, and the action its knobs."""

from __future__ import annotations

import csv
import dataclasses
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dm_env
import numpy as np
from dm_env import specs

from acme_ext._utils import files
from acme_ext.errors import InputError, check_count
from tasks.postgres import COUNTERS, Cluster, Measurement, ServerError, Settings

PENALTY = -100.0
"""The reward of a setting with which the server fails. Twice the latency at half the throughput gets about -4."""


@dataclasses.dataclass(frozen=True)
class Knob:
    """A setting whose range is spread over [0, 1] on a logarithmic scale."""

    name: str
    low: float
    high: float
    unit: str = ""
    decimals: int = 0

    def value(self, position: float) -> str:
        return f"{self.low * (self.high / self.low) ** position:.{self.decimals}f}{self.unit}"


def safe_knobs(memory: int, clients: int) -> tuple[Knob, ...]:
    """Returns knobs that take under half of `memory` bytes at their highest. None of them can lose a commit."""
    megabytes = memory // 2**20
    return (
        Knob("shared_buffers", 16, max(16, megabytes // 4), "MB"),
        Knob("work_mem", 64, max(64, memory // 2**10 // (8 * clients)), "kB"),
        Knob("wal_buffers", 64, min(64, max(1, megabytes // 32)) * 1024, "kB"),
        Knob("effective_cache_size", 16, max(16, megabytes * 3 // 4), "MB"),  # A hint, which takes no memory.
        Knob("max_wal_size", 32, 2048, "MB"),
        Knob("checkpoint_completion_target", 0.1, 0.9, decimals=2),
        Knob("bgwriter_delay", 10, 1000, "ms"),
        Knob("bgwriter_lru_maxpages", 10, 1000),
        Knob("random_page_cost", 1, 8, decimals=2),
    )


def machine_memory() -> int:
    """Returns the bytes of physical memory, or the container's limit if that is lower."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")):
        if file.is_file() and (limit := file.read_text().strip()).isdigit():
            limits.append(int(limit))
    return min(limits)


def reward(first: Measurement, previous: Measurement, now: Measurement) -> float:
    """Returns CDBTune's reward, in which throughput counts 0.4 and latency 0.6."""
    throughput = _score(now.throughput / first.throughput - 1, now.throughput / previous.throughput - 1)
    latency = _score(1 - now.latency / first.latency, 1 - now.latency / previous.latency)
    return 0.4 * throughput + 0.6 * latency


def _score(d0: float, dt: float) -> float:
    """Scores the relative gains over the first measurement and over the previous one."""
    if d0 > 0:
        return 0.0 if dt < 0 else ((1 + d0) ** 2 - 1) * abs(1 + dt)
    return -((1 - d0) ** 2 - 1) * abs(1 - dt)


@dataclasses.dataclass(frozen=True)
class Trial:
    """A setting that was tried, with its measurement or else the reason why the server failed."""

    settings: Settings
    reward: float
    measurement: Measurement | None
    failure: str = ""

    def __str__(self) -> str:
        if self.measurement is None:
            return f"reward {self.reward:+.2f}, back to the last good setting. {self.failure}"
        return f"reward {self.reward:+.2f}, {self.measurement.throughput:.0f} tps, {self.measurement.latency:.2f} ms"


class DatabaseTuning(dm_env.Environment):
    """An episode measures the default settings, and then one setting a step until it is truncated.

    The observation is log(1 + x) of each counter's rise in a second.

    Args:
      cluster: Where the settings are measured.
      log: A new CSV file that `acme-ext train` reads. It is rewritten after each trial, so an interruption loses none.
      seconds: The length of a measurement.
      episode_length: Trials in an episode.
      knobs: By default, `safe_knobs` for this machine.

    Attributes:
      trials: All trials so far.
    """

    def __init__(
        self,
        cluster: Cluster,
        log: files.PathLike,
        *,
        seconds: int = 3,
        episode_length: int = 10,
        knobs: Sequence[Knob] | None = None,
    ) -> None:
        if os.path.lexists(log):
            raise InputError(f"{log} already exists. Move it, or choose another place for the trials.")
        self.knobs = safe_knobs(machine_memory(), cluster.clients) if knobs is None else tuple(knobs)
        self.trials: list[Trial] = []
        self._cluster, self._log, self._seconds = cluster, log, check_count("seconds", seconds)
        self._episode_length = check_count("episode_length", episode_length)
        self._episode, self._step = -1, episode_length
        self._rows: list[dict[str, Any]] = []

    def observation_spec(self) -> specs.Array:
        return specs.Array((len(COUNTERS),), np.float32)

    def action_spec(self) -> specs.BoundedArray:
        return specs.BoundedArray((len(self.knobs),), np.float32, 0, 1)

    def reset(self) -> dm_env.TimeStep:
        self._last_good: Settings = {}
        self._first = self._previous = self._cluster.measure({}, self._seconds)
        self._episode, self._step = self._episode + 1, 0
        return dm_env.restart(_observe(self._first))

    def step(self, action: np.ndarray) -> dm_env.TimeStep:
        if self._step == self._episode_length:
            return self.reset()
        action = np.asarray(action, np.float32)
        if action.shape != (len(self.knobs),) or not np.all((action >= 0) & (action <= 1)):
            raise InputError(f"The action is {action}. Give {len(self.knobs)} numbers from 0 to 1.")
        settings = {knob.name: knob.value(float(position)) for knob, position in zip(self.knobs, action, strict=True)}
        try:
            now = self._cluster.measure(settings, self._seconds)
            trial, self._last_good = Trial(settings, reward(self._first, self._previous, now), now), settings
        except ServerError as error:
            now = self._cluster.measure(self._last_good, self._seconds)  # If this fails too, no knob is to blame.
            trial = Trial(settings, PENALTY, None, str(error))
        self._record(action, trial, now)
        self._previous, self._step = now, self._step + 1
        timestep = dm_env.truncation if self._step == self._episode_length else dm_env.transition
        return timestep(trial.reward, _observe(now))

    def best_settings(self) -> Settings:
        """Returns the settings with the highest throughput. That was partly luck, so measure them afresh."""
        measured = [(trial.measurement.throughput, trial.settings) for trial in self.trials if trial.measurement]
        if not measured:
            raise ServerError("The server ran with none of the settings that were tried. Narrow the knobs' ranges.")
        return max(measured, key=lambda pair: pair[0])[1]

    def _record(self, action: np.ndarray, trial: Trial, now: Measurement) -> None:
        self.trials.append(trial)
        self._rows.append(
            {
                "episode": self._episode,
                "step": self._step,
                **{f"obs_{name}": x for name, x in zip(COUNTERS, _observe(self._previous), strict=True)},
                **{f"action_{index}": x for index, x in enumerate(action)},
                "reward": trial.reward,
                "terminated": 0,
                **{f"next_obs_{name}": x for name, x in zip(COUNTERS, _observe(now), strict=True)},
                "throughput": trial.measurement and trial.measurement.throughput,
                "latency_ms": trial.measurement and trial.measurement.latency,
                **trial.settings,
            }
        )
        text = io.StringIO()
        writer = csv.DictWriter(text, [*self._rows[0], "truncated"])
        writer.writeheader()
        for row, following in zip(self._rows, [*self._rows[1:], None], strict=True):
            is_last = following is None or following["episode"] != row["episode"]
            writer.writerow({**row, "truncated": int(is_last)})
        files.write_text(self._log, text.getvalue())


def _observe(measurement: Measurement) -> np.ndarray:
    return np.log1p(measurement.counters).astype(np.float32)
