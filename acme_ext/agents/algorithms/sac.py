"""Soft actor-critic (Haarnoja et al. 2018)."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from acme_ext.agents.algorithms.base import UsualSizes
from acme_ext.agents.algorithms.with_replay import ReplayAlgorithm
from acme_ext.agents.building import BuiltAgent, TaskSpec


@dataclasses.dataclass(frozen=True, kw_only=True)
class SAC(UsualSizes, ReplayAlgorithm):
    """Explores by its own draws, whose spread it learns."""

    name = "sac"

    steps: int = 20_000

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        from acme_ext.agents.sampling import SquashedDraws
        from acme_ext.learners import SACLearner
        from acme_ext.networks import SquashedGaussianPolicy

        rng = np.random.default_rng(self.seed)
        policy = SquashedGaussianPolicy(task.actions, self.hidden, scaling=task.scaling, seed=rng)
        critics = self._twin_critics(task, rng)
        options |= {"action_spec": task.actions, **self._rates(task)}
        learner = SACLearner(policy, critics, self.discount, dataset, **options)
        return BuiltAgent(learner, policy, SquashedDraws(policy, task.observations, task.actions))
