"""Columns that tell the time: numbers, or dates in any usual spelling."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data.parsing.columns import categories
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import Column, Table
from acme_ext.errors import InputError

_DAY_AND_MONTH = r"^\D{0,12}(?P<first>\d{1,2})[-/. ]+(?P<second>\d{1,2})[-/. ]+(?P<year>\d{4}|\d\d)(?:\D|$)"
_DATE = re.compile(
    r"\d+[-/.] ?\d+[-/.] ?\d+|\d{4}-\d\d|\d.*[a-z]{3}.*\d\d|[a-z]{3}.*\d{4}|\d{4}-?[wq]\d", re.IGNORECASE
)
_WEEK = re.compile(r"\d{4}-?W\d\d?", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:.]*\s*([ap]m)?", re.IGNORECASE)
_LONGEST_DATE = 80  # Characters. The patterns take quadratic time, and are shown no more.
_ZONE_NAME = r" (?P<zone>[A-Z]{1,4}T|MSK|ME[S]?Z)$"
_AFTER_AN_OFFSET = r"(?<=[+-]\d{4}) [A-Z]{2,5}$|(?<=[+-]\d\d:\d\d) [A-Z]{2,5}$| \(.*\)$"
_ZONES_BY_OFFSET = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "CST MDT",
    -5: "EST CDT",
    -4: "AST EDT",
    -3: "ADT",
    0: "GMT WET",
    1: "BST WEST CET MEZ",
    2: "CEST EET MESZ",
    3: "EEST MSK",
    8: "AWST",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_OFFSETS = {zone: hours for hours, zones in _ZONES_BY_OFFSET.items() for zone in zones.split()}
_ONLY_THE_ORDER = re.compile(r"(%-?d.%-?m|%-?m.%-?d).%[yY]")  # It holds whatever the separators, and with any time.
_CODES = {"%-": "%", "%D": "%m/%d/%y", "%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%e": "%d"}  # Only for printing.
_PACKED = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


@dataclasses.dataclass
class Spelling:
    """How a log writes its dates.

    Attributes:
      format: The user's, as for `strftime`.
      seen: The three numbers of each date that starts with its day and month, in either order.
      zones: The abbreviations of time zones that end the dates, where no offset comes before them.
    """

    format: str | None = None
    seen: set[tuple[int, int, int]] = dataclasses.field(default_factory=set)
    zones: set[str] = dataclasses.field(default_factory=set)

    def add(self, column: Column) -> None:
        """Takes in some of the dates."""
        if self.format is None and categories.holds_text(column) and _iso(column) is None:
            texts = pc.utf8_trim_whitespace(cells.plain(column).unique())
            bare = texts.filter(pc.invert(pc.match_substring_regex(texts, r"[+-]\d\d:?\d\d [A-Z]+$")))
            self.zones.update(pc.struct_field(pc.extract_regex(bare, _ZONE_NAME), 0).drop_null().unique().to_pylist())
            found = pc.extract_regex(texts, _DAY_AND_MONTH)
            distinct = pa.Table.from_struct_array(found.drop_null()).group_by(["first", "second", "year"]).aggregate([])
            self.seen.update((int(x["first"]), int(x["second"]), int(x["year"])) for x in distinct.to_pylist())

    def check(self, name: str) -> None:
        """Refuses dates that make sense in two ways, or in no one way."""
        if len(self.zones) > 1 and (unknown := sorted(self.zones - _OFFSETS.keys())):
            raise InputError(
                f"Column {name!r} has times in several zones, and {unknown[0]!r} does not say which offset it stands "
                "for. Write them in UTC, or with offsets such as +05:30."
            )
        if len(self.seen) < 2:
            return
        firsts, seconds, years = ({date[place] for date in self.seen} for place in range(3))
        year = "%Y" if max(years) > 99 else "%y"
        if max(firsts) > 12 and max(seconds) > 12:
            raise InputError(f"Column {name!r} has some dates day first and others month first. Write them all alike.")
        year_first = max(years) <= 31 and max(seconds) <= 12 and len(years) > 3 * len(firsts)
        if year_first or (max(*firsts, *seconds) <= 12 and any(day != month for day, month, _ in self.seen)):
            raise InputError(
                "Column {!r} has dates such as {:02}/{:02}/{}, which do not show ".format(name, *max(self.seen))
                + f"which number is the day and which the month. Pass --date_format=%d/%m/{year} or "
                f"--date_format=%m/%d/{year}{' or --date_format=%y/%m/%d' * year_first}."
            )

    def parse(self, texts: list[str]) -> np.ndarray:
        """Returns dates, or times of day, with NaT for a text that is neither."""
        import pandas as pd  # It takes longer to import than most logs take to read.

        def convert(values: pd.Series, spelling: str) -> pd.Series:
            return pd.to_datetime(values, format=spelling, dayfirst=day_first, utc=True, errors="coerce")

        values = pd.Series([text if len(text) <= _LONGEST_DATE else "?" for text in texts], dtype=object)
        values = values.str.strip().str.replace(_AFTER_AN_OFFSET, "", regex=True)
        offsets = values.str.extract(_ZONE_NAME)["zone"].map(_OFFSETS).astype(float).fillna(0)
        values = values.str.replace(_ZONE_NAME, "", regex=True)
        day_first = any(first > 12 for first, _, _ in self.seen) or (self.format or "").startswith(("%d", "%-d"))
        with warnings.catch_warnings(action="ignore"):  # pandas advises on formats and time zones.
            if _TIME_OF_DAY.fullmatch(values[0]):
                return (convert("1970-01-01 " + values, "mixed") - pd.Timestamp(0, tz="UTC")).to_numpy("m8[us]")
            if self.format and not _ONLY_THE_ORDER.fullmatch(self.format):
                spelling = self.format.removesuffix(" %Z") if offsets.any() else self.format
                try:
                    dates = convert(values, re.sub(r"%-|%[DFTe]", lambda code: _CODES[code[0]], spelling))
                except (ValueError, re.error) as error:
                    raise InputError(f"--date_format={self.format} is no pattern for dates: {error}.") from None
            elif _WEEK.fullmatch(values[0]):
                dates = convert(values.str.upper().str.replace("-", "") + " 1", "%GW%V %u")
            else:
                day_first &= not values[0][:4].isdigit()
                dates = convert(values, pd.tseries.api.guess_datetime_format(values[0], day_first) or "mixed")
                dates = dates.fillna(convert(values[dates.isna()], "mixed"))  # A spreadsheet leaves out midnight.
                dates = dates.where(dates.dt.year > 1900)  # What had no year.
        return (dates.dt.tz_localize(None) - pd.to_timedelta(offsets, "h")).to_numpy("M8[us]")


def read(table: Table, names: Sequence[str], spelling: Spelling) -> np.ndarray:
    """Returns numbers, dates or times of day `[N]`, from one column or from a day and a time. A blank is NaN or NaT."""
    if len(names) == 1:
        return _read(table, names[0], spelling)
    days, times = (_read(table, name, spelling) for name in names)
    if times.dtype.kind == "M":
        return times
    if days.dtype.kind != "M":
        raise table.refuse(0, names[0], "holds no date", "Give the date and then the time, or only one column.")
    if times.dtype.kind != "m":  # Such as the hour.
        times = (86_400e6 * (times - np.nanmin(times)) / (np.nanmax(times) - np.nanmin(times) + 1)).astype("m8[us]")
    return days.astype("M8[D]") + times


def _read(table: Table, name: str, spelling: Spelling) -> np.ndarray:
    column = table.columns[name]
    if (dates := _iso(column)) is not None:
        return dates
    if not categories.holds_text(column) or cells.look_numeric(cells.plain(column[:64])).all() > holds_dates(column):
        values = table.scalars(name)
        if values.dtype.kind == "f":
            return values.astype(np.float64)
        values = values.astype(np.int64)
        packed = _PACKED.get(len(str(values.max()))) if str(values.min())[:2] in ("19", "20", "21") else None
        if own := (spelling.format if spelling.format and spelling.format[1::2].isalpha() else packed):
            distinct, places = np.unique(values, return_inverse=True)
            if not np.isnat(dates := Spelling(own).parse(list(map(str, distinct)))).any():
                return dates[places]
        if 10**5 < values.min() < values.max() < 10**6 and np.isin(values % 100, range(1, 54)).all():
            return np.unique(values, return_inverse=True)[1]  # Years with their months, weeks or days.
        return values
    encoded = cells.plain(column).dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    places = np.nan_to_num(cells.numbers(encoded.indices), nan=-1).astype(np.intp)
    dates = spelling.parse(texts)
    dates = np.append(dates, np.array("NaT", dates.dtype))[places]
    if (wrong := np.flatnonzero(np.isnat(dates) & (places >= 0))).size:
        remedy = "Give its pattern, such as --date_format=%b-%y, or go by the order of the rows with --columns=time=."
        raise table.refuse(wrong[0], name, f"holds {texts[places[wrong[0]]][:40]!r}, which is no full date,", remedy)
    return dates


def holds_dates(column: Column) -> bool:
    """Returns whether a column begins with something like a date or a time of day."""
    if not isinstance(column, pa.ChunkedArray | pa.Array):
        return False
    if not categories.holds_text(column):
        return pa.types.is_temporal(column.type)
    texts = [text.strip() for text in column[:64].drop_null().to_pylist()]
    return any(_DATE.search(text) or re.match(r"\d\d?:\d\d", text) for text in texts if len(text) <= _LONGEST_DATE)


def _iso(column: Column) -> np.ndarray | None:
    """Returns what Arrow itself can read as times, which needs no pandas."""
    if not holds_dates(column):
        return None
    column = cells.plain(column)
    if pa.types.is_time(column.type):
        return cells.numbers(column.cast(pa.time64("us"), safe=False).view("int64")).astype("m8[us]")
    if pa.types.is_duration(column.type):
        return cells.numbers(column.view(f"int{column.type.bit_width}")).astype(np.float64)
    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):
            text = cells.is_text(column.type)
            exact = pc.utf8_trim_whitespace(column).cast(pa.timestamp("ns", zone)) if text else column
            micros = exact.cast(pa.timestamp("us", getattr(exact.type, "tz", None)), safe=False)
            dates = np.frombuffer(micros.buffers()[1], "datetime64[us]", len(micros), 8 * micros.offset)
            return np.where(cells.numbers(micros.is_null()), np.datetime64("NaT", "us"), dates)
    return None
