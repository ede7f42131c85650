"""Losses of a fit on episodes that it has not seen, which need no true value.

Q and ω each solve a set of moment equations, one for each test function of the state and the action. The loss is the
worst violation that any mix of the ridge basis can find, squared. That basis is the same for every estimator and
setting. Products of a group of episodes with itself are left out, since they would add the noise of the residuals, and
so favour a fit that is too flat.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from acme_ext.ope.nuisances.q import ridge
from acme_ext.ope.task import EvaluationTask

_GROUPS = 64
_RIDGE = 1.0  # In rows. It keeps a feature that few held-out rows show from deciding the loss.


def bellman_loss(task: EvaluationTask, part: EvaluationTask, residuals: np.ndarray) -> float:
    """Returns the mean square of the part of δ `[N]` that the basis explains, mostly under the target's actions."""
    weights = ridge.row_weights(part) * part.counted
    moments = _Moments(part)
    for _, rows, now, _ in ridge.design_of(task).on(part).blocks():
        moments.add(rows, now, weights[rows], (weights * residuals)[rows, None] * now)
    return moments.loss(weights.sum())


def flow_loss(task: EvaluationTask, part: EvaluationTask, ratios: np.ndarray) -> float:
    """Returns the like for ω `[N]`: how far the visits that arrive are from those that leave."""
    design = ridge.design_of(task).on(part)
    log = part.log
    moments = _Moments(part)
    for _, rows, now, following in design.blocks():
        change = part.mean_carry[rows, None] * following - now
        moments.add(rows, now, part.units.weights[rows], ratios[rows, None] * change)
    for _, episodes, starts in design.start_blocks():
        weights = part.units.start_weights[episodes] * log.num_transitions / log.num_episodes
        moments.add(log.first_rows[episodes], starts, np.zeros(len(episodes)), weights[:, None] * starts)
    return moments.loss(part.units.weights.sum())


class _Moments:
    """The sums of some moments by group of episodes, and the Gram matrix of their test functions."""

    def __init__(self, part: EvaluationTask) -> None:
        self._groups = part.folds(_GROUPS)
        self._sums = self._gram = np.zeros(())

    def add(self, rows: np.ndarray, features: np.ndarray, weights: np.ndarray, moments: np.ndarray) -> None:
        by_group = sparse.csr_array(
            (np.ones(len(rows)), (self._groups[rows], np.arange(len(rows)))), (_GROUPS, len(rows))
        )
        self._sums = self._sums + by_group @ moments
        self._gram = self._gram + (weights * features.T) @ features

    def loss(self, total_weight: float) -> float:
        gram = self._gram + _RIDGE * np.eye(len(self._gram))
        products = self._sums @ np.linalg.solve(gram, self._sums.T)
        return float((products.sum() - products.trace()) / total_weight)
