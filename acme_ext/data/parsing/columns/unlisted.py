"""Plain columns that fill no role, kept as extras so that a job can ask whether the logger acted on them."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from acme_ext.data.parsing.columns import clock, conversion
from acme_ext.data.parsing.columns.categories import Tally
from acme_ext.data.parsing.columns.coding import Coding
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.data.parsing.roles.names import hinted_role
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Table
from acme_ext.errors import InputError

_MOST_COLUMNS = 50
_MOST_LEVELS = 256

Extra = tuple[str, tuple[str, ...] | None]


def kept(table: Table, columns: ColumnRoles, coding: Coding) -> Coding:
    """Returns the coding with the unlisted columns among its extras, unless the log has action probabilities."""
    if columns.has_probs:
        return coding
    times = coding.calendar.names if coding.calendar else ()
    found = _plain_columns(table, [name for name in columns.ignored if name not in times])
    extras = (*coding.schema.extras, *itertools.islice(found, _MOST_COLUMNS))
    return dataclasses.replace(coding, schema=dataclasses.replace(coding.schema, extras=extras))


def _plain_columns(table: Table, names: list[str]) -> Iterator[Extra]:
    for name in names:
        with contextlib.suppress(InputError, cells.CellError, pa.ArrowException, ValueError):  # It may hold anything.
            if extra := _plain(table, name):
                yield extra


def _plain(table: Table, name: str) -> Extra | None:
    """Returns the name and any labels, if the column holds numbers, flags or a few recurring texts."""
    column = table.columns[name]
    is_dict = [path for path, _ in table.leaves(name)] != [(name,)]
    if is_dict or clock.holds_dates(column):
        return None
    tally = Tally()
    tally.add(column)
    labels = None
    if tally.holds_categories() or tally.holds_codes() or (tally.words and not tally.number_cells):
        labels = tally.labels()
        if len(labels) > min(_MOST_LEVELS, (tally.total - tally.blanks) / 2):  # Ids, or free text.
            return None
    values = conversion.extra(table, name, labels)
    if values.ndim != 1 or np.isinf(values).any() or np.isnan(values).all():
        return None
    return None if labels is None and _are_ids(name, values) else (name, labels)


def _are_ids(name: str, values: np.ndarray) -> bool:
    """Returns whether numbers only count the rows, or are named like ids and too many to be categories."""
    if len(values) > 2 and (np.diff(values) == 1).all():
        return True
    known = values[~np.isnan(values)]
    if hinted_role(name) != "episode" or (known % 1).any():
        return False
    return len(np.unique(known)) > min(_MOST_LEVELS, len(known) / 2)
