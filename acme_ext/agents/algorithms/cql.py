"""Conservative Q-learning from a log of discrete actions."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

from acme_ext.agents.algorithms.base import Cautious
from acme_ext.agents.algorithms.q_learning import QLearning
from acme_ext.agents.building import BuiltAgent, TaskSpec


@dataclasses.dataclass(frozen=True, kw_only=True)
class CQL(QLearning, Cautious):
    """Holds down the values of the actions that were not taken."""

    name = "cql"

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        from acme_ext.learners import CQLLearner

        network, policy = self._q_network(task)
        options |= {"conservative_weight": self.conservative_weight, **self._learner_options(task)}
        return BuiltAgent(CQLLearner(network, copy.deepcopy(network), dataset=dataset, **options), policy)
