"""Columns that tell the time, as numbers in the same order."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data.steps import categories
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Column, Table
from acme_ext.errors import InputError


def read(table: Table, name: str) -> np.ndarray | None:
    """Returns a column of numbers or dates `[N]`, or `None` if any cell is something else."""
    if (times := dates(table.columns[name])) is not None:
        return times
    try:
        times = table.scalars(name)
    except InputError:
        return None
    return times.copy() if np.isfinite(times).all() else None


def dates(column: Column) -> np.ndarray | None:
    """Returns dates, times or ISO 8601 text as integers `[N]`, or `None` if any cell is something else."""
    if not isinstance(column, pa.ChunkedArray | pa.Array) or column.null_count:
        return None
    if pa.types.is_temporal(column.type):
        integers = pa.int32() if column.type.bit_width == 32 else pa.int64()
        return cells.numbers(cells.plain(column).view(integers)).astype(np.int64)
    if categories.holds_text(column):
        text = pc.utf8_trim_whitespace(cells.plain(column))
        for zone in (None, "UTC"):
            try:
                return dates(text.cast(pa.timestamp("ns", zone)))
            except pa.ArrowInvalid:
                continue
    return None
