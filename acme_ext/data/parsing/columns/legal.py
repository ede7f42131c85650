"""Which actions are allowed in each row: a 0 or 1 for each, or a list of their labels."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from acme_ext.data.parsing.columns import features
from acme_ext.data.parsing.roles.names import normalize
from acme_ext.data.schema import Label, spelt
from acme_ext.data.tables.table import Table
from acme_ext.errors import InputError

_REMEDY = "Give a 0 or 1 for each action, or a list of those allowed. To do without, pass --columns=legal_actions=."


def lists_names(table: Table, names: Sequence[str], labels: Sequence[Label], taken: np.ndarray) -> bool:
    """Returns whether the first rows of a log can only be lists of labels. `taken` is their actions, or NaN."""
    rows = np.flatnonzero(np.isfinite(taken))
    with contextlib.suppress(InputError):
        flags = features.gather(table, names, {})[rows]
        if np.isin(flags, (0, 1)).all() and flags.ndim == 2 and flags.shape[1] >= len(labels):
            is_mask = len(labels) != 2 or flags[np.arange(len(rows)), taken[rows].astype(int)].all()
            return len(names) == 1 and not is_mask  # Of two actions, [0, 1] may well name both.
    return len(names) == 1


def read(table: Table, names: Sequence[str], labels: Sequence[Label], by_name: bool) -> np.ndarray:
    """Returns float32 `[N, A]`. A label that is not among the actions plays no part, and a blank allows none."""
    if by_name:
        places = {spelt(label): place for place, label in enumerate(labels)}
        column = table.columns[names[0]]
        mask = np.zeros((table.num_rows, len(labels)), np.float32)
        for row, cell in enumerate(column.tolist() if isinstance(column, np.ndarray) else column.to_pylist()):
            mask[row, [places[item] for item in _items(cell) if item in places]] = 1
        return mask
    endings = [next((x for x in names if normalize(x).endswith(f"_{normalize(str(label))}")), "") for label in labels]
    flags = features.gather(table, endings if sorted(endings) == sorted(names) else names, {})
    if not isinstance(flags, np.ndarray) or flags.shape[1:] != (len(labels),):
        more = f" If there are {flags.shape[1]} actions, pass --num_actions." if isinstance(flags, np.ndarray) else ""
        raise table.refuse(0, names[0], f"does not have one value for each of {len(labels)} actions", _REMEDY + more)
    return (flags > 0).astype(np.float32)


def check(table: Table, names: Sequence[str], mask: np.ndarray, taken: np.ndarray, skipped: np.ndarray) -> None:
    """Refuses a row whose own action is not allowed."""
    if (wrong := np.flatnonzero((mask[np.arange(len(taken)), taken] == 0) & ~skipped)).size:
        raise table.refuse(wrong[0], names[0], "does not allow the action that was taken", _REMEDY)


def _items(cell: Any) -> list[Any]:
    """Reads a list, or text such as `call|email` and `['call', 'email']`."""
    if isinstance(cell, str):
        separators = r"[,;|]" if re.search(r"[,;|]", cell) else r"['\"]\s+['\"]|(?<=\d)\s+(?=[-\d])"
        return [item.strip("'\" ") for item in re.split(separators, cell.strip("[](){} "))]
    return [spelt(item) for item in (cell if isinstance(cell, list) else [cell]) if item is not None]
