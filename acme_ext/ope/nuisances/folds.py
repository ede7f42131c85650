"""Cross-fitting: each row is scored by a fit that has seen nothing of its unit."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from acme_ext.ope.log_task import LogTask

COUNT = 5
"""As Chernozhukov et al. (2018) advise: each fit then has most of the log."""

SURE = 2.0
"""The standard errors by which an addition to a fit must help held-out rows: a one-sided test at 2.3%."""

SURE_OF_SEVERAL = 3.0
"""The same for the best of about twenty tests, by Bonferroni's rule."""


class Folds:
    """The folds of a task's log.

    Attributes:
      of_rows: The fold of each row `[N]`.
      count: How many there are. A log of one unit has one, and is then fitted to itself.
    """

    def __init__(self, task: LogTask) -> None:
        self._units = task.units
        self.count = min(COUNT, len(task.units))
        self.of_rows = task.folds(self.count)

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.count))

    def held_out(self, fold: int) -> np.ndarray:
        """Returns the rows that the fold's fit scores."""
        return np.flatnonzero(self.of_rows == fold)

    def training(self, fold: int) -> np.ndarray:
        """Returns the rows that it is fitted to."""
        rows = np.flatnonzero(self.of_rows != fold)
        return rows if rows.size else np.arange(len(self.of_rows))

    def episodes(self, fold: int) -> np.ndarray:
        """Returns the episodes whose first states it scores. Where those are few, every fit scores them all."""
        is_own = self._units.order[self._units.of_episodes] % self.count == fold
        return np.flatnonzero(is_own | self._units.are_stretches)

    def others(self, sums: np.ndarray) -> np.ndarray:
        """Takes sums over each fold's own rows `[K, ...]` to those over its training rows."""
        return sums.sum(0) - sums if self.count > 1 else sums
