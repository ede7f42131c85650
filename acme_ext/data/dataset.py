"""The one in-memory form of a log: episodes of any length, laid end to end."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import tree
from dm_env import specs

Nest = Any
"""An array, or dicts of arrays to any depth."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """An immutable log of N transitions in E episodes.

    Attributes:
      observations: Arrays `[N, ...]`, in the log's own units.
      actions: Integers `[N]` counted from 0, or floats `[N, K]`.
      rewards: Floats `[N]`.
      next_observations: Like `observations`.
      episode_lengths: Integers `[E]`, which sum to N.
      terminated: Booleans `[E]`. The other episodes were truncated: cut short, with rewards still to come.
      action_probs: The logging policy's probability or density of each action `[N]`, if the log has it.
      num_actions: The number of discrete actions, or `None` for continuous ones.
    """

    observations: Nest
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: Nest
    episode_lengths: np.ndarray
    terminated: np.ndarray
    action_probs: np.ndarray | None = None
    num_actions: int | None = None

    @property
    def num_transitions(self) -> int:
        return len(self.rewards)

    @property
    def num_episodes(self) -> int:
        return len(self.episode_lengths)

    @property
    def truncated(self) -> np.ndarray:
        """Whether each episode was cut short `[E]`."""
        return ~self.terminated

    @property
    def first_rows(self) -> np.ndarray:
        """The row at which each episode starts `[E]`."""
        return np.cumsum(self.episode_lengths) - self.episode_lengths

    @property
    def last_rows(self) -> np.ndarray:
        """The row at which each episode ends `[E]`."""
        return np.cumsum(self.episode_lengths) - 1

    @property
    def episode_indices(self) -> np.ndarray:
        """The episode of each row `[N]`."""
        return np.repeat(np.arange(self.num_episodes), self.episode_lengths)

    @property
    def steps(self) -> np.ndarray:
        """The position of each row within its episode `[N]`."""
        return np.arange(self.num_transitions) - np.repeat(self.first_rows, self.episode_lengths)

    @property
    def discounts(self) -> np.ndarray:
        """The environment's discount `[N]`: 0 where an episode terminates and 1 elsewhere, time limits included."""
        discounts = np.ones(self.num_transitions, np.float32)
        discounts[self.last_rows[self.terminated]] = 0
        return discounts

    @property
    def observation_spec(self) -> Nest:
        return tree.map_structure(lambda leaf: specs.Array(leaf.shape[1:], leaf.dtype), self.observations)

    @property
    def action_spec(self) -> specs.BoundedArray:
        """A `DiscreteArray`, or for continuous actions the box that the logged ones span."""
        if self.num_actions is not None:
            return specs.DiscreteArray(self.num_actions)
        return specs.BoundedArray(self.actions.shape[1:], np.float32, self.actions.min(0), self.actions.max(0))
