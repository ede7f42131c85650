"""DeepGMM (Bennett et al. 2019)."""

from __future__ import annotations

from acme_ext.learners import DeepGMMLearner
from acme_ext.ope.estimators.base import DirectMethod
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.game import Game
from acme_ext.ope.task import EvaluationTask


class DeepGMM(DirectMethod[QEnsemble]):
    """Plays the game in which each moment is weighted by the inverse of its variance."""

    name, title = "deep_gmm", "deep generalised method of moments"

    def fit(self, task: EvaluationTask) -> QEnsemble:
        return Game(self.name, task, DeepGMMLearner).finish()
