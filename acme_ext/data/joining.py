"""Lays shards end to end as one table."""

from __future__ import annotations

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
    kept: Sequence[int] | np.ndarray = range(starts[-1])
    if columns and all(column.null_count for column in columns.values()):
        filled = functools.reduce(pc.or_, (column.is_valid() for column in columns.values()))
        kept = np.flatnonzero(cells.numbers(filled))
        if len(kept) < starts[-1]:
            columns = {name: column.filter(filled) for name, column in columns.items()}
            notes.add(f"Skipped {count(starts[-1] - len(kept), 'empty row')}.")

    def locate(row: int) -> str:
        index = np.searchsorted(starts, kept[row], side="right") - 1
        name, first_row = origins[index]
        return f"row {kept[row] - starts[index] + first_row} of {name}"

    return Table(columns, len(kept), locate, typed=all(shard.typed for shard in shards))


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
