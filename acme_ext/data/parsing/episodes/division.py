"""Divides steps into episodes and decides how each one ended. Every format passes through here, whole or in parts."""

from __future__ import annotations

import dataclasses

import numpy as np
import tree

from acme_ext.data.frozen import Nest, map_nest, take
from acme_ext.data.notes import listing
from acme_ext.data.parsing.columns.coding import Coding
from acme_ext.data.parsing.columns.conversion import Steps, read_steps
from acme_ext.data.parsing.episodes import boundaries, ends, lookalikes, order, resets, sequence
from acme_ext.data.parsing.episodes.evidence import Evidence
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.data.schema import LEGAL
from acme_ext.data.tables.table import Table
from acme_ext.data.truncation import matching
from acme_ext.data.truncation.cuts import STEP_ARRAYS, Timeline
from acme_ext.data.validation import first_change
from acme_ext.errors import InputError


def read_table(table: Table, columns: ColumnRoles, coding: Coding, evidence: Evidence, *, by_id: bool) -> Steps:
    """Returns a table's steps. Episodes are numbered in the order of their ids, or else of their first rows."""
    evidence.sums["empty"] += table.empty_rows
    evidence.files.update(table.files)
    steps = read_steps(table, columns, coding, by_id)
    lookalikes.gather(table, steps, columns, evidence)
    return steps


def divide(steps: Steps, columns: ColumnRoles, evidence: Evidence) -> Timeline:
    """Returns the episodes that the steps form. Whether they are fit to use is for `verdicts` to say."""
    if columns.is_decisions:
        if steps.next_observations is not None:
            stays = ~sequence.differing(dataclasses.replace(steps, next_observations=steps.observations))
            evidence.sums["linked"] += int((~sequence.differing(steps) & ~stays).sum())
        steps = dataclasses.replace(steps, terminated=np.ones(len(steps.rewards), bool))
    else:
        steps = order.in_order(steps, columns, evidence)
        steps = order.drop_copies(steps, evidence) if columns.counts_steps else steps
        steps = sequence.fold_closing_rows(steps, evidence)
        if columns.reset_rows == "drop":
            steps = resets.drop(steps, evidence)
        elif columns.reset_rows is None and steps.closed is None:
            resets.gather(steps, evidence)
    stops = boundaries.stops(steps.episode, steps.step, steps.flagged, columns.unmarked_limit)
    if not steps.is_numbered and (unflagged := sequence.find_resets(steps, stops, evidence)) is not None:
        stops = boundaries.cut(steps.flagged[:-1] | unflagged, columns.unmarked_limit)
    last = np.flatnonzero(np.append(stops, True))
    _check_sampling(steps, last, columns, evidence)
    cut = sequence.check(steps, last, columns, evidence)
    terminated = ends.read(steps, last, columns, evidence)
    if steps.next_observations is None:
        cut[last] = True if steps.closed is None else ~steps.closed[last]
    else:
        cut = np.zeros_like(cut) if steps.next_unknown is None else steps.next_unknown
    cut[last[terminated]] = False  # No estimate reads the state after a true end.
    evidence.sums.update(steps=len(cut), cut=int(cut.sum()))
    arrays = {name: values for name in STEP_ARRAYS if (values := getattr(steps, name)) is not None}
    if steps.step_discounts is not None:
        steps.step_discounts[last[terminated]] = 1
    arrays["next_observations"] = _following(steps, last)
    if steps.legal_actions is not None:
        masks = steps.legal_actions, _next_masks(steps, arrays["next_observations"], last[~terminated], cut)
        for name, mask in zip(("observations", "next_observations"), masks, strict=True):
            arrays[name] = {"observation": arrays[name], LEGAL: mask}
    if steps.ids is None:
        arrays["ids"] = evidence.sums["episodes"] + np.repeat(np.arange(len(last)), np.diff(last, prepend=-1))
    evidence.sums["episodes"] += len(last)
    return Timeline(arrays, cut, np.diff(last, prepend=-1), terminated)


def _check_sampling(steps: Steps, last: np.ndarray, columns: ColumnRoles, evidence: Evidence) -> None:
    """Refuses a weight or a cluster that changes within an episode."""
    for role, values in (("sample_weight", steps.sample_weights), ("cluster", steps.clusters)):
        if values is not None and (row := first_change(values, last)):
            raise InputError(
                f"Column {listing(columns.roles[role])} changes within an episode in {steps.locate(row)}, but a "
                f"{role.replace('_', ' ')} belongs to a whole episode. Give all its rows the same value, or pass "
                f"--columns={role}= to do without."
            )
    if steps.sample_weights is not None:
        evidence.sums["weighted"] += int(np.count_nonzero(steps.sample_weights))


def _following(steps: Steps, last: np.ndarray) -> Nest:
    """Returns the next observations, from the following rows if the log has none."""
    if steps.next_observations is not None:
        return steps.next_observations
    successors = np.arange(1, len(steps.rewards) + 1)
    successors[last] = last
    following = map_nest(lambda leaf: leaf[successors], steps.observations)
    if steps.closed is not None:
        for leaf, final in zip(tree.flatten(following), tree.flatten(steps.final_observations), strict=True):
            leaf[steps.closed] = final
    return following


def _next_masks(steps: Steps, following: Nest, open_ends: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """Returns the following row's legal actions or, where that is not the next state, those of the nearest one."""
    assert steps.legal_actions is not None
    masks = np.roll(steps.legal_actions, -1, axis=0)
    loose = np.union1d(open_ends, np.flatnonzero(sequence.differing(steps) & ~steps.flagged[:-1]))
    if (rows := loose[~cut[loose]]).size:
        states = matching.flat(steps.observations), matching.flat(take(following, rows))
        masks[rows] = steps.legal_actions[matching.nearest(*states, categories=steps.categories)]
    return masks
