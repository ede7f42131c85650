"""DeepGMM (Bennett et al. 2019)."""

from __future__ import annotations

import dataclasses

from acme_ext.learners import DeepGMMLearner
from acme_ext.ope.estimators.neural import NeuralMethod
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.game import Game
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class DeepGMM(NeuralMethod):
    """Plays the game in which each moment is weighted by the inverse of its variance."""

    name: str = "deep_gmm"
    title = "deep generalised method of moments"

    def train(self, task: EvaluationTask) -> QEnsemble:
        return Game(self.name, task, DeepGMMLearner).finish()
