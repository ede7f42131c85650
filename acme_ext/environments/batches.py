"""Several environments that take each step together: copies that we make, or the rows of a vector environment."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import dm_env
import numpy as np

from acme_ext._utils import watchdog
from acme_ext.environments import simulators
from acme_ext.environments.environment import Environment
from acme_ext.environments.loading import EnvironmentSource, environment_factory
from acme_ext.errors import InputError, check_count

_MOST_COPIES = 50


class Batch:
    """Steps its environments one after another.

    Attributes:
      environments: They are alike, and independent of each other.
    """

    def __init__(self, environments: Sequence[Environment]) -> None:
        self.environments = environments

    def reset(self, seeds: Sequence[int]) -> list[Any]:
        """Starts an episode in each of the first environments, one for each seed. Returns their observations."""
        observations = []
        for environment, seed in zip(self.environments, seeds, strict=False):
            watchdog.expect("reset")
            environment.seed(seed)
            observations.append(environment.reset().observation)
        return observations

    def step(self, actions: np.ndarray, rows: Sequence[int]) -> list[dm_env.TimeStep]:
        """Takes the actions in those rows whose episodes are still going."""
        timesteps = []
        for row in rows:
            watchdog.expect("step")
            timesteps.append(self.environments[row].step(actions[row]))
        return timesteps


class _Row(simulators.Simulator):
    """Describes one row of a vector environment, which `_VectorBatch` resets and steps."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw
        self.observations = simulators.from_space(raw.single_observation_space)
        self.actions = simulators.from_action_space(raw.single_action_space)
        self.time_limit = None
        self.seedable = True
        self.first_observation: Any = None

    def seed(self, seed: int) -> None:
        pass

    def reset(self) -> Any:
        return self.first_observation

    def step(self, action: Any) -> tuple[Any, Any, Any, bool]:
        raise AssertionError("A row does not step alone.")


class _VectorBatch(Batch):
    """Steps all rows in one call. Whatever a row does after the end of its episode is ignored."""

    def __init__(self, raw: Any, **options: Any) -> None:
        from gymnasium.vector import AutoresetMode

        if raw.metadata.get("autoreset_mode") == AutoresetMode.DISABLED:
            raise InputError("The vector environment does not reset its rows itself. Leave out its autoreset_mode.")
        self._raw = raw
        self._rows = [_Row(raw) for _ in range(raw.num_envs)]
        super().__init__([Environment(row, **options) for row in self._rows])

    def reset(self, seeds: Sequence[int]) -> list[Any]:
        watchdog.expect("reset")
        observations, _ = self._raw.reset(seed=int(seeds[0]))
        for row, observation in zip(self._rows, self._split(observations), strict=True):
            row.first_observation = observation
        return super().reset(seeds)

    def step(self, actions: np.ndarray, rows: Sequence[int]) -> list[dm_env.TimeStep]:
        watchdog.expect("step")
        sent = {row: self.environments[row].send(actions[row]) for row in rows}
        padded = np.array([sent.get(row, sent[rows[0]]) for row in range(len(self._rows))])
        observations, rewards, terminated, truncated, infos = self._raw.step(padded)
        seen = self._split(observations)
        for row in np.flatnonzero(infos.get("_final_obs", ())):  # Such a row has been reset within this step.
            seen[row] = infos["final_obs"][row]
        return [
            self.environments[row].receive(
                seen[row], rewards[row], not terminated[row], terminated[row] or truncated[row]
            )
            for row in rows
        ]

    def _split(self, observations: Any) -> list[Any]:
        from gymnasium.vector.utils import iterate

        return list(iterate(self._raw.observation_space, observations))


@contextlib.contextmanager
def open_batch(
    env: EnvironmentSource, most: int, *, seed: int, action_noise: float, time_limit: int | None
) -> Iterator[Batch]:
    """Yields a batch of up to `most` copies, or that of a vector environment. It closes what was made here."""
    if simulators.is_instance(env, "gymnasium.vector", "VectorEnv"):
        limit = None if time_limit is None else check_count("time_limit", time_limit)
        yield _VectorBatch(env, seed=seed, action_noise=action_noise, time_limit=limit)
        return
    make = environment_factory(env, action_noise=action_noise, time_limit=time_limit)
    copies = [make(seed)]
    try:
        # Copies that cannot be seeded may share a fixed seed, and would then all play the same episode.
        while copies[0].seedable and len(copies) < min(most, _MOST_COPIES):
            if (another := make(seed)).raw is copies[0].raw:
                break
            copies.append(another)
        yield Batch(copies)
    finally:
        for environment in copies:
            if environment.raw is not env:
                environment.close()
