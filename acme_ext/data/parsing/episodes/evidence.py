"""What reading a log's episodes turns up. It adds up alike whether the log comes whole or in parts."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable

import numpy as np

from acme_ext.data.notes import Finding

_ROWS_SHOWN = 5


@dataclasses.dataclass
class Evidence:
    """Gathered over one pass through a log, for `verdicts` to judge.

    Attributes:
      found: Rows, by what was found in them.
      sums: Other counts, by name.
      files: The names of the log's files.
      stride: How far the clock moves in a step, if it is regular.
      final_states: Hashes of the states in which episodes ended.
    """

    found: dict[str, Finding] = dataclasses.field(default_factory=dict)
    sums: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    files: set[str] = dataclasses.field(default_factory=set)
    stride: float = 0.0
    final_states: set[int] = dataclasses.field(default_factory=set)
    _episodes: dict[str, list[np.ndarray]] = dataclasses.field(default_factory=lambda: collections.defaultdict(list))

    def add(self, kind: str, rows: np.ndarray, locate: Callable[[int], str], detail: str = "") -> None:
        """Records some rows, if there are any."""
        if len(rows):
            finding = self.found.setdefault(kind, Finding(detail=detail))
            finding.count += len(rows)
            finding.rows += tuple(locate(int(row)) for row in rows[: _ROWS_SHOWN - len(finding.rows)])

    def add_episodes(self, **arrays: np.ndarray) -> None:
        """Records one value an episode under each name."""
        for name, array in arrays.items():
            self._episodes[name].append(array)

    def episodes(self, name: str) -> np.ndarray:
        """Returns all that were recorded under a name."""
        return np.concatenate(self._episodes[name] or [np.zeros(0)])
