"""Adversarial estimation of a structural equation model (Liao et al. 2020)."""

from __future__ import annotations

import dataclasses
from typing import Any

from acme_ext.learners import ASEMLearner
from acme_ext.ope.estimators.common.game import Game


@dataclasses.dataclass(kw_only=True)
class ASEM(Game):
    """Plays AGMM's game with a penalty on Q's own size, which makes the solution unique.

    Attributes:
      alpha: The weight of that penalty. It must be far below (1 - γ)².
    """

    name: str = "asem"
    alpha: float = 1e-7

    title = "adversarial structural equation model"
    learner = ASEMLearner

    @property
    def learner_settings(self) -> dict[str, Any]:
        return super().learner_settings | {"alpha": self.alpha}
