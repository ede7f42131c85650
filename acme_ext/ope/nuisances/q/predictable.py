"""The held-out loss of a Q function: the part of its residuals that can be predicted (Zitovsky et al. 2023).

The residuals of the true Q are noise. Their square would be no loss, since a flat Q has less of that noise.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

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
      share: The share of the residuals' variance that this is.
      z_score: How many standard errors the covariance of predictions and residuals lies above 0.
    """

    size: float = 0.0
    share: float = 0.0
    z_score: float = 0.0

    @property
    def is_noise(self) -> bool:
        """Whether nothing is surely predicted, or too little to matter."""
        return self.z_score < SURE or self.share < _NEGLIGIBLE_SHARE


def predictable_part(task: EvaluationTask, residuals: np.ndarray) -> Predictable:
    """Takes held-out residuals `[N]`."""
    if residuals.std() < task.rounding:
        return Predictable()
    residuals = _deconfounded(task, residuals)
    return max(_by_trees(task, residuals), *_by_levels(task, residuals), Predictable())


def _by_levels(task: EvaluationTask, residuals: np.ndarray) -> Iterator[Predictable]:
    seen = (task.units.weights * residuals)[task.counted]
    seen -= seen.mean()
    for own in encoded(task, encoding_of(task))[0].levels[task.counted].T:
        z_score, variance, _ = levels.spread_of_rows(task.units.of_rows[task.counted], own, seen)
        if z_score > SURE_OF_SEVERAL:
            yield Predictable(variance**0.5, min(1.0, variance / seen.var()), z_score)


def _by_trees(task: EvaluationTask, residuals: np.ndarray) -> Predictable:
    """Rows count by the target's actions, and predictions at their best scale, so that their noise hides nothing."""
    folds, inputs = Folds(task), _inputs(task)
    training, tested = (rows[task.counted[rows]] for rows in (folds.training(0), folds.held_out(0)))
    if len(training) < boosting.FEWEST_ROWS or not tested.size:
        return Predictable()
    trees = boosting.Trees(inputs[training], residuals[training], task.units.weights[training], task.options.seed)
    guessed, seen = trees.predict(inputs[tested]), residuals[tested]
    weights = (task.units.weights * propensities.kernel_weights(task))[tested]
    if not (products := weights * guessed * seen).sum() > 0:
        return Predictable()
    explained = products.sum() ** 2 / (weights @ guessed**2)
    size, share = np.sqrt(explained / weights.sum()), explained / (weights @ seen**2)
    return Predictable(float(size), float(share), task.units.z_score(products, tested))


def trees_term(task: EvaluationTask, residuals: np.ndarray) -> Term:
    """Returns the residuals' prediction as a feature: a Bellman error basis function (Parr et al. 2007)."""
    folds, inputs, trees = Folds(task), _inputs(task), []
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
