"""Finds logged probabilities that the logged actions contradict."""

from __future__ import annotations

from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.task import EvaluationTask


def check(task: EvaluationTask) -> Caveat | None:
    """Reports what `Propensities.fault` found."""
    if (fault := propensities.fitted(task).fault) is None:
        return None
    return Caveat(
        "bad_propensities",
        f"The logged action probabilities cannot be right: {fault}. A fitted model was used instead. Log the chance of "
        "the action actually taken, exploration included, or leave the column out.",
    )
