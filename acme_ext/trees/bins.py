"""Columns cut into bins, so that every split of a column is scored from one histogram."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from acme_ext.trees.columns import Column
from acme_ext.trees.nodes import Split

FEWEST_ROWS = 20
"""No leaf has fewer."""

_MOST_THRESHOLDS = 99
_MOST_LEVELS = 512
_FEWEST_TO_NAME = 8  # Rarer categories go together.
_FREE_LEVELS = 3  # Choosing among so few flatters a split no more than choosing a threshold does.


@dataclasses.dataclass(frozen=True, eq=False)
class Numbers:
    """A bin up to each of the `thresholds`, one for what lies above, and one for blanks."""

    thresholds: np.ndarray

    @property
    def size(self) -> int:
        return len(self.thresholds) + 2

    def place(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), self.size - 1, np.searchsorted(self.thresholds, values))

    def masks(self, counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Returns the bins that answer yes to each split `[C, B]`."""
        below = np.tri(self.size - 2, self.size, dtype=bool)
        if not counts[-1]:
            return below
        is_blank = np.arange(self.size) == self.size - 1
        return np.vstack([is_blank, below, below | is_blank])

    def split(self, column: int, mask: np.ndarray) -> Split:
        count = int(mask[:-1].sum())
        return Split(column, float(self.thresholds[count - 1]) if count else None, blank=bool(mask[-1]))


@dataclasses.dataclass(frozen=True, eq=False)
class Categories:
    """A bin for each of the common `levels`, one for all the others, and one for blanks."""

    levels: np.ndarray

    @property
    def size(self) -> int:
        return len(self.levels) + 2

    def place(self, values: np.ndarray) -> np.ndarray:
        places = np.where(np.isin(values, self.levels), np.searchsorted(self.levels, values), self.size - 2)
        return np.where(np.isnan(values), self.size - 1, places)

    def masks(self, counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Offers each level alone, and the first few in the order of each mean, which holds the best subset.

        A split names the shorter of its two sides, and never the side of the rare levels.
        """
        is_seen = counts > 0
        ranks = np.argsort(np.argsort(sums.T / (counts + FEWEST_ROWS), axis=1), axis=1)
        firsts = ranks[:, None] < np.arange(1, self.size)[:, None]
        masks = np.vstack([np.eye(self.size, dtype=bool), *firsts]) & is_seen
        is_flipped = masks[:, -2] if is_seen[-2] else 2 * masks.sum(1) > is_seen.sum()
        return (masks ^ is_flipped[:, None]) & is_seen

    def split(self, column: int, mask: np.ndarray) -> Split:
        return Split(column, levels=tuple(self.levels[mask[:-2]].astype(int).tolist()), blank=bool(mask[-1]))


class BinnedTable:
    """The rows from which trees learn.

    Attributes:
      matrix: Their values `[N, F]`.
      columns: How each column is cut.
      bins: Each value's bin `[N, F]`.
    """

    def __init__(self, columns: Sequence[Column], matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.columns: list[Numbers | Categories] = []
        self.bins = np.zeros(matrix.shape, np.int32)
        for place, (column, values) in enumerate(zip(columns, matrix.T, strict=True)):
            known = values[~np.isnan(values)]
            cut = Categories(_common(known)) if column.feature.categories else Numbers(_thresholds(known))
            self.columns.append(cut)
            self.bins[:, place] = cut.place(values)
        self._starts = np.cumsum([0, *(each.size for each in self.columns)])

    def histograms(self, rows: np.ndarray, values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns, for each column, how many of the rows each bin has `[B]` and the sums of their `values` `[B, C]`."""
        sums = self._indicators[rows].T @ np.column_stack([np.ones(len(rows)), values])
        return [(sums[start:end, 0], sums[start:end, 1:]) for start, end in itertools.pairwise(self._starts)]

    def splits(self, column: int, counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Takes a histogram to the masks `[C, B]` of the splits that leave enough rows on both sides."""
        masks = self.columns[column].masks(counts, sums)
        sizes = masks @ counts
        return masks[(sizes >= FEWEST_ROWS) & (counts.sum() - sizes >= FEWEST_ROWS)]

    def freedom(self, column: int, rows: np.ndarray) -> int:
        """Returns how many categories a split of these rows could sort by their noise. A number has none."""
        if isinstance(self.columns[column], Numbers):
            return 0
        return max(0, int(np.count_nonzero(np.bincount(self.bins[rows, column]))) - _FREE_LEVELS)

    def sides(self, split: Split, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns those of the rows that answer yes, and those that answer no."""
        is_yes = split.answers(self.matrix[rows, split.column])
        return rows[is_yes], rows[~is_yes]

    @functools.cached_property
    def _indicators(self) -> sparse.csr_array:
        count, width = self.bins.shape
        places = (self.bins + self._starts[:-1]).ravel()
        parts = np.ones(len(places)), places, width * np.arange(count + 1)
        return sparse.csr_array(parts, shape=(count, self._starts[-1]))


def _common(values: np.ndarray) -> np.ndarray:
    levels, counts = np.unique(values, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    return np.sort(levels[commonest[counts[commonest] >= _FEWEST_TO_NAME]])


def _thresholds(values: np.ndarray) -> np.ndarray:
    """Returns a short number near each percentile."""
    distinct = np.unique(values)
    if len(distinct) < 2:
        return np.zeros(0)
    shares = np.arange(1, _MOST_THRESHOLDS + 1) / (_MOST_THRESHOLDS + 1)
    marks = distinct if len(distinct) <= _MOST_THRESHOLDS else np.quantile(values, shares, method="lower")
    ends = np.unique([*marks, distinct[-1]])
    return np.array([_shortest(low, high, distinct) for low, high in itertools.pairwise(ends)])


def _shortest(low: float, high: float, logged: np.ndarray) -> float:
    """Returns the number with the fewest digits that is at least `low` and under `high`.

    It is no logged value that float32 would round, since a column of that type could then fall on either side.
    """
    middle = low / 2 + high / 2
    for digits in range(1, 17):
        for number in (float(f"{near:.{digits}g}") for near in (low, middle)):
            rounded = np.float32(number)
            place = np.searchsorted(logged, number)
            is_logged = rounded in logged[max(0, place - 1) : place + 1].astype(np.float32)
            if low <= number < high and (float(rounded) == number or not is_logged):
                return number
    return middle
