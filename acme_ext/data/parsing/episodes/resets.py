"""The rows that a vector environment spends on a reset, which are no transitions.

After an episode ends, Gymnasium's next `step` ignores its action, pays 0, and returns the new episode's first state.
Logged like any other step, that row leads from the old episode's final state to the new start.
"""

from __future__ import annotations

import dataclasses

import numpy as np
import tree

from acme_ext.data.frozen import Nest, take
from acme_ext.data.parsing.columns.conversion import Steps
from acme_ext.data.parsing.episodes import boundaries
from acme_ext.data.parsing.episodes.evidence import Evidence
from acme_ext.data.truncation import matching
from acme_ext.errors import InputError

_NEARLY_ALL = 0.9  # A copy of the environment has no such row before its first episode, or after its last.
_SURE = 3.0  # Standard deviations of a sign test.
_MOST_COMPARED = 256  # Episodes in each part of a log.


def gather(steps: Steps, evidence: Evidence) -> None:
    """Records how many episodes start as if with a reset, and whether the state jumps there as it would."""
    rows = _candidates(steps, evidence)
    evidence.add("reset_row", rows, steps.locate)
    evidence.sums["ends"] += int(steps.flagged.sum())
    if not len(rows := rows[rows > 0][:_MOST_COMPARED]):
        return
    # In a log with no such rows, the state jumps just before an episode's first row. With them, it jumps just after.
    first = take(steps.observations, rows)
    second = take(steps.observations, rows + 1)
    previous = take(steps.observations, rows - 1)
    if steps.next_observations is None:
        before = previous, first
    else:
        before = previous, take(steps.next_observations, rows - 1)
    jump, last_step = _distances((first, second), before)
    evidence.sums["jumps_after"] += int((jump > last_step).sum())
    evidence.sums["jumps_before"] += int((jump < last_step).sum())


def refuse(evidence: Evidence) -> None:
    """Asks about the rows, if nearly every end is followed by one."""
    found = evidence.found.get("reset_row")
    if found is None or found.count < _NEARLY_ALL * evidence.sums["ends"] - 1:
        return
    after = evidence.sums["jumps_after"]
    before = evidence.sums["jumps_before"]
    if after - before > _SURE * np.sqrt(after + before):
        raise InputError(
            f"{found.count:,} episodes start with a reward of 0 and a jump from the state in which another ended, the "
            f"first in {found.rows[0]}. A vector environment spends such a row on each reset, and it is no step. "
            "Pass --reset_rows=drop, or if they are real steps, --reset_rows=keep."
        )


def drop(steps: Steps, evidence: Evidence) -> Steps:
    """Leaves the rows out. Where `step` counted them as an episode's first, its other rows move up."""
    is_reset = np.zeros(len(steps.rewards), bool)
    is_reset[_candidates(steps, evidence)] = True
    evidence.sums["dropped_resets"] += int(is_reset.sum())
    if steps.step is not None and steps.step.dtype.kind in "if":
        starts = _starts(steps)
        own_start = np.flatnonzero(starts)[np.cumsum(starts) - 1]
        was_counted = is_reset & (steps.step >= 0) & (steps.step <= 1)
        steps = dataclasses.replace(steps, step=steps.step - was_counted[own_start])
    return steps.take(np.flatnonzero(~is_reset))


def _starts(steps: Steps) -> np.ndarray:
    return np.append(True, boundaries.stops(steps.episode, steps.step, steps.flagged, None))


def _candidates(steps: Steps, evidence: Evidence) -> np.ndarray:
    """Returns the first rows that pay nothing, do not end their episodes, and follow on from an end."""
    starts = _starts(steps)
    rows = np.flatnonzero(starts & ~np.append(starts[1:], True) & (steps.rewards == 0))
    if steps.next_observations is None:
        follows_an_end = np.append(evidence.sums["episodes"] > 0, steps.flagged[:-1])
        return rows[follows_an_end[rows]]
    if not len(rows):
        return rows
    # With several copies of the environment, the episode before may lie anywhere.
    evidence.final_states.update(_digests(take(steps.next_observations, steps.flagged)))
    return rows[[digest in evidence.final_states for digest in _digests(take(steps.observations, rows))]]


def _digests(states: Nest) -> list[int]:
    return [hash(tuple(row.tobytes() for row in parts)) for parts in zip(*tree.flatten(states), strict=True)]


def _distances(*moves: tuple[Nest, Nest]) -> list[np.ndarray]:
    """Returns the length of each of several sets of moves, in standard deviations of the states among them."""
    ends = [[np.nan_to_num(matching.flat(states)) for states in move] for move in moves]
    scale = np.vstack([states for move in ends for states in move]).std(axis=0)
    return [np.linalg.norm((end - start) / np.where(scale > 0, scale, 1), axis=1) for start, end in ends]
