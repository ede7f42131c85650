"""The actor that explores and writes to replay."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import acme
import dm_env
import numpy as np
from acme import adders, specs

from acme_ext.agents.exploration import Exploration, uniform_action


class ExploringActor(acme.Actor, acme.Saveable):
    """Acts uniformly at first, and then by an `Exploration`. An episode's randomness comes from (seed, step).

    Attributes:
      adder: Takes what it observes.
      steps: How far the run has come. With several actors, it is set to the count of them all.
    """

    def __init__(
        self, exploration: Exploration, adder: adders.Adder, spec: specs.BoundedArray, uniform_steps: int, seed: int
    ) -> None:
        self._exploration = exploration
        self.adder = adder
        self._spec = spec
        self._uniform_steps = uniform_steps
        self._seed = seed
        self.steps = 0
        self._rng = np.random.default_rng(seed)

    def observe_first(self, timestep: dm_env.TimeStep) -> None:
        self._rng = np.random.default_rng([self._seed, self.steps])
        self._exploration.begin_episode(self._rng)
        self.adder.add_first(timestep)

    def select_action(self, observation: Any) -> np.ndarray:
        if self.steps < self._uniform_steps:
            return uniform_action(self._spec, observation, self._rng)
        return self._exploration.act(observation, self.steps, self._rng)

    def observe(self, action: np.ndarray, next_timestep: dm_env.TimeStep) -> None:
        self.steps += 1
        self.adder.add(action, next_timestep)

    def update(self, wait: bool = False) -> None:
        """Does nothing, since the policy shares the learner's weights."""

    def save(self) -> dict[str, Any]:
        return {"steps": self.steps, "exploration": self._exploration.save()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.steps = state["steps"]
        self._exploration.restore(state["exploration"])
