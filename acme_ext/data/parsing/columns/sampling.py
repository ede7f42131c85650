"""How the episodes were sampled: how many of the population each stands for, and which ones share their luck."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence

import numpy as np

from acme_ext.data.parsing.columns import blanks, features
from acme_ext.data.tables.table import Table

_WHOLE_NUMBER = re.compile(r"(0|-?[1-9]\d{0,18})(\.0*)?")
_HASH_BYTES = 6  # So a key is exact as a float too.


def weights(table: Table, name: str, closing: np.ndarray) -> np.ndarray:
    """Returns each row's sample weight `[N]`."""
    remedy = (
        "A sample weight says how many of the population an episode stands for, so it is a finite number, 0 or more. "
        "Correct it, or pass --columns=sample_weight= to do without."
    )
    values = table.scalars(name).astype(np.float64)
    values[closing] = 0
    features.check_finite(table, [name], values, remedy)
    if (wrong := np.flatnonzero(values < 0)).size:
        raise table.refuse(wrong[0], name, f"holds the negative weight {values[wrong[0]]:g}", remedy)
    return values


def clusters(table: Table, names: Sequence[str], closing: np.ndarray) -> np.ndarray:
    """Returns a number for each row's cluster `[N]`, which depends on nothing but that row's values."""
    rows = np.flatnonzero(~closing)
    numbers = np.zeros(table.num_rows, np.int64)
    for name in names:
        if (wrong := np.flatnonzero(blanks.all_blank(table, [name]) & ~closing)).size:
            remedy = "Every episode needs a cluster. Fill it in, with a value of its own if it shares none."
            raise table.refuse(wrong[0], name, "is blank or NaN", remedy)
        ranks, distinct = table.take(rows, [name]).ranks(name, sort=False)
        keys = np.array([_key(str(value)) for value in distinct.to_pylist()], np.int64)
        numbers[rows] = numbers[rows] * 1_000_003 + keys[ranks]
    return numbers


def _key(text: str) -> int:
    """Gives `7`, `7.0` and `"7"` one number, since the parts of a log may differ in their types."""
    if (match := _WHOLE_NUMBER.fullmatch(text)) and -(2**63) <= int(match[1]) < 2**63:
        return int(match[1])
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=_HASH_BYTES).digest())
