"""The weighted doubly robust estimator (Thomas and Brunskill 2016)."""

from __future__ import annotations

from acme_ext.ope.auto import bandit
from acme_ext.ope.estimators.reweighting import Reweighting
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.q.q_on_log import FittedQ
from acme_ext.ope.nuisances.ratios.importance import ImportanceWeights
from acme_ext.ope.task import EvaluationTask


class DoublyRobust(Reweighting):
    """Corrects a fitted value by the reweighted sum of its residuals. It is right if either Q or the ratios are."""

    name, title = "dr", "doubly robust"

    def q_function(self, task: EvaluationTask) -> FittedQ | None:
        return bandit.fitted(task) if bandit.is_one_step(task) else super().q_function(task)

    def estimate(self, task: EvaluationTask) -> Measurement:
        return bandit.estimate(task) if bandit.is_one_step(task) else super().estimate(task)

    def reweight(self, weights: ImportanceWeights, q: FittedQ | None) -> Measurement:
        assert q is not None
        return weights.doubly_robust(q.consistent)

    def needs_q(self, task: EvaluationTask) -> bool:
        return True
