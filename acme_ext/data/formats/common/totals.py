"""The totals that a spreadsheet or a report puts below a table."""

from __future__ import annotations

import dataclasses
import re

import numpy as np
import pyarrow as pa

from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.tables import cells

_LABEL = re.compile(r"(grand |sub)?(tota(ls?|le|al|ux)|sum|summe|suma|gesamt\w*|average|mean|all|count)\b.{0,20}", re.I)
_MOST_ROWS = 10  # Totals, averages, remarks, and empty rows between them.


def without_totals(shard: Shard) -> Shard:
    """Leaves out a row near the end that adds up the others, or is labelled so, and any remarks below it."""
    rows = shard.rows
    kept = shard.rows.num_rows
    if not kept or (shard.typed and any(pa.types.is_nested(kind) for kind in rows.schema.types)):
        return shard
    usual = sum(column[0].is_valid for column in rows.columns)
    for row in range(kept - 1, max(0, kept - _MOST_ROWS), -1):
        filled = [column for column in rows.columns if column[row].is_valid]
        is_sparse = len(filled) < usual
        is_labelled = bool(filled) and _is_label(filled[0], row)
        if (is_sparse and is_labelled) or _sums(filled, row) >= 2 - (is_sparse or is_labelled):
            kept = row
        elif not is_sparse:
            break
    if kept == rows.num_rows:
        return shard
    note = f"Left out row {shard.first_row + kept} of {shard.name} and any below it, which hold totals."
    return dataclasses.replace(shard, rows=rows.slice(0, kept), notes=(*shard.notes, note))


def _is_label(column: pa.ChunkedArray, row: int) -> bool:
    """A category of that name would occur in other rows too."""
    text = column[row].as_py() if cells.is_text(column.type) else ""
    return bool(_LABEL.fullmatch(text.strip())) and text not in column[:row].unique().to_pylist()


def _sums(columns: list[pa.ChunkedArray], row: int) -> int:
    """Returns how many numbers in the row are their column's sum beyond chance, or 0 if any number is not."""
    telling = 0
    for column in columns:
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            above = np.nan_to_num(cells.numbers(column[:row]).astype(float))
            if not np.isclose(column[row].as_py(), above.sum(), rtol=1e-4):
                return 0
            telling += bool(np.count_nonzero(above) > 2 and abs(above.sum()) > abs(above).max())
    return telling
