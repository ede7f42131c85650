"""Marginalised importance sampling, with the weights of minimax weight learning (Uehara et al. 2020)."""

from __future__ import annotations

import dataclasses

import numpy as np

from acme_ext.ope.estimators.common.base import Configurable
from acme_ext.ope.estimators.fqe import FQE
from acme_ext.ope.inference import bias
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.neural.ensemble import QEnsemble
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.task import EvaluationTask

_ROUNDS = 3


@dataclasses.dataclass(kw_only=True)
class MIS(Configurable):
    """Sums the rewards under weights that are not negative, and that balance the flow of each of FQE's features.

    Unlike a fitted value it cannot extrapolate. The weight that it had to drop counts as an error.
    """

    name: str = "mis"
    title = "marginalised importance sampling"

    def builds_on(self, task: EvaluationTask) -> str:
        return FQE.name

    def q_function(self, task: EvaluationTask) -> QEnsemble:
        return FQE().q_function(task)

    def estimate(self, task: EvaluationTask) -> Measurement:
        q = self.q_function(task)
        pairs = zip(q.solvers, q.functions, strict=True)
        members = [solver.without_negative_ratios(each.weight, each.alpha, _ROUNDS) for solver, each in pairs]
        values, dropped = np.transpose([_reweight(task, member) for member in members])
        return bias.around(float(values.mean()), task, FittedQ(members)).with_bias((dropped.mean() * task.scale) ** 2)


def _reweight(task: EvaluationTask, q: QOnLog) -> tuple[float, float]:
    """Returns the weighted sum of rewards, and the share of the weight that is wrong."""
    ratios = np.maximum(q.density_ratios, 0)
    growth = ratios.sum() / max(q.density_ratios.sum(), 1e-300)
    outflow = q.outflow + np.mean((ratios - q.density_ratios) * (1 - task.mean_carry))
    if outflow <= 0:
        return task.offset, 1.0
    return float(np.mean(ratios * task.log.rewards) / outflow), min(1.0, growth - 1 + abs(1 - q.outflow))
