"""Refuses a log, or tells its user what is in doubt, once all of it has been read."""

from __future__ import annotations

import numpy as np

from acme_ext.data.notes import Notes, count
from acme_ext.data.parsing.episodes import ends, lookalikes, resets
from acme_ext.data.parsing.episodes.evidence import Evidence
from acme_ext.data.parsing.episodes.sequence import MOST_BREAKS
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.data.parsing.roles.names import FILE_COLUMN
from acme_ext.errors import InputError

_FEW = 0.02  # So small a share of wrong starts hardly moves a value. Missing rows leave that many.
_EACH_FILE = f" If each file is one episode, pass --columns=episode={FILE_COLUMN}."
_REUSED_IDS = (
    "If episode ids are used again, add a column that tells them apart (--columns=episode=NAME,NAME), "
    "or go by the order of the rows (--columns=episode=)."
)
# By what was found. `row` is the first such row, and `detail` says more of it. Each may be the cause of those after it.
_REFUSALS = {
    "too_long": "--time_limit is {limit}, but the episode that ends in {row} has {detail} steps. "
    "Give the limit under which the log was written.",
    "early_closing": "The action is blank in the row after {row}, but the episode goes on. Only a last row may hold a "
    "state alone. Fill in the action, or mark the episodes with --columns=episode=NAME.",
    "repeat": "One episode has the same {clock} twice, in {row} and {detail}, and the rows differ. Remove the wrong "
    "one. If both are steps, go by the order of the rows with --columns=step=. " + _REUSED_IDS,
    "unordered_tie": "The rows are not in order of time, and one episode has the same time in {row} and {detail}. "
    "Say which came first with --columns=step=NAME, or keep the log's order with --columns=time=.",
    "many_gaps": "The {clock} jumps {detail} in {row}, and {count:,} times in all. If so many steps are missing, say "
    "that it counts them with --columns=step={name}. If none is, go by the order of the rows with --columns=step=, "
    "and give steps of unequal length with --columns=duration=NAME.",
    "early_flag": "An end flag is set in {row}, but the episode goes on in {detail}. Set flags on an episode's last "
    "row only, and leave out any row that a vector environment spent on a reset. If rows are out of order, pass "
    "--columns=step=NAME. " + _REUSED_IDS,
    "open_file_end": "No end flag is set in {row}, the last of its file. If that episode goes on in the next file, "
    "pass --columns=episode=. If not, set `truncated` in that row, or add an episode column.",
}


def give(columns: ColumnRoles, evidence: Evidence, notes: Notes) -> None:
    """Raises `InputError`, or adds the notes, warnings and problems that the evidence calls for."""
    sums = evidence.sums
    joined = "spans_files" in evidence.found or (columns.is_decisions and len(evidence.files) > 1)
    files_hint = _EACH_FILE if joined else ""
    _refuse(columns, evidence, files_hint)
    if sums["empty"]:
        notes.add(f"Skipped {count(sums['empty'], 'empty row')}.")
    if columns.is_decisions:
        (notes.add if "episode" in columns.given else notes.warn)(
            "The log has no episode column and no end flags, so each row was read as a one-step decision. If rows "
            f"follow on from each other, pass --columns=episode=NAME or --columns=terminated=NAME.{files_hint}"
        )
        return
    _report_order(columns, evidence, notes)
    _report_steps(columns, evidence, notes)
    ends.report(columns, evidence, notes, files_hint)
    if columns.reset_rows == "drop":
        notes.add(f"Left out {count(sums['dropped_resets'], 'row')} that the environment spent on a reset.")
    if sums["closing"]:
        notes.add(f"Read {count(sums['closing'], 'row')} with a blank action as the final state of an episode.")
    if sums["cut"]:
        notes.add(
            f"The log does not say where {count(sums['cut'], 'step')} led, though the episode did not end there. They "
            "are no transitions, but they count in returns, values and training."
        )


def _refuse(columns: ColumnRoles, evidence: Evidence, files_hint: str) -> None:
    found = dict(evidence.found)
    sums = evidence.sums
    has_next = "next_observation" in columns
    if not sums["steps"]:
        raise InputError("The log is empty. It needs at least one row, for one step.")
    if "sample_weight" in columns and not sums["weighted"]:
        raise InputError(
            f"Column {columns.roles['sample_weight'][0]!r} is 0 in every row, so no episode would count. Give each the "
            "number of the population that it stands for, or pass --columns=sample_weight= to do without."
        )
    lookalikes.refuse(evidence)
    resets.refuse(evidence)
    if "tie" in found and ("step" in columns or evidence.stride) and not _is_shuffled(columns, evidence):
        found["repeat"] = found["tie"]
    if "tie" in found and sums["jumbled"] and not has_next:
        found["unordered_tie"] = found["tie"]
    gaps = found.get("step_gap")
    if gaps and not has_next and "step" not in columns.given and gaps.count > 2 + sums["steps"] / 10:
        found["many_gaps"] = gaps
    has_clues = columns.has_ids or has_next or "step" in columns or "episode" in columns.given
    if "spans_files" in found and columns.has_flags and not has_clues:
        found["open_file_end"] = found["spans_files"]
    if kind := next((kind for kind in _REFUSALS if kind in found), None):
        clock, name = next(iter(columns.clocks.items()), ("", ""))
        words = {"row": found[kind].rows[0], "limit": columns.time_limit, "clock": clock, "name": name}
        moved = " The rows were put in order of time. To keep the log's, pass --columns=time=." * ("order" in found)
        raise InputError(
            _REFUSALS[kind].format(**vars(found[kind]), **words) + files_hint + moved * (kind == "early_flag")
        )
    if sums["mixed"] and not (has_next or evidence.episodes("terminated").any() or "step" in columns.given):
        raise InputError(
            "The rows of different episodes are mixed, and nothing shows that each episode's are in order of time. "
            "Name the column that orders them with --columns=step=NAME, or say that they are with --columns=step=."
        )
    if 2 * sums["linked"] > sums["steps"] and "episode" not in columns.given:
        raise InputError(
            "Most next observations equal the following row, but nothing marks the episodes. Pass "
            "--columns=episode=NAME, --columns=terminated=NAME or --time_limit=N. If each row is a decision on its "
            f"own, pass --columns=episode=.{files_hint}"
        )
    if sums["cut"] == sums["steps"]:
        raise InputError(
            "The log holds no transition: every episode is one truncated row with no next observation. Add next "
            "observations, or if each row is a whole episode, a `terminated` column of ones."
        )


def _mostly_differ(evidence: Evidence) -> bool:
    found = evidence.found.get("next_observation_differs")
    return found is not None and found.count > max(1, MOST_BREAKS * evidence.sums["pairs"])


def _is_shuffled(columns: ColumnRoles, evidence: Evidence) -> bool:
    return "shuffled" in evidence.found or (_mostly_differ(evidence) and not (columns.has_ids and columns.clocks))


def _report_order(columns: ColumnRoles, evidence: Evidence, notes: Notes) -> None:
    """Reports rows that were moved, and rows that the next one does not follow on from."""
    if evidence.sums["mixed"]:
        notes.add("The rows of different episodes are mixed. Each episode's were taken in the log's order.")
    if found := evidence.found.get("order"):
        notes.add(f"The time runs backwards, first in {found.rows[0]}, so the rows were put in order of time.")
    if found := evidence.found.get("reset"):
        message = (
            f"In {count(found.count, 'row')} with no end flag, first in {found.rows[0]}, the next observation differs "
            "from the following row, so a new episode was started there. If a column gives the episodes, pass "
            "--columns=episode=NAME."
        )
        notes.problem("unflagged_reset", found, message)
    if not (found := evidence.found.get("shuffled") or evidence.found.get("next_observation_differs")):
        return
    seen = (
        f"The next observation of {count(found.count, 'row')} differs from the following row, first in {found.rows[0]}."
    )
    if _is_shuffled(columns, evidence):
        message = (
            f"{seen} The rows seem shuffled: fit to train on, but the episodes' starts and returns are lost. Pass "
            "--columns=episode=NAME --columns=step=NAME, or write the rows in order."
        )
        notes.problem("shuffled", found, message, spoils_values=True)
    else:
        message = (
            f"{seen} If they are right as logged, name them with --columns=next_observation=NAME. To go by the "
            "following row, pass --columns=next_observation=."
        )
        spoils = _mostly_differ(evidence) and "next_observation" not in columns.given
        notes.problem("next_observation_differs", found, message, spoils_values=spoils)


def _report_steps(columns: ColumnRoles, evidence: Evidence, notes: Notes) -> None:
    clock = next(iter(columns.clocks), None)
    if found := evidence.found.get("copy"):
        message = (
            f"Left out {count(found.count, 'row')} with the same {clock} and contents as another of the episode: "
            f"{found.rows[0]} repeats {found.detail}. {_REUSED_IDS}"
        )
        notes.problem("repeated_step", found, message)
    if found := evidence.found.get("step_gap"):
        message = (
            f"The {clock} jumps {found.detail} in {found.rows[0]} ({count(found.count, 'gap')} in all). Values allow "
            "for the missing steps, but observed returns lack their rewards. If no row is missing, go by the order "
            "of the rows with --columns=step=."
        )
        notes.problem(
            "step_gap", found, message + " If rows are shuffled, pass --columns=episode=NAME." * (not columns.has_ids)
        )
    if not (firsts := np.sort(evidence.episodes("first_step"))).size:
        return
    pauses = firsts[1:] - np.sort(evidence.episodes("last_time"))[: len(firsts) - 1]
    runs_on = pauses.size and ((pauses == 1).all() or (pauses.size > 1 and (pauses > 0).all()))  # One count for all.
    if not runs_on and (found := evidence.found.get(f"starts after {int(firsts[0] > 0)}")):
        message = (
            f"The first steps of {count(found.count, 'episode')} of {len(firsts):,} are missing: one starts at step "
            f"{found.detail} in {found.rows[0]}. Remove them, or to value policies from the first rows as they are, "
            f"pass --columns=time={columns.clocks['step']}."
        )
        notes.problem("late_start", found, message, spoils_values=found.count > _FEW * len(firsts))
