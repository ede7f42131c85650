"""Whether each episode came to a true end or was cut short."""

from __future__ import annotations

import numpy as np

from acme_ext.data.notes import Notes, count
from acme_ext.data.steps import Steps

_PILE = 5  # So many episodes of the greatest length are no longer chance.


def by_flags(steps: Steps, last: np.ndarray, time_limit: int | None, notes: Notes) -> np.ndarray:
    """Returns whether each episode came to a true end `[E]`, going by the log's flags."""
    terminated, truncated, done = (
        np.zeros(len(last), bool) if flag is None else flag[last]
        for flag in (steps.terminated, steps.truncated, steps.done)
    )
    lengths = np.diff(last, prepend=-1)
    at_limit = lengths == (time_limit or 0)
    if (open_ended := last[~(terminated | truncated | done | at_limit)]).size:
        message = (
            f"No end flag is set for {count(len(open_ended), 'episode')} of {len(last):,}, the first in "
            f"{steps.locate(open_ended[0])}, so they were read as truncated. Set `terminated` or `truncated` "
            "on the last row of each, or pass --time_limit=N if they stop after N steps."
        )
        notes.problem("no_end_flag", open_ended, steps.locate, message)
    if steps.terminated is None:
        terminated = done & ~truncated
    flags_tell = steps.truncated is not None or (steps.terminated is not None and steps.done is not None)
    if flags_tell or (steps.done is None and (at_limit & ~terminated).any()):
        if kept := int((terminated & at_limit).sum()):
            notes.add(f"The log marks {count(kept, 'episode')} of {time_limit} steps as terminated; that was kept.")
    elif at_limit.any():
        notes.add(f"Read {count(at_limit.sum(), 'episode')} of {time_limit} steps as truncated by the time limit.")
        return terminated & ~at_limit
    _report_pile(steps, last, terminated, flags_tell, notes)
    return terminated


def by_length(steps: Steps, last: np.ndarray, time_limit: int | None, notes: Notes) -> np.ndarray:
    """Returns whether each episode came to a true end `[E]`, in a log with no flags."""
    if time_limit is None:
        notes.warn(
            "The log has no end flags, so every episode was read as truncated, with rewards still to come. Mark true "
            "ends with --columns=terminated=NAME, or pass --time_limit=N: episodes shorter than N then terminate."
        )
        return np.zeros(len(last), bool)
    terminated = np.diff(last, prepend=-1) < time_limit
    if not steps.is_numbered and not terminated[:-1].any():
        notes.add(f"The log has no episode column and no end flags, so it was cut after every {time_limit} rows.")
        return np.zeros(len(last), bool)
    notes.add(
        f"The log has no end flags. Read {count(terminated.sum(), 'episode')} of under {time_limit} steps "
        "as terminated, and the others as truncated."
    )
    return terminated


def _report_pile(steps: Steps, last: np.ndarray, terminated: np.ndarray, flags_tell: bool, notes: Notes) -> None:
    """Reports many true ends at the greatest length, which is how a time limit marked as terminal looks."""
    lengths = np.diff(last, prepend=-1)
    longest = int(lengths.max())
    rows = last[terminated & (lengths == longest)]
    if steps.terminated is None and not flags_tell:
        piled = len(rows) >= max(2, min(_PILE, len(last) / 2), len(last) / 50)
    else:  # The log claims true ends, so it takes more to doubt them. Some tasks always take as long.
        rivals = np.count_nonzero(lengths >= longest - 1) - len(rows)
        piled = len(rows) >= max(_PILE, len(last) / 50, 2 * rivals) and not (flags_tell and lengths.min() == longest)
    if longest == 1 or not piled:
        return
    other = "truncated" if steps.truncated is not None else "terminated"
    message = (
        f"{len(rows):,} of {len(last):,} episodes end after exactly {longest} steps, the greatest length, the first in "
        f"{steps.locate(rows[0])}, and were read as terminated. If that is a time limit, pass --time_limit={longest}"
        f"{f' --columns={other}=' if flags_tell else ''}. If they truly end there, pass --columns=terminated=NAME "
        "with the name of the end flag."
    )
    if steps.terminated is not None and "terminated" in notes.given_roles:
        notes.add(f"{len(rows):,} of {len(last):,} episodes terminate after {longest} steps, the greatest length.")
    else:
        notes.problem("time_limit_as_terminal", rows, steps.locate, message)
