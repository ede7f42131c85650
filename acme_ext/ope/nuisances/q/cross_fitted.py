"""The nuisances for tables, as one fit: the ridge Q, with ω from the flow equation."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from acme_ext.ope.cache import per_policy
from acme_ext.ope.nuisances.q import ridge
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.nuisances.ratios import flow
from acme_ext.ope.task import EvaluationTask

_ADDITIVE = ("start_values", "final_values", "residuals", "errors")


class CrossFitted(FittedQ):
    """Every number on the log comes from fits that have not seen its unit. It is a sum over the parts of a question."""

    def __init__(self, parts: Sequence[tuple[EvaluationTask, ridge.RidgeQ]]) -> None:
        """Takes each part's task and Q. The first holds most of the noise, and gives the ω that the checks look at."""
        self._parts = parts
        self.extends = parts[-1][0].stream is not None
        found = [_join(task, q.on_log, flow.fitted(task).on_log) for task, q in parts]
        sums: dict[str, Any] = {name: sum(getattr(each, name) for each in found) for name in _ADDITIVE}
        super().__init__([dataclasses.replace(found[0], **sums)])

    @classmethod
    def of(cls, tasks: Sequence[EvaluationTask]) -> CrossFitted:
        """Takes questions whose values add up."""
        return cls([(task, ridge.fitted(task)) for task in tasks])

    @property
    def label(self) -> str:
        """What Q is made of, in words."""
        return max((q.label for _, q in self._parts), key=len)

    @property
    def q(self) -> ridge.RidgeQ:
        """The Q of a question that has only one part."""
        [(_, q)] = self._parts
        return q

    def boosted(self) -> CrossFitted:
        """Returns it with boosted trees in each Q."""
        return CrossFitted([(task, q.boosted()) for task, q in self._parts])

    def on(self, part: EvaluationTask) -> QOnLog:
        [(task, q)] = self._parts
        return _join(part, q.on(part), flow.fitted(task).on(part))


@per_policy
def fitted(task: EvaluationTask) -> CrossFitted:
    """Returns the policy's, on the task's own state."""
    return CrossFitted.of([task])


def _join(task: EvaluationTask, q: ridge.StagedQ, omega: flow.StagedRatios) -> QOnLog:
    return QOnLog(
        start_values=q.start_values,
        final_values=q.final_values,
        residuals=q.residuals[-1],
        density_ratios=omega.ratios.sum(0),
        errors=np.sum(omega.ratios * q.residuals, axis=0),
        outflow=omega.outflow,
        start_weights=task.units.start_weights,
    )
