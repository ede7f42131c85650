"""Adversarial estimation of a structural equation model (Liao et al. 2020)."""

from __future__ import annotations

from acme_ext.learners import ASEMLearner
from acme_ext.ope.estimators.base import DirectMethod
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.game import Game
from acme_ext.ope.task import EvaluationTask


class ASEM(DirectMethod[QEnsemble]):
    """Plays AGMM's game with a penalty on Q's own size, which makes the solution unique."""

    name, title = "asem", "adversarial structural equation model"

    def fit(self, task: EvaluationTask) -> QEnsemble:
        return Game(self.name, task, ASEMLearner).finish()
