"""Columns that behave like the ids, steps or cuts which the log seems to lack, and would change its reading."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Sequence

import numpy as np

from acme_ext.data.parsing.columns import clock
from acme_ext.data.parsing.columns.conversion import Steps
from acme_ext.data.parsing.episodes import boundaries
from acme_ext.data.parsing.episodes.evidence import Evidence
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.data.parsing.roles.names import hinted_role, role_of
from acme_ext.data.tables.table import Table
from acme_ext.data.truncation import matching
from acme_ext.errors import InputError

_MOST_COMPARED = 32
_ROWS_COMPARED = 4096
_NUMBERED = re.compile(r"_\d+[\])]*$|^[a-z]+\W*\d+\W*$", re.IGNORECASE)
_RULED_OUT = -(2**40)
_FINDINGS = {
    "episode": "looks like an episode id, and changes where no episode was read as ending",
    "step": "looks like a step number, and does not rise in the order of the rows",
    "time": "holds dates that do not rise in the order of the rows",
    "truncated": "is set only where an episode was read as terminated, as the mark of a time limit would be",
}


def gather(table: Table, steps: Steps, columns: ColumnRoles, evidence: Evidence) -> None:
    """Counts what speaks for and against each candidate. The steps are still in the table's order."""
    if "observation" not in columns.given:
        _refuse_sequels(table, columns.roles.get("observation", ()), steps)
    for role, name in _candidates(table, columns):
        signs = 0
        support = _RULED_OUT
        with contextlib.suppress(InputError):  # An ignored column may hold anything.
            signs, support = _weigh(table, name, role, steps, columns.unmarked_limit)
        evidence.sums.update({f"signs\0{role}\0{name}": signs, f"support\0{role}\0{name}": support})


def refuse(evidence: Evidence) -> None:
    """Asks about all the candidates that behaved so throughout."""
    questions: dict[str, str] = {}
    for key, signs in evidence.sums.items():
        if key.startswith("signs\0") and signs and evidence.sums[key.replace("signs", "support", 1)] >= 0:
            _, role, name = key.split("\0", 2)
            question = f"Column {name!r} {_FINDINGS[role]}. If it is the {role}, pass --columns={role}={name}."
            questions.setdefault(role, f"{question} If not, pass --columns={role}=.")
    if questions:
        raise InputError(" ".join(questions.values()))


def _refuse_sequels(table: Table, names: Sequence[str], steps: Steps) -> None:
    """Asks about a feature that is another's value in the neighbouring row.

    Numbered features may be stacked frames, unless they are a lone pair such as `obs0` and `obs1`.
    """
    is_lone_pair = len(names) == 2 and steps.next_observations is None
    named = [name for name in names if is_lone_pair or not _NUMBERED.search(name)][:_MOST_COMPARED]
    if len(named) < 2:
        return
    head = table.slice(0, _ROWS_COMPARED, named)
    if steps.episode is None:
        rows = np.arange(head.num_rows)
        inner = ~steps.flagged[: head.num_rows - 1]
    else:
        rows = np.argsort(steps.episode[: head.num_rows], kind="stable")
        inner = np.diff(steps.episode[rows]) == 0
    cells = {name: values[rows] for name in named if (values := _comparable(head, name)) is not None}
    for (one, now), (other, then) in itertools.permutations(cells.items(), 2):
        moves = inner & (now[1:] != now[:-1])
        if moves.sum() >= 10 and (then[:-1] == now[1:])[moves].mean() > 0.95:
            raise InputError(
                f"{other!r} holds what {one!r} does in the next row. If the action came between them, pass "
                f"--columns=observation={one} --columns=next_observation={other}, or the reverse if the newest row "
                "comes first. If both were known before it, list the features with --columns=observation=NAME,NAME."
            )


def _comparable(table: Table, name: str) -> np.ndarray | None:
    """Returns an object for each row that is equal where the cells are."""
    with contextlib.suppress(InputError):
        ranks, distinct = table.ranks(name, sort=False)
        return np.array(distinct.to_pylist(), object)[ranks]
    with contextlib.suppress(InputError):
        return np.array([row.tobytes() for row in matching.flat(table.numbers(name))], object)
    return None


def _candidates(table: Table, columns: ColumnRoles) -> list[tuple[str, str]]:
    settled = {*columns.roles, *columns.given, *["episode"] * columns.has_ids}
    if columns.is_decisions or settled & {"step", "time"}:
        settled |= {"step", "time"}
    if columns.flags_tell or columns.time_limit or columns.names_true_ends or not columns.has_flags:
        settled.add("truncated")
    hints = {x: "time" if clock.holds_dates(table.columns.get(x)) else hinted_role(x) for x in columns.ignored}
    hints |= {name: role_of(name) for name in columns.roles.get("observation", ())}
    return [(role, name) for name, role in hints.items() if role in _FINDINGS and role not in settled]


def _weigh(table: Table, name: str, role: str, steps: Steps, limit: int | None) -> tuple[int, int]:
    """Returns in how many rows the column would change the reading, and a number that is negative if it is no such."""
    if role == "truncated":
        for rows in (table.slice(0, 64, [name]), table):  # Most columns are ruled out at once.
            marks = np.nan_to_num(rows.scalars(name))
            if ((marks != 0) & ((marks != 1) | ~steps.flagged[: len(marks)])).any():
                return 0, _RULED_OUT
        return int(marks.sum()), int(np.count_nonzero(steps.flagged) > marks.sum()) - 1
    inner = ~boundaries.stops(steps.episode, steps.step, steps.flagged, limit)
    if role == "episode":
        ids, distinct = table.ranks(name, sort=False)
        return int(np.count_nonzero(np.diff(ids)[inner])), table.num_rows - 2 * len(distinct)
    spelling = clock.Spelling()
    spelling.add(table.columns[name])
    times = clock.read(table, [name], spelling)
    if steps.episode is not None:
        order = np.argsort(steps.episode, kind="stable")
        times = times[order]
        inner = np.diff(steps.episode[order]) == 0
    ties = np.count_nonzero(inner & (times[1:] == times[:-1]))
    return int(np.count_nonzero(inner & (times[1:] < times[:-1]))), int(inner.sum() - 10 * ties)
