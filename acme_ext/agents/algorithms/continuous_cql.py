"""Conservative Q-learning (Kumar et al. 2020) from a log of continuous actions."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from acme_ext.agents.algorithms.base import Cautious, UsualSizes
from acme_ext.agents.building import BuiltAgent, TaskSpec
from acme_ext.errors import check_count


@dataclasses.dataclass(frozen=True, kw_only=True)
class ContinuousCQL(UsualSizes, Cautious):
    """Soft actor-critic that holds down the values of the actions that were not taken.

    Args:
      action_samples: How many actions of each of three kinds stand for all that were not taken.
    """

    name = "cql"

    conservative_weight: float = 5.0
    action_samples: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("action_samples", self.action_samples)

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        from acme_ext.agents.sampling import SquashedDraws
        from acme_ext.learners import ContinuousCQLLearner
        from acme_ext.networks import SquashedGaussianPolicy

        rng = np.random.default_rng(self.seed)
        policy = SquashedGaussianPolicy(task.actions, self.hidden, scaling=task.scaling, seed=rng)
        critics = self._twin_critics(task, rng)
        options |= {"conservative_weight": self.conservative_weight, "action_samples": self.action_samples}
        options |= {"action_spec": task.actions, **self._rates(task)}
        options["policy_learning_rate"] = self.schedule(task, self.learning_rate / 3)  # The authors' 1e-4 to 3e-4.
        learner = ContinuousCQLLearner(policy, critics, self.discount, dataset, **options)
        return BuiltAgent(learner, policy, SquashedDraws(policy, task.observations, task.actions))
