"""Fixed features for a table: its columns, ramps along each, products of pairs, and those again for each action."""

from __future__ import annotations

import numpy as np

from acme_ext.data import Dataset
from acme_ext.data.frozen import Nest
from acme_ext.ope import chunks
from acme_ext.ope.nuisances.features.columns import Columns, Ramps

MOST_FEATURES = 256
"""The cost of a fit grows with its square. The plain columns and each action's own level may exceed it."""

_RAMPS_PER_COLUMN = 6
_ROWS_FOR_THE_DRIFT, _LAST_STRETCH = 4096, 0.25
_FARTHEST = 5.0  # In a product, so that one outlier does not decide its weight.


class Basis:
    """Takes whole groups of features, the plainest first, while they fit. A continuous action is more columns.

    Attributes:
      groups: The group of each feature `[F]`. Group 0 is the constant.
    """

    def __init__(self, log: Dataset, most: int = MOST_FEATURES) -> None:
        self._columns, self._num_actions = Columns(log.observations, log.schema), log.num_actions or 0
        self._controls = None if log.num_actions else Columns(log.actions)
        self._low, self._high = _limits(log, self._columns)
        rows = np.random.default_rng(0).permutation(log.num_transitions)[: len(self._columns.sample)]
        sample = chunks.apply(
            lambda pair: self._plain(*pair), chunks.take((log.observations, log.actions), np.sort(rows))
        )
        self._varied = np.flatnonzero(np.ptp(sample, axis=0) > 0)
        sample = sample[:, self._varied]
        curved = np.flatnonzero(((sample > sample.min(0)) & (sample < sample.max(0))).any(0))
        count = min(_RAMPS_PER_COLUMN, most // 4 // max(1, len(curved)))
        self._ramps = Ramps(sample, curved, count if count > 1 else 0)
        left, right = np.triu_indices(sample.shape[1] if sample.shape[1] ** 2 < 2 * most else 0)
        self._pairs = tuple(side[(left != right) | np.isin(left, curved)] for side in (left, right))

        sizes = [1, sample.shape[1], len(self._ramps.columns), len(self._pairs[0])]
        self._terms: list[tuple[int, bool]] = []  # Which of those four, and whether it is repeated for each action.
        widths: list[int] = []
        for kind, by_action in (
            (0, False),
            (0, True),
            (1, False),
            (2, False),
            (1, True),
            (3, False),
            (2, True),
            (3, True),
        ):
            width = sizes[kind] * (self._num_actions if by_action else 1)
            if width and (len(widths) < 2 + bool(self._num_actions) or sum(widths) + width <= most):
                self._terms.append((kind, by_action))
                widths.append(width)
        self.groups = np.repeat(np.arange(len(widths)), widths)
        self._centres = [np.float32(0), *(part.mean(0, np.float32) for part in self._uncentred(sample)[1:])]

    def __call__(self, observations: Nest, actions: np.ndarray) -> np.ndarray:
        """Returns float32 `[B, F]`. Discrete actions may be given as probabilities."""
        parts = self._uncentred(self._plain(observations, actions)[:, self._varied])
        parts = [part - centre for part, centre in zip(parts, self._centres, strict=True)]
        if self._num_actions:
            shares = actions if actions.ndim == 2 else actions[:, None] == np.arange(self._num_actions)
            contrasts = shares.astype(np.float32)[:, :, None] - np.float32(1 / self._num_actions)
        terms = ((contrasts * parts[kind][:, None] if by_action else parts[kind]) for kind, by_action in self._terms)
        return np.hstack([term.reshape(len(actions), -1) for term in terms])

    def _plain(self, observations: Nest, actions: np.ndarray) -> np.ndarray:
        columns = self._columns(observations).clip(self._low, self._high)
        return columns if self._controls is None else np.hstack([columns, self._controls(actions)])

    def _uncentred(self, columns: np.ndarray) -> list[np.ndarray]:
        tame, (left, right) = columns.clip(-_FARTHEST, _FARTHEST), self._pairs
        return [np.ones((len(columns), 1), np.float32), columns, self._ramps(columns), tame[:, left] * tame[:, right]]


def _limits(log: Dataset, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each column levels off `[D]`.

    One that only ever moves one way, such as an age, leaves the logged range in the episodes that were cut. A slope
    carried that far is mostly noise, so its last stretch stands for all that lies beyond.
    """
    rows = np.flatnonzero(log.discounts > 0)[:_ROWS_FOR_THE_DRIFT]
    if not (rows.size and log.truncated.any()):
        return np.float32(-np.inf), np.float32(np.inf)  # type: ignore[return-value]
    changes = columns(chunks.take(log.next_observations, rows)) - columns(chunks.take(log.observations, rows))
    low, high = np.quantile(columns.sample, [_LAST_STRETCH, 1 - _LAST_STRETCH], axis=0).astype(np.float32)
    return np.where((changes < 0).all(0), low, -np.inf), np.where((changes > 0).all(0), high, np.inf)
