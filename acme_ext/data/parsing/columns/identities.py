"""An episode's id as one number, which is the same in every export and every format."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Table


def read(table: Table, names: Sequence[str], by_id: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's episode, counted in the order of the ids or else of their first rows, and its id's key."""
    ranks, distinct = table.ranks(names[0], sort=by_id)
    keys = _keys(distinct)[ranks]
    for name in names[1:]:
        own, distinct = table.ranks(name, sort=by_id)
        ranks, _ = cells.ranks(cells.from_numbers(ranks * len(distinct) + own), sort=by_id)
        keys = keys * 1_000_003 + _keys(distinct)[own]
    return ranks, keys


def _keys(ids: pa.Array) -> np.ndarray:
    with contextlib.suppress(pa.ArrowException):
        return cells.numbers(ids.cast(pa.int64()))
    return np.array([zlib.crc32(str(each).encode()) for each in ids.to_pylist()], np.int64)
