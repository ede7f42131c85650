"""Lays shards end to end as one table."""

from __future__ import annotations

import bisect
import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data import cells
from acme_ext.data.formats.shard import Shard
from acme_ext.data.notes import Notes, count, listing
from acme_ext.data.table import Table
from acme_ext.errors import InputError


def join(shards: Sequence[Shard], notes: Notes) -> Table:
    """Lays shards end to end and drops empty rows, remembering where each row came from."""
    first = shards[0]
    for shard in shards:
        if differing := set(shard.rows.column_names) ^ set(first.rows.column_names):
            raise InputError(
                f"Only one of {first.name} and {shard.name} has {listing(sorted(differing))}. Shards need the same "
                "columns. To leave files out, give a glob such as 'logs/*.csv'."
            )
    columns = {name: _concatenate(name, shards) for name in first.rows.column_names}
    starts = np.cumsum([0, *(shard.rows.num_rows for shard in shards)])
    origins = [(shard.name, shard.first_row) for shard in shards]
    kept = _filled_rows(shards)
    if len(kept) < starts[-1]:
        columns = {
            name: column.take(cells.from_numbers(np.asarray(kept, np.int64))) for name, column in columns.items()
        }
        notes.add(f"Skipped {count(starts[-1] - len(kept), 'empty row')}.")

    def locate(row: int) -> str:
        index = np.searchsorted(starts, kept[row], side="right") - 1
        name, first_row = origins[index]
        return f"row {kept[row] - starts[index] + first_row} of {name}"

    changes = [start for start, a, b in zip(starts[1:], shards, shards[1:], strict=False) if a.name != b.name]
    file_ends = tuple(row - 1 for start in changes if 0 < (row := bisect.bisect_left(kept, start)) < len(kept))
    return Table(columns, len(kept), locate, all(shard.typed for shard in shards), file_ends)


def cut(shards: Sequence[Shard], rows: int) -> tuple[list[Shard], list[Shard]]:
    """Returns the shards that make up so many rows of the joined table, and those that make up the rest."""
    before, after, remaining = [], [], _filled_rows(shards)[rows - 1] + 1
    for shard in shards:
        own = int(np.clip(remaining, 0, shard.rows.num_rows))
        remaining -= own
        if own:
            before.append(dataclasses.replace(shard, rows=shard.rows.slice(0, own)))
        if own < shard.rows.num_rows:
            after.append(dataclasses.replace(shard, rows=shard.rows.slice(own), first_row=shard.first_row + own))
    return before, after


def _filled_rows(shards: Sequence[Shard]) -> Sequence[int] | np.ndarray:
    """Returns the rows that have a cell which is not blank."""

    def filled(rows: pa.Table) -> np.ndarray:
        if not all(column.null_count for column in rows.columns):
            return np.ones(rows.num_rows, bool)
        return cells.numbers(functools.reduce(pc.or_, (column.is_valid() for column in rows.columns)))

    mask = np.concatenate([filled(shard.rows) for shard in shards])
    return range(len(mask)) if mask.all() else np.flatnonzero(mask)


def _concatenate(name: str, shards: Sequence[Shard]) -> pa.ChunkedArray:
    """Joins one column, as text where the shards' types have nothing else in common."""
    parts = [shard.rows.select([name]) for shard in shards]
    try:
        return pa.concat_tables(parts, promote_options="permissive")[name]
    except pa.ArrowException:
        pass
    try:
        return pa.concat_tables([part.cast(pa.schema({name: pa.large_string()})) for part in parts])[name]
    except pa.ArrowException:
        other = next(shard for shard in shards if shard.rows[name].type != parts[0][name].type)
        raise InputError(
            f"Column {name!r} holds {parts[0][name].type} in {shards[0].name}, but {other.rows[name].type} "
            f"in {other.name}. Write every shard with the same types."
        ) from None
