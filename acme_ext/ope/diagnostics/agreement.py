"""Finds estimators that contradict each other."""

from __future__ import annotations

from collections.abc import Mapping

from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.task import EvaluationTask


def check(task: EvaluationTask, chosen: str, estimates: Mapping[str, Measurement]) -> Caveat | None:
    """Finds an estimator whose interval does not meet that of the chosen one."""
    for name, other in estimates.items():
        if _are_apart(task, estimates[chosen], other):
            return Caveat(
                "estimators_disagree",
                f"{chosen} gives {estimates[chosen].value:.4g} and {name} gives {other.value:.4g}, and their intervals "
                "do not meet. Check that the observation holds all that the logger acted on.",
            )
    return None


def check_unproven(task: EvaluationTask, name: str, found: Measurement, default: Measurement) -> Caveat | None:
    """Finds that an interval which nothing has checked for bias does not meet that of the default estimator."""
    if not _are_apart(task, found, default):
        return None
    return Caveat(
        "contradicted",
        f"{name} gives {found.value:.4g}, but the doubly robust score gives {default.value:.4g}, and their intervals "
        f"do not meet. Train {name} for longer, or count its bias in fit_variance, as a NetworkEstimator does.",
    )


def _are_apart(task: EvaluationTask, one: Measurement, other: Measurement) -> bool:
    (low, high), (bottom, top) = one.interval(), other.interval()
    return bottom > high + task.tolerance or top < low - task.tolerance
