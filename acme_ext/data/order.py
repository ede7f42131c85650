"""Puts a log's rows in order of time, going by its ids, steps, times and next observations."""

from __future__ import annotations

import dataclasses

import numpy as np

from acme_ext.data import chains
from acme_ext.data.notes import Notes, count
from acme_ext.data.steps import Steps, restarts

_MANY_BREAKS = 0.1  # With fewer, a share of the rows, it is not the order that is at fault.


def in_order(steps: Steps, notes: Notes) -> Steps:
    """Returns the rows one episode after another, each from first to last."""
    if steps.episode is not None:
        steps = _by_episode(steps, notes)
        if steps.step is not None:
            return steps
    return _by_next_observation(_by_time(steps, notes), notes)


def _by_episode(steps: Steps, notes: Notes) -> Steps:
    assert steps.episode is not None
    advance = np.diff(steps.episode)
    if (advance >= 0).all() and (steps.step is None or (steps.step[1:] >= steps.step[:-1])[advance == 0].all()):
        return steps
    if steps.step is not None:
        return steps.take(np.lexsort((steps.step, steps.episode)))
    mixed = np.count_nonzero(advance) > steps.episode.max()
    if mixed and (steps.time is None or _has_ties(steps.episode, steps.time)):
        notes.warn(
            "The rows of different episodes are mixed, and no column gives each row its place, so each episode's "
            "rows were taken in the log's order unless a later note says otherwise. If that is not their order in "
            "time, pass --columns=step=NAME."
        )
    return steps.take(np.argsort(steps.episode, kind="stable"))


def _has_ties(episode: np.ndarray, time: np.ndarray) -> bool:
    order = np.lexsort((time, episode))
    return bool(((np.diff(episode[order]) == 0) & (time[order[1:]] == time[order[:-1]])).any())


def _by_time(steps: Steps, notes: Notes) -> Steps:
    """Sorts by the time column, unless the flags and next observations fit the log's own order better."""
    if steps.time is None:
        return steps
    backwards = steps.time[1:] < steps.time[:-1]
    if steps.episode is not None:
        backwards &= np.diff(steps.episode) == 0
    newest_first = steps.episode is None and (steps.time[1:] <= steps.time[:-1]).all()
    rows = np.flatnonzero(backwards if steps.episode is not None or newest_first else backwards & _inner(steps)) + 1
    if not rows.size:
        return steps
    # Rows of one time keep their order, which in a log that runs backwards is backwards too.
    ties = np.arange(len(steps.time)) * (-1 if backwards.sum() > (steps.time[1:] > steps.time[:-1]).sum() else 1)
    order = np.lexsort((ties, steps.time) if steps.episode is None else (ties, steps.time, steps.episode))
    as_logged, by_time = len(_misfits(steps, None)), len(_misfits(steps, order))
    found = f"The time runs backwards in {count(len(rows), 'row')}, first in {steps.locate(rows[0])}"
    # With no ids, a clock that starts again with each episode would sort the episodes into each other.
    trusted = steps.episode is not None or newest_first
    if by_time <= as_logged if trusted else steps.next_observations is not None and 2 * by_time < as_logged:
        message = f"{found}, so the rows were sorted by time. To keep the log's order, pass --columns=time=."
        notes.problem("order", rows, steps.locate, message)
        return steps.take(order)
    if steps.next_observations is None or as_logged:
        message = (
            f"{found}, but the rows were kept in the log's order. If that is wrong, sort them, or pass "
            "--columns=episode=NAME --columns=step=NAME. If it is right, pass --columns=time=."
        )
        notes.problem("time_backwards", rows, steps.locate, message)
    return steps


def _by_next_observation(steps: Steps, notes: Notes) -> Steps:
    """Reverses or relinks rows that do not follow on from each other, if they then do."""
    if steps.next_observations is None or steps.closing is not None:
        return steps
    rows = _misfits(steps, None)
    if len(rows) <= _MANY_BREAKS * np.count_nonzero(~steps.flagged):
        return steps
    found = f"The following row does not follow on from {count(len(rows), 'row')}, first {steps.locate(rows[0])}"
    order = np.arange(len(steps.rewards))[::-1]
    if steps.episode is not None:
        order = order[np.argsort(steps.episode[order], kind="stable")]
    if not _misfits(steps, order).size and (_inner(steps, order) & ~steps.flagged[order][:-1]).any():
        notes.problem("order", rows, steps.locate, f"{found}. The log runs from last to first, so it was reversed.")
        return steps.take(order)
    if (linked := chains.link(steps)) is None:
        return steps
    order, chain, choices = linked
    inner = np.diff(chain) == 0
    if steps.episode is not None:
        if (inner != (np.diff(steps.episode[order]) == 0)).any():
            return steps
    elif 2 * np.count_nonzero(~inner & ~steps.flagged[order][:-1]) > len(rows):
        return steps
    doubt = " Where episodes met in one state at one step, they may have swapped their remainders." if choices else ""
    message = (
        f"{found}, so the episodes were rebuilt by matching next observations.{doubt} "
        "If columns give the episodes and steps, pass --columns=episode=NAME --columns=step=NAME."
    )
    notes.problem("order", rows, steps.locate, message)
    return dataclasses.replace(steps.take(order), episode=chain)


def _inner(steps: Steps, order: np.ndarray | None = None) -> np.ndarray:
    """Returns whether the episode goes on after each row but the last `[N - 1]`."""
    rows = slice(None) if order is None else order
    if steps.episode is not None:
        return np.diff(steps.episode[rows]) == 0
    inner = ~steps.flagged[rows][:-1]
    return inner if steps.step is None else inner & ~restarts(steps.step[rows])


def _misfits(steps: Steps, order: np.ndarray | None) -> np.ndarray:
    """Returns the rows whose flag, step or next observation speaks against an order."""
    rows = slice(None) if order is None else order
    inner, flagged = _inner(steps, order), steps.flagged[rows][:-1]
    wrong = chains.breaks(steps, order)
    if steps.closing is not None:
        closing = steps.closing[rows]
        return np.flatnonzero(inner & (closing[:-1] | ((flagged | wrong) & ~closing[1:])))
    if steps.episode is None and steps.step is not None:
        return np.flatnonzero(~flagged & (wrong | ~inner))
    return np.flatnonzero(inner & (flagged | wrong))
