"""What a reader tells its user along the way."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

import numpy as np


@dataclasses.dataclass
class Finding:
    """Rows that have something in common.

    Attributes:
      count: How many there are.
      rows: Where the first few are.
      detail: Words about the first.
    """

    count: int = 0
    rows: tuple[str, ...] = ()
    detail: str = ""


@dataclasses.dataclass(frozen=True)
class Problem:
    """Something wrong with some rows of a log that could be read all the same.

    Attributes:
      kind: A name for programs, such as `step_gap`.
      count: How many rows have it.
      rows: Where the first few are, such as `row 7 of log.csv`.
      message: What was found, what the reader did, and how to settle it.
      spoils_values: Whether it would make every value wrong, so that `evaluate` refuses the log. `train` may use it.
    """

    kind: str
    count: int
    rows: tuple[str, ...]
    message: str
    spoils_values: bool = False

    @property
    def lasts(self) -> bool:
        """Whether it still matters once the log has been saved."""
        return self.spoils_values or self.kind == "step_gap"


@dataclasses.dataclass
class Notes:
    """Decisions made while reading one log. Doubtful ones become warnings, once the log has been read."""

    messages: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)
    problems: list[Problem] = dataclasses.field(default_factory=list)

    def add(self, message: str) -> None:
        """Records a decision."""
        self.messages.append(message)

    def warn(self, message: str) -> None:
        """Records a decision that the user may want to overrule."""
        self.messages.append(message)
        self.warnings.append(message)

    def problem(self, kind: str, found: Finding, message: str, spoils_values: bool = False) -> None:
        """Records a warning about certain rows."""
        self.record(Problem(kind, int(found.count), found.rows, message, bool(spoils_values)))

    def record(self, problem: Problem) -> None:
        """Records a problem that was found elsewhere."""
        self.warn(problem.message)
        self.problems.append(problem)


def listing(items: Iterable[object], limit: int = 12) -> str:
    """Returns the first items, joined for a message."""
    texts = [repr(item) for item in items]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")


def count(number: int | np.integer, noun: str) -> str:
    """Returns `1 row` or `2 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
