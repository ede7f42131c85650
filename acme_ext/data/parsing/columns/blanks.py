"""Rows that are blank where a step has a value."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from acme_ext.data.parsing.columns import categories
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Column, Table, as_numbers


def closing_rows(table: Table, columns: ColumnRoles) -> np.ndarray:
    """Returns whether each row holds a state alone `[N]`: no action, and a reward that is blank or 0."""
    roles = columns.roles
    closing = all_blank(table, (*roles["action"], *roles.get("next_observation", ()))) & columns.marks_episodes
    return closing & (np.nan_to_num(table.scalars(roles["reward"][0])) == 0) if closing.any() else closing


def all_blank(table: Table, names: Sequence[str]) -> np.ndarray:
    """Returns whether each row is blank in all the named columns `[N]`."""
    blank = np.ones(table.num_rows, bool)
    for _, column in (leaf for name in names for leaf in table.leaves(name)):
        if not (blank := blank & _blanks(column)).any():
            break
    return blank


def _blanks(column: Column) -> np.ndarray:
    if categories.holds_text(column):
        blank = pc.match_substring_regex(cells.plain(column), r"^\s*(nan)?\s*$", ignore_case=True)
        return cells.numbers(blank) != 0
    try:
        values = as_numbers(column).reshape(len(column), -1)
        blank = np.isnan(values[:, 0])
        blank[blank] = np.isnan(values[blank]).all(axis=1)
        return blank
    except cells.CellError:  # Reading the column names the cell.
        return np.zeros(len(column), bool)
