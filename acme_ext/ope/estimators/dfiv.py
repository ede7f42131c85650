"""Deep feature instrumental variable regression (Xu et al. 2021; Chen et al. 2022)."""

from __future__ import annotations

import dataclasses
from typing import Any

from acme_ext.learners import JackknifeDFIVLearner
from acme_ext.ope.estimators.fqe import FQE
from acme_ext.ope.estimators.neural import NeuralMethod
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.training import Training
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class DFIV(NeuralMethod):
    """Trains value features and instruments by two-stage regression.

    Attributes:
      warm_start: Whether to start from FQE's features, and not from random weights. By default, as `evaluate` is told.
    """

    name: str = "dfiv"
    title = "deep feature instrumental variables"
    warm_start: bool | None = None

    def builds_on(self, task: EvaluationTask) -> str | None:
        return FQE.name if self._starts_warm(task) else None

    def train(self, task: EvaluationTask) -> QEnsemble:
        start = (
            FQE(steps=self.steps, network=self.network).q_function(task).functions[-1]
            if self._starts_warm(task)
            else None
        )
        return _Training(self.name, task, start).finish()

    def _starts_warm(self, task: EvaluationTask) -> bool:
        return task.options.warm_start if self.warm_start is None else self.warm_start


class _Training(Training):
    batch_size, widest, pace = 1024, 32, 0.3

    def make_learner(self, **options: Any) -> JackknifeDFIVLearner:
        self.helpers["instrumental_feature"] = instruments = self.new_features(role=1, narrow=True)
        options |= {"learning_rate": self.rate(3e-3), "damping": 1 / self.task.effective_horizon}
        return JackknifeDFIVLearner(self.value_func, instruments, None, self.task.discount, **options)
