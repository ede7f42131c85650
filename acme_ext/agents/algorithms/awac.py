"""Advantage-weighted actor-critic (Nair et al. 2020), from a log of continuous actions."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from acme_ext.agents.algorithms.base import Cautious, UsualSizes
from acme_ext.agents.building import BuiltAgent, TaskSpec


@dataclasses.dataclass(frozen=True, kw_only=True)
class AWAC(UsualSizes, Cautious):
    """Imitates the actions that its critics rate above its own. It is made to go on learning online.

    Unlike the paper's, its critics have layer norm (Ball et al. 2023). Nothing else holds down their values of the
    policy's own draws, which on a narrow log rise without bound and take the policy with them.
    """

    name = "awac"

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        from acme_ext.agents.sampling import GaussianDraws
        from acme_ext.learners import AWACLearner

        rng = np.random.default_rng(self.seed)
        gaussian, policy = self._stochastic_actor(task, rng)
        critics = self._twin_critics(task, rng, layer_norm=True)
        options |= {"action_spec": task.actions, "temperature": self.conservative_weight, **self._rates(task)}
        learner = AWACLearner(gaussian, critics, self.discount, dataset, **options)
        return BuiltAgent(learner, policy, GaussianDraws(gaussian, task.observations, task.actions, clip=True))
