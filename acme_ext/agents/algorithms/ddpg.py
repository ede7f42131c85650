"""Deep deterministic policy gradient, with soft targets and n-step returns."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any, Literal

import numpy as np

from acme_ext.agents.algorithms.with_replay import Prioritized
from acme_ext.agents.building import BuiltAgent, TaskSpec
from acme_ext.errors import check_choice, check_range

Noise = Literal["gaussian", "ou", "parameter"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class DDPG(Prioritized):
    """Moves a deterministic policy up its critic's slope.

    Args:
      exploration: The noise on a continuous action, as a share of half its range.
      noise: Independent noise on each action, an Ornstein-Uhlenbeck process, or noise in the policy's weights.
    """

    name, actions, online_only = "ddpg", "continuous", (*Prioritized.online_only, "exploration", "noise")

    steps: int = 20_000
    observations_per_step: int = 2
    exploration: float = 0.1
    noise: Noise = "gaussian"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("exploration", self.exploration, 0, 1)
        check_choice("noise", self.noise, Noise)

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        from acme_ext.agents.exploration import ActionNoise, ParameterNoise
        from acme_ext.learners import DDPGLearner

        rng = np.random.default_rng(self.seed)
        policy, critic = self._actor(task, rng), self._critic(task, rng)
        learner = DDPGLearner(
            policy,
            critic,
            copy.deepcopy(policy),
            copy.deepcopy(critic),
            self.discount,
            target_update_period=1,
            dataset=dataset,
            target_update_rate=self.target_update_rate,
            policy_learning_rate=self.schedule(task),
            critic_learning_rate=self.schedule(task),
            importance_sampling_exponent=0.4,
            **options,
        )
        if self.noise == "parameter":
            return BuiltAgent(learner, policy, ParameterNoise(policy, task.actions, self.exploration))
        theta = 0.15 if self.noise == "ou" else 1.0
        return BuiltAgent(learner, policy, ActionNoise(policy, task.actions, self.exploration, theta))
