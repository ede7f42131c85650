"""Whether each episode came to a true end or was cut short."""

from __future__ import annotations

import numpy as np

from acme_ext.data.episodes.evidence import Evidence
from acme_ext.data.notes import Notes, count
from acme_ext.data.steps.conversion import END_FLAGS, Steps
from acme_ext.data.steps.plan import Plan

_PILE = 5  # So many episodes of the greatest length are no longer chance.


def read(steps: Steps, last: np.ndarray, plan: Plan, evidence: Evidence) -> np.ndarray:
    """Returns whether each episode came to a true end `[E]`."""
    lengths, limit = np.diff(last, prepend=-1), plan.time_limit
    evidence.lengths.update(dict(zip(*(x.tolist() for x in np.unique(lengths, return_counts=True)), strict=True)))
    if limit and (long := np.flatnonzero(lengths > limit)).size:
        evidence.refusals.setdefault(
            "too_long",
            f"--time_limit is {limit}, but the episode that ends in {steps.locate(last[long[0]])} has "
            f"{lengths[long[0]]} steps. Give the limit under which the log was written.",
        )
    if not steps.has_flags:
        terminated = lengths < (limit or 0)
        if not steps.is_numbered and not terminated[:-1].any():  # The log itself stopped short, not its last episode.
            terminated[-1] = False
        evidence.sums["short"] += int(terminated.sum())
        return terminated
    terminated, truncated, done = (
        np.zeros(len(last), bool) if flag is None else flag[last]
        for flag in (steps.terminated, steps.truncated, steps.done)
    )
    at_limit = lengths == (limit or 0)
    evidence.add("no_end_flag", last[~(terminated | truncated | done | at_limit)], steps.locate)
    if steps.terminated is None:
        terminated = done & ~truncated
    evidence.sums["marked_at_limit"] += int((terminated & at_limit).sum())
    if not (plan.flags_tell or plan.names_true_ends):
        terminated = terminated & ~at_limit
    evidence.add(f"ends after {lengths.max()}", last[terminated & (lengths == lengths.max())], steps.locate)
    return terminated


def report(plan: Plan, evidence: Evidence, notes: Notes, files_hint: str) -> None:
    """Says how the ends were read, and which of them are in doubt."""
    limit, marked = plan.time_limit, evidence.sums["marked_at_limit"]
    if not plan.roles.keys() & END_FLAGS:
        _report_no_flags(plan, evidence, notes, files_hint)
        return
    if found := evidence.found.get("no_end_flag"):
        message = (
            f"No end flag is set for {count(found.count, 'episode')} of {evidence.lengths.total():,}, the first in "
            f"{found.rows[0]}, so they were read as truncated. Set `terminated` or `truncated` "
            "on the last row of each, or pass --time_limit=N if they stop after N steps."
        )
        notes.problem("no_end_flag", found, message)
    if plan.flags_tell or plan.names_true_ends:
        if marked:
            notes.add(f"The log marks {count(marked, 'episode')} of {limit} steps as terminated; that was kept.")
    elif limit and (cut := evidence.lengths[limit]):
        message = f"Read {count(cut, 'episode')} of {limit} steps as truncated by the time limit."
        if marked and "terminated" in plan.roles:
            name = plan.roles["terminated"][0]
            message += f" To keep the {marked:,} marked as terminated, pass --columns=terminated={name}."
        notes.add(message)
    _report_pile(plan, evidence, notes)


def _report_no_flags(plan: Plan, evidence: Evidence, notes: Notes, files_hint: str) -> None:
    limit, short = plan.time_limit, evidence.sums["short"]
    if limit is None:
        notes.warn(
            "The log has no end flags, so every episode was read as truncated, with rewards still to come. Mark true "
            "ends with --columns=terminated=NAME, or pass --time_limit=N: episodes shorter than N then terminate."
            + files_hint
        )
    elif plan.unmarked_limit and not short:
        message = f"The log has no episode column and no end flags, so it was cut after every {limit} rows."
        (notes.warn if "spans_files" in evidence.found else notes.add)(message + files_hint)
    else:
        notes.add(
            f"The log has no end flags. Read {count(short, 'episode')} of under {limit} steps "
            "as terminated, and the others as truncated."
        )


def _report_pile(plan: Plan, evidence: Evidence, notes: Notes) -> None:
    """Reports many true ends at the greatest length, which is how a time limit marked as terminal looks."""
    lengths = evidence.lengths
    longest, total = max(lengths), lengths.total()
    if longest == 1 or not (found := evidence.found.get(f"ends after {longest}")):
        return
    if "terminated" not in plan.roles and not plan.flags_tell:
        piled = found.count >= max(2, min(_PILE, total / 2), total / 50)
    else:  # The log claims true ends, so it takes more to doubt them. Some tasks always take as long.
        rivals = lengths[longest] + lengths[longest - 1] - found.count
        piled = found.count >= max(_PILE, total / 50, 2 * rivals) and not (plan.flags_tell and len(lengths) == 1)
    if piled and plan.names_true_ends:
        notes.add(f"{found.count:,} of {total:,} episodes terminate after {longest} steps, the greatest length.")
    elif piled:
        other = "truncated" if "truncated" in plan.roles else "terminated"
        message = (
            f"{found.count:,} of {total:,} episodes end after exactly {longest} steps, the greatest length, the first "
            f"in {found.rows[0]}, and were read as terminated. If that is a time limit, pass --time_limit={longest}"
            f"{f' --columns={other}=' if plan.flags_tell else ''}. If they truly end there, pass "
            "--columns=terminated=NAME with the name of the end flag."
        )
        notes.problem("time_limit_as_terminal", found, message)
