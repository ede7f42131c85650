"""Regressions on features of a state and a discrete action, in NumPy, with their ridge chosen by the evidence."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from acme_ext.learners.control import evidence

_STRONGEST = 1e3  # A policy gains nothing from an effect that the log cannot show, so one may be shrunk away.
_ROUNDS, _NEWTON_STEPS = 3, 10
_BACKFITTING_ROUNDS = 8


class Regressions:
    """Each action has weights `[F]`: a part that all share, plus its own. The two are shrunk apart, group by group."""

    def __init__(
        self,
        features: np.ndarray,
        actions: np.ndarray,
        groups: np.ndarray,
        num_actions: int,
        sample_weights: np.ndarray | None = None,
    ) -> None:
        """Takes features `[N, F]` of which the first is 1, actions `[N]`, and each feature's group `[F]`.

        Rows count by their `sample_weights` `[N]`, and all together as much as their effective number.
        """
        given = np.ones(len(actions)) if sample_weights is None else sample_weights / sample_weights.max()
        self._counts = given * (given.sum() / (given @ given))
        self._size = self._counts.sum()
        self._features = features
        self._actions = actions
        self._shape = (num_actions, len(groups))
        self._to_actions = np.kron(
            np.c_[np.ones(num_actions), np.eye(num_actions) - 1 / num_actions], np.eye(len(groups))
        )
        self._groups = np.unique([*groups, *np.tile(groups + groups.max() + 1, num_actions)], return_inverse=True)[1]

    def predict(self, weights: np.ndarray) -> np.ndarray:
        """Takes weights `[F, A]` to each row's prediction for its own action `[N]`."""
        return own_action(self._features, weights, self._actions)

    def least_squares(
        self, targets: np.ndarray, shares: np.ndarray, onward: tuple[np.ndarray, np.ndarray] | None = None
    ) -> np.ndarray:
        """Returns weights `[F, A]`, for rows that count by their `shares`.

        With `onward`, discounted features and the actions that follow each row, the prediction for those is added to
        the row's target. That is LSTD.
        """
        gram = self._products(shares, self._features, self._actions)
        cross = self._sums(shares * targets)
        matrix = gram if onward is None else gram - self._products(shares, *onward)
        penalties = 1e3 * evidence.weakest(gram, self._groups)
        for _ in range(_ROUNDS):
            solution = _solve(matrix, penalties, cross)
            misses = targets - self.predict(weights := self._by_action(solution))
            misses += 0 if onward is None else own_action(onward[0], weights, onward[1])
            variance = np.average(misses**2, weights=shares * self._counts) / self._size + 1e-30
            penalties = self._retuned(gram, gram @ solution + penalties * solution, variance, penalties)
        return self._by_action(_solve(matrix, penalties, cross))

    def with_effects(
        self, targets: np.ndarray, categories: Sequence[np.ndarray], counts: Sequence[int]
    ) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
        """Fits a random effect for each of many categories beside the weights, by backfitting.

        An effect is a part that all actions share plus the action's own, and the two are shrunk apart.

        Args:
          targets: `[N]`.
          categories: For each column, every row's category `[N]`.
          counts: How many categories K each column has.

        Returns:
          The weights `[F, A]`, each column's effects `[K, A]`, and the variances of the actions' own parts `[K, A]`.
        """
        width = self._shape[0]
        shared = [_RandomEffects(rows, count, self._counts) for rows, count in zip(categories, counts, strict=True)]
        own = [
            _RandomEffects(each.groups * width + self._actions, len(each.means) * width, self._counts)
            for each in shared
        ]
        shares = np.ones(len(targets))
        weights = self.least_squares(targets, shares)
        for _ in range(_BACKFITTING_ROUNDS if counts else 0):
            misses = targets - self.predict(weights) - sum(each.fitted for each in (*shared, *own))
            for each in (*shared, *own):
                misses = each.refit(misses)
            weights = self.least_squares(misses + self.predict(weights), shares)
        effects = [x.means[:, None] + y.means.reshape(-1, width) for x, y in zip(shared, own, strict=True)]
        return weights, effects, [each.variances.reshape(-1, width) for each in own]

    def logistic(self, chances: np.ndarray) -> np.ndarray:
        """Returns the weights `[F, A]` of the log odds of `chances` `[N]`, which lie from 0 to 1."""
        if not np.ptp(chances):
            return np.outer(np.eye(self._shape[1])[0], np.full(self._shape[0], special.logit(chances[0]).clip(-30, 30)))
        odds = special.logit((chances + 0.5) / 2)
        penalties = None
        for _ in range(_NEWTON_STEPS):
            fitted = special.expit(odds)
            slopes = np.maximum(fitted * (1 - fitted), 1e-6)
            gram = self._products(slopes, self._features, self._actions)
            cross = self._sums(slopes * odds + chances - fitted)
            penalties = 1e3 * evidence.weakest(gram, self._groups) if penalties is None else penalties
            penalties = self._retuned(gram, cross, 1 / self._size, penalties)
            odds = self.predict(weights := self._by_action(_solve(gram, penalties, cross)))
        return weights

    def whitening(self) -> np.ndarray:
        """Returns, for each action, a square root of the inverse of its rows' sum of φᵀφ `[A, F, F]`."""
        masks = (self._actions == action for action in range(self._shape[0]))
        own = (self._features[rows] * np.sqrt(self._counts[rows, None]) for rows in masks)
        return np.linalg.cholesky(np.linalg.inv([each.T @ each + 0.1 * np.eye(self._shape[1]) for each in own]))

    def _products(self, shares: np.ndarray, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Returns the weighted mean of the outer products of the logged rows with these."""
        shares = shares * self._counts
        blocks = np.zeros(self._shape * 2)
        pairs = self._actions * self._shape[0] + actions
        order = np.argsort(pairs, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(pairs[order])) + 1):
            blocks[self._actions[rows[0]], :, actions[rows[0]]] = (self._features[rows].T * shares[rows]) @ features[
                rows
            ]
        return self._to_actions.T @ blocks.reshape(len(self._to_actions), -1) @ self._to_actions / self._size

    def _sums(self, terms: np.ndarray) -> np.ndarray:
        terms = terms * self._counts
        sums = [terms[own := self._actions == action] @ self._features[own] for action in range(self._shape[0])]
        return np.concatenate(sums) @ self._to_actions / self._size

    def _retuned(self, gram: np.ndarray, cross: np.ndarray, variance: float, penalties: np.ndarray) -> np.ndarray:
        return evidence.by_evidence(gram, cross, variance, self._groups, penalties, _STRONGEST)

    def _by_action(self, solution: np.ndarray) -> np.ndarray:
        return (self._to_actions @ solution).reshape(self._shape).T


class _RandomEffects:
    """The posterior `means` of groups, and their `variances` for noise of size 1. Moments give the prior's spread."""

    def __init__(self, groups: np.ndarray, count: int, row_counts: np.ndarray) -> None:
        self.groups = groups
        self.means = np.zeros(count)
        self.variances = np.zeros(count)
        self._counts = row_counts
        self._sizes = np.bincount(groups, row_counts, count)

    @property
    def fitted(self) -> np.ndarray:
        return self.means[self.groups]

    def refit(self, misses: np.ndarray) -> np.ndarray:
        """Takes the residuals `[N]` of a fit that includes these effects, and returns the new ones."""
        targets = misses + self.fitted
        weighted = self._counts * targets
        size = self._counts.sum()
        sums = np.bincount(self.groups, weighted, len(self.means))
        sizes = np.where(self._sizes > 0, self._sizes, 1)
        seen = (np.bincount(self.groups, self._counts**2, len(sizes)) / sizes).sum()  # The degrees of freedom used.
        between = (sums**2 / sizes).sum()
        noise = max(1e-12, (weighted @ targets - between) / max(1, size - seen))
        prior = max(0.0, (between - seen * noise) / size)
        self.variances = prior / (self._sizes * prior + noise)
        self.means = self.variances * sums
        return targets - self.fitted


def own_action(features: np.ndarray, weights: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Returns each row of `features` `[N, F]` times its action's column of `weights` `[F, A]`."""
    return (features @ weights)[np.arange(len(actions)), actions]


def _solve(matrix: np.ndarray, penalties: np.ndarray, cross: np.ndarray) -> np.ndarray:
    return np.linalg.solve(matrix + np.diag(penalties + 1e-12), cross)
