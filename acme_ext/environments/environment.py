"""The one kind of environment that agents and rollouts see."""

from __future__ import annotations

from typing import Any

import dm_env
import numpy as np
from dm_env import specs

from acme_ext.environments.simulators import Simulator
from acme_ext.environments.spaces import Nest, half_range, legal_actions
from acme_ext.errors import check_count, check_range


class Environment(dm_env.Environment):
    """A `dm_env.Environment` in a standard form. `make_environment` makes one.

    Observations are arrays or plain dicts of them, in the environment's own types. Actions are int32 from 0, or
    float32 `[K]` that are clipped to their bounds. Rewards and discounts are float32. An episode's last step has
    discount 0 if it terminated, and 1 if it was cut short.

    Attributes:
      time_limit: The number of steps after which an episode is cut, or `None` if no limit is known.
    """

    def __init__(self, simulator: Simulator, *, seed: int, action_noise: float, time_limit: int | None) -> None:
        self._simulator = simulator
        self._cut_at = time_limit
        self.time_limit = min(filter(None, (time_limit, simulator.time_limit)), default=None)
        spec = simulator.actions.spec
        self._is_discrete = isinstance(spec, specs.DiscreteArray)
        self._noise = check_range("action_noise", action_noise, 0, 1 if self._is_discrete else np.inf)
        if action_noise and not self._is_discrete:
            self._noise_scale = action_noise * half_range(spec, "action_noise")
        self.seed(seed)

    @property
    def raw(self) -> Any:
        """The Gymnasium or dm_env environment inside."""
        return self._simulator.raw

    @property
    def seedable(self) -> bool:
        """Whether `seed` is known to reach the environment's own random draws, and not only the action noise."""
        return self._simulator.seedable

    def seed(self, seed: int) -> None:
        """Abandons the episode, and makes all that follows depend only on `seed` and the actions."""
        sequence = np.random.SeedSequence(check_count("seed", seed, low=0))
        self._simulator.seed(int(sequence.generate_state(1)[0]))
        self._rng = np.random.default_rng(sequence.spawn(1)[0])
        self._is_over = True

    def reset(self) -> dm_env.TimeStep:
        self._steps = 0
        self._is_over = False
        self._observation = self._simulator.observations.convert(self._simulator.reset())
        return dm_env.restart(self._observation)

    def step(self, action: Any) -> dm_env.TimeStep:
        if self._is_over:
            return self.reset()
        return self.receive(*self._simulator.step(self.send(action)))

    def send(self, action: Any) -> Any:
        """The first half of a step: returns the action as the simulator takes it."""
        return self._simulator.actions.convert(self._disturb(action) if self._noise else action)

    def receive(self, observation: Any, reward: Any, discount: Any, is_over: bool) -> dm_env.TimeStep:
        """The second half: takes what the simulator returned."""
        self._observation = self._simulator.observations.convert(observation)
        self._steps += 1
        self._is_over = is_over or self._steps == self._cut_at
        step_type = dm_env.StepType.LAST if self._is_over else dm_env.StepType.MID
        return dm_env.TimeStep(step_type, _scalar(reward), _scalar(discount), self._observation)

    def observation_spec(self) -> Nest:
        return self._simulator.observations.spec

    def action_spec(self) -> specs.BoundedArray:
        return self._simulator.actions.spec

    def reward_spec(self) -> specs.Array:
        return specs.Array((), np.float32, "reward")

    def discount_spec(self) -> specs.BoundedArray:
        return specs.BoundedArray((), np.float32, 0, 1, "discount")

    def close(self) -> None:
        self.raw.close()

    def _disturb(self, action: Any) -> Any:
        if not self._is_discrete:
            return action + self._noise_scale * self._rng.standard_normal(self._noise_scale.shape)
        if self._rng.random() >= self._noise:
            return action
        legal = legal_actions(self._observation)
        return self._rng.choice(self.action_spec().num_values if legal is None else np.flatnonzero(legal))


def _scalar(value: Any) -> np.float32:
    return np.float32(value.item() if isinstance(value, np.ndarray) else value)
