"""Least-squares temporal difference learning (Bradtke and Barto 1996) on a fixed basis."""

from __future__ import annotations

import dataclasses

import numpy as np

from acme_ext.errors import check_count
from acme_ext.ope.estimators.common.base import DirectMethod
from acme_ext.ope.nuisances.features.basis import MOST_FEATURES, Basis
from acme_ext.ope.nuisances.linear.design import Design
from acme_ext.ope.nuisances.linear.system import System
from acme_ext.ope.nuisances.logger.propensities import kernel_weights, mix
from acme_ext.ope.nuisances.q import lstd
from acme_ext.ope.nuisances.q.lstd import LinearFit, LinearSystem
from acme_ext.ope.task import EvaluationTask

_FOCUS = 0.5


@dataclasses.dataclass(kw_only=True)
class Linear(DirectMethod[LinearFit]):
    """Each group of features has its own ridge, chosen on held-out episodes. Q is then solved on them all.

    Attributes:
      features: The most that the basis has, unless the plain columns and the actions are more.
    """

    name: str = "linear"
    title = "LSTD on a fixed basis"
    values_logger = True
    features: int = MOST_FEATURES

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("features", self.features)

    def unsuited(self, task: EvaluationTask) -> str | None:
        return lstd.unsuited(task)

    def fit(self, task: EvaluationTask) -> LinearFit:
        basis = Basis(task, most=self.features)
        weights = task.units.weights * mix(np.ones(task.log.num_transitions), kernel_weights(task), _FOCUS)
        rewards = (task.log.rewards - task.offset * (1 - task.mean_carry)) / task.scale
        ridge = np.diag(System(Design(task, basis), weights, weights * task.carry, rewards).penalties)
        system = LinearSystem(task, lambda states, actions: basis(basis.encoding(states).quantities, actions), _FOCUS)
        if task.horizon is None:
            return LinearFit(system, system.fixed_point(np.linalg.inv(system.steady[0] + ridge)))
        return LinearFit(system, system.count_down(np.linalg.inv(system.gram + ridge)))
