"""Per-decision importance sampling (Precup et al. 2000)."""

from __future__ import annotations

from acme_ext.ope.estimators.reweighting import Reweighting
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.q.q_on_log import FittedQ
from acme_ext.ope.nuisances.ratios.importance import ImportanceWeights


class PDIS(Reweighting):
    """Weights each reward by the ratios of the steps that led to it. It is unbiased, and often very noisy."""

    name, title = "pdis", "per-decision importance sampling"

    def reweight(self, weights: ImportanceWeights, q: FittedQ | None) -> Measurement:
        return weights.per_decision(0.0 if q is None else q.on_log.final_values)
