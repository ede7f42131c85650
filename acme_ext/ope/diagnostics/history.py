"""Finds an answer from the listed features alone, where the history would have changed it."""

from __future__ import annotations

from acme_ext.ope.diagnostics.caveat import Caveat
from acme_ext.ope.inference.score import score
from acme_ext.ope.nuisances.folds import SURE
from acme_ext.ope.nuisances.history import state
from acme_ext.ope.nuisances.history.selection import findings
from acme_ext.ope.nuisances.q import cross_fitted
from acme_ext.ope.nuisances.q.predictable import predictable_part
from acme_ext.ope.task import EvaluationTask


def check(task: EvaluationTask, estimator: str) -> Caveat | None:
    """Compares the score with the history and without. The past helps any poor fit, so that one must be sound."""
    mended = state.with_cut_steps_mended(task)
    if not (found := findings(mended)):
        return None
    larger = cross_fitted.CrossFitted.of(state.parts(mended)).on_log
    listed = score(task, cross_fitted.fitted(task).on_log)
    move = score(task, larger) - listed
    noise = max(SURE * move.sampling_variance**0.5, listed.sampling_variance**0.5)
    if abs(move.value) <= noise + task.rounding:
        return None
    if not predictable_part(state.with_history(mended), larger.residuals).is_noise:
        return None
    return Caveat(
        "history_ignored",
        f"{estimator} takes the features for the whole state. {' '.join(each.sentence for each in found)} Allowing for "
        f"that moves the value by about {move.value:+.3g}. Use --estimator=auto, with no --network.",
    )
