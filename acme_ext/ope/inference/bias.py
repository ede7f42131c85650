"""Checks a Q function for bias, by summing its residuals under a density ratio that owes nothing to it.

The truth is the fitted value plus that sum under the true ratio. A fit's own ratio is made of its own features, so
under it the residuals cancel whether Q is right or not.
"""

from __future__ import annotations

import numpy as np

from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.inference.score import score, unseen_event
from acme_ext.ope.nuisances.folds import SURE
from acme_ext.ope.nuisances.q import ridge
from acme_ext.ope.nuisances.q.on_log import FittedQ, QOnLog
from acme_ext.ope.nuisances.ratios import flow, nearest_neighbours
from acme_ext.ope.task import EvaluationTask


def around(value: float, task: EvaluationTask, q: FittedQ) -> Measurement:
    """Returns the errors of a value that rests on Q, but is not its doubly robust score."""
    own = score(task, q.on_log)
    squares = [(own.value - value) ** 2, by_neighbours(task, q.on_log)]
    if task.log.num_actions and (task.horizon or 0) <= ridge.LONGEST_HORIZON:
        squares.append(_squared_bias(task, q.on_log, flow.fitted(task).on_log.ratios.sum(0), value, 1))
    unseen = unseen_event(task, q.on_log.density_ratios, q.on_log.residuals)
    return Measurement(value, own.influence, *q.fit_variance).with_bias(max(squares) + unseen)


def by_neighbours(task: EvaluationTask, q: QOnLog, is_suspect: bool = False) -> float:
    """Returns the squared bias that the nearest-neighbour ratio finds. It must be sure, unless Q is known to err."""
    return _squared_bias(
        task, q, nearest_neighbours.stitched_ratios(task), score(task, q).value, 1 if is_suspect else SURE
    )


def _squared_bias(task: EvaluationTask, q: QOnLog, ratios: np.ndarray, value: float, standard_errors: float) -> float:
    """Returns as much of the squared gap as that many of its standard errors cannot explain. With 1, it is unbiased."""
    errors = ratios * q.residuals
    gap = Measurement(q.value + errors.mean() - value, task.by_row(errors - q.errors))
    return max(0.0, gap.value**2 - standard_errors**2 * gap.sampling_variance)
