"""Adversarial GMM (Dikkala et al. 2020)."""

from __future__ import annotations

from acme_ext.learners import AGMMLearner
from acme_ext.ope.estimators.base import DirectMethod
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.game import Game
from acme_ext.ope.task import EvaluationTask


class AGMM(DirectMethod[QEnsemble]):
    """Trains Q against a test function that looks for states and actions where its residuals do not average 0."""

    name, title = "agmm", "adversarial generalised method of moments"

    def fit(self, task: EvaluationTask) -> QEnsemble:
        return Game(self.name, task, AGMMLearner).finish()
