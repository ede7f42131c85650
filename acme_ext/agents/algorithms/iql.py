"""Implicit Q-learning, from a log of either kind of action."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from acme_ext.agents.algorithms.base import Cautious, WithTargets
from acme_ext.agents.building import BuiltAgent, TaskSpec
from acme_ext.errors import check_range

_INVERSE_TEMPERATURE = 3.0  # The paper's β for locomotion.


@dataclasses.dataclass(frozen=True, kw_only=True)
class IQL(WithTargets, Cautious):
    """Values only logged actions, and imitates those that did well.

    Args:
      expectile: How far a state's value leans toward its best logged actions, from 0.5 for their mean to near 1.
    """

    name = "iql"

    expectile: float = 0.7
    target_update_rate: float = 0.005  # The paper's. With more, the advantages are noisier and so is the policy.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("expectile", self.expectile, 0.5, 0.999)

    def build(self, task: TaskSpec, dataset: Any, **options: Any) -> BuiltAgent:
        from acme_ext.learners import IQLLearner
        from acme_ext.networks.control import state_value

        rng = np.random.default_rng(self.seed)
        actor, policy = self._stochastic_actor(task, rng)
        critics = self._twin_critics(task, rng)
        value = state_value(self.hidden, scaling=task.scaling, seed=rng)
        temperature = self.conservative_weight / _INVERSE_TEMPERATURE
        options |= {"expectile": self.expectile, "temperature": temperature, **self._rates(task)}
        return BuiltAgent(IQLLearner(actor, critics, value, self.discount, dataset, **options), policy)
