"""Tiny environments whose best policies are known."""

import dm_env
import numpy as np
from dm_env import specs


class _World(dm_env.Environment):
    def __init__(self):
        self.seed(0)

    def seed(self, seed):
        self._rng = np.random.default_rng(seed)


class Doors(_World):
    """Three rooms. The door that the sign names pays 1. The third door pays most, but is locked."""

    def reset(self):
        self._room = 0
        return dm_env.restart(self._look())

    def step(self, action):
        assert action != 2, "A locked door was tried."
        reward, self._room = float(action == self._sign), self._room + 1
        return (dm_env.termination if self._room == 3 else dm_env.transition)(reward, self._look())

    def _look(self):
        self._sign = self._rng.integers(2)
        return {
            "observation": {"sign": np.array([self._sign], np.float64), "room": np.array([self._room], np.float32)},
            "legal_actions": np.array([1, 1, 0], np.float32),
            "terminal": np.array([self._room == 3], np.float32),
        }

    def observation_spec(self):
        one = specs.Array((1,), np.float32)
        observation = {"sign": specs.Array((1,), np.float64), "room": one}
        return {"observation": observation, "legal_actions": specs.Array((3,), np.float32), "terminal": one}

    def action_spec(self):
        return specs.DiscreteArray(3)


class Dial(_World):
    """Four steps. The dial goes from 10 to 30, and is best at 20 + 5·x."""

    def reset(self):
        self._steps = 0
        return dm_env.restart(self._look())

    def step(self, action):
        reward, self._steps = -(float((action[0] - 20 - 5 * self._x[0]) / 5) ** 2), self._steps + 1
        return (dm_env.truncation if self._steps == 4 else dm_env.transition)(reward, self._look())

    def _look(self):
        self._x = self._rng.uniform(-1, 1, 1)
        return self._x

    def observation_spec(self):
        return specs.Array((1,), np.float64)

    def action_spec(self):
        return specs.BoundedArray((1,), np.float32, 10, 30)
