"""Ignored columns that behave like the ids, steps or cuts which the log seems to lack, and would change its reading."""

from __future__ import annotations

import contextlib

import numpy as np

from acme_ext.data.episodes.evidence import Evidence
from acme_ext.data.notes import Notes
from acme_ext.data.steps import boundaries, infos
from acme_ext.data.steps.conversion import Steps
from acme_ext.data.steps.plan import Plan
from acme_ext.data.tables import roles
from acme_ext.data.tables.table import Table
from acme_ext.errors import InputError

_FINDINGS = {
    "episode": "looks like an episode id, and changes where no episode was read as ending",
    "step": "looks like a step number, and does not rise in the order in which the rows were read",
    "truncated": "is set only where an episode was read as terminated, as the mark of a time limit would be",
}


def gather(table: Table, steps: Steps, plan: Plan, evidence: Evidence) -> None:
    """Counts what speaks for and against each candidate. The steps are still in the table's order."""
    if not (candidates := _candidates(plan)):
        return
    flagged = steps.flagged
    inner = ~boundaries.stops(steps.episode, steps.step, flagged, plan.unmarked_limit)
    for role, name in candidates:
        if evidence.sums[f"not {role} {name}"]:
            continue
        signs, support = 0, None
        with contextlib.suppress(InputError):  # An ignored column may hold anything.
            if role == "episode":
                ids, distinct = table.ranks(name, sort=False)
                signs, support = int(np.count_nonzero(np.diff(ids)[inner])), table.num_rows - 2 * len(distinct)
            elif role == "step":
                order = slice(None) if steps.episode is None else np.argsort(steps.episode, kind="stable")
                together = inner if steps.episode is None else np.diff(steps.episode[order]) == 0
                strides = np.diff(table.scalars(name)[order].astype(float))[together]
                signs, support = int((strides < 0).sum()), len(strides) - 10 * int((strides == 0).sum())
            elif (marks := _marks(table, name)) is not None and not (marks & ~flagged).any():
                signs, support = int(np.count_nonzero(marks)), 0
        evidence.sums[f"not {role} {name}"] += support is None
        evidence.sums.update({f"signs {role} {name}": int(signs), f"support {role} {name}": int(support or 0)})


def report(plan: Plan, evidence: Evidence, notes: Notes) -> None:
    """Warns of the candidates that behaved so throughout."""
    for role, name in _candidates(plan):
        ruled_out, signs, support = (evidence.sums[f"{what} {role} {name}"] for what in ("not", "signs", "support"))
        if signs and support >= 0 and not ruled_out:
            notes.warn(
                f"Column {name!r} was ignored, but it {_FINDINGS[role]}. If that is what it is, pass "
                f"--columns={role}={name}. If not, --columns={role}=."
            )


def _candidates(plan: Plan) -> list[tuple[str, str]]:
    settled = {*plan.roles, *plan.given}
    if "episode_start" in settled:
        settled.add("episode")
    if plan.is_decisions or "time" in plan.roles:
        settled.add("step")
    if plan.flags_tell or plan.time_limit or plan.names_true_ends or not plan.roles.keys() & {"done", "terminated"}:
        settled.add("truncated")
    pairs = ((role, name) for role in _FINDINGS if role not in settled for name in plan.ignored)
    return [(role, name) for role, name in pairs if role == "truncated" or roles.hinted_role(name) == role]


def _marks(table: Table, name: str) -> np.ndarray | None:
    """Returns where a column of 0, 1 and blanks is set, or where a column of dicts says `truncated`."""
    if (cuts := infos.cuts(table, name)) is not None:
        return cuts
    head = table.slice(0, 64, [name])  # Most columns are ruled out at once.
    for rows in (head, table):
        if not np.isin(values := np.nan_to_num(rows.scalars(name)), (0, 1)).all():
            return None
    return values == 1
