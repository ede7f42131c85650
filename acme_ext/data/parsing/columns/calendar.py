"""The calendar time of each step. Unless it also orders the rows, a column that cannot be read is done without."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from acme_ext.data.notes import Notes, listing
from acme_ext.data.parsing.columns import blanks, clock
from acme_ext.data.parsing.roles.column_roles import ColumnRoles
from acme_ext.data.parsing.roles.names import best_clock, time_columns
from acme_ext.data.storage.writing import SCALARS
from acme_ext.data.tables.table import Table
from acme_ext.errors import InputError

_UNREADABLE = (InputError, ValueError, LookupError, OverflowError, TypeError, pa.ArrowException)


class Calendar:
    """Finds out, a part of the log at a time, whether columns that order no rows tell the time of every step."""

    def __init__(self, table: Table, columns: ColumnRoles, date_format: str | None) -> None:
        self._columns = columns
        self._spelling = clock.Spelling(date_format)
        self._kinds: set[bool] = set()  # Whether each part held dates.
        self._takes_numbers = True
        self.names: tuple[str, ...] = ()
        if "time" in columns.clocks:
            return
        if "time" in columns or "time" in columns.given:
            self.names = columns.roles.get("time", ())
        elif SCALARS["times"] in table.columns:
            self.names = (SCALARS["times"],)
        else:
            dated = [name for name in time_columns(table.columns) if _may_hold_dates(table, name)]
            self.names = best_clock(dated)
            self._takes_numbers = False  # Beside a step, a number that is called `time` may be anything.

    def add(self, table: Table) -> None:
        """Takes in some rows."""
        if not self.names:
            return
        try:
            for name in self.names:
                self._spelling.add(table.columns[name])
            values = clock.read(table, self.names, self._spelling)
            unknown = ~np.isfinite(values) & ~blanks.closing_rows(table, self._columns)
        except _UNREADABLE:
            self.names = ()
            return
        are_dates = values.dtype.kind == "M"
        self._kinds.add(are_dates)
        are_numbers = self._takes_numbers and values.dtype.kind in "if"
        if unknown.any() or len(self._kinds) > 1 or not (are_dates or are_numbers):
            self.names = ()

    def decide(self, notes: Notes) -> None:
        """Gives up dates that make sense in two ways, and says what became of a column that the user named."""
        try:
            self._spelling.check("")
        except InputError:
            self.names = ()
        columns = self._columns
        if "time" in columns and "time" in columns.given and "time" not in columns.clocks and not self.names:
            notes.warn(
                f"{listing(columns.roles['time'])} does not give a date or a number in every row, so the steps have no "
                "calendar time. Fill it in or, if the dates can be read in two ways, pass --date_format."
            )

    def read(self, table: Table) -> np.ndarray | None:
        """Returns the times `[N]`, if the log has them."""
        return as_times(table, self.names, clock.read(table, self.names, self._spelling)) if self.names else None


def as_times(table: Table, names: Sequence[str], values: np.ndarray) -> np.ndarray | None:
    """Takes what `clock.read` gave to days since 1970, or to the column's own numbers. A time of day is neither."""
    if values.dtype.kind == "m":
        return None
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    own = table.scalars(names[0]) if values.dtype.kind == "i" else values  # The clock may have ranked whole numbers.
    return own.astype(np.float64)


def holds_days(table: Table, name: str) -> bool:
    """Returns whether a column begins with dates, and not just with times of day."""
    head = table.slice(0, 64, [name])
    if not clock.holds_dates(head.columns[name]):
        return False
    try:
        return clock.read(head, [name], clock.Spelling()).dtype.kind == "M"
    except _UNREADABLE:
        return False


def _may_hold_dates(table: Table, name: str) -> bool:
    try:
        head = table.slice(0, 64, [name])
        return clock.holds_dates(head.columns[name]) or clock.read(head, [name], clock.Spelling()).dtype.kind == "M"
    except _UNREADABLE:
        return False
