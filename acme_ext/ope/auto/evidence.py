"""What the log alone says against a fitted Q function. Each check returns a clause, or None if it finds nothing."""

from __future__ import annotations

import numpy as np

from acme_ext.ope.diagnostics import checks as diagnostics
from acme_ext.ope.inference.measurement import Measurement, is_out_of_range
from acme_ext.ope.nuisances import regression
from acme_ext.ope.nuisances.q import q_on_log
from acme_ext.ope.nuisances.q.q_on_log import QOnLog
from acme_ext.ope.task import EvaluationTask

_SURE = 3.0  # Standard errors.


def predictable_residuals(task: EvaluationTask, q: QOnLog) -> str | None:
    """The residuals of the true Q are noise. Finds a network that predicts these in episodes that it has not seen."""
    rows, inputs = regression.sample(task)
    counted = task.counted[rows]
    rows, inputs = rows[counted], inputs[counted]
    residuals, is_tested = q.residuals[rows], task.folds()[rows] == 0
    if residuals.std() < task.rounding or is_tested.all() or not is_tested.any():
        return None
    predicted = regression.predict(inputs, residuals[:, None], is_tested)[:, 0]
    products = (predicted - predicted.mean()) * residuals[is_tested]
    return "its residuals can be predicted" if regression.z_score(task, rows[is_tested], products) > _SURE else None


def biased_residuals(task: EvaluationTask, q: QOnLog, tolerance: float) -> str | None:
    """Finds residuals that add up to an error of over `tolerance`, along the paths that the policy would take."""
    sums = q_on_log.balanced_error(task, q), q_on_log.carried_error(task, q), q_on_log.stitched_error(task, q)
    noise = np.linalg.norm(task.by_row(q.errors))
    if any(abs(each.value) > _SURE * max(noise, each.sampling_variance**0.5) + tolerance for each in sums):
        return "its residuals do not cancel along the policy's paths"
    return None


def impossible_value(task: EvaluationTask, found: Measurement) -> str | None:
    """Finds a value that the rewards do not allow."""
    return "the rewards do not allow its value" if is_out_of_range(task, found) else None


def missed_returns(task: EvaluationTask, logged: QOnLog, tolerance: float) -> str | None:
    """Takes a method's Q for the logging policy, whose returns are known."""
    gap = diagnostics.self_check(task, logged)[1]
    is_sure = abs(gap.value) > _SURE * (gap.sampling_variance + gap.fit_variance) ** 0.5 + 2 * tolerance
    return "it misses the logger's observed returns" if is_sure else None
