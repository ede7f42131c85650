"""Decimal commas and thousands separators in delimited text."""

from __future__ import annotations

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data.tables import cells

_SIGN = "[-+\N{MINUS SIGN}]?"
_GAP = "[ \N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\N{RIGHT SINGLE QUOTATION MARK}]"
_OTHER = {".": ",", ",": "."}
_COMMA_NUMBER = rf"^\s*({_SIGN}\d*),(\d+(?:[eE][-+]?\d+)?)\s*$"
_COMMA_IN_LIST = r"^\s*[\[(][^.'\"]*\d,\d[^.'\"]*$"
_SPACED_LIST = r"\d(,?\s+|\s*;\s*)[-+]?\d"


def _grouped(separator: str, ending: str) -> str:
    return rf"^\s*{_SIGN}[1-9]\d{{0,2}}({separator}\d{{3}})+{ending}\s*$"


def decimal_mark(sample: list[str]) -> str | None:
    """Returns the mark that most cells show beyond doubt, if any do. `1,234` and `1.234` show nothing."""

    def votes(mark: str) -> int:
        plain = re.compile(rf"{_SIGN}\d*[{mark}]\d+([eE][-+]?\d+)?$")
        doubtful = re.compile(_grouped(f"[{mark}]", ""))
        grouped = re.compile(_grouped(f"(?:[{_OTHER[mark]}]|{_GAP})", rf"[{mark}]\d+"))
        return sum(bool((plain.match(cell) and not doubtful.match(cell)) or grouped.match(cell)) for cell in sample)

    points, commas = votes("."), votes(",")
    return "," if commas > points else "." if points else None


class Numerals:
    """Respells the numbers in one file's text columns as Python writes them. What is in doubt stays text.

    Attributes:
      mark: The file's decimal mark, once a number has shown it.
    """

    def __init__(self, mark: str | None, delimiter: str) -> None:
        self.mark = mark
        self._delimiter = delimiter
        self._thousands = _GAP

    def settle(self, rows: pa.Table) -> bool:
        """Looks for the mark in further rows, and returns whether they have to be read again with a comma."""
        if self.mark is not None:
            return False
        texts = [column for column in rows.columns if cells.is_text(column.type)]
        marked = [column.filter(pc.match_substring_regex(column, r"^\S*,\d+\s*$")) for column in texts]
        self.mark = decimal_mark([cell.strip() for column in marked for cell in column[:200].to_pylist()])
        if self.mark is None and any(pa.types.is_floating(kind) for kind in rows.schema.types):
            self.mark = "."
        return self.mark == ","

    def find_separators(self, rows: pa.Table) -> None:
        """Looks for a number that shows a point or comma to separate thousands: `1,234,567` or `1,234.5`."""
        mark = self.mark or "."
        other = f"[{_OTHER[mark]}]"
        proof = _grouped(other, rf"([{mark}]\d+|{other}\d{{3}})")
        if any(pc.any(_matching(column, proof)).as_py() for column in rows.columns if cells.is_text(column.type)):
            self._thousands = f"(?:{other}|{_GAP})"

    def respell(self, name: str, column: pa.Array, note: Callable[[str], None]) -> pa.Array:
        """Returns a text column with decimal points and no thousands separators, or raises `CellError`."""
        if not _matching(column, r"\d[^\dA-Za-z_:/-]\d|,\d").true_count:
            return column
        mark = self.mark or "."
        if (grouped := _matching(column, _grouped(self._thousands, rf"([{mark}]\d+)?"))).true_count:
            column = pc.if_else(grouped, pc.replace_substring_regex(column, self._thousands, ""), column)
            note(f"Thousands separators were read in column {name!r}.")
        if mark == ",":
            _refuse(
                _matching(column, _grouped("[.]", "")),
                "has a point, in a file with decimal commas. Save it with no thousands separators",
            )
            column = pc.replace_substring_regex(column, _COMMA_NUMBER, r"\1.\2")
        if self.mark == "," or (self.mark is None and self._delimiter == ";"):
            column = _respell_lists(column)
        return column


def _respell_lists(column: pa.Array) -> pa.Array:
    """Reads `[0,5 1,5]`, `[0,5; 1,5]` and `[0,5, 1,5]`."""
    if not (commas := _matching(column, _COMMA_IN_LIST)).true_count:
        return column
    _refuse(
        pc.and_not(commas, _matching(column, _SPACED_LIST)),
        "has a list whose commas may be decimal marks. Put a space between its numbers, or write them with points",
    )
    pointed = pc.replace_substring_regex(column, r"(\d),(\d)", r"\1.\2")
    return pc.if_else(commas, pc.replace_substring(pointed, ";", " "), column)


def _matching(column: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(column, pattern)


def _refuse(wrong: pa.Array, problem: str) -> None:
    if wrong.true_count:
        raise cells.CellError((cells.numbers(wrong) == 1).argmax(), problem)
