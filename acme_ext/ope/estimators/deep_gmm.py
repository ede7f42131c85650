"""DeepGMM (Bennett et al. 2019)."""

from __future__ import annotations

import dataclasses

from acme_ext.learners import DeepGMMLearner
from acme_ext.ope.estimators.common.game import Game


@dataclasses.dataclass(kw_only=True)
class DeepGMM(Game):
    """Plays the game in which each moment is weighted by the inverse of its variance."""

    name: str = "deep_gmm"
    title = "deep generalised method of moments"
    learner = DeepGMMLearner
