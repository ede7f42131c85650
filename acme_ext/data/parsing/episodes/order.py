"""Puts a log's rows in order, going by its ids and its clock and by nothing else."""

from __future__ import annotations

import numpy as np
import tree

from acme_ext.data.parsing.columns.conversion import Steps
from acme_ext.data.parsing.episodes import boundaries
from acme_ext.data.parsing.episodes.evidence import Evidence
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.errors import InputError

MOST_TIES = 0.25
"""If more rows than this share their time with the next, the time is too coarse to count steps."""


def in_order(steps: Steps, columns: ColumnRoles, evidence: Evidence) -> Steps:
    """Returns the rows one episode after another, each from first to last."""
    if steps.episode is None:
        return _without_ids(steps, evidence)
    advance = np.diff(steps.episode)
    rows = None
    if (advance < 0).any():
        rows = np.argsort(steps.episode, kind="stable")
        evidence.sums["mixed"] += bool(steps.clock is None and np.count_nonzero(advance) > steps.episode.max())
    if (clock := steps.clock) is not None:
        inner = (advance if rows is None else np.diff(steps.episode[rows])) == 0
        times = clock if rows is None else clock[rows]
        if (falls := np.flatnonzero(inner & (times[1:] < times[:-1])) + 1).size:
            newest_first = not (inner & (times[1:] > times[:-1])).any()
            if clock.dtype.kind == "m":
                raise InputError(
                    f"The time of day falls in {steps.locate(falls[0] if rows is None else rows[falls[0]])}. Name the "
                    "date too, with --columns=time=DATE,TIME, or go by the order of the rows with --columns=time=."
                )
            if "step" not in columns:
                evidence.add("order", falls if rows is None else rows[falls], steps.locate)
                evidence.sums["jumbled"] += not newest_first
            ties = [-np.arange(len(clock))] * newest_first
            rows = np.lexsort((*ties, clock, steps.episode))
    return steps if rows is None else steps.take(rows)


def _without_ids(steps: Steps, evidence: Evidence) -> Steps:
    """Reverses a log whose time only falls. Sorting by a time that rises too could mix the episodes."""
    if (time := steps.time) is None or not (falls := time[1:] < time[:-1]).any():
        return steps
    if not (time[1:] > time[:-1]).any():
        evidence.add("order", np.flatnonzero(falls) + 1, steps.locate)
        return steps.take(np.arange(len(time))[::-1])
    falls &= ~boundaries.stops(None, steps.step, steps.flagged, None)
    if steps.next_observations is None and falls.any():
        raise InputError(
            f"The time runs backwards in {steps.locate(int(falls.argmax()) + 1)}, and no column says which rows belong "
            "together. Pass --columns=episode=NAME, or if the rows are in the right order, --columns=time=."
        )
    return steps


def drop_copies(steps: Steps, evidence: Evidence) -> Steps:
    """Leaves out rows that repeat the one before, clock and all."""
    clock = steps.clock
    assert clock is not None
    if steps.episode is not None:
        together = np.diff(steps.episode) == 0
    else:
        together = np.ones(len(clock) - 1, bool) if steps.step is None else ~boundaries.restarts(steps.step)
    rows = ties = np.flatnonzero(together & (clock[1:] == clock[:-1])) + 1
    contents = [steps.observations, steps.next_observations, steps.actions, steps.rewards, steps.closing, steps.flagged]
    for leaf in tree.flatten(contents):
        if leaf is not None and rows.size:
            same = np.isclose(leaf[rows], leaf[rows - 1], rtol=0, atol=0, equal_nan=True)
            rows = rows[same.reshape(len(rows), -1).all(axis=1)]
    is_coarse = steps.step is None and len(ties) - len(rows) > MOST_TIES * (together.sum() - len(rows))
    if is_coarse or not rows.size:
        return steps
    evidence.add("copy", rows, steps.locate, steps.locate(rows[0] - 1))
    return steps.take(np.delete(np.arange(len(clock)), rows))
