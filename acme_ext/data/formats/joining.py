"""Lays shards end to end as one table."""

from __future__ import annotations

import bisect
import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.notes import listing
from acme_ext.data.parsing.roles.names import FILE_COLUMN
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Column, Table
from acme_ext.errors import InputError


class _Columns(dict[str, Column]):
    """Holds the error in place of a column that could not be joined, and raises it only if that column is used."""

    def __getitem__(self, name: str) -> Column:
        if isinstance(column := super().__getitem__(name), InputError):
            raise InputError(str(column))
        return column


def join(shards: Sequence[Shard], name_files: bool = False) -> Table:
    """Lays shards end to end and drops empty rows, remembering where each row came from, if asked in a column too."""
    by_file: dict[str, dict[str, None]] = {}
    for shard in shards:  # In JSON, a key may first appear late in a file.
        by_file.setdefault(shard.name, {}).update(dict.fromkeys(shard.rows.column_names))
    (first, names), *others = by_file.items()
    for other, own in others:
        if differing := own.keys() ^ names.keys():
            raise InputError(
                f"Only one of {first} and {other} has {listing(sorted(differing))}. Shards need the same "
                "columns. To leave files out, give a glob such as 'logs/*.csv'."
            )
    columns = {name: _concatenate(name, shards) for name in names}
    if name_files:
        columns[FILE_COLUMN] = pa.chunked_array([cells.repeat(shard.name, shard.rows.num_rows) for shard in shards])
    starts = np.cumsum([0, *(shard.rows.num_rows for shard in shards)])
    origins = [(shard.name, shard.first_row) for shard in shards]
    kept = _filled_rows(shards)
    if len(kept) < starts[-1]:
        rows = cells.from_numbers(np.asarray(kept, np.int64))
        columns |= {name: column.take(rows) for name, column in columns.items() if not isinstance(column, InputError)}

    def locate(row: int) -> str:
        index = np.searchsorted(starts, kept[row], side="right") - 1
        name, first_row = origins[index]
        return f"row {kept[row] - starts[index] + first_row} of {name}"

    changes = [start for start, a, b in zip(starts[1:], shards, shards[1:], strict=False) if a.name != b.name]
    file_ends = tuple(row - 1 for start in changes if 0 < (row := bisect.bisect_left(kept, start)) < len(kept))
    return Table(
        _Columns(columns),
        len(kept),
        locate,
        typed=all(shard.typed for shard in shards),
        file_ends=file_ends,
        files=tuple(by_file),
        empty_rows=int(starts[-1]) - len(kept),
        merged=frozenset(name for shard in shards for name in shard.merged),
    )


def cut(shards: Sequence[Shard], rows: int) -> tuple[list[Shard], list[Shard]]:
    """Returns the shards that make up so many rows of the joined table, and those that make up the rest."""
    before = []
    after = []
    remaining = _filled_rows(shards)[rows - 1] + 1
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


def _concatenate(name: str, shards: Sequence[Shard]) -> pa.ChunkedArray | InputError:
    """Joins one column, as text where the shards' types have nothing else in common."""
    parts = [
        rows.select([name]) if rows.schema.get_field_index(name) >= 0 else pa.table({name: pa.nulls(len(rows))})
        for rows in (shard.rows for shard in shards)
    ]
    try:
        return pa.concat_tables(parts, promote_options="permissive")[name]
    except pa.ArrowException:
        pass
    try:
        return pa.concat_tables([part.cast(pa.schema({name: pa.large_string()})) for part in parts])[name]
    except pa.ArrowException:
        kinds = {part[name].type: shard.name for part, shard in zip(parts, shards, strict=True)}
        (one, here), (other, there), *_ = (pair for pair in kinds.items() if not pa.types.is_null(pair[0]))
        return InputError(
            f"Column {name!r} holds {one} in {here}, but {other} in {there}. Write every shard with the same types."
        )
