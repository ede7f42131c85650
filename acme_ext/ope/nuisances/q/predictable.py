"""The held-out loss of a Q function: the part of its residuals that can be predicted (Zitovsky et al. 2023).

The residuals of the true Q are noise. Their square would be no loss, since a flat Q has less of that noise.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from acme_ext.ope.nuisances import boosting
from acme_ext.ope.nuisances.features.encoding import Encoded, encoded, encoding_of
from acme_ext.ope.nuisances.folds import Folds
from acme_ext.ope.nuisances.linear.design import Term
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.task import EvaluationTask


class Predictable(NamedTuple):
    """What boosted trees make of some residuals, in a fold that they have not seen and under the target's actions.

    Attributes:
      size: The root mean square of what they predict, in the log's units.
      share: The share of the residuals' variance that this is.
      z_score: How many standard errors the covariance of predictions and residuals lies above 0.
    """

    size: float = 0.0
    share: float = 0.0
    z_score: float = 0.0


def predictable_part(task: EvaluationTask, residuals: np.ndarray) -> Predictable:
    """Takes held-out residuals `[N]`. Predictions count at their best scale, so that their own noise hides nothing."""
    folds, inputs = Folds(task), _inputs(task)
    training, tested = (rows[task.counted[rows]] for rows in (folds.training(0), folds.held_out(0)))
    if len(training) < boosting.FEWEST_ROWS or not tested.size or residuals.std() < task.rounding:
        return Predictable()
    trees = boosting.Trees(inputs[training], residuals[training], task.options.seed)
    guessed, seen = trees.predict(inputs[tested]), residuals[tested]
    weights = propensities.kernel_weights(task)[tested]
    if not (products := weights * guessed * seen).sum() > 0:
        return Predictable()
    explained = products.sum() ** 2 / (weights @ guessed**2)
    size, share = np.sqrt(explained / weights.sum()), explained / (weights @ seen**2)
    return Predictable(float(size), float(share), task.units.z_score(products, tested))


def trees_term(task: EvaluationTask, residuals: np.ndarray) -> Term:
    """Returns the residuals' prediction as a feature: a Bellman error basis function (Parr et al. 2007)."""
    folds, inputs, trees = Folds(task), _inputs(task), []
    for rows in map(folds.training, folds):
        task.options.monitor.advance("drl", 0.5)
        trees.append(boosting.Trees(inputs[rows], residuals[rows], task.options.seed))

    def predict(states: Encoded, actions: np.ndarray, fold: int) -> np.ndarray:
        pairs = (np.column_stack([states.quantities, each]) for each in actions.swapaxes(0, 1))
        return np.column_stack([trees[fold].predict(each) for each in pairs])

    return predict


def _inputs(task: EvaluationTask) -> np.ndarray:
    states = encoded(task, encoding_of(task))[0].quantities
    return np.column_stack([states, task.log.actions.astype(np.float32)])
