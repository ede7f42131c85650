"""Critic regularised regression, from a log of either kind of action."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from acme_ext.agents.algorithms.base import Cautious, WithTargets
from acme_ext.agents.building import BuiltAgent, TaskSpec


@dataclasses.dataclass(frozen=True, kw_only=True)
class CRR(WithTargets, Cautious):
    """Imitates the logged actions that its critic rates above its own."""

    name = "crr"

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        from acme_ext.learners import CRRLearner

        rng = np.random.default_rng(self.seed)
        (actor, policy), critic = self._stochastic_actor(task, rng), self._critic(task, rng)
        options |= {"action_spec": task.actions, "temperature": self.conservative_weight, **self._rates(task)}
        return BuiltAgent(CRRLearner(actor, critic, self.discount, dataset, **options), policy)
