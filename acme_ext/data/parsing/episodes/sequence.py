"""Checks that each row of an episode follows on from the row before."""

from __future__ import annotations

import dataclasses

import numpy as np

from acme_ext.data.continuity import breaks
from acme_ext.data.frozen import map_nest
from acme_ext.data.parsing.columns.conversion import Steps
from acme_ext.data.parsing.episodes.evidence import Evidence
from acme_ext.data.parsing.episodes.order import MOST_TIES
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.data.parsing.roles.names import END_FLAGS
from acme_ext.errors import InputError

MOST_BREAKS = 0.25
"""If more rows than this do not lead to the next, the rows are no sequence."""

_DAY = 86_400e6


def fold_closing_rows(steps: Steps, evidence: Evidence) -> Steps:
    """Hands the state and the flags of each closing row to the step before it."""
    if steps.closing is None:
        return steps
    rows = np.flatnonzero(steps.closing)
    astray = (rows == 0) | steps.closing[rows - 1]
    if steps.episode is not None:
        astray |= steps.episode[rows] != steps.episode[rows - 1]
    if steps.step is not None and _is_whole(steps.step[~steps.closing]):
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


def differing(steps: Steps) -> np.ndarray:
    """Returns whether each row's next observation is known, and is not the following row `[N - 1]`."""
    if steps.next_observations is None:
        return np.zeros(len(steps.rewards) - 1, bool)
    differs = breaks(steps.observations, steps.next_observations)
    return differs if steps.next_unknown is None else differs & ~steps.next_unknown[:-1]


def find_resets(steps: Steps, stops: np.ndarray, evidence: Evidence) -> np.ndarray | None:
    """Returns the rows after which a log with no ids or steps starts anew `[N - 1]`, if not all were expected.

    Where states recur, even shuffled rows often follow on. Resets are real if they are far rarer than by chance.
    """
    resets = differing(steps) & ~steps.flagged[:-1]
    if not (rows := np.flatnonzero(resets & ~stops)).size:
        return None
    by_chance = breaks(map_nest(lambda leaf: leaf[::-1], steps.observations), steps.next_observations).mean()
    are_real = len(rows) / np.count_nonzero(~steps.flagged) <= min(MOST_BREAKS, by_chance / 2)
    evidence.add("reset" if are_real else "shuffled", rows, steps.locate)
    return resets if are_real else None


def check(steps: Steps, last: np.ndarray, columns: ColumnRoles, evidence: Evidence) -> np.ndarray:
    """Records the rows that do not follow on. Returns whether steps are missing after each row `[N]`."""
    inner = np.ones(len(steps.rewards), bool)
    inner[last] = False
    early = {"spans_files": steps.file_ends, "early_closing": steps.closed, "early_flag": steps.flagged}
    for kind, marks in early.items():
        if marks is not None and (rows := np.flatnonzero(inner & marks)).size:
            evidence.add(kind, rows, steps.locate, steps.locate(rows[0] + 1))
    gaps = np.zeros(len(inner), bool)
    differs = inner & np.append(differing(steps), False)
    if (clock := steps.clock) is not None:
        first = np.append(0, last[:-1] + 1)
        evidence.add_episodes(last_time=clock[last].astype(float))
        if (ties := np.flatnonzero(inner[:-1] & (clock[1:] == clock[:-1]))).size:
            evidence.add("tie", ties, steps.locate, steps.locate(ties[0] + 1))
        if (
            columns.counts_steps
            and "duration" not in columns
            and (strides := _strides(steps, inner, evidence)) is not None
        ):
            gaps[:-1] = inner[:-1] & (strides > 1)
            if steps.step is None and steps.next_observations is not None:
                gaps &= differs  # A row that leads to the next only took longer.
            if (rows := np.flatnonzero(gaps)).size:
                jump = " to ".join(_spell(time) for time in clock[rows[0] : rows[0] + 2])
                evidence.add("step_gap", rows + 1, steps.locate, f"from {jump}")
        if steps.step is not None and evidence.stride == 1:
            evidence.add_episodes(first_step=steps.step[first])
            for origin in (0, 1):  # Only the whole log shows which its count starts from.
                if (late := first[steps.step[first] > origin]).size:
                    evidence.add(f"starts after {origin}", late, steps.locate, _spell(steps.step[late[0]]))
    if steps.is_numbered:
        evidence.add("next_observation_differs", np.flatnonzero(differs & ~(gaps & columns.has_ids)), steps.locate)
    evidence.sums["pairs"] += int(inner.sum())
    return gaps


def _strides(steps: Steps, inner: np.ndarray, evidence: Evidence) -> np.ndarray | None:
    """Returns how many steps lie between each row and the next `[N - 1]`, if the clock keeps to a regular grid.

    A tenth of slack takes in months of several lengths, daylight saving, and the jitter of a control loop.
    """
    clock = steps.clock
    inner = inner[:-1]
    assert clock is not None
    spans = np.diff(clock).astype(float)
    if steps.step is not None and _is_whole(clock) and (spans[inner] == 1).any():
        evidence.stride = 1
        return spans
    moves = spans[inner & (spans > 0)]
    if not moves.size or len(moves) < (1 - MOST_TIES) * inner.sum():
        return None
    stride = np.quantile(moves, 0.25, method="lower")
    if np.mean(abs(moves / stride - np.round(moves / stride)) <= 0.1 * np.round(moves / stride)) < 0.95:
        return None
    evidence.stride = stride
    if clock.dtype.kind == "M" and stride == _DAY:  # A weekend on which nothing is ever logged is no gap.
        days = np.round((clock - clock[0]).astype(float) / _DAY).astype(int)
        if np.count_nonzero(working := np.bincount(days % 7, minlength=7)) >= 5 and np.ptp(days) > 7:
            return np.diff(days // 7 * np.count_nonzero(working) + np.cumsum(working > 0)[days % 7])
    return np.round(spans / stride)


def _is_whole(clock: np.ndarray) -> bool:
    return clock.dtype.kind == "i" or (clock.dtype.kind == "f" and bool((clock == np.floor(clock)).all()))


def _spell(time: np.generic) -> str:
    return str(np.datetime_as_string(time, "auto")) if isinstance(time, np.datetime64) else f"{time:.15g}"
