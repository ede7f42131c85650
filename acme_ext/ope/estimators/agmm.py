"""Adversarial GMM (Dikkala et al. 2020)."""

from __future__ import annotations

import dataclasses

from acme_ext.learners import AGMMLearner
from acme_ext.ope.estimators.neural import NeuralMethod
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.neural.game import Game
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class AGMM(NeuralMethod):
    """Trains Q against a test function that looks for states and actions where its residuals do not average 0."""

    name: str = "agmm"
    title = "adversarial generalised method of moments"

    def train(self, task: EvaluationTask) -> QEnsemble:
        return Game(self.name, task, AGMMLearner).finish()
