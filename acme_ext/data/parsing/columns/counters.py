"""Tells a padded count of steps, such as `007`, from a code that is written alike."""

from __future__ import annotations

import collections

import numpy as np

from acme_ext.data.parsing.columns import identities
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Column, Path, Table, as_numbers


class Counters:
    """The columns that go up or down by one in most steps of an episode, seen a part of the log at a time."""

    def __init__(self, columns: ColumnRoles) -> None:
        self._columns = columns
        self._votes: collections.Counter[Path] = collections.Counter()

    def __contains__(self, path: Path) -> bool:
        return self._votes[path] > 0

    def add(self, table: Table, path: Path, column: Column) -> None:
        """Takes one column of some whole episodes."""
        try:
            values = as_numbers(column)
        except cells.CellError:  # No count has words in it.
            return
        if values.ndim == 1 and not self._columns.is_decisions:
            by_one = np.abs(self._strides(table, values)) == 1
            self._votes[path] += int(by_one.sum() - (~by_one).sum())

    def _strides(self, table: Table, values: np.ndarray) -> np.ndarray:
        """Returns the differences between neighbours in an episode. With ids, the rows may be in any order."""
        roles = self._columns.roles
        if "episode" in roles:
            episodes = identities.read(table, roles["episode"], by_id=False)[0]
            order = np.lexsort((values, episodes))
            return np.diff(values[order])[np.diff(episodes[order]) == 0]
        ends = np.zeros(table.num_rows, bool)
        for role in roles.keys() & {"terminated", "done"}:
            ends |= table.scalars(roles[role][0]) == 1
        return np.diff(values)[~ends[:-1]]
