"""Twin delayed DDPG (Fujimoto et al. 2018), with the sizes of its authors' code."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from acme_ext.agents.algorithms.base import UsualSizes
from acme_ext.agents.algorithms.with_replay import ReplayAlgorithm
from acme_ext.agents.building import BuiltAgent, TaskSpec
from acme_ext.errors import check_range


@dataclasses.dataclass(frozen=True, kw_only=True)
class TD3(UsualSizes, ReplayAlgorithm):
    """Has twin critics, and updates its policy at every second step.

    Args:
      exploration: The noise on a continuous action, as a share of half its range.
    """

    name = "td3"
    online_only = (*ReplayAlgorithm.online_only, "exploration")

    steps: int = 20_000
    exploration: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("exploration", self.exploration, 0, 1)

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        from acme_ext.agents.exploration import ActionNoise
        from acme_ext.learners import TD3Learner

        rng = np.random.default_rng(self.seed)
        policy = self._actor(task, rng)
        critics = self._twin_critics(task, rng)
        options |= {"action_spec": task.actions, **self._rates(task)}
        learner = TD3Learner(policy, critics, self.discount, dataset, **options)
        return BuiltAgent(learner, policy, ActionNoise(policy, task.actions, self.exploration))
