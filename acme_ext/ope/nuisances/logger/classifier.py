"""A calibrated model of a logger that chose among discrete actions."""

from __future__ import annotations

import copy
import warnings
from typing import Any

import numpy as np
from scipy import optimize, special

from acme_ext.data.frozen import Nest
from acme_ext.data.schema import LEGAL
from acme_ext.ope import chunks
from acme_ext.ope.log_task import LogTask
from acme_ext.ope.nuisances import boosting
from acme_ext.ope.nuisances.features import levels
from acme_ext.ope.nuisances.features.columns import FARTHEST, Columns, Ramps, curved_columns
from acme_ext.ope.nuisances.features.encoding import Encoded, encoded, encoding_of
from acme_ext.ope.nuisances.folds import SURE_OF_SEVERAL, Folds

_STRENGTHS = (0.01, 0.1, 1.0, 10.0, 100.0)  # scikit-learn's C, tried in turn while the held-out loss falls.
_MOST_RAMPS = 32
_MOST_CELLS = 200_000  # Rows times actions, which is what a fit costs.
_MOST_ACTIONS_FOR_TREES = 16  # Each has trees of its own.


class Classifier:
    """Pools a logistic regression, boosted trees and the action shares of each category's levels.

    Each of those experts gives log odds against the actions' overall shares, from a fit that has not seen the row. The
    pool weighs them by maximum likelihood on those held-out rows, which calibrates it. So where the features say
    nothing, it is the overall shares.

    Attributes:
      log: The log that it was fitted to.
      cross_fitted: The chance of each action in each of that log's rows, from the other folds `[N, A]`.
    """

    def __init__(self, task: LogTask) -> None:
        self.log = log = task.log
        self._task = task
        self._folds = Folds(task)
        self._encoding = encoding_of(task)
        counts = np.bincount(log.actions, task.units.weights, log.num_actions or 0)
        self._shares = (counts + 1e-6) / (counts + 1e-6).sum()
        self._states = encoded(task, self._encoding)[0]
        sample = self._states.quantities[self._sample()]
        curved = curved_columns(sample)
        self._ramps = Ramps(sample, curved, min(6, _MOST_RAMPS // max(1, len(curved))))
        self._level_odds = self._fit_levels()
        self._models = self._fit_models()
        self._weights = self._fit_pool()
        self.cross_fitted = np.empty((log.num_transitions, len(counts)), np.float32)
        for fold in self._folds:
            for rows in chunks.split(self._folds.held_out(fold)):
                self.cross_fitted[rows] = self._pooled(self._rows(rows), fold)

    def probabilities(self, observations: Nest) -> np.ndarray:
        """Returns the chance of each action `[B, A]`."""
        return chunks.apply(lambda part: self._pooled((self._encoding(part), self._prior(part)), 0), observations)

    def choices(self, observations: Nest, rng: np.random.Generator) -> np.ndarray:
        """Returns the probabilities."""
        return self.probabilities(observations)

    def _prior(self, observations: Nest) -> np.ndarray:
        logits = np.tile(np.log(self._shares), (chunks.size(observations), 1))
        return np.where(observations[LEGAL] > 0, logits, -1e9) if self.log.schema.legal_columns else logits

    def _rows(self, rows: np.ndarray) -> tuple[Encoded, np.ndarray]:
        """Returns some of the log's states, and their prior logits."""
        return chunks.take(self._states, rows), self._prior(chunks.take(self.log.observations, rows))

    def _pooled(self, rows: tuple[Encoded, np.ndarray], fold: int) -> np.ndarray:
        states, prior = rows
        odds = np.tensordot(self._weights, self._experts(states, fold), 1)
        return special.softmax(prior + odds, axis=1).astype(np.float32)

    def _experts(self, states: Encoded, fold: int) -> np.ndarray:
        """Returns each one's log odds `[M, B, A]`."""
        inputs = self._inputs(states, fold)
        found = [*self._by_level(states, fold), *(self._log_odds(models[fold], inputs) for models in self._models)]
        return np.reshape(found, (len(found), len(inputs), len(self._shares)))

    def _by_level(self, states: Encoded, folds: int | np.ndarray) -> list[np.ndarray]:
        """A row's level has its odds from the other folds, which do not give that row's action away."""
        return [odds[folds, states.levels[:, category]] for category, odds in self._level_odds.items()]

    def _inputs(self, states: Encoded, folds: int | np.ndarray) -> np.ndarray:
        """The models see the levels' odds too, unless the actions are so many that this would be slow."""
        columns = states.quantities.clip(-FARTHEST, FARTHEST)
        odds = self._by_level(states, folds) if len(self._shares) <= _MOST_ACTIONS_FOR_TREES else []
        return np.hstack([columns, self._ramps(columns), *odds], dtype=float)

    def _log_odds(self, model: Any, inputs: np.ndarray) -> np.ndarray:
        odds = np.zeros((len(inputs), len(self._shares)))
        odds[:, model.classes_] = np.log(model.predict_proba(inputs) + 1e-9) - np.log(self._shares[model.classes_])
        return odds

    def _fit_levels(self) -> dict[int, np.ndarray]:
        """Returns, for each category whose levels surely differ, their shrunk log odds in each fold `[K, L, A]`."""
        units = self._task.units
        actions = self.log.actions
        found = {}
        commonest = np.argsort(-self._shares)[:_MOST_ACTIONS_FOR_TREES]
        for category, (own, size) in enumerate(zip(self._states.levels.T, self._encoding.sizes, strict=True)):
            surprises = (units.weights * ((actions == action) - self._shares[action]) for action in commonest)
            spreads = [levels.spread_of_rows(units.of_rows, own, x) for x in surprises]
            z_score, _, prior_mass = max(spreads)
            if z_score > SURE_OF_SEVERAL:
                counts = np.zeros((self._folds.count, size, len(self._shares)), np.float32)
                np.add.at(counts, (self._folds.of_rows, own, actions), units.weights)
                counts = self._folds.others(counts) + max(1.0, prior_mass) * self._shares
                found[category] = np.log(counts / counts.sum(2, keepdims=True) / self._shares).astype(np.float32)
        return found

    def _fit_models(self) -> list[list[Any]]:
        """Returns the fits of each kind that is of use, by fold. Settings are chosen on the first fold."""
        rows = self._sample()
        folds = self._folds.of_rows[rows]
        actions = self.log.actions[rows]
        if any(len(np.unique(actions[folds != fold])) < 2 or fold not in folds for fold in self._folds):
            return []
        inputs = self._inputs(chunks.take(self._states, rows), folds)
        weights = self._task.units.weights[rows]

        def losses(model: Any) -> np.ndarray:
            logits = np.log(self._shares) + self._log_odds(model, inputs[folds == 0])
            return weights[folds == 0] * cross_entropy(logits, actions[folds == 0])[0]

        def without(fold: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            return inputs[folds != fold], actions[folds != fold], weights[folds != fold]

        def trees(fold: int) -> boosting.Trees:
            return boosting.Trees(*without(fold), self._task.options.seed, classify=True)

        best = None
        for strength in _STRENGTHS:
            model = _logistic(*without(0), strength, best)
            if best is not None and losses(model).mean() >= losses(best).mean():
                break
            best = model
        assert best is not None
        rest = range(1, self._folds.count)
        found = [[best, *(_logistic(*without(x), best.C, best) for x in rest)]]
        if len(self._shares) > _MOST_ACTIONS_FOR_TREES or np.sort(np.bincount(actions))[-2] < boosting.FEWEST_ROWS:
            return found
        if self._task.units.z_score(losses(best) - losses(first := trees(0)), rows[folds == 0]) > 1:
            found.append([first, *map(trees, rest)])
        return found

    def _fit_pool(self) -> np.ndarray:
        """Returns the experts' weights `[M]`."""
        if not (count := len(self._level_odds) + len(self._models)):
            return np.zeros(0)
        rows = self._sample()
        rows = rows[np.argsort(self._folds.of_rows[rows], kind="stable")]
        parts = [(fold, rows[self._folds.of_rows[rows] == fold]) for fold in np.unique(self._folds.of_rows[rows])]
        experts = np.hstack([self._experts(chunks.take(self._states, own), fold) for fold, own in parts])
        prior = self._prior(chunks.take(self.log.observations, rows))
        shares = self._task.units.weights[rows] / self._task.units.weights[rows].sum()

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            losses, gradients = cross_entropy(prior + np.tensordot(weights, experts, 1), self.log.actions[rows])
            return shares @ losses, np.tensordot(experts, shares[:, None] * gradients, 2)

        return optimize.minimize(loss, np.full(count, 1 / count), jac=True, bounds=[(0, 2)] * count).x

    def _sample(self) -> np.ndarray:
        cells = _MOST_CELLS if self.log.action_probs is None else _MOST_CELLS // 4  # It then only checks those.
        most = min(cells // len(self._shares), 5 * Columns.sample_size(self.log.observations))
        return np.sort(np.random.default_rng(self._task.options.seed).permutation(self.log.num_transitions)[:most])


def _logistic(inputs: np.ndarray, actions: np.ndarray, weights: np.ndarray, strength: float, start: Any) -> Any:
    """Goes on from the fit `start`, if that had the same actions. The optimum does not depend on it."""
    from sklearn import exceptions, linear_model  # It takes a second to import.

    is_warm = start is not None and np.array_equal(start.classes_, np.unique(actions))
    model = copy.deepcopy(start) if is_warm else linear_model.LogisticRegression(warm_start=True)
    warnings.filterwarnings("ignore", category=exceptions.ConvergenceWarning, module="sklearn.linear_model._logistic")
    return model.set_params(C=strength).fit(inputs, actions, weights)


def cross_entropy(logits: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's loss `[B]`, and its gradient in the logits `[B, A]`."""
    logs = special.log_softmax(logits, axis=1)
    taken = (np.arange(len(actions)), actions)
    gradient = np.exp(logs)
    gradient[taken] -= 1
    return -logs[taken], gradient
