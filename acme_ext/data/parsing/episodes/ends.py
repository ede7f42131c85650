"""Whether each episode came to a true end or was cut short."""

from __future__ import annotations

import numpy as np

from acme_ext.data.notes import Finding, Notes, count
from acme_ext.data.parsing.columns.conversion import Steps
from acme_ext.data.parsing.episodes.evidence import Evidence
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.errors import InputError

_PILE = 5  # So many episodes of the greatest length are no longer chance.


def read(steps: Steps, last: np.ndarray, columns: ColumnRoles, evidence: Evidence) -> np.ndarray:
    """Returns whether each episode came to a true end `[E]`."""
    lengths = np.diff(last, prepend=-1)
    limit = columns.time_limit
    if limit and (long := np.flatnonzero(lengths > limit)).size:
        evidence.add("too_long", last[long], steps.locate, str(lengths[long[0]]))
    if not (columns.has_flags or columns.is_decisions):
        terminated = lengths < (limit or 0)
        if not steps.is_numbered and not terminated[:-1].any():  # The log itself stopped short, not its last episode.
            terminated[-1] = False
        evidence.add("short", last[lengths < lengths.max()], steps.locate)
    else:
        terminated, truncated, done = (
            np.zeros(len(last), bool) if flag is None else flag[last]
            for flag in (steps.terminated, steps.truncated, steps.done)
        )
        at_limit = lengths == (limit or 0)
        evidence.add("no_end_flag", last[~(terminated | truncated | done | at_limit)], steps.locate)
        if steps.terminated is None:
            terminated = done & ~truncated
        evidence.sums["marked_at_limit"] += int((terminated & at_limit).sum())
        if not (columns.flags_tell or columns.names_true_ends):
            terminated = terminated & ~at_limit
        for length in {lengths.max(), np.bincount(lengths).argmax()}:
            evidence.add(f"ends after {length}", last[terminated & (lengths == length)], steps.locate)
    evidence.add_episodes(length=lengths, terminated=terminated)
    return terminated


def report(columns: ColumnRoles, evidence: Evidence, notes: Notes, files_hint: str) -> None:
    """Says how the ends were read, and refuses those that can be read in two ways."""
    if not columns.has_flags:
        _report_no_flags(columns, evidence, notes, files_hint)
        return
    lengths = evidence.episodes("length")
    limit = columns.time_limit
    marked = evidence.sums["marked_at_limit"]
    if found := evidence.found.get("no_end_flag"):
        message = (
            f"No end flag is set for {count(found.count, 'episode')} of {len(lengths):,}, the first in "
            f"{found.rows[0]}, so they were read as truncated."
        )
        if columns.names_true_ends and "truncated" not in columns:
            notes.add(message)
        else:
            remedy = "Set `terminated` or `truncated` on the last row of each, or pass --time_limit=N if they stop"
            notes.problem("no_end_flag", found, f"{message} {remedy} after N steps.")
    if columns.flags_tell or columns.names_true_ends:
        if marked:
            notes.add(f"The log marks {count(marked, 'episode')} of {limit} steps as terminated; that was kept.")
    elif limit and (cut := np.count_nonzero(lengths == limit)):
        message = f"Read {count(cut, 'episode')} of {limit} steps as truncated by the time limit."
        if marked and "terminated" in columns:
            name = columns.roles["terminated"][0]
            message += f" To keep the {marked:,} marked as terminated, pass --columns=terminated={name}."
        notes.add(message)
    if lengths.max() > 1:
        _report_piles(columns, evidence, notes)


def _at_the_last_time(evidence: Evidence) -> np.ndarray:
    """Returns whether each episode was still under way when the log's clock stopped."""
    if not (times := evidence.episodes("last_time")).size:
        return np.zeros(len(evidence.episodes("length")), bool)
    return times >= times.max() - 0.9 * evidence.stride


def _report_no_flags(columns: ColumnRoles, evidence: Evidence, notes: Notes, files_hint: str) -> None:
    limit = columns.time_limit
    lengths = evidence.episodes("length")
    if limit is None:
        message = "The log has no end flags, so every episode was read as truncated, with rewards still to come."
        remedy = (
            " Mark true ends with --columns=terminated=NAME, or pass --time_limit=N: episodes shorter than N then "
            f"terminate. If none truly ends, say so with --columns=terminated=.{files_hint}"
        )
        early = np.count_nonzero((lengths < lengths.max()) & ~_at_the_last_time(evidence))
        if "terminated" in columns.given:
            notes.add(message)
        elif early > 1:
            found = Finding(int(early), evidence.found.get("short", Finding()).rows)
            message += f" But {early:,} of {len(lengths):,} stop sooner than the others, as if they had ended."
            notes.problem("unknown_ends", found, message + remedy, spoils_values=True)
        else:
            notes.warn(message + remedy)
    elif (short := evidence.episodes("terminated").sum()) or not columns.unmarked_limit:
        notes.add(
            f"The log has no end flags. Read {count(short, 'episode')} of under "
            f"{limit} steps as terminated, and the others as truncated."
        )
    else:
        message = f"The log has no episode column and no end flags, so it was cut after every {limit} rows."
        (notes.warn if "spans_files" in evidence.found else notes.add)(message + files_hint)


def _report_piles(columns: ColumnRoles, evidence: Evidence, notes: Notes) -> None:
    """Finds many true ends at one length or date with hardly an episode beyond, which is how cuts look."""
    lengths, terminated = evidence.episodes("length"), evidence.episodes("terminated")
    sizes = np.bincount(lengths)
    total = len(lengths)
    usual = int(sizes.argmax())
    length = usual if usual > 1 and 20 * sizes[usual + 1 :].sum() <= sizes[usual] else len(sizes) - 1
    found = evidence.found.get(f"ends after {length}", Finding())
    piled = np.count_nonzero(terminated & (lengths == length))
    seen = f"{piled:,} of {total:,} episodes end after exactly {length} steps"
    seen += f", and only {longer:,} go on" if (longer := sizes[length + 1 :].sum()) else ", the greatest length"
    seen += "".join(f", the first in {row}" for row in found.rows[:1])
    if "terminated" not in columns and not columns.flags_tell:
        name = columns.roles["done"][0]
        many = max(2, min(_PILE, total / 2), total / 50)
        doubt = f"{name!r} does not tell a cut from a true end. If they truly end, pass --columns=terminated={name}."
        if piled >= many:
            mend = " and mend the longer ones" * bool(longer)
            raise InputError(f"{seen}. {doubt} If that is a time limit, pass --time_limit={length}{mend}.")
        if (final := _at_the_last_time(evidence)).sum() >= max(many, _PILE) and terminated[final].all():
            raise InputError(
                f"All {final.sum():,} episodes that reach the log's last time end there. {doubt} "
                "If the log just stops there, add a `truncated` column."
            )
        return
    # The log claims true ends, so it takes more to doubt them. Some tasks always take as long.
    rivals = sizes[length] + sizes[length - 1] - piled
    if piled < max(_PILE, total / 50, 2 * rivals) or (columns.flags_tell and sizes[length] == total):
        return
    if columns.names_true_ends:
        notes.add(f"{seen}, and are marked as terminated.")
        return
    other = f" --columns={'truncated' if 'truncated' in columns else 'terminated'}=" * columns.flags_tell
    message = (
        f"{seen}, and were read as terminated. If that is a time limit, pass --time_limit={length}{other}. "
        "If they truly end there, pass --columns=terminated=NAME with the name of the end flag."
    )
    notes.problem("time_limit_as_terminal", Finding(int(piled), found.rows), message)
