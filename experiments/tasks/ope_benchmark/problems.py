"""What is simulated for a task: its agent, the true values of its targets, and its logs."""

from __future__ import annotations

import dataclasses
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from dm_env import specs

import acme_ext
from acme_ext._utils import files
from acme_ext.environments import make_environment
from acme_ext.errors import InputError
from tasks.ope_benchmark import catalogue
from tasks.ope_benchmark.catalogue import Task

LOGS = ("near_policy", "pure_offline")

TUNING = -1
"""Stands for the seed of the log on which estimators are tuned, and which is scored nowhere."""

_STAGES = 4  # Of the run whose history is the pure offline log.
_NEGLIGIBLE_WEIGHT = 1e-3


@dataclasses.dataclass(frozen=True)
class Problem:
    """One task's files, all in `folder`. `seed` decides its agent and its true values."""

    task: Task
    folder: Path
    seed: int

    @property
    def targets(self) -> list[str]:
        """Their names."""
        return [*(f"agent_{noise:g}" for noise in self.task.target_noises), *self.task.targets]

    @classmethod
    def kept_in(cls, folder: Path, task: Task) -> Problem:
        """Takes the sizes and the seed with which the folder was made, if it has been."""
        kept = _read(folder / "task.json", {"seed": 0})
        sizes = {name: kept[name] for name in ("steps", "episodes", "truth_episodes") if name in kept}
        return cls(dataclasses.replace(task, **sizes), folder, kept["seed"])

    def claim(self) -> None:
        """Refuses a folder whose files were made in another way, since they would be reused. Targets may be added."""
        task, path = self.task, self.folder / "task.json"
        settings = {name: value for name, value in vars(task).items() if name not in ("targets", "target_noises")}
        settings |= {"seed": self.seed} | {f"target {name}": spec for name, spec in task.targets.items()}
        sources = {"env": task.env, "policy": task.policy, **task.targets}
        settings |= {f"file of {name}": catalogue.digest(spec) for name, spec in sources.items()}
        kept = _read(path, {})
        changed = {name: kept[name] for name in settings if kept.get(name, settings[name]) != settings[name]}
        if edited := [name for name in changed if name.startswith("file of")]:
            raise InputError(f"The {edited[0]} has changed since {self.folder} was made from it. Give another folder.")
        if changed:
            raise InputError(f"{self.folder} holds a benchmark with {changed}. Give that, or another folder.")
        files.write_json(path, kept | settings)

    def train(self, logs: list[str]) -> None:
        """Trains the agent and, for a pure offline log, another run whose policies are kept as it goes."""
        task = self.task
        if task.algorithm is None or task.steps is None:
            if "pure_offline" in logs:
                raise InputError(f"{self.folder.name} has no algorithm, whose training a pure_offline log would hold.")
            return
        runs = {self.folder / "target": (task.steps, self.seed)}
        if "pure_offline" in logs:
            runs |= {out: (task.steps * stage // _STAGES, self.seed + 1) for stage, out in enumerate(self._history, 1)}
        for out, (steps, seed) in runs.items():
            if not (out / "results.json").exists():
                acme_ext.train(task.algorithm, env=task.env, steps=steps, seed=seed, out=out)

    def truth(self, noise: float, target: str) -> dict[str, Any]:
        """Returns the `value` and the `interval` of a target, or of `uniform`, by rollouts of all that counts."""
        task, path = self.task, self.folder / f"noise={noise:g}" / "truths" / f"{target}.json"
        if not path.exists():
            steps = math.ceil(math.log(_NEGLIGIBLE_WEIGHT) / math.log(task.discount)) if task.discount else 1
            policy, exploration = self._parts(target)
            found = acme_ext.rollout(
                task.env,
                policy,
                episodes=max(2, task.truth_episodes // (5 if target == "uniform" else 1)),
                discount=task.discount,
                seed=self.seed + 100,
                action_noise=noise,
                exploration=exploration,
                time_limit=steps,
            )
            files.write_json(path, {"value": found.value, "interval": found.interval})
        return json.loads(path.read_text())

    def scale(self) -> float:
        """Returns the unit of errors: what the agent gains over uniform actions, with no noise of either kind."""
        return abs(self.truth(0, "agent_0")["value"] - self.truth(0, "uniform")["value"]) or 1.0

    def log(self, noise: float, kind: str, seed: int) -> acme_ext.Dataset:
        """Returns one of the `LOGS`."""
        task, folder = self.task, self.place(noise, kind, seed) / "log"
        loggers = [self._agent] if kind == "near_policy" else self._history
        for number, logger in enumerate(loggers):
            if not (path := folder / f"{number}.parquet").exists():
                acme_ext.rollout(
                    task.env,
                    logger,
                    episodes=math.ceil(task.episodes / len(loggers)),
                    discount=task.discount,
                    seed=200 + _STAGES * seed + number,
                    save=path,
                    action_noise=noise,
                    exploration=task.logging_noise,
                )
        return acme_ext.load_dataset(folder)

    def place(self, noise: float, kind: str, seed: int) -> Path:
        """Returns the folder of a log, and of what is found from it."""
        return self.folder / f"noise={noise:g}" / kind / ("tuning" if seed == TUNING else f"seed={seed}")

    def policy(self, target: str) -> Any:
        """Returns a target with its noise, as `rollout`'s exploration adds it."""
        spec, noise = self._parts(target)
        if not noise:
            return spec
        with make_environment(self.task.env) as environment:
            actions = environment.action_spec()
        policy = acme_ext.load_policy(spec)
        if isinstance(actions, specs.DiscreteArray):
            return lambda states: (1 - noise) * policy.distribution(states, actions) + noise / actions.num_values

        def act(observations: Any, rng: np.random.Generator) -> np.ndarray:
            drawn = rng.normal(policy(observations, rng), noise * (actions.maximum - actions.minimum) / 2)
            return drawn.clip(actions.minimum, actions.maximum)

        return act

    def _parts(self, target: str) -> tuple[str | Path, float]:
        """Returns a target's policy and its noise."""
        if target == "uniform" or target in self.task.targets:
            return self.task.targets.get(target, target), 0.0
        return self._agent, float(target.removeprefix("agent_"))

    @property
    def _agent(self) -> str | Path:
        return self.task.policy or self.folder / "target"

    @property
    def _history(self) -> list[Path]:
        return [self.folder / "history" / str(stage) for stage in range(1, _STAGES + 1)]


def _read(path: Path, default: dict[str, Any]) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else default
