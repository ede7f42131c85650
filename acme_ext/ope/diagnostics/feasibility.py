"""Finds a value that the rewards do not allow."""

from __future__ import annotations

from acme_ext.ope.diagnostics.caveat import COLLECT, Caveat
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.inference.verdicts import is_out_of_range
from acme_ext.ope.task import EvaluationTask


def check(task: EvaluationTask, estimate: Measurement) -> Caveat | None:
    """Finds a value that no sequence of the logged rewards could give, by more than sampling explains."""
    if not is_out_of_range(task, estimate):
        return None
    low, high = task.value_range
    return Caveat(
        "out_of_range",
        f"The estimate was {estimate.value:.4g}, but the logged rewards allow only {low:.4g} to {high:.4g}, so the "
        f"nearest of those is reported. Do not rely on it. {COLLECT}",
    )
