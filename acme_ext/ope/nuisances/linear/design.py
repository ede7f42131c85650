"""Features at the three kinds of point that a Bellman equation links: logged rows, what follows them, and starts."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from acme_ext.ope import chunks
from acme_ext.ope.nuisances.features.basis import Basis
from acme_ext.ope.nuisances.features.encoding import Encoded, encoded
from acme_ext.ope.nuisances.folds import Folds
from acme_ext.ope.target import expected
from acme_ext.ope.task import EvaluationTask

Term = Callable[[Encoded, np.ndarray, int], np.ndarray]
"""A learned feature. Takes states, M actions for each and a fold to `[B, M]`, by the fit without that fold."""

_MOST_DRAWS = 8
_NUMBERS_WORTH_KEEPING = 2**24


@dataclasses.dataclass(frozen=True, eq=False)
class Points:
    """Some states, and what is done in them.

    Attributes:
      states: B of them.
      choices: Actions `[B]`, probabilities `[B, A]`, or samples `[B, M, K]`.
    """

    states: Encoded
    choices: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Points:
        return Points(Encoded(*(each[rows] for each in self.states)), self.choices[rows])

    def mean_of(self, basis: Basis) -> np.ndarray:
        """Returns the basis's mean over the choices `[B, F]`."""
        if self.choices.ndim == 1:
            return basis(self.states.quantities, self.choices)
        return expected(basis, self.states.quantities, self.choices)

    @functools.cached_property
    def draws(self) -> tuple[np.ndarray, np.ndarray]:
        """A few actions `[B, M, ...]` and their shares `[B, M]`: all, or else a systematic sample."""
        choices = self.choices
        if choices.ndim != 2:
            actions = choices[:, None] if choices.ndim == 1 else choices[:, :_MOST_DRAWS]
            return actions, np.full(actions.shape[:2], 1 / actions.shape[1])
        if (count := np.count_nonzero(choices, axis=1).max()) <= _MOST_DRAWS:
            actions = np.argsort(-choices, axis=1)[:, :count]
            return actions, np.take_along_axis(choices, actions, 1)
        sums = choices.cumsum(1)
        marks = (np.random.default_rng(0).random(len(sums)) + np.arange(_MOST_DRAWS)[:, None]) / _MOST_DRAWS
        actions = np.column_stack([np.sum(sums[:, :-1] <= (mark * sums[:, -1])[:, None], 1) for mark in marks])
        return actions, np.full(actions.shape, 1 / _MOST_DRAWS)


class Block(NamedTuple):
    """Some rows of one fold: their features, and the target's mean features in their next states. Each is `[n, F]`."""

    fold: int
    rows: np.ndarray
    now: np.ndarray
    following: np.ndarray


class Design:
    """A basis and any learned terms, on a task's log. They are worked out a block at a time, and kept if they are few.

    Attributes:
      task: Holds the log and the target.
      folds: Its folds.
      now: The logged states and actions.
      following: The next states, with the target's choices.
      starts: The first states, with the target's choices.
      terms: The learned features, which follow those of the basis.
      columns: Their values in each row and in its next state `[2, N, T]`.
    """

    def __init__(self, task: EvaluationTask, basis: Basis, with_actions: bool = True) -> None:
        """Without actions, the features are those of the state alone."""
        log = task.log
        target = task.target
        self.task = task
        self.folds = Folds(task)
        self.with_actions = with_actions
        self._basis = basis
        now, following = encoded(task, basis.encoding)
        if with_actions:
            self.now = Points(now, log.actions if log.num_actions else log.actions[:, None])
            self.following = Points(following, target.next_choices)
            self.starts = Points(now, target.choices)[log.first_rows]
        else:
            self.now = Points(now, np.zeros(log.num_transitions, int))
            self.following = Points(following, self.now.choices)
            self.starts = self.now[log.first_rows]
        self.terms: list[Term] = []
        self.columns = np.zeros((2, log.num_transitions, 0), np.float32)
        self._kept: list[Block] | None = None

    @property
    def groups(self) -> np.ndarray:
        """The features that share a penalty `[F]`. Each term has its own."""
        return np.append(self._basis.groups, self._basis.groups.max() + 1 + np.arange(len(self.terms)))

    def on(self, part: EvaluationTask) -> Design:
        """Returns the same features on another part of a stream."""
        design = Design(part, self._basis, self.with_actions)
        for term in self.terms:
            design.add(term)
        return design

    def add(self, term: Term) -> None:
        """Makes one more feature of the term."""
        column = np.zeros((*self.columns.shape[:2], 1), np.float32)
        for fold, rows in self._row_blocks():
            column[0, rows, 0] = _mean_of_term(term, self.now[rows], fold)
            if (going_on := rows[self._goes_on[rows]]).size:
                column[1, going_on, 0] = _mean_of_term(term, self.following[going_on], fold)
        self.terms = [*self.terms, term]
        self.columns = np.concatenate([self.columns, column], axis=2)

    def blocks(self) -> Iterator[Block]:
        """Goes through all rows."""
        for fold, rows, *basis in self._kept or self._basis_blocks():
            pairs = zip(basis, self.columns[:, rows], strict=True)
            yield Block(fold, rows, *(np.hstack(pair) if self.terms else pair[0] for pair in pairs))

    def start_blocks(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yields a fold, some of the episodes that it scores, and their first states' features."""
        for fold in self.folds:
            for episodes in chunks.split(self.folds.episodes(fold)):
                yield fold, episodes, self.at(self.starts[episodes], fold)

    def at(self, points: Points, fold: int) -> np.ndarray:
        """Returns the features `[B, F]` at any points."""
        learned = [_mean_of_term(term, points, fold) for term in self.terms]
        return np.column_stack([points.mean_of(self._basis), *learned])

    def release(self) -> None:
        """Frees the features that were kept."""
        self._kept = None

    @functools.cached_property
    def _goes_on(self) -> np.ndarray:
        return self.task.log.discounts > 0

    def _row_blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        return ((fold, rows) for fold in self.folds for rows in chunks.split(self.folds.held_out(fold)))

    def _basis_blocks(self) -> Iterator[Block]:
        kept = []
        for fold, rows in self._row_blocks():
            now = self.now[rows].mean_of(self._basis)
            following = np.zeros_like(now)  # A terminal state may hold anything.
            if (goes_on := self._goes_on[rows]).any():
                following[goes_on] = self.following[rows[goes_on]].mean_of(self._basis)
            yield (block := Block(fold, rows, now, following))
            if len(self._goes_on) * now.shape[1] < _NUMBERS_WORTH_KEEPING:
                kept.append(block)
        self._kept = kept


def _mean_of_term(term: Term, points: Points, fold: int) -> np.ndarray:
    actions, shares = points.draws
    return np.sum(shares * term(points.states, actions, fold), axis=1)
