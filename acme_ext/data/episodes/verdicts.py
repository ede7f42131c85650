"""Refuses a log, or tells its user what is in doubt, once all of it has been read."""

from __future__ import annotations

import numpy as np

from acme_ext.data.episodes import ends, lookalikes, order
from acme_ext.data.episodes.evidence import Evidence
from acme_ext.data.episodes.sequence import REUSED_IDS
from acme_ext.data.notes import Notes, count
from acme_ext.data.steps.conversion import END_FLAGS
from acme_ext.data.steps.plan import Plan
from acme_ext.data.tables.roles import FILE_COLUMN
from acme_ext.errors import InputError

# Each may be the cause of those after it.
_REFUSALS = ("too_long", "early_closing", "merged", "many_gaps", "early_flag", "early_tail")
_EACH_FILE = f" If each file is one episode, pass --columns=episode={FILE_COLUMN}."


def give(plan: Plan, evidence: Evidence, notes: Notes) -> None:
    """Raises `InputError`, or adds the notes, warnings and problems that the evidence calls for."""
    sums = evidence.sums
    joined = "spans_files" in evidence.found or (plan.is_decisions and len(evidence.files) > 1)
    files_hint = _EACH_FILE if joined else ""
    _refuse(plan, evidence, files_hint)
    if sums["empty"]:
        notes.add(f"Skipped {count(sums['empty'], 'empty row')}.")
    if sums["unread_time"]:
        name = plan.roles["time"][0]
        notes.add(f"Column {name!r} is not all numbers or dates such as 2024-01-31 09:30, so it orders no rows.")
    if plan.is_decisions:
        _report_decisions(evidence, notes, files_hint)
    else:
        order.report(plan, evidence, notes)
        _report_breaks(plan, evidence, notes)
        _report_steps(plan, evidence, notes)
        ends.report(plan, evidence, notes, files_hint)
        _report_last_rows(evidence, notes)
    lookalikes.report(plan, evidence, notes)


def _refuse(plan: Plan, evidence: Evidence, files_hint: str) -> None:
    refusals, gaps = dict(evidence.refusals), evidence.found.get("step_gap")
    if gaps and "next_observation" not in plan.roles and gaps.count > 2 + evidence.sums["steps"] / 10:
        refusals["many_gaps"] = _gaps(plan, evidence, "That leaves too many rows with no next observation.")
    if kind := next((kind for kind in _REFUSALS if kind in refusals), None):
        raise InputError(refusals[kind] + files_hint)
    if not evidence.sums["steps"]:
        raise InputError("The log is empty. It needs at least one row, for one step.")
    if not evidence.sums["transitions"]:
        raise InputError(
            "The log holds no transition: every episode is one truncated row with no next observation. Add next "
            "observations, or if each row is a whole episode, a `terminated` column of ones."
        )


def _report_decisions(evidence: Evidence, notes: Notes, files_hint: str) -> None:
    message = (
        "The log has no episode column and no end flags, so each row was read as a one-step decision. "
        "If rows follow on from each other, pass --columns=episode=NAME or --columns=terminated=NAME."
    )
    if 2 * evidence.sums["linked"] > evidence.sums["pairs"] + 1:
        message += (
            " They seem to: most next observations equal the following row. With --time_limit=N, "
            "an episode ends after N steps, or where they differ."
        )
    notes.warn(message + files_hint)


def _report_breaks(plan: Plan, evidence: Evidence, notes: Notes) -> None:
    """Reports rows that the next one may not follow on from."""
    has_flags = plan.roles.keys() & END_FLAGS
    has_clues = plan.roles.keys() & {"episode", "episode_start", "step", "next_observation"}
    if has_flags and not has_clues and (found := evidence.found.get("spans_files")):
        message = (
            f"No end flag is set in {found.rows[0]}, the last of its file, so that episode was read as going on in "
            f"the next file. If it does not, set `truncated` in that row, or add an episode column.{_EACH_FILE}"
        )
        notes.problem("open_file_end", found, message)
    if found := evidence.found.get("reset"):
        message = (
            f"In {count(found.count, 'row')} with no end flag, first in {found.rows[0]}, the next observation differs "
            "from the following row"
        )
        if evidence.choices["resets"]:
            message += ", so a new episode was started there. If a column gives the episodes, pass "
            notes.problem("unflagged_reset", found, f"{message}--columns=episode=NAME.")
        else:
            message += (
                ". If the rows are shuffled, the episodes, their returns and their starting states are wrong, and so "
                "is any value estimated from them; the transitions are still fit to train on. Pass "
                "--columns=episode=NAME --columns=step=NAME, or write the rows in order."
            )
            notes.problem("shuffled", found, message)
    if found := evidence.found.get("next_observation_differs"):
        message = (
            f"The next observation of {count(found.count, 'row')} differs from the following row of the episode, "
            f"first in {found.rows[0]}. They were used as logged. If rows are out of order, pass "
            "--columns=episode=NAME --columns=step=NAME; to go by the following row, --columns=next_observation=."
        )
        notes.problem("next_observation_differs", found, message)


def _report_steps(plan: Plan, evidence: Evidence, notes: Notes) -> None:
    if found := evidence.found.get("copy"):
        message = (
            f"Left out {count(found.count, 'row')} with the same step and contents as another of the episode: "
            f"{found.rows[0]} repeats {found.detail}. {REUSED_IDS}"
        )
        notes.problem("repeated_step", found, message)
    if found := evidence.found.get("repeat"):
        message = f"{found.detail} ({count(found.count, 'repeat')} in all). Both rows were kept, in the log's order."
        notes.problem("repeated_step", found, f"{message} {REUSED_IDS}")
    if found := evidence.found.get("step_gap"):
        effect = "The row before a gap has no next observation, so it was left out, and returns lack its reward too."
        effect = "Returns lack the missing rewards." if "next_observation" in plan.roles else effect
        notes.problem("step_gap", found, _gaps(plan, evidence, effect))
    if evidence.step_ranges:
        _report_late_starts(evidence, notes)


def _gaps(plan: Plan, evidence: Evidence, effect: str) -> str:
    found = evidence.found["step_gap"]
    return (
        f"The step jumps {found.detail} in {found.rows[0]} ({count(found.count, 'gap')} in all). {effect} "
        "If no row is missing, go by the order of the rows with --columns=step=."
        + ("" if "episode" in plan.roles else " If rows are shuffled, pass --columns=episode=NAME.")
    )


def _report_late_starts(evidence: Evidence, notes: Notes) -> None:
    firsts, lasts = np.sort(np.concatenate(evidence.step_ranges, axis=1), axis=1)
    pauses = firsts[1:] - lasts[:-1]
    if pauses.size and ((pauses == 1).all() or (pauses.size > 1 and (pauses > 0).all())):
        return  # One count runs on through all the episodes.
    if found := evidence.found.get(f"starts after {int(firsts[0] > 0)}"):
        message = (
            f"The first steps of {count(found.count, 'episode')} of {len(firsts):,} are missing: one starts at step "
            f"{found.detail} in {found.rows[0]}. Such rows still count as starting states. If the "
            "column is a clock and does not count from an episode's start, pass --columns=time=NAME."
        )
        notes.problem("late_start", found, message)


def _report_last_rows(evidence: Evidence, notes: Notes) -> None:
    """Says which rows are no transitions."""
    if closing := evidence.sums["closing"]:
        notes.add(f"Read {count(closing, 'row')} with a blank action as the final state of an episode.")
    if tails := evidence.sums["tails"]:
        notes.add(
            f"The log has no next observations, so the last row of {count(tails, 'truncated episode')} only supplies "
            "the final state. Its reward counts towards returns, but it is not a transition."
        )
    if found := evidence.found.get("no_transition"):
        message = (
            f"Left out {count(found.count, 'truncated episode')} of one row, the first in {found.rows[0]}: "
            "with no next observation, such a row is not a transition. Add next observations to keep it."
        )
        notes.problem("no_transition", found, message)
