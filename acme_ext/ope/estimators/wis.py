"""Weighted per-decision importance sampling (Precup et al. 2000)."""

from __future__ import annotations

import dataclasses

from acme_ext.ope.estimators.common.reweighting import Reweighting
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.q.on_log import FittedQ
from acme_ext.ope.nuisances.ratios.trajectory import ImportanceWeights


@dataclasses.dataclass(kw_only=True)
class WIS(Reweighting):
    """Sums over the steps the mean reward under weights that sum to 1. That adds a slight bias, and steadies it."""

    name: str = "wis"
    title = "weighted importance sampling"

    def reweight(self, weights: ImportanceWeights, q: FittedQ | None) -> Measurement:
        return weights.weighted(0.0 if q is None else q.on_log.final_values)
