"""The time limit as Gym reports it: under a key such as `TimeLimit.truncated` in a column of dicts."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc

from acme_ext.data.parsing.columns import categories
from acme_ext.data.parsing.roles.names import role_of
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Column, Path, Table, as_numbers
from acme_ext.errors import InputError

_TRUE = r"(np\.)?(true|1)"
_ENTRY = rf"""\{{(.*\W)?truncated['"]?\s*:\s*{_TRUE}"""


def find(table: Table, names: Iterable[str]) -> str | None:
    """Returns the first of the columns whose dicts have such a key."""
    for name in names:
        with contextlib.suppress(InputError):
            if any(_is_key(path) or _mentions_a_cut(column) for path, column in table.leaves(name)):
                return name
    return None


def cuts(table: Table, name: str) -> np.ndarray | None:
    """Returns whether each row's dict says that it was cut `[N]`, or `None` if the column holds no dicts."""
    found = []
    for path, column in table.leaves(name):
        if categories.holds_text(column):  # Dicts whose keys differ from row to row stay text.
            text = cells.plain(column)
            if len(path) > 1 or pc.starts_with(text, "{").true_count:
                pattern = rf"{_ENTRY}|^\s*{_TRUE}" if _is_key(path) else _ENTRY
                found.append(cells.numbers(pc.match_substring_regex(text, pattern, ignore_case=True)) == 1)
        elif _is_key(path):
            with contextlib.suppress(cells.CellError):
                found.append((as_numbers(column).reshape(table.num_rows, -1) == 1).any(axis=1))
        elif len(path) > 1:
            found.append(np.zeros(table.num_rows, bool))
    return np.any(found, axis=0) if found else None


def _mentions_a_cut(column: Column) -> bool:
    if not categories.holds_text(column) or not pc.starts_with(cells.plain(column[:64]), "{").true_count:
        return False
    return bool(pc.match_substring_regex(cells.plain(column), _ENTRY, ignore_case=True).true_count)


def _is_key(path: Path) -> bool:
    return len(path) > 1 and role_of(str(path[-1])) == "truncated"
