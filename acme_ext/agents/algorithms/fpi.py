"""Fitted policy iteration, from a table with discrete actions."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import tree

from acme_ext.agents.algorithms.base import Cautious
from acme_ext.agents.building import BuiltAgent, TaskSpec

if TYPE_CHECKING:
    from acme_ext.data import Dataset

_MOST_COLUMNS, _MOST_WEIGHTS = 256, 1500


@dataclasses.dataclass(frozen=True, kw_only=True)
class FPI(Cautious):
    """Each step values the policy on the whole log by least squares, and then improves it."""

    name, actions = "fpi", "discrete"

    steps: int = 8

    @classmethod
    def unsuited(cls, log: Dataset) -> str | None:
        columns = sum(math.prod(spec.shape) for spec in tree.flatten(log.observation_spec))
        if columns >= _MOST_COLUMNS or (1 + columns) * (1 + (log.num_actions or 0)) > _MOST_WEIGHTS:
            return (
                f"It takes under {_MOST_COLUMNS} columns, and about {_MOST_WEIGHTS:,} columns times actions. "
                f"The log has {columns:,} columns and {log.num_actions} actions."
            )
        return None

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        from acme_ext.learners.control.fpi import FPILearner
        from acme_ext.networks.linear import CautiousPolicy, LinearQ

        network = LinearQ(task.scaling, task.actions.num_values, self.conservative_weight)
        learner = FPILearner(network, self.discount, dataset, **options)
        return BuiltAgent(learner, CautiousPolicy(network, task.reward_scale))
