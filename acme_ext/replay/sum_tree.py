"""Draws rows in proportion to weights that keep changing."""

from __future__ import annotations

import itertools

import numpy as np

_ROOTS = 2048  # One cumulative sum over this many nodes costs less than descending the 11 levels above them.


class SumTree:
    """Weights, 0 at first, under levels of pairwise sums.

    A sum is always recomputed from its two parts, so no rounding error builds up, and equal weights give equal draws.
    """

    def __init__(self, size: int) -> None:
        depth = ((size - 1) // _ROOTS).bit_length()
        roots = ((size - 1) >> depth) + 1
        self._levels = [np.zeros(roots << height) for height in range(depth, -1, -1)]
        self.weights = self._levels[0]

    def set(self, rows: int | np.ndarray, weights: float | np.ndarray) -> None:
        """Gives one row, or several different ones, new weights."""
        self.weights[rows] = weights
        for children, parents in itertools.pairwise(self._levels):
            sums = children[rows] + children[rows ^ 1]
            rows = rows >> 1
            parents[rows] = sums

    def find(self, fractions: np.ndarray) -> tuple[np.ndarray, float]:
        """Returns the row that lies at each fraction, in [0, 1), of the total weight, and that total.

        Rounding may carry a fraction next to 1 past the last row that has any weight.
        """
        bounds = np.concatenate([[0.0], self._levels[-1].cumsum()])
        targets = fractions * bounds[-1]
        rows = bounds[1:-1].searchsorted(targets, side="right")
        targets -= bounds[rows]
        for level in self._levels[-2::-1]:
            rows += rows
            left = level[rows]
            go_right = targets >= left
            targets -= left * go_right
            rows += go_right
        return rows, bounds[-1]
