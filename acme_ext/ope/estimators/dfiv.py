"""Deep feature instrumental variable regression (Xu et al. 2021; Chen et al. 2022)."""

from __future__ import annotations

from typing import Any

from acme_ext.learners import JackknifeDFIVLearner
from acme_ext.ope.estimators.base import DirectMethod
from acme_ext.ope.estimators.fqe import FQE
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.training import Training
from acme_ext.ope.task import EvaluationTask


class DFIV(DirectMethod[QEnsemble]):
    """Trains value features and instruments by two-stage regression, from random weights unless `warm_start` is on."""

    name, title = "dfiv", "deep feature instrumental variables"

    def builds_on(self, task: EvaluationTask) -> str | None:
        return FQE.name if task.options.warm_start else None

    def fit(self, task: EvaluationTask) -> QEnsemble:
        start = FQE().q_function(task).functions[-1] if task.options.warm_start else None
        return _Training(self.name, task, start).finish()


class _Training(Training):
    batch_size, widest, pace = 1024, 32, 0.3

    def make_learner(self, **options: Any) -> JackknifeDFIVLearner:
        self.helpers["instrumental_feature"] = instruments = self.new_features(role=1, narrow=True)
        options |= {"learning_rate": self.rate(3e-3), "damping": 1 / self.task.reach}
        return JackknifeDFIVLearner(self.value_func, instruments, None, self.task.discount, **options)
