"""Checks that each row of an episode follows on from the row before."""

from __future__ import annotations

import dataclasses

import numpy as np
import tree

from acme_ext.data import chains
from acme_ext.data.frozen import map_nest
from acme_ext.data.notes import Notes, count
from acme_ext.data.steps import END_FLAGS, Steps, restarts
from acme_ext.errors import InputError

_MOST_RESETS = 0.25  # Of the unflagged rows. More breaks than this are not the ends of episodes.
_REUSED_IDS = (
    "If episode ids are used again, add a column that tells them apart (--columns=episode=NAME,NAME), "
    "or go by the order of the rows (--columns=episode=)."
)


def fold_closing_rows(steps: Steps, notes: Notes) -> Steps:
    """Hands the state and the flags of each closing row to the step before it."""
    if steps.closing is None:
        return steps
    rows = np.flatnonzero(steps.closing)
    astray = (rows == 0) | steps.closing[rows - 1]
    if steps.episode is not None:
        astray |= steps.episode[rows] != steps.episode[rows - 1]
    if steps.step is not None and _counts(steps.step[~steps.closing]):
        astray |= np.isfinite(steps.step[rows]) & (steps.step[rows] > steps.step[rows - 1] + 1)
    if astray.any():
        raise InputError(
            f"The action is blank in {steps.locate(rows[astray][0])}. Such a row holds an episode's final state, but "
            "the step that led there is not before it. Fill in the action, or remove that episode."
        )
    for role in END_FLAGS:
        if (flag := getattr(steps, role)) is not None:
            flag[rows - 1] |= flag[rows]
    notes.add(f"Read {count(len(rows), 'row')} with a blank action as the final state of an episode.")
    return dataclasses.replace(
        steps.take(np.flatnonzero(~steps.closing)),
        closing=None,
        closed=np.roll(steps.closing, -1)[~steps.closing],
        final_observations=map_nest(lambda leaf: leaf[rows], steps.observations),
    )


def drop_copies(steps: Steps, notes: Notes) -> Steps:
    """Leaves out rows that repeat the one before, step number and all."""
    if steps.step is None:
        return steps
    together = ~restarts(steps.step) if steps.episode is None else np.diff(steps.episode) == 0
    rows = np.flatnonzero(together & (steps.step[1:] == steps.step[:-1])) + 1
    contents = [steps.observations, steps.next_observations, steps.actions.values, steps.rewards, steps.closing]
    for leaf in tree.flatten([*contents, steps.flagged]):
        if leaf is not None and rows.size:
            rows = rows[(leaf[rows] == leaf[rows - 1]).reshape(len(rows), -1).all(axis=1)]
    if not rows.size:
        return steps
    message = (
        f"Left out {count(len(rows), 'row')} with the same step and contents as another of the episode: "
        f"{steps.locate(rows[0])} repeats {steps.locate(rows[0] - 1)}. {_REUSED_IDS}"
    )
    notes.problem("repeated_step", rows, steps.locate, message)
    return steps.take(np.delete(np.arange(len(steps.rewards)), rows))


def find_resets(steps: Steps, expected: np.ndarray, notes: Notes) -> np.ndarray:
    """Returns the rows after which a log with no ids or steps starts anew `[N - 1]`, unless all were expected."""
    resets = chains.breaks(steps) & ~steps.flagged[:-1]
    if not (rows := np.flatnonzero(resets & ~expected)).size:
        return np.zeros_like(resets)
    found = f"In {count(len(rows), 'row')} with no end flag, first in {steps.locate(rows[0])}, the next observation"
    if len(rows) <= _MOST_RESETS * np.count_nonzero(~steps.flagged):
        message = (
            f"{found} differs from the following row, so a new episode was started there. "
            "If a column gives the episodes, pass --columns=episode=NAME."
        )
        notes.problem("unflagged_reset", rows, steps.locate, message)
        return resets
    message = (
        f"{found} differs from the following row. If the rows are shuffled, the episodes, their returns and their "
        "starting states are wrong, and so is any value estimated from them; the transitions are still fit to train "
        "on. Pass --columns=episode=NAME --columns=step=NAME, or write the rows in order."
    )
    notes.problem("shuffled", rows, steps.locate, message)
    return np.zeros_like(resets)


def check(steps: Steps, last: np.ndarray, notes: Notes) -> np.ndarray:
    """Refuses or reports rows that do not follow on. Returns those after which steps are missing."""
    inner = np.ones(len(steps.rewards), bool)
    inner[last] = False
    if steps.closed is not None and (early := np.flatnonzero(inner & steps.closed)).size:
        raise InputError(
            f"The action is blank in the row after {steps.locate(early[0])}, but the episode goes on. Only a last row "
            "may hold a state alone. Fill in the action, or mark the episodes with --columns=episode=NAME."
        )
    repeats = gaps = np.zeros(0, int)
    if steps.step is not None:
        strides = np.diff(steps.step, append=steps.step[-1])
        repeats = np.flatnonzero(inner & (strides == 0))
        _report_repeats(steps, repeats, last, notes)
        if _counts(steps.step) and (strides[inner] == 1).any():
            gaps = np.flatnonzero(inner & (strides > 1))
            _report_gaps(steps, gaps, notes)
            _report_late_starts(steps, last, notes)
    if (early := np.flatnonzero(inner & steps.flagged)).size:
        raise InputError(
            f"An end flag is set in {steps.locate(early[0])}, but the episode goes on in {steps.locate(early[0] + 1)}. "
            "Set flags on an episode's last row only. If rows are out of order, pass --columns=step=NAME. "
            f"{_REUSED_IDS}"
        )
    inner[gaps] = inner[repeats] = False
    if steps.is_numbered and (rows := np.flatnonzero(inner[:-1] & chains.breaks(steps))).size:
        message = (
            f"The next observation of {count(len(rows), 'row')} differs from the following row of the episode, first "
            f"in {steps.locate(rows[0])}. They were used as logged. If rows are out of order, pass "
            "--columns=episode=NAME --columns=step=NAME; to go by the following row, --columns=next_observation=."
        )
        notes.problem("next_observation_differs", rows, steps.locate, message)
    return gaps


def _counts(step: np.ndarray) -> bool:
    return step.dtype.kind != "f" or bool((step == np.floor(step)).all())


def _report_repeats(steps: Steps, rows: np.ndarray, last: np.ndarray, notes: Notes) -> None:
    if not rows.size:
        return
    repeats = np.bincount(episodes := np.searchsorted(last, rows), minlength=len(last))
    merged = rows[((repeats > 1) & (4 * repeats > np.diff(last, prepend=-1)))[episodes]]
    row = merged[0] if merged.size else rows[0]
    found = f"One episode has the same step twice, in {steps.locate(row)} and {steps.locate(row + 1)}"
    if merged.size:
        raise InputError(f"{found}, and more such steps. {_REUSED_IDS}")
    message = f"{found} ({count(len(rows), 'repeat')} in all). Both rows were kept, in the log's order. {_REUSED_IDS}"
    notes.problem("repeated_step", rows + 1, steps.locate, message)


def _report_gaps(steps: Steps, rows: np.ndarray, notes: Notes) -> None:
    if not rows.size or steps.step is None:
        return
    found = (
        f"The step jumps from {steps.step[rows[0]]:.0f} to {steps.step[rows[0] + 1]:.0f} in "
        f"{steps.locate(rows[0] + 1)} ({count(len(rows), 'gap')} in all)."
    )
    remedy = "If no row is missing, go by the order of the rows with --columns=step=."
    if steps.episode is None:
        remedy += " If rows are shuffled, pass --columns=episode=NAME."
    if steps.next_observations is not None:
        found += " Returns lack the missing rewards."
    elif len(rows) > 2 + len(steps.rewards) / 10:
        raise InputError(f"{found} That leaves too many rows with no next observation. {remedy}")
    else:
        found += " The row before a gap has no next observation, so it was left out, and returns lack its reward too."
    notes.problem("step_gap", rows + 1, steps.locate, f"{found} {remedy}")


def _report_late_starts(steps: Steps, last: np.ndarray, notes: Notes) -> None:
    assert steps.step is not None
    first = np.append(0, last[:-1] + 1)
    pauses = np.sort(steps.step[first])[1:] - np.sort(steps.step[last])[:-1]
    if pauses.size and ((pauses == 1).all() or (pauses.size > 1 and (pauses > 0).all())):
        return  # One count runs on through all the episodes.
    if (late := first[steps.step[first] > min(steps.step.min(), 1)]).size:
        message = (
            f"The first steps of {count(len(late), 'episode')} of {len(first):,} are missing: one starts at step "
            f"{steps.step[late[0]]:.0f} in {steps.locate(late[0])}. Such rows still count as starting states. If the "
            "column is a clock and does not count from an episode's start, pass --columns=time=NAME."
        )
        notes.problem("late_start", late, steps.locate, message)
