"""Adversarial GMM (Dikkala et al. 2020)."""

from __future__ import annotations

import dataclasses

from acme_ext.learners import AGMMLearner
from acme_ext.ope.estimators.common.game import Game


@dataclasses.dataclass(kw_only=True)
class AGMM(Game):
    """Trains Q against a test function that looks for states and actions where its residuals do not average 0."""

    name: str = "agmm"
    title = "adversarial generalised method of moments"
    learner = AGMMLearner
