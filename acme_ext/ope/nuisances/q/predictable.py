"""The held-out loss of a Q function: the part of its residuals that can be predicted (Zitovsky et al. 2023).

The residuals of the true Q are noise. Their square would be no loss, since a flat Q has less of that noise.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from acme_ext.ope.nuisances import boosting
from acme_ext.ope.nuisances.features import levels
from acme_ext.ope.nuisances.features.encoding import Encoded, encoded, encoding_of
from acme_ext.ope.nuisances.folds import SURE, SURE_OF_SEVERAL, Folds
from acme_ext.ope.nuisances.linear.design import Term
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.task import EvaluationTask

_NEGLIGIBLE_SHARE = 0.01  # Of the residuals' variance. Predicting it would narrow an interval by half a percent.


class Predictable(NamedTuple):
    """What can be predicted of some residuals from other episodes: by boosted trees, or by a category's levels.

    Attributes:
      size: The root mean square of the prediction, in the log's units.
      share: The share of the residuals' variance that this is or, under visits, of their mean square.
      z_score: How many standard errors the covariance of predictions and residuals lies above 0.
    """

    size: float = 0.0
    share: float = 0.0
    z_score: float = 0.0

    @property
    def is_noise(self) -> bool:
        """Whether nothing is surely predicted, or too little to matter."""
        return self.z_score < SURE or self.share < _NEGLIGIBLE_SHARE


def predictable_part(task: EvaluationTask, residuals: np.ndarray, visits: np.ndarray | None = None) -> Predictable:
    """Scores the rows by the target's actions or, if they are given, by its visits.

    Args:
      task: The task with the state from which to predict.
      residuals: Held-out residuals `[N]`.
      visits: Non-negative weights `[N]`, at any scale, for the target's discounted visits to each row's state and
        action. Like any ω, they already hold the sample weights and the logger's probabilities. The residuals' mean
        under them is what moves the value, so it counts as predictable.
    """
    if visits is not None:
        return _under_visits(task, residuals, visits * task.counted)
    if residuals.std() < task.rounding:
        return Predictable()
    residuals = _deconfounded(task, residuals)
    weights = task.units.weights * propensities.kernel_weights(task)
    by_trees = _by_trees(task, residuals, residuals, weights)
    return max(by_trees, *_by_levels(task, residuals), Predictable())


def _under_visits(task: EvaluationTask, residuals: np.ndarray, visits: np.ndarray) -> Predictable:
    """Adds the square of the mean to that of what can be predicted around it. The z-score is the surer one's."""
    if not visits.any():
        return Predictable()
    mean = float(np.average(residuals, weights=visits))
    square = float(np.average(residuals**2, weights=visits))
    centred = residuals - mean
    around = Predictable()
    if np.average(centred**2, weights=visits) >= task.rounding**2:
        by_trees = _by_trees(task, _deconfounded(task, centred), centred, visits)
        around = max([by_trees, *_by_visited_levels(task, centred, visits)])
    if not (size := math.hypot(mean, around.size)):
        return Predictable()
    z_of_mean = abs(task.units.z_score(visits * residuals))
    return Predictable(size, min(1.0, size**2 / square), max(z_of_mean, around.z_score))


def _by_levels(task: EvaluationTask, residuals: np.ndarray) -> Iterator[Predictable]:
    seen = (task.units.weights * residuals)[task.counted]
    seen -= seen.mean()
    for own in encoded(task, encoding_of(task))[0].levels[task.counted].T:
        z_score, variance, _ = levels.spread_of_rows(task.units.of_rows[task.counted], own, seen)
        if z_score > SURE_OF_SEVERAL:
            yield Predictable(variance**0.5, min(1.0, variance / seen.var()), z_score)


def _by_visited_levels(task: EvaluationTask, centred: np.ndarray, visits: np.ndarray) -> Iterator[Predictable]:
    total = np.average(centred**2, weights=visits)
    for own in encoded(task, encoding_of(task))[0].levels.T:
        sums, masses = (sparse.csr_array((each, (task.units.of_rows, own))) for each in (visits * centred, visits))
        z_score, variance, _ = levels.spread(sums, masses)
        if z_score > SURE_OF_SEVERAL:
            yield Predictable(variance**0.5, min(1.0, variance / total), z_score)


def _by_trees(task: EvaluationTask, targets: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> Predictable:
    """Fits the `targets`, and scores on the `residuals` at the best scale, so that the trees' noise hides nothing."""
    folds = Folds(task)
    inputs = _inputs(task)
    training, tested = (rows[task.counted[rows]] for rows in (folds.training(0), folds.held_out(0)))
    if len(training) < boosting.FEWEST_ROWS or not tested.size:
        return Predictable()
    trees = boosting.Trees(inputs[training], targets[training], task.units.weights[training], task.options.seed)
    guessed = trees.predict(inputs[tested])
    seen = residuals[tested]
    weights = weights[tested]
    if not (products := weights * guessed * seen).sum() > 0:
        return Predictable()
    explained = products.sum() ** 2 / (weights @ guessed**2)
    size = np.sqrt(explained / weights.sum())
    share = explained / (weights @ seen**2)
    return Predictable(float(size), float(share), task.units.z_score(products, tested))


def trees_term(task: EvaluationTask, residuals: np.ndarray) -> Term:
    """Returns the residuals' prediction as a feature: a Bellman error basis function (Parr et al. 2007)."""
    folds = Folds(task)
    inputs = _inputs(task)
    trees = []
    residuals = _deconfounded(task, residuals)
    for rows in map(folds.training, folds):
        task.options.monitor.advance("drl", 0.5)
        trees.append(boosting.Trees(inputs[rows], residuals[rows], task.units.weights[rows], task.options.seed))

    def predict(states: Encoded, actions: np.ndarray, fold: int) -> np.ndarray:
        pairs = (np.column_stack([states.quantities, each]) for each in actions.swapaxes(0, 1))
        return np.column_stack([trees[fold].predict(each) for each in pairs])

    return predict


def _deconfounded(task: EvaluationTask, residuals: np.ndarray) -> np.ndarray:
    """Where the logger saw more than the features, those of the true Q are noise only under these weights."""
    return residuals * propensities.fitted(task).deconfounding_weights if task.log.num_actions else residuals


def _inputs(task: EvaluationTask) -> np.ndarray:
    states = encoded(task, encoding_of(task))[0].quantities
    return np.column_stack([states, task.log.actions.astype(np.float32)])
