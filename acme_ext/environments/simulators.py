"""Gymnasium and dm_env environments behind one small interface."""

from __future__ import annotations

import abc
import math
import random
import sys
from collections.abc import Callable, Mapping
from typing import Any

import dm_env
import numpy as np
from dm_env import specs

from acme_ext.environments.spaces import Actions, Observations, unsupported_actions
from acme_ext.errors import InputError


class Simulator(abc.ABC):
    """Another library's environment, which takes and returns its own actions and observations.

    Attributes:
      raw: That environment.
      observations: What it shows.
      actions: What it takes.
      time_limit: The number of steps after which it cuts an episode, if that is known.
      seedable: Whether `seed` is known to reach its random draws.
    """

    raw: Any
    observations: Observations
    actions: Actions
    time_limit: int | None
    seedable: bool

    @abc.abstractmethod
    def seed(self, seed: int) -> None:
        """Decides the draws from the next reset on."""

    @abc.abstractmethod
    def reset(self) -> Any:
        """Returns an episode's first observation."""

    @abc.abstractmethod
    def step(self, action: Any) -> tuple[Any, Any, Any, bool]:
        """Returns the observation, the reward, the discount and whether the episode is over."""


def as_simulator(raw: Any, rebuild: Callable[[int], Any] | None = None) -> Simulator:
    """Wraps an environment. `rebuild` makes it anew from a seed, which serves a dm_env that has no other way."""
    if isinstance(raw, dm_env.Environment):
        return _DmEnv(raw, rebuild)
    if is_instance(raw, "gymnasium", "Env"):
        return _Gymnasium(raw)
    if is_instance(raw, "gymnasium.vector", "VectorEnv"):
        raise InputError("Only rollout takes a vector environment, and as the object itself. Give a single one here.")
    kind = f"{type(raw).__module__}.{type(raw).__name__}"
    raise InputError(f"The environment is a {kind}. Give a dm_env.Environment or a gymnasium.Env.")


class _Gymnasium(Simulator):
    def __init__(self, raw: Any) -> None:
        self.raw = raw
        self.observations = from_space(raw.observation_space)
        self.actions = from_action_space(raw.action_space)
        limits = []
        while is_instance(raw, "gymnasium", "Wrapper"):
            if is_instance(raw, "gymnasium.wrappers", "TimeLimit"):
                limits.append(raw._max_episode_steps)
            raw = raw.env
        self.time_limit = min(limits, default=None)
        # Gymnasium seeds `_np_random`. Whether a reset also seeds a generator of the environment's own is unknown.
        self.seedable = not any(
            isinstance(value, np.random.Generator | np.random.RandomState | random.Random)
            for name, value in vars(raw).items()
            if name != "_np_random"
        )
        self._seed: int | None = None

    def seed(self, seed: int) -> None:
        self._seed = seed

    def reset(self) -> Any:
        seed = self._seed
        self._seed = None
        return self.raw.reset(seed=seed)[0]

    def step(self, action: Any) -> tuple[Any, Any, Any, bool]:
        observation, reward, terminated, truncated, _ = self.raw.step(action)
        return observation, reward, not terminated, terminated or truncated


class _DmEnv(Simulator):
    def __init__(self, raw: Any, rebuild: Callable[[int], Any] | None) -> None:
        self.raw = raw
        self.observations = _from_spec(raw.observation_spec())
        self.actions = _from_action_spec(raw.action_spec())
        is_control = is_instance(raw, "dm_control.rl.control", "Environment")
        limit = raw._step_limit if is_control else getattr(raw, "time_limit", None)
        self.time_limit = math.ceil(limit) if isinstance(limit, int | float) and math.isfinite(limit) else None
        self._rebuild = rebuild
        self._has_seed = callable(getattr(raw, "seed", None))
        self._generators = [raw.task.random] if is_control else _bsuite_generators(raw)
        self.seedable = getattr(raw, "seedable", bool(self._has_seed or self._generators or rebuild))

    def seed(self, seed: int) -> None:
        if self._has_seed:
            self.raw.seed(seed)
        elif self._generators:
            for index, generator in enumerate(self._generators):
                generator.seed([seed, index])
        elif self._rebuild:
            self.raw.close()
            self.raw = self._rebuild(seed)

    def reset(self) -> Any:
        return self.raw.reset().observation

    def step(self, action: Any) -> tuple[Any, Any, Any, bool]:
        timestep = self.raw.step(action)
        return timestep.observation, timestep.reward, timestep.discount, timestep.last()


def is_instance(value: Any, module: str, name: str) -> bool:
    """Tests without an import: whoever made an instance has imported its module."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _bsuite_generators(raw: Any) -> list[np.random.RandomState]:
    """Returns the generators of a bsuite environment and its wrappers, which offer no way to seed them again."""
    generators = []
    while hasattr(raw, "bsuite_info"):
        generators.append(vars(raw).get("_rng"))
        raw = vars(raw).get("_env")
    return [generator for generator in generators if isinstance(generator, np.random.RandomState)]


def from_space(space: Any) -> Observations:
    """Describes a Gymnasium space of observations."""
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return Observations.one_hot(int(space.n), int(space.start))
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return Observations.nest(space.spaces, from_space)
    if isinstance(space, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete):
        return Observations.array(space.shape, space.dtype)
    raise InputError(f"The environment's observations hold {space}. Wrap it so that they are arrays of fixed shapes.")


def from_action_space(space: Any) -> Actions:
    """Describes one of actions."""
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return Actions.discrete(int(space.n), int(space.start))
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return Actions.box(space.shape, space.dtype, space.low, space.high)
    raise unsupported_actions(space)


def _from_spec(spec: Any) -> Observations:
    if isinstance(spec, Mapping | tuple | list):
        return Observations.nest(spec, _from_spec)
    if isinstance(spec, specs.Array) and spec.dtype.kind in "biuf":
        return Observations.array(spec.shape, spec.dtype)
    raise InputError(f"The environment's observations hold {spec}. Wrap it so that they are arrays of numbers.")


def _from_action_spec(spec: Any) -> Actions:
    if isinstance(spec, specs.BoundedArray) and spec.dtype.kind in "iu" and not spec.shape:
        return Actions.discrete(int(spec.maximum) - int(spec.minimum) + 1, int(spec.minimum))
    if isinstance(spec, specs.Array) and spec.dtype.kind == "f":
        return Actions.box(spec.shape, spec.dtype, getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf))
    raise unsupported_actions(spec)
