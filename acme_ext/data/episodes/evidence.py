"""What reading a log's episodes turns up. It adds up alike whether the log comes whole or in parts."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from acme_ext.data.notes import Finding

_ROWS_SHOWN = 5


@dataclasses.dataclass
class _Choice:
    rule: Callable[..., Any]
    totals: np.ndarray
    answers: set[bool] = dataclasses.field(default_factory=set)


class Evidence:
    """Gathered over one pass through a log, for `verdicts` to judge.

    Attributes:
      found: Rows, by what was found in them.
      sums: Other counts, by name.
      lengths: How many episodes have each number of steps.
      step_ranges: Each episode's first and last step, as an array `[2, E]` for each part.
      files: The names of the log's files.
      refusals: The first reason of each kind why the log cannot be used.
    """

    def __init__(self, settled: Mapping[str, bool] | None = None) -> None:
        """`settled` holds the `choices` of an earlier pass."""
        self.found: dict[str, Finding] = {}
        self.sums: collections.Counter[str] = collections.Counter()
        self.lengths: collections.Counter[int] = collections.Counter()
        self.step_ranges: list[np.ndarray] = []
        self.files: set[str] = set()
        self.refusals: dict[str, str] = {}
        self._settled = settled or {}
        self._choices: dict[str, _Choice] = {}

    def add(self, kind: str, rows: np.ndarray, locate: Callable[[int], str], detail: str = "") -> None:
        """Records some rows, if there are any."""
        if len(rows):
            finding = self.found.setdefault(kind, Finding(detail=detail))
            finding.count += len(rows)
            finding.rows += tuple(locate(int(row)) for row in rows[: _ROWS_SHOWN - len(finding.rows)])

    def choose(self, name: str, rule: Callable[..., Any], *counts: Any) -> bool:
        """Answers a question about the whole log, by a rule on counts that add up over its parts.

        Until a pass has settled it, a part goes by its own counts.
        """
        choice = self._choices.setdefault(name, _Choice(rule, np.zeros(len(counts), np.int64)))
        choice.totals += np.array(counts, np.int64)
        choice.answers.add(answer := self._settled.get(name, bool(rule(*counts))))
        return answer

    @property
    def choices(self) -> dict[str, bool]:
        """The answers that the totals give."""
        return {name: bool(choice.rule(*choice.totals)) for name, choice in self._choices.items()}

    @property
    def is_consistent(self) -> bool:
        """Whether every part was read by those answers. If not, the log has to be read again with them."""
        return all(self._choices[name].answers == {answer} for name, answer in self.choices.items())
