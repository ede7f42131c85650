"""The weighted doubly robust estimator (Thomas and Brunskill 2016)."""

from __future__ import annotations

import dataclasses

from acme_ext.ope.estimators import registry
from acme_ext.ope.estimators.common.base import Estimator
from acme_ext.ope.estimators.common.reweighting import Reweighting
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.q.on_log import FittedQ
from acme_ext.ope.nuisances.ratios.trajectory import ImportanceWeights
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class DR(Reweighting):
    """Corrects a fitted value by the reweighted sum of its residuals. It is right if either Q or the ratios are."""

    name: str = "dr"
    title = "doubly robust"

    def reweight(self, weights: ImportanceWeights, q: FittedQ | None) -> Measurement:
        assert q is not None
        return weights.doubly_robust(q.consistent)

    def needs_q(self, task: EvaluationTask) -> bool:
        return True

    def _method(self, task: EvaluationTask) -> Estimator:
        """Where nothing follows any row, Q is a regression of the reward, and needs no network."""
        is_one_step = task.log.num_transitions == task.log.num_episodes and not task.mean_carry.any()
        return registry.find("drl") if self.q is None and is_one_step else super()._method(task)
