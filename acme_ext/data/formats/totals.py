"""The row of totals that a spreadsheet or a report puts below a table."""

from __future__ import annotations

import dataclasses
import re

import numpy as np
import pyarrow as pa

from acme_ext.data.formats.shard import Shard
from acme_ext.data.tables import cells

_LABEL = re.compile(r"(grand |sub)?(tota(ls?|le|al|ux)|sum|summe|suma|gesamt\w*|average|mean)\b.{0,20}", re.IGNORECASE)
_MOST_ROWS = 10  # Totals, averages, and empty rows between them.


def without_totals(shard: Shard) -> Shard:
    """Leaves out last rows that start with a word such as `Total`, or that add up the others."""
    rows, kept = shard.rows, shard.rows.num_rows
    if any(pa.types.is_nested(kind) for kind in rows.schema.types) and shard.typed:
        return shard
    for row in range(kept - 1, max(0, kept - _MOST_ROWS), -1):
        filled = (column for column in rows.columns if column[row].is_valid)
        if (first := next(filled, None)) is None:
            continue
        if not (_is_label(first, row) or _adds_up(rows, row)):
            break
        kept = row
    if kept == rows.num_rows:
        return shard
    note = f"Left out row {shard.first_row + kept} of {shard.name} and any below it, which hold totals."
    return dataclasses.replace(shard, rows=rows.slice(0, kept), notes=(*shard.notes, note))


def _is_label(column: pa.ChunkedArray, row: int) -> bool:
    """A category of that name would occur in other rows too."""
    text = column[row].as_py() if cells.is_text(column.type) else ""
    return bool(_LABEL.fullmatch(text.strip())) and text not in column[:row].unique().to_pylist()


def _adds_up(rows: pa.Table, row: int) -> bool:
    """Returns whether every number in the row is its column's sum, and two of them could not be so by chance."""
    telling = 0
    for column in rows.columns:
        if (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)) and column[row].is_valid:
            above = np.nan_to_num(cells.numbers(column[:row]).astype(float))
            if not np.isclose(column[row].as_py(), above.sum(), rtol=1e-4):
                return False
            telling += np.count_nonzero(above) > 2 and abs(above.sum()) > abs(above).max()
    return telling > 1
