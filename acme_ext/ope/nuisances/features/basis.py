"""Fixed features for a table: its columns, ramps along each, products of pairs, and those again for each action."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from acme_ext.ope.nuisances.features.columns import FARTHEST, Columns, Ramps, curved_columns
from acme_ext.ope.nuisances.features.encoding import drift, encoded, encoding_of

if TYPE_CHECKING:
    from acme_ext.ope.task import EvaluationTask

MOST_FEATURES = 256
"""The cost of a fit grows with its square. The plain columns, each action's own level and any memory may exceed it."""

_RAMPS_PER_COLUMN = 6
_LAST_STRETCH = 0.25

_CONSTANT, _COLUMNS, _RAMPS, _PRODUCTS, _MEMORY, _BENDS = range(6)
_TERMS = (  # Each is a kind of feature, and whether it is repeated for each action. The plainest come first.
    (_CONSTANT, False),
    (_CONSTANT, True),
    (_COLUMNS, False),
    (_RAMPS, False),
    (_COLUMNS, True),
    (_PRODUCTS, False),
    (_RAMPS, True),
    (_PRODUCTS, True),
    (_MEMORY, False),
    (_MEMORY, True),
    (_BENDS, False),
    (_BENDS, True),
)


class Basis:
    """Takes whole groups of features while they fit. A continuous action is more columns.

    Attributes:
      encoding: Makes the quantities that it takes.
      groups: The group of each feature `[F]`. Group 0 is the constant.
    """

    def __init__(self, task: EvaluationTask, with_actions: bool = True, most: int = MOST_FEATURES) -> None:
        log = task.log
        self.encoding = encoding_of(task)
        now = encoded(task, self.encoding)[0].quantities
        self._num_actions = (log.num_actions or 0) * with_actions
        self._controls = Columns(log.actions) if with_actions and not log.num_actions else None
        self._low, self._high = _limits(now, drift(task))
        rows = np.sort(np.random.default_rng(0).permutation(log.num_transitions)[: len(self.encoding.columns.sample)])
        sample = self._plain(now[rows], log.actions[rows])
        self._remembered = np.arange(self.encoding.columns.sample.shape[1], now.shape[1])
        self._varied = np.setdiff1d(np.flatnonzero(np.ptp(sample, axis=0) > 0), self._remembered)
        self._ramps, self._pairs = _curves_of_the_columns(sample[:, self._varied], most)
        bending = np.flatnonzero(task.memory.is_curved if task.memory else [])
        self._memory_ramps = Ramps(sample[:, self._remembered], bending, _RAMPS_PER_COLUMN)
        self._memory_pairs = tuple(bending[side] for side in np.triu_indices(len(bending), 1))

        parts = self._uncentred(sample)
        self._terms: list[tuple[int, bool]] = []
        widths: list[int] = []
        for place, (kind, by_action) in enumerate(_TERMS):
            width = parts[kind].shape[1] * (self._num_actions if by_action else 1)
            if width and (place <= _TERMS.index((_COLUMNS, False)) or kind >= _MEMORY or sum(widths) + width <= most):
                self._terms.append((kind, by_action))
                widths.append(width)
        self.groups = np.repeat(np.arange(len(widths)), widths)
        self._centres = [np.float32(0), *(part.mean(0, np.float32) for part in parts[1:])]

    def __call__(self, quantities: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Returns float32 `[B, F]`. Discrete actions may be given as probabilities."""
        parts = self._uncentred(self._plain(quantities, actions))
        parts = [part - centre for part, centre in zip(parts, self._centres, strict=True)]
        if self._num_actions:
            shares = actions if actions.ndim == 2 else actions[:, None] == np.arange(self._num_actions)
            contrasts = shares.astype(np.float32)[:, :, None] - np.float32(1 / self._num_actions)
        terms = ((contrasts * parts[kind][:, None] if by_action else parts[kind]) for kind, by_action in self._terms)
        return np.hstack([term.reshape(len(actions), -1) for term in terms])

    def _plain(self, quantities: np.ndarray, actions: np.ndarray) -> np.ndarray:
        columns = quantities.clip(self._low, self._high)
        return columns if self._controls is None else np.hstack([columns, self._controls(actions)])

    def _uncentred(self, plain: np.ndarray) -> list[np.ndarray]:
        """Returns each kind of feature."""
        columns, remembered = plain[:, self._varied], plain[:, self._remembered]
        bends = np.hstack([self._memory_ramps(remembered), _products(remembered, self._memory_pairs)])
        constant = np.ones((len(columns), 1), np.float32)
        return [constant, columns, self._ramps(columns), _products(columns, self._pairs), remembered, bends]


def _curves_of_the_columns(sample: np.ndarray, most: int) -> tuple[Ramps, tuple[np.ndarray, ...]]:
    """Returns ramps that take a quarter of the `most` features at most, and the pairs to multiply if they are few."""
    curved = curved_columns(sample)
    width = sample.shape[1]
    count = min(_RAMPS_PER_COLUMN, most // 4 // max(1, len(curved)))
    left, right = np.triu_indices(width if width**2 < 2 * most else 0)
    is_new = (left != right) | np.isin(left, curved)  # A flag is its own square.
    return Ramps(sample, curved, count if count > 1 else 0), (left[is_new], right[is_new])


def _products(columns: np.ndarray, pairs: tuple[np.ndarray, ...]) -> np.ndarray:
    left, right = pairs
    return columns[:, left] * columns[:, right]


def basis_of(task: EvaluationTask, with_actions: bool) -> Basis:
    """Returns the one that all questions share whose columns drift alike."""
    owner = task.origin or task
    return owner.log_cache.get((Basis, with_actions, task.outlasts_the_log), lambda: Basis(task, with_actions))


def _limits(now: np.ndarray, drifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each column levels off `[D]`, so that no outlier decides a weight.

    A slope that is carried beyond the logged range is mostly noise. So where a column drifts, its last stretch stands
    for all that lies beyond.
    """
    farthest = np.full(now.shape[1], FARTHEST, np.float32)
    if not drifts.any():
        return -farthest, farthest
    low, high = np.quantile(now, [_LAST_STRETCH, 1 - _LAST_STRETCH], axis=0).astype(np.float32)
    return np.where(drifts < 0, low, -farthest), np.where(drifts > 0, high, farthest)
