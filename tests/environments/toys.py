"""Environments whose behaviour is known exactly."""

import dm_env
import gymnasium
import numpy as np
from dm_env import specs


class Echo(gymnasium.Env):
    """Pays the sum of the action that reached it, shows its clock in a reused buffer, and ends after `length` steps."""

    observation_space = gymnasium.spaces.Box(0, np.inf, (1,), np.float64)

    def __init__(self, actions=None, length=None):
        self.action_space = actions or gymnasium.spaces.Discrete(3)
        self.length, self.clock, self.closed = length, np.zeros(1), False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock[:] = 0
        return self.clock, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.clock += 1
        return self.clock, np.sum(action), self.clock[0] == self.length, False, {}

    def close(self):
        self.closed = True


def continuous_echo(length=None):
    return Echo(gymnasium.spaces.Box(-2, 2, (1,)), length)


class Lottery(dm_env.Environment):
    """Shows a uniform number and pays it at each of two steps, with the given discount between them."""

    def __init__(self, seed=0, discount=1.0):
        self.rng, self.discount = np.random.default_rng(seed), discount

    def reset(self):
        self.number, self.is_first = self.rng.random(), True
        return dm_env.restart(self.observe())

    def step(self, action):
        if self.is_first:
            self.is_first = False
            return dm_env.transition(self.number, self.observe(), self.discount)
        return dm_env.termination(self.number + 100 * (action == 1), self.observe())

    def observe(self):
        return {"observation": self.number, "legal_actions": [1, 0, 1]}

    def observation_spec(self):
        return {"observation": specs.Array((), np.float64), "legal_actions": specs.Array((3,), np.float32)}

    def action_spec(self):
        return specs.DiscreteArray(3, np.int64)
