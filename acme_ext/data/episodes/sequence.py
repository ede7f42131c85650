"""Checks that each row of an episode follows on from the row before."""

from __future__ import annotations

import dataclasses

import numpy as np
import tree

from acme_ext.data.episodes import chains
from acme_ext.data.episodes.evidence import Evidence
from acme_ext.data.frozen import map_nest
from acme_ext.data.steps.boundaries import restarts
from acme_ext.data.steps.conversion import END_FLAGS, Steps
from acme_ext.errors import InputError

_MOST_RESETS = 0.25  # Of the unflagged rows. More breaks than this are not the ends of episodes.
REUSED_IDS = (
    "If episode ids are used again, add a column that tells them apart (--columns=episode=NAME,NAME), "
    "or go by the order of the rows (--columns=episode=)."
)


def fold_closing_rows(steps: Steps, evidence: Evidence) -> Steps:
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
    evidence.sums["closing"] += len(rows)
    return dataclasses.replace(
        steps.take(np.flatnonzero(~steps.closing)),
        closing=None,
        closed=np.roll(steps.closing, -1)[~steps.closing],
        final_observations=map_nest(lambda leaf: leaf[rows], steps.observations),
    )


def drop_copies(steps: Steps, evidence: Evidence) -> Steps:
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
    evidence.add("copy", rows, steps.locate, steps.locate(rows[0] - 1))
    return steps.take(np.delete(np.arange(len(steps.rewards)), rows))


def find_resets(steps: Steps, expected: np.ndarray, evidence: Evidence) -> np.ndarray | None:
    """Returns the rows after which a log with no ids or steps starts anew `[N - 1]`, if a few were not expected."""
    resets = chains.breaks(steps) & ~steps.flagged[:-1]
    evidence.add("reset", rows := np.flatnonzero(resets & ~expected), steps.locate)
    unflagged = np.count_nonzero(~steps.flagged)
    return resets if evidence.choose("resets", lambda n, of: 0 < n <= _MOST_RESETS * of, len(rows), unflagged) else None


def check(steps: Steps, last: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Records the rows that do not follow on. Returns those after which steps are missing."""
    inner = np.ones(len(steps.rewards), bool)
    inner[last] = False
    if steps.file_ends is not None:
        evidence.add("spans_files", np.flatnonzero(inner & steps.file_ends), steps.locate)
    if steps.closed is not None and (early := np.flatnonzero(inner & steps.closed)).size:
        evidence.refusals.setdefault(
            "early_closing",
            f"The action is blank in the row after {steps.locate(early[0])}, but the episode goes on. Only a last row "
            "may hold a state alone. Fill in the action, or mark the episodes with --columns=episode=NAME.",
        )
    if (early := np.flatnonzero(inner & steps.flagged)).size:
        evidence.refusals.setdefault(
            "early_flag",
            f"An end flag is set in {steps.locate(early[0])}, but the episode goes on in {steps.locate(early[0] + 1)}. "
            "Set flags on an episode's last row only. If rows are out of order, pass --columns=step=NAME. "
            f"{REUSED_IDS}",
        )
    if steps.tail_rewards is not None and (early := np.flatnonzero(inner & (steps.tail_rewards != 0))).size:
        evidence.refusals.setdefault(
            "early_tail",
            f"The tail reward is not 0 in {steps.locate(early[0])}, but the episode goes on. If the column is "
            "something else than the reward after an episode's last row, pass --columns=tail_reward=.",
        )
    repeats = gaps = np.zeros(0, int)
    if (step := steps.step) is not None:
        strides = np.diff(step, append=step[-1])
        if (repeats := np.flatnonzero(inner & (strides == 0))).size:
            _record_repeats(steps, repeats, last, evidence)
        signs = (strides[inner] == 1).any(), not _counts(step)
        if evidence.choose("counts_steps", lambda ones, fractions: ones and not fractions, *signs):
            if (gaps := np.flatnonzero(inner & (strides > 1))).size:
                jump = f"from {step[gaps[0]]:.0f} to {step[gaps[0] + 1]:.0f}"
                evidence.add("step_gap", gaps + 1, steps.locate, jump)
            _record_starts(steps, last, evidence)
    inner[gaps] = inner[repeats] = False
    if steps.is_numbered:
        evidence.add("next_observation_differs", np.flatnonzero(inner[:-1] & chains.breaks(steps)), steps.locate)
    return gaps


def _counts(step: np.ndarray) -> bool:
    return step.dtype.kind != "f" or bool((step == np.floor(step)).all())


def _record_repeats(steps: Steps, rows: np.ndarray, last: np.ndarray, evidence: Evidence) -> None:
    repeats = np.bincount(episodes := np.searchsorted(last, rows), minlength=len(last))
    merged = rows[((repeats > 1) & (4 * repeats > np.diff(last, prepend=-1)))[episodes]]
    row = merged[0] if merged.size else rows[0]
    found = f"One episode has the same step twice, in {steps.locate(row)} and {steps.locate(row + 1)}"
    if merged.size:
        evidence.refusals.setdefault("merged", f"{found}, and more such steps. {REUSED_IDS}")
    evidence.add("repeat", rows + 1, steps.locate, found)


def _record_starts(steps: Steps, last: np.ndarray, evidence: Evidence) -> None:
    assert steps.step is not None
    first = np.append(0, last[:-1] + 1)
    evidence.step_ranges.append(steps.step[np.stack([first, last])])
    for origin in (0, 1):  # Only the whole log shows which its count starts from.
        if (late := first[steps.step[first] > origin]).size:
            evidence.add(f"starts after {origin}", late, steps.locate, f"{steps.step[late[0]]:.0f}")
