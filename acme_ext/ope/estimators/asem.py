"""Adversarial estimation of a structural equation model (Liao et al. 2020)."""

from __future__ import annotations

import dataclasses

from acme_ext.learners import ASEMLearner
from acme_ext.ope.estimators.neural import NeuralMethod
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.game import Game
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class ASEM(NeuralMethod):
    """Plays AGMM's game with a penalty on Q's own size, which makes the solution unique."""

    name: str = "asem"
    title = "adversarial structural equation model"

    def train(self, task: EvaluationTask) -> QEnsemble:
        return Game(self.name, task, ASEMLearner).finish()
