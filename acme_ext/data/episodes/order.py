"""Puts a log's rows in order of time, going by its ids, steps, times and next observations."""

from __future__ import annotations

import dataclasses
import operator

import numpy as np

from acme_ext.data.episodes import chains
from acme_ext.data.episodes.evidence import Evidence
from acme_ext.data.notes import Notes, count
from acme_ext.data.steps.boundaries import restarts
from acme_ext.data.steps.conversion import Steps
from acme_ext.data.steps.plan import Plan

_MANY_BREAKS = 0.1  # With fewer, a share of the rows, it is not the order that is at fault.


def in_order(steps: Steps, evidence: Evidence) -> Steps:
    """Returns the rows one episode after another, each from first to last."""
    if steps.episode is not None:
        steps = _by_episode(steps, evidence)
        if steps.step is not None:
            return steps
    return _by_next_observation(_by_time(steps, evidence), evidence)


def report(plan: Plan, evidence: Evidence, notes: Notes) -> None:
    """Says where the order was changed, or is in doubt."""
    choices = evidence.choices
    if evidence.sums["mixed"]:
        notes.warn(
            "The rows of different episodes are mixed, and no column gives each row its place, so each episode's "
            "rows were taken in the log's order unless a later note says otherwise. If that is not their order in "
            "time, pass --columns=step=NAME."
        )
    if found := evidence.found.get("backwards"):
        start = f"The time runs backwards in {count(found.count, 'row')}, first in {found.rows[0]}"
        if choices["by_time"]:
            message = f"{start}, so the rows were sorted by time. To keep the log's order, pass --columns=time=."
            notes.problem("order", found, message)
        elif "next_observation" not in plan.roles or evidence.sums["misfits"]:
            message = (
                f"{start}, but the rows were kept in the log's order. If that is wrong, sort them, or pass "
                "--columns=episode=NAME --columns=step=NAME. If it is right, pass --columns=time=."
            )
            notes.problem("time_backwards", found, message)
    if found := evidence.found.get("misfit"):
        start = f"The following row does not follow on from {count(found.count, 'row')}, first {found.rows[0]}"
        if choices.get("reversed"):
            notes.problem("order", found, f"{start}. The log runs from last to first, so it was reversed.")
        elif choices.get("relinked"):
            doubt = " Where episodes met in one state at one step, they may have swapped their remainders."
            message = (
                f"{start}, so the episodes were rebuilt by matching next observations."
                f"{doubt if evidence.sums['forks'] else ''} "
                "If columns give the episodes and steps, pass --columns=episode=NAME --columns=step=NAME."
            )
            notes.problem("order", found, message)


def was_changed(evidence: Evidence) -> bool:
    """Returns whether times or next observations called for another order than the log's."""
    return any(evidence.choices.get(name) for name in ("by_time", "reversed", "relinked"))


def _by_episode(steps: Steps, evidence: Evidence) -> Steps:
    assert steps.episode is not None
    advance = np.diff(steps.episode)
    if (advance >= 0).all() and (steps.step is None or (steps.step[1:] >= steps.step[:-1])[advance == 0].all()):
        return steps
    if steps.step is not None:
        return steps.take(np.lexsort((steps.step, steps.episode)))
    mixed = np.count_nonzero(advance) > steps.episode.max()
    evidence.sums["mixed"] += bool(mixed and (steps.time is None or _has_ties(steps.episode, steps.time)))
    return steps.take(np.argsort(steps.episode, kind="stable"))


def _has_ties(episode: np.ndarray, time: np.ndarray) -> bool:
    order = np.lexsort((time, episode))
    return bool(((np.diff(episode[order]) == 0) & (time[order[1:]] == time[order[:-1]])).any())


def _by_time(steps: Steps, evidence: Evidence) -> Steps:
    """Sorts by the time column, unless the flags and next observations fit the log's own order better."""
    if steps.time is None:
        return steps
    backwards, forwards = steps.time[1:] < steps.time[:-1], steps.time[1:] > steps.time[:-1]
    if steps.episode is not None:
        backwards, forwards = backwards & _inner(steps), forwards & _inner(steps)
    # With no ids, a clock that starts again with each episode would sort the episodes into each other.
    trusted = steps.episode is not None or evidence.choose("newest_first", operator.not_, forwards.sum())
    rows = np.flatnonzero(backwards if trusted else backwards & _inner(steps)) + 1
    if not evidence.choose("backwards", bool, len(rows)):
        return steps
    # Rows of one time keep their order, which in a log that runs backwards is backwards too.
    falling = evidence.choose("falling", operator.gt, backwards.sum(), forwards.sum())
    ties = np.arange(len(steps.time)) * (-1 if falling else 1)
    order = np.lexsort((ties, steps.time) if steps.episode is None else (ties, steps.time, steps.episode))
    as_logged, by_time = len(_misfits(steps, None)), len(_misfits(steps, order))
    evidence.add("backwards", rows, steps.locate)
    evidence.sums["misfits"] += as_logged
    has_next = steps.next_observations is not None
    rule = operator.le if trusted else lambda after, before: has_next and 2 * after < before
    return steps.take(order) if evidence.choose("by_time", rule, by_time, as_logged) else steps


def _by_next_observation(steps: Steps, evidence: Evidence) -> Steps:
    """Reverses or relinks rows that do not follow on from each other, if they then do."""
    if steps.next_observations is None or steps.closing is not None:
        return steps
    rows, unflagged = _misfits(steps, None), np.count_nonzero(~steps.flagged)
    if not evidence.choose("broken", lambda n, of: n > _MANY_BREAKS * of, len(rows), unflagged):
        return steps
    evidence.add("misfit", rows, steps.locate)
    order = np.arange(len(steps.rewards))[::-1]
    if steps.episode is not None:
        order = order[np.argsort(steps.episode[order], kind="stable")]
    links = np.count_nonzero(_inner(steps, order) & ~steps.flagged[order][:-1])
    if evidence.choose("reversed", lambda wrong, right: right and not wrong, len(_misfits(steps, order)), links):
        return steps.take(order)
    if linked := chains.link(steps):
        order, chain, forks = linked
        inner = np.diff(chain) == 0
        if steps.episode is not None:
            failed = bool((inner != (np.diff(steps.episode[order]) == 0)).any())
        else:
            failed = 2 * int((~inner & ~steps.flagged[order][:-1]).sum()) > len(rows)
    if not evidence.choose("relinked", operator.not_, not linked or failed) or not linked:
        return steps
    evidence.sums["forks"] += forks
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
