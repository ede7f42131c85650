"""Measures how far a Q function is from its Bellman equation where the policy goes, in the units of the value.

Q's value misses the truth by the mean of its residuals under the policy's visits, times the discounted number of steps.
An estimated ω can hide that mean, since errors of both signs cancel under it. The root mean square of the residuals'
predictable part is at least as large as their mean, and nothing cancels in it.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from acme_ext.ope.nuisances.history import state
from acme_ext.ope.nuisances.logger import support
from acme_ext.ope.nuisances.q import ridge
from acme_ext.ope.nuisances.q.on_log import QOnLog
from acme_ext.ope.nuisances.q.predictable import predictable_part
from acme_ext.ope.nuisances.ratios import flow, nearest_neighbours
from acme_ext.ope.task import EvaluationTask


def measure(task: EvaluationTask, q: QOnLog) -> float:
    """Takes the task as it was asked, so that every estimator's Q is judged on the same state and the same visits.

    A ratio misses the errors in the places that it does not reach, so the one that finds the most is believed.
    """
    task = support.with_settings_as_choices(task)
    whole_state = state.with_history(state.with_cut_steps_mended(task))
    per_step = max(predictable_part(whole_state, q.residuals, visits).size for visits in _visits(task))
    steps = nearest_neighbours.stitched_ratios(task).mean()
    return float(steps * per_step)


def _visits(task: EvaluationTask) -> Iterator[np.ndarray]:
    """Yields the ratios `[N]` that owe nothing to Q. They are those by which a named estimator is checked for bias."""
    yield nearest_neighbours.stitched_ratios(task)
    if task.log.num_actions and (task.horizon or 0) <= ridge.LONGEST_HORIZON:
        yield flow.fitted(task).on_log.ratios.sum(0).clip(min=0)
