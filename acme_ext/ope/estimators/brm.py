"""Bellman residual minimisation (Baird 1995)."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from acme import types

from acme_ext.errors import check_range
from acme_ext.learners import BRMLearner
from acme_ext.networks import ValueFunction
from acme_ext.ope.estimators.common.neural import NeuralMethod
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.features import new_features
from acme_ext.ope.nuisances.neural.least_squares import LeastSquaresSolver
from acme_ext.ope.nuisances.neural.system import BellmanSystem
from acme_ext.ope.nuisances.neural.training import Training
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class BRM(NeuralMethod):
    """Least squares with no instrument. It is biased where the dynamics are random, and so serves as a control.

    Attributes:
      learning_rate: SOAP's, at the start of each cycle.
    """

    name: str = "brm"
    learning_rate: float = 6e-3

    title = "Bellman residual minimisation"
    grid = {"learning_rate": (2e-3, 6e-3)}

    def train(self, task: EvaluationTask) -> QEnsemble:
        return _Training(self, BellmanSystem(task)).finish()


class _Training(Training):
    jumps = False

    def __init__(self, method: BRM, system: BellmanSystem) -> None:
        self._peak = check_range("learning_rate", method.learning_rate, 0)
        super().__init__(method.plan(pace=0.4), system, ValueFunction(new_features(system, method.hidden_sizes)))

    def make_learner(self, **options: Any) -> BRMLearner:
        return BRMLearner(self.value_func, None, self.task.discount, learning_rate=self.rate(self._peak), **options)

    def make_solver(self) -> LeastSquaresSolver:
        return LeastSquaresSolver(self.system, self.value_func.feature, _action_draws)


def _action_draws(rows: types.Transition) -> list[types.Transition]:
    """Divides the samples of a continuous action in two. Probabilities are exact, and need no second draw."""
    choices = rows.extras["next_action"]
    halves = np.array_split(choices, min(2, choices.shape[1]), axis=1) if choices.ndim == 3 else [choices]
    return [rows._replace(extras={"next_action": half}) for half in halves]
