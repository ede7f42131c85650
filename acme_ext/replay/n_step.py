"""Acme's n-step transitions, without Reverb."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import dm_env
import numpy as np
import tree
from acme import adders, types

from acme_ext.replay.base import check_add


class NStepAdder(adders.Adder):
    """Hands `write` the transitions that Acme's `NStepTransitionAdder` would write, in the same order."""

    def __init__(self, write: Callable[[types.Transition], None], n_step: int, discount: float) -> None:
        self._write = write
        self._discount = discount
        self._window: collections.deque[types.Transition] = collections.deque(maxlen=n_step)
        self._observation: Any = None

    def add_first(self, timestep: dm_env.TimeStep) -> None:
        self.reset()
        self._observation = _copy(timestep.observation)

    def add(self, action: types.NestedArray, next_timestep: dm_env.TimeStep, extras: types.NestedArray = ()) -> None:
        check_add(self._observation is not None, extras)
        outcome = map(_copy, (action, next_timestep.reward, next_timestep.discount, next_timestep.observation))
        step = types.Transition(self._observation, *outcome)
        self._window.append(step)
        self._observation = step.next_observation
        self._write_window()
        if next_timestep.last():
            while len(self._window) > 1:
                self._window.popleft()
                self._write_window()
            self.reset()

    def reset(self) -> None:
        self._window.clear()
        self._observation = None

    def _write_window(self) -> None:
        first, *rest = self._window
        reward = first.reward
        discount = first.discount
        for step in rest:
            reward = reward + discount * self._discount * step.reward
            discount = discount * self._discount * step.discount
        self._write(types.Transition(first.observation, first.action, reward, discount, self._observation))


def _copy(nest: Any) -> Any:
    """An environment may write its next observation into the array it has just returned."""
    return tree.map_structure(np.array, nest) if tree.is_nested(nest) else np.array(nest)
