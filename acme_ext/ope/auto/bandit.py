"""Doubly robust estimation for episodes of one step (Dudík et al. 2011), with shrunk weights (Su et al. 2020)."""

from __future__ import annotations

import numpy as np

from acme_ext.data.frozen import Nest
from acme_ext.ope import chunks
from acme_ext.ope.cache import per_log, per_policy
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances import regression
from acme_ext.ope.nuisances.features.basis import Basis
from acme_ext.ope.nuisances.features.columns import Columns
from acme_ext.ope.nuisances.logger import propensities
from acme_ext.ope.nuisances.perceptron import Perceptron
from acme_ext.ope.nuisances.q import lstd
from acme_ext.ope.nuisances.q.q_on_log import FittedQ, QOnLog, rare_variance
from acme_ext.ope.target import expected
from acme_ext.ope.task import EvaluationTask

_FOLDS = 4
_HEAVIEST_SHARE = 0.1  # Of the log, that one row may weigh.
_MOST_ROWS_FOR_THE_NETWORK = 100_000


def is_one_step(task: EvaluationTask) -> bool:
    """Whether nothing follows any row."""
    return task.log.num_transitions == task.log.num_episodes >= _FOLDS and (task.horizon == 1 or not task.carry.any())


@per_policy
def fitted(task: EvaluationTask) -> FittedQ:
    """Returns the reward model on each row, from a fit that has not seen that row."""
    log, (residuals, models) = task.log, _cross_fit(task)
    values, folds = np.zeros(log.num_transitions), task.folds(_FOLDS)
    for fold, model in enumerate(models):
        if (rows := np.flatnonzero(folds == fold)).size:
            pair = chunks.take((log.observations, task.target.choices), rows)
            values[rows] = np.concatenate([expected(model, *part) for part in chunks.split(pair)])
    ratios, nothing = propensities.importance_ratios(task), np.zeros(len(values))
    ratios = ratios / max(1, ratios.mean())
    shrunk = ratios / np.hypot(1, ratios / (_HEAVIEST_SHARE * len(ratios)))
    arrays = {"residuals": residuals, "density_ratios": ratios, "errors": ratios * residuals}
    unbalanced = (shrunk - ratios) * residuals
    return FittedQ([QOnLog(start_values=values, final_values=nothing, **arrays, unbalanced=unbalanced, outflow=1.0)])


def estimate(task: EvaluationTask) -> Measurement:
    """The interval is that of the full weights: what shrinking saves in noise, it may cost in the model's bias."""
    q = fitted(task).on_log
    influence = task.mean(q.start_values + q.errors).influence
    return Measurement(q.value + float(np.mean(q.errors + q.unbalanced)), influence, rare_variance(task, q))


@per_log
def _cross_fit(task: EvaluationTask) -> tuple[np.ndarray, list[_RewardModel]]:
    log, folds = task.log, task.folds(_FOLDS)
    basis = None if lstd.unsuited(task) else Basis(log)
    models, residuals = [], np.zeros(log.num_transitions)
    for fold in range(_FOLDS):
        task.options.monitor.advance("dr", fold / _FOLDS)
        models.append(model := _RewardModel(task, np.flatnonzero(folds != fold), basis))
        if (rows := np.flatnonzero(folds == fold)).size:
            pair = chunks.take((log.observations, log.actions), rows)
            residuals[rows] = log.rewards[rows] - chunks.apply(lambda part, model=model: model(*part), pair)  # type: ignore[misc]
    return residuals, models


class _RewardModel:
    """Ridge regression on the basis, and then a network on what that leaves, for as long as it helps on other rows."""

    def __init__(self, task: EvaluationTask, rows: np.ndarray, basis: Basis | None) -> None:
        log, rng = task.log, np.random.default_rng(task.options.seed)
        pair, self._basis, self._num_actions = (
            chunks.take((log.observations, log.actions), rows),
            basis,
            log.num_actions,
        )
        self._offset, self._scale = task.offset, task.scale
        targets = (log.rewards[rows] - self._offset) / self._scale
        if basis is not None:
            self._weight = regression.ridge_weights(
                lambda: (basis(*part) for part in chunks.split(pair)), targets, basis.groups
            )
            targets = targets - chunks.apply(lambda part: basis(*part) @ self._weight, pair)
        some = np.sort(rng.permutation(len(rows))[:_MOST_ROWS_FOR_THE_NETWORK])
        pair, targets = chunks.take(pair, some), targets[some]
        self._columns, self._controls = Columns(pair[0], log.schema), None if log.num_actions else Columns(pair[1])
        inputs = chunks.apply(lambda part: self._inputs(*part), pair)

        def loss(outputs: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            shares = self._shares(pair[1][batch])
            misses = np.sum(outputs * shares, 1) - targets[batch]
            return misses**2, misses[:, None] * shares

        self._network = Perceptron([inputs.shape[1], 48, 48], np.zeros(1 + (log.num_actions or 0)), rng)
        steps = int(np.clip(len(some) // 10, 20, 400) / max(1, (log.num_actions or 0) / 100))
        self._network.fit(
            inputs, loss, rng, steps=max(1, steps), rate=1e-2, held_out=rng.permutation(len(some)) % 5 == 0
        )

    def __call__(self, observations: Nest, actions: np.ndarray) -> np.ndarray:
        """Discrete actions may be given as probabilities."""
        linear = 0 if self._basis is None else self._basis(observations, actions) @ self._weight
        rest = np.sum(self._network(self._inputs(observations, actions)) * self._shares(actions), 1, float)
        return self._offset + self._scale * (linear + rest)

    def _inputs(self, observations: Nest, actions: np.ndarray) -> np.ndarray:
        columns = self._columns(observations).clip(-8, 8)
        return columns if self._controls is None else np.hstack([columns, self._controls(actions)])

    def _shares(self, actions: np.ndarray) -> np.ndarray:
        """How much each output counts: one for all actions, and one for each."""
        if self._num_actions is None:
            return np.ones((len(actions), 1), np.float32)
        own = actions if actions.ndim == 2 else actions[:, None] == np.arange(self._num_actions)
        return np.column_stack([np.ones(len(own)), own]).astype(np.float32)
