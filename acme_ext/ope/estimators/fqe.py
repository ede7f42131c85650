"""Fitted Q evaluation (Le et al. 2019)."""

from __future__ import annotations

import dataclasses
from typing import Any

from acme_ext.errors import check_range
from acme_ext.learners import FQELearner
from acme_ext.learners.common.targets import update_target
from acme_ext.networks import ValueFunction
from acme_ext.ope.estimators.common.neural import TwoEndings
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.features import new_features
from acme_ext.ope.nuisances.neural.system import BellmanSystem
from acme_ext.ope.nuisances.neural.training import LastLayer, Training
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class FQE(TwoEndings):
    """Regresses Q on its own backups. By default, its last layer moves to their fixed point every few hundred steps.

    Attributes:
      learning_rate: Adam's, at the start of each cycle.
      target_update_rate: The share by which the slow copy of Q follows each update.
    """

    name: str = "fqe"
    last_layer: LastLayer = "lstd"
    learning_rate: float = 6e-3
    target_update_rate: float = 0.1

    title = "fitted Q evaluation"
    values_logger = True
    grid = {"learning_rate": (2e-3, 6e-3)}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("learning_rate", self.learning_rate, 0)
        check_range("target_update_rate", self.target_update_rate, 0, 1)

    def train(self, task: EvaluationTask) -> QEnsemble:
        return _Training(self, BellmanSystem(task)).finish()


class _Training(Training):
    uses_modes = True
    learner: FQELearner

    def __init__(self, method: FQE, system: BellmanSystem) -> None:
        self._method = method
        # Ramps suit only FQE. They let a Q that is trained on its own residual fit the noise.
        value_func = ValueFunction(new_features(system, method.hidden_sizes, ramps=True))
        super().__init__(method.plan(pace=1), system, value_func, method.ending)

    def make_learner(self, **options: Any) -> FQELearner:
        # Dropout and batch norm shape only the first cycle. The members must fit Q as it runs at inference.
        is_training = (lambda step: step < self.cycle) if self.has_modes else None
        return FQELearner(
            self.value_func,
            None,
            self.task.discount,
            learning_rate=self.rate(self._method.learning_rate),
            target_update_rate=self._method.target_update_rate,
            is_training=is_training,
            **options,
        )

    def after_jump(self, noise: float) -> None:
        update_target(self.learner.target_value_func, self.value_func)
        if (input_layer := self.value_func.feature.input_layer) is not None:
            input_layer.set_sparsity(self.task.log.num_transitions, noise)
