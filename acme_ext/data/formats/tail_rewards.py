"""Version 1 of the saved log, which kept only the reward of a cut step: as `tail_reward`, in the row before."""

from __future__ import annotations

import dataclasses
import re

import numpy as np
import pyarrow as pa

from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.tables import cells
from acme_ext.data.truncation import matching

_OWN_COLUMNS = {"episode", "step", "reward", "tail_reward", "terminated", "truncated"}
_LOST = re.compile(r"action(_\d+|_prob)?|duration|step_discount")
_NOTE = (
    "The log was saved without the actions of its cut steps, so each has that of a step with a like state and reward."
)


def as_cut_steps(shard: Shard) -> Shard:
    """Gives each tail reward a row of its own, as later versions do. Any other shard is returned as it is."""
    rows = shard.rows
    states = [name for name in rows.column_names if name.startswith("obs") and f"next_{name}" in rows.column_names]
    if not (states and set(rows.column_names) >= _OWN_COLUMNS):
        return shard
    tails = cells.numbers(rows["tail_reward"])
    has_tail = (cells.numbers(rows["truncated"]) == 1) & ~np.isnan(tails)
    rows = rows.drop_columns("tail_reward")
    if "next_unknown" not in rows.column_names:
        rows = rows.append_column("next_unknown", cells.from_numbers(np.zeros(len(rows), bool)))
    if not has_tail.any():
        return dataclasses.replace(shard, rows=rows)

    last = np.flatnonzero(has_tail)
    added = _replaced(rows.take(cells.from_numbers(last)), "reward", tails[last])
    added = _replaced(added, "step", cells.numbers(added["step"]) + 1)
    added = _replaced(added, "next_unknown", np.ones(len(last), bool))
    for name in states:
        added = _replaced(added, name, added[f"next_{name}"])
    donors = rows.take(cells.from_numbers(_nearest(rows, added, [*states, "reward"])))
    for name in filter(_LOST.fullmatch, rows.column_names):
        added = _replaced(added, name, donors[name])

    rows = _replaced(rows, "truncated", (cells.numbers(rows["truncated"]) == 1) & ~has_tail)
    order = np.argsort(np.append(np.arange(len(rows)), last), kind="stable")
    joined = pa.concat_tables([rows, added], promote_options="permissive").take(cells.from_numbers(order))
    return dataclasses.replace(shard, rows=joined, notes=(*shard.notes, _NOTE))


def _nearest(rows: pa.Table, added: pa.Table, names: list[str]) -> np.ndarray:
    """Returns for each added row the one that is most like it, of those that did not terminate either."""
    going_on = np.flatnonzero(cells.numbers(rows["terminated"]) == 0)
    known = matching.flat([cells.numbers(rows[name])[going_on] for name in names])
    asked = matching.flat([cells.numbers(added[name]) for name in names])
    episodes = cells.numbers(rows["episode"])[going_on], cells.numbers(added["episode"])
    return going_on[matching.nearest(known, asked, episodes=episodes)]


def _replaced(rows: pa.Table, name: str, values: np.ndarray | pa.ChunkedArray) -> pa.Table:
    column = cells.from_numbers(values) if isinstance(values, np.ndarray) else values
    if pa.types.is_boolean(column.type):  # A flag in a CSV file is a number.
        column = column.cast(rows[name].type)
    return rows.set_column(rows.column_names.index(name), name, column)
