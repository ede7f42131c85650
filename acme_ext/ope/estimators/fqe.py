"""Fitted Q evaluation (Le et al. 2019)."""

from __future__ import annotations

import dataclasses
from typing import Any

from acme_ext.learners import FQELearner
from acme_ext.learners.targets import update_target
from acme_ext.ope.estimators.neural import NeuralMethod
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.training import Training
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class FQE(NeuralMethod):
    """Regresses Q on its own backups, and every few hundred steps moves the last layer to their fixed point."""

    name: str = "fqe"
    title = "fitted Q evaluation"
    values_logger = True

    def train(self, task: EvaluationTask) -> QEnsemble:
        return _Training(self.name, task).finish()


class _Training(Training):
    ramps = uses_modes = True
    learner: FQELearner

    def make_learner(self, **options: Any) -> FQELearner:
        # Dropout and batch norm shape only the first cycle. The members must fit Q as it runs at inference.
        is_training = (lambda step: step < self.cycle) if self.has_modes else None
        return FQELearner(
            self.value_func, None, self.task.discount, learning_rate=self.rate(6e-3), is_training=is_training, **options
        )

    def after_jump(self, noise: float) -> None:
        update_target(self.learner.target_value_func, self.value_func)
        if (input_layer := self.value_func.feature.input_layer) is not None:
            input_layer.set_sparsity(self.task.log.num_transitions, noise)
