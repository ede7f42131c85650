"""TD3 with a behaviour cloning term, from a log of continuous actions."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from acme_ext.agents.algorithms.base import Cautious, WithTargets
from acme_ext.agents.building import BuiltAgent, TaskSpec


@dataclasses.dataclass(frozen=True, kw_only=True)
class TD3BC(WithTargets, Cautious):
    """Has twin critics, and pulls its policy toward the logged actions."""

    name, actions = "td3_bc", "continuous"

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        from acme_ext.learners import TD3BCLearner

        rng = np.random.default_rng(self.seed)
        policy = self._actor(task, rng)
        critics = self._twin_critics(task, rng)
        options |= {"action_spec": task.actions, "conservative_weight": self.conservative_weight, **self._rates(task)}
        return BuiltAgent(TD3BCLearner(policy, critics, self.discount, dataset, **options), policy)
