"""Per-decision importance sampling (Precup et al. 2000)."""

from __future__ import annotations

import dataclasses

from acme_ext.ope.estimators.common.reweighting import Reweighting
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.q.on_log import FittedQ
from acme_ext.ope.nuisances.ratios.trajectory import ImportanceWeights
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class PDIS(Reweighting):
    """Weights each reward by the ratios of the steps that led to it. It is unbiased, and often very noisy."""

    name: str = "pdis"
    title = "per-decision importance sampling"

    def can_accuse(self, task: EvaluationTask) -> bool:
        """It is so skewed that its interval misses too often."""
        return False

    def reweight(self, weights: ImportanceWeights, q: FittedQ | None) -> Measurement:
        return weights.per_decision(0.0 if q is None else q.on_log.final_values)
