"""The nearest-neighbour occupancy ratio, which needs no features: that of a walk over the log's own rows.

From each row, the walk goes to one of the rows nearest its next state, in proportion to how much the policy prefers
that row's action to the logger. It follows the policy across cliffs in Q that a smooth fit blurs. In many dimensions
the nearest rows are far, and the walk then strays less from the log than the policy does.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse, spatial

from acme_ext.data.frozen import Nest
from acme_ext.ope import chunks
from acme_ext.ope.cache import of_the_rows, per_log, per_policy
from acme_ext.ope.nuisances.features.columns import Columns
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.task import EvaluationTask

_NEIGHBOURS, _LINKS = 16, 4
_DIMENSIONS = 8  # A tree is slow in more, so the rest of the principal components are left out.
_MOST_STEPS, _MOST_ROWS = 2000, 150_000
_LONGEST_LOOP = 100
_NEGLIGIBLE_WEIGHT = 0.01


@per_policy
def stitched_ratios(task: EvaluationTask) -> np.ndarray:
    """Returns ω `[N]`."""
    (rows, first, onward) = _neighbours(task, task.horizon)
    rng = np.random.default_rng(task.options.seed)
    preference = (task.units.weights * propensities.importance_ratios(task))[rows].clip(1e-12, 1e6)
    count = len(rows)
    starts = _choose(first, preference[first], rng)
    links = _choose(onward, preference[onward] * without_loops(task, rows, onward), rng)
    chances = np.repeat(task.carry[rows] / _LINKS, _LINKS)
    origins = np.arange(0, links.size + 1, _LINKS)
    moves = sparse.csc_array((chances, links.ravel(), origins), (count, count))
    counts = np.repeat(task.units.start_weights[: len(starts)], _LINKS)
    total = np.zeros(count)
    weights = np.bincount(starts.ravel(), counts, count) / counts.sum()
    for _ in range(min(task.horizon or _MOST_STEPS, _MOST_STEPS)):
        total += weights
        if (weights := moves @ weights).sum() < _NEGLIGIBLE_WEIGHT:
            break
    return np.bincount(rows, total, task.log.num_transitions) * task.log.num_transitions


def without_loops(task: EvaluationTask, rows: np.ndarray, onward: np.ndarray) -> np.ndarray:
    """Returns a factor `[n, K]` that all but rules out a step back along a row's own episode.

    That would visit the row again, the more often the less its luck moved it.
    """
    back = rows[:, None] - rows[onward]
    is_loop = (back >= 0) & (back <= np.minimum(task.log.steps[rows], _LONGEST_LOOP)[:, None])
    return 1e-9 + ~is_loop


def _choose(near: np.ndarray, preference: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws a few of each row's neighbours `[B, L]`, evenly along their total `preference` `[B, K]`."""
    sums = preference.cumsum(1)
    marks = (rng.random((len(near), 1)) + np.arange(_LINKS)) / _LINKS * sums[:, -1:]
    return np.take_along_axis(near, np.column_stack([np.sum(sums[:, :-1] <= mark[:, None], 1) for mark in marks.T]), 1)


@of_the_rows
@per_log
def _neighbours(task: EvaluationTask, horizon: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return neighbours_among(task, task.log.steps < (horizon or np.inf), horizon)


def neighbours_among(
    task: EvaluationTask, allowed: np.ndarray, horizon: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the rows to walk `[n]`, and which of them are nearest each start state and each next state `[_, K]`."""
    log = task.log
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(allowed & (task.folds(-(-int(allowed.sum()) // _MOST_ROWS)) == 0))
    columns = Columns(log.observations, log.schema)
    sample = columns.sample.clip(-5, 5).astype(float)
    axes = np.linalg.eigh(sample.T @ sample)[1][:, -_DIMENSIONS:]

    def places(observations: Nest, rows: np.ndarray, ahead: int = 0) -> np.ndarray:
        found = chunks.apply(lambda some: columns(chunks.take(observations, some)).clip(-5, 5) @ axes, rows)
        clock = [] if horizon is None else [4 * (log.steps[rows] + ahead) / horizon]
        return np.column_stack([found, *clock, 1e-6 * rng.random(len(found))])  # The last spreads out ties.

    tree = spatial.KDTree(places(log.observations, rows))
    ranks = range(1, 1 + min(_NEIGHBOURS, len(rows)))
    near = np.zeros((len(rows), len(ranks)), np.int32)
    goes_on = log.discounts[rows] > 0
    if goes_on.any():
        near[goes_on] = tree.query(places(log.next_observations, rows[goes_on], 1), ranks, eps=2)[1]
    return rows, tree.query(places(log.observations, log.first_rows[:_MOST_ROWS]), ranks, eps=2)[1], near
