"""Whether a column is the chance of the action that was taken, or always that of the same one of two actions.

Each row shows two coins: whether its p is the greater of p and 1 - p, and whether its action is the one that p favours
if p is the second action's. Under each reading one coin falls with the chance max(p, 1 - p), and the other with a
chance that depends on the states, which is fitted. That gives likelihoods which can be compared. The plain product of
the chances cannot: a column of 0.8 throughout would always seem to be that of the action taken, though 1/p then
averages 1.25 where it should average 2.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from acme_ext.data.notes import Notes, listing
from acme_ext.data.parsing.columns import actions
from acme_ext.data.parsing.roles.names import normalize
from acme_ext.data.schema import Label
from acme_ext.data.tables.table import Table
from acme_ext.errors import InputError

NAMES = ("propensity", "propensity_score", "pscore")
"""What statisticians call the chance of treatment, and bandit logs the chance of the action taken."""

TAKEN = None
"""The reading that a column is the chance of the action taken. The others are the numbers of the two actions."""

_DECISIVE = math.log(100)  # By the likelihood ratio bound, a wrong reading gets so far ahead about once in 100 logs.
_BINS = 10
_EVEN = 0.005  # So near to a half, the readings agree to two decimals.
_LEAST_CHANCE = 1e-6
_MOST_SPELLINGS = 8  # Of two actions, such as `1` and `1.0`.
_UNTREATED = {"control", "untreated", "none", "no", "false", "off", "placebo", "holdout", "baseline", "nothing"}
_TREATED = {"treated", "treatment", "treat", "yes", "true", "on"}


@dataclasses.dataclass
class _Sums:
    """Over the rows of one action, by their weights.

    Attributes:
      rows: By the bin of max(p, 1 - p), and by whether p is the greater `[bins, 2]`.
      logs: The sums of log p and of log(1 - p).
      squares: The sum of the squared weights.
    """

    rows: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((_BINS, 2)))
    logs: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2))
    squares: float = 0.0

    @classmethod
    def of(cls, chances: np.ndarray, weights: np.ndarray) -> _Sums:
        bins = np.minimum((np.abs(2 * chances - 1) * _BINS).astype(int), _BINS - 1)
        rows = np.bincount(2 * bins + (chances > 0.5), weights, 2 * _BINS).reshape(_BINS, 2)
        logs = np.log(np.maximum([chances, 1 - chances], _LEAST_CHANCE)) @ weights
        return cls(rows, logs, float(weights @ weights))

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(self.rows + other.rows, self.logs + other.logs, self.squares + other.squares)


class Survey:
    """Gathers what tells the readings apart, a part of the log at a time."""

    def __init__(self, name: str, action_columns: Sequence[str], weight_columns: Sequence[str] = ()) -> None:
        self.name = name
        self._actions = action_columns
        self._weights = weight_columns
        self._sums: dict[str, _Sums] = {}  # By the action as it is written, since only the whole log gives its number.
        self._examples: dict[str, Table] = {}
        self._is_readable = len(action_columns) == 1

    def add(self, table: Table, rows: np.ndarray) -> None:
        """Takes in those of the table's rows that are steps."""
        if not (self._is_readable and rows.size):
            return
        try:
            steps = table.take(rows, [self.name, *self._actions, *self._weights])
            chances = steps.scalars(self.name).astype(np.float64)
            weights = steps.scalars(self._weights[0]).astype(np.float64) if self._weights else np.ones(len(rows))
            ranks, distinct = steps.ranks(self._actions[0], sort=False)
        except InputError:  # Converting the columns names the cell, if it is wrong.
            self._is_readable = False
            return
        are_valid = (np.abs(chances - 0.5) <= 0.5).all() and np.isfinite(weights).all() and weights.min() >= 0
        self._is_readable = bool(are_valid) and len(distinct) <= _MOST_SPELLINGS
        for rank, action in enumerate(map(str, distinct.to_pylist()) if self._is_readable else ()):
            own = np.flatnonzero(ranks == rank)
            self._examples.setdefault(action, steps.take(own[:1], self._actions))
            uneven = own[np.abs(chances[own] - 0.5) > _EVEN]
            self._sums[action] = self._sums.get(action, _Sums()) + _Sums.of(chances[uneven], weights[uneven])

    def readings(self, labels: Sequence[Label] | None) -> list[int | None]:
        """Returns the readings that the data allow, the likeliest first. Of those that agree, it keeps `TAKEN`."""
        sums = self._by_action(labels)
        if not (scores := _scores(*sums)):
            return [TAKEN]
        agreeing = [action for action in (0, 1) if not sums[1 - action].squares]
        return list(dict.fromkeys(TAKEN if reading in agreeing else reading for reading in _allowed(scores)))

    def treated(self, labels: Sequence[Label] | None, notes: Notes) -> int:
        """Returns the action whose chance the column is, given that it is always the same one's."""
        if labels is None or len(labels) != 2:
            kind = "continuous ones" if labels is None else str(len(labels))
            raise InputError(
                f"The role treatment_prob needs two actions, but the log has {kind}. Give the chance of the action "
                "that was taken with --columns=action_prob=NAME, or if there are two, pass --num_actions=2."
            )
        scores = _scores(*self._by_action(labels))
        usual = _usually_treated(labels)
        if not scores:
            return 1 if usual is None else usual
        allowed = _allowed({action: scores[action] for action in (0, 1)})
        if len(allowed) > 1 and usual is None:
            raise InputError(
                f"Column {self.name!r} is the chance of one of the actions {listing(labels)}, but the log does not "
                "show which. Write that action as 1 and the other as 0, or give the chance of the action that was "
                "taken with --columns=action_prob=NAME."
            )
        action = usual if usual in allowed else allowed[0]
        assert action is not None
        (notes.add if usual in (None, action) else notes.warn)(
            f"Column {self.name!r} was read as the chance of the action {labels[action]!r}, so where the action is "
            f"{labels[1 - action]!r}, its chance is 1 minus that. If it is the chance of whichever action was taken, "
            f"pass --columns=action_prob={self.name} instead."
        )
        return action

    def decide(self, labels: Sequence[Label] | None, notes: Notes) -> int | None:
        """Returns the reading of a column whose name leaves it open."""
        readings = self.readings(labels)
        if TAKEN not in readings:
            return self.treated(labels, notes)
        if len(readings) > 1:
            raise InputError(question(self.name))
        return TAKEN

    def _by_action(self, labels: Sequence[Label] | None) -> list[_Sums]:
        """Returns the sums of the two actions, which are empty if there is no choice to make."""
        sums = [_Sums(), _Sums()]
        if not self._is_readable or labels is None or len(labels) != 2:
            return sums
        for action, example in self._examples.items():
            number = actions.read(example, self._actions, tuple(labels)).item()
            if number in (0, 1):
                sums[int(number)] += self._sums[action]
        return sums


def question(name: str) -> str:
    """Asks which reading a column has."""
    return (
        f"Column {name!r} may be the chance of whichever action was taken, or always that of the treatment, and the "
        f"log does not show which. Pass --columns=action_prob={name} for the first, or --columns=treatment_prob={name} "
        "for the second."
    )


def _scores(first: _Sums, second: _Sums) -> dict[int | None, float]:
    """Returns the log likelihood of each reading, or nothing if no row tells them apart."""
    both = first + second
    if not both.squares:
        return {}
    scores = {
        TAKEN: both.logs[0] + _fitted(second.rows + first.rows[:, ::-1]),
        0: first.logs[0] + second.logs[1] + _fitted(both.rows),
        1: second.logs[0] + first.logs[1] + _fitted(both.rows),
    }
    scale = both.rows.sum() / both.squares  # Takes the weights' sum to the effective number of rows.
    return {reading: float(scale * score) for reading, score in scores.items()}


def _allowed(scores: dict[int | None, float]) -> list[int | None]:
    ranked = sorted(scores, key=lambda reading: -scores[reading])
    return [reading for reading in ranked if scores[ranked[0]] - scores[reading] < _DECISIVE]


def _fitted(counts: np.ndarray) -> float:
    """Returns the log likelihood of a coin in each bin `[bins, 2]`, at the chances that fit best."""
    totals = np.broadcast_to(counts.sum(axis=1, keepdims=True), counts.shape)
    seen = counts > 0
    return float(counts[seen] @ np.log(counts[seen] / totals[seen]))


def _usually_treated(labels: Sequence[Label]) -> int | None:
    """Returns the action that the labels themselves mark as the treatment: the greater number, or by a usual name."""
    if not isinstance(labels[0], str):
        return 1
    words = [set(normalize(str(label)).split("_")) for label in labels]
    marks = [-1 if own & {*_UNTREATED, "not"} else int(bool(own & _TREATED)) for own in words]
    return None if marks[0] == marks[1] else int(marks[1] > marks[0])
