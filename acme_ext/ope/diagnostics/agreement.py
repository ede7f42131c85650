"""Finds estimators that contradict each other."""

from __future__ import annotations

from collections.abc import Mapping

from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.task import EvaluationTask


def check(task: EvaluationTask, chosen: str, estimates: Mapping[str, Measurement]) -> Caveat | None:
    """Finds an estimator whose interval does not meet that of the chosen one."""
    low, high = estimates[chosen].interval()
    for name, other in estimates.items():
        bottom, top = other.interval()
        if bottom > high + task.tolerance or top < low - task.tolerance:
            return Caveat(
                "estimators_disagree",
                f"{chosen} gives {estimates[chosen].value:.4g} and {name} gives {other.value:.4g}, and their intervals "
                "do not meet. Check that the observation holds all that the logger acted on.",
            )
    return None
