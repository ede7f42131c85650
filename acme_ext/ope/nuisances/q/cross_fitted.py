"""The nuisances for tables, as one fit: the ridge Q, with ω from the flow equation."""

from __future__ import annotations

import numpy as np

from acme_ext.ope.cache import per_policy
from acme_ext.ope.nuisances.q import ridge
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.nuisances.ratios import flow
from acme_ext.ope.task import EvaluationTask


class CrossFitted(FittedQ):
    """Every number on the log comes from fits that have not seen its unit.

    Attributes:
      q: The Q function.
    """

    extends = True

    def __init__(self, task: EvaluationTask, q: ridge.RidgeQ) -> None:
        self.q, self._flow = q, flow.fitted(task)
        super().__init__([_join(self.q.on_log, self._flow.on_log)])

    def on(self, part: EvaluationTask) -> QOnLog:
        return _join(self.q.on(part), self._flow.on(part))


@per_policy
def fitted(task: EvaluationTask) -> CrossFitted:
    """Returns the policy's."""
    return CrossFitted(task, ridge.fitted(task))


def _join(q: ridge.StagedQ, omega: flow.StagedRatios) -> QOnLog:
    return QOnLog(
        start_values=q.start_values,
        final_values=q.final_values,
        residuals=q.residuals[-1],
        density_ratios=omega.ratios.sum(0),
        errors=np.sum(omega.ratios * q.residuals, axis=0),
        outflow=omega.outflow,
    )
