"""Behaviour cloning: imitates the logging policy, and ignores the rewards."""

from __future__ import annotations

import dataclasses
from typing import Any

from acme_ext.agents.algorithms.base import NetworkAlgorithm
from acme_ext.agents.building import BuiltAgent, TaskSpec


@dataclasses.dataclass(frozen=True, kw_only=True)
class BC(NetworkAlgorithm):
    """Learns the logger's likeliest discrete action, or its mean continuous one."""

    name = "bc"
    fine_tunes = False

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        from acme_ext.learners import BCLearner
        from acme_ext.networks import CategoricalPolicy

        actor = self._actor(task, self.seed)
        learner = BCLearner(actor, dataset, learning_rate=self.schedule(task), **options)
        return BuiltAgent(learner, CategoricalPolicy(actor) if task.num_actions else actor)
