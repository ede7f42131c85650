"""Excel and OpenDocument workbooks. A sheet's header and its cells of text are read as those of a CSV file are."""

from __future__ import annotations

import csv
import dataclasses
import datetime
import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data import limits
from acme_ext.data.formats.common.damage import explaining
from acme_ext.data.formats.common.file import File, unpacking
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.text import delimited
from acme_ext.data.notes import listing
from acme_ext.data.tables import cells
from acme_ext.errors import InputError

_Grid = list[list[Any]]
_Range = tuple[tuple[int, int], tuple[int, int]]  # The row and the column of its first cell, and of its last.

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def matches(file: File) -> bool:
    """Returns whether a file is an office document."""
    if not file.head.startswith(b"PK\3\4"):
        return file.head.startswith(_OLD_EXCEL)
    with unpacking(file.name), file.open_seekable() as stream, zipfile.ZipFile(stream) as archive:
        limits.check_unpacked(file.name, file.size, sum(member.file_size for member in archive.infolist()))
        return not {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist())


def read(file: File) -> Iterator[Shard]:
    """Reads the sheet that was asked for, or the only visible one that holds a table."""
    import python_calamine as calamine

    try:
        with file.open_seekable() as stream:
            book = calamine.load_workbook(stream)
        visible = [x.name for x in book.sheets_metadata if x.visible == calamine.SheetVisibleEnum.Visible]
        names = visible if file.sheet is None else [_named(file, book.sheet_names)]
        sheets = [sheet for sheet in map(book.get_sheet_by_name, names) if _holds_a_table(sheet)]
    except calamine.CalamineError as error:
        raise InputError(f"{file.name} cannot be read as a workbook: {error}. Save it again, or as CSV.") from None
    if len(sheets) > 1:
        raise InputError(
            f"{file.name} has tables on the sheets {listing(sheet.name for sheet in sheets)}. "
            "Say which is the log with --sheet=NAME."
        )
    for sheet in sheets:
        grid = [list(map(_in_seconds, row)) for row in sheet.to_python(skip_empty_area=False)]
        merged = _fill_merged_cells(grid, sheet.merged_cell_ranges or ())
        _show_errors(grid, file, sheet)
        text = io.StringIO()
        csv.writer(text, delimiter="\t").writerows(map(_spell, row) for row in grid)
        for shard in delimited.read(
            File(file.path, sheet.name, given_encoding="utf-8", content=text.getvalue().encode())
        ):
            yield _with_merged(_with_fractions(shard, grid), merged)


def _fill_merged_cells(grid: _Grid, ranges: Iterable[_Range]) -> list[_Range]:
    """Copies the value of each cell that spans several rows into all of them, and returns those cells."""
    tall = [(first, last) for first, last in ranges if first[1] == last[1] and first[0] < len(grid)]
    for (top, column), (bottom, _) in tall:
        for row in grid[top + 1 : bottom + 1]:
            row[column : column + 1] = grid[top][column : column + 1]
    return tall


def _with_merged(shard: Shard, merged: Iterable[_Range]) -> Shard:
    names = shard.rows.column_names
    columns = {names[column] for (top, column), _ in merged if top + 1 >= shard.first_row and column < len(names)}
    if not columns:
        return shard
    note = f"Read the merged cells of {listing(sorted(columns))} as the same value in each of their rows."
    return dataclasses.replace(shard, merged=frozenset(columns), notes=(*shard.notes, note))


def _show_errors(grid: _Grid, file: File, sheet: Any) -> None:
    """Puts in errors such as `#DIV/0!`, which calamine reads as blanks. openpyxl is too slow to read every sheet."""
    _, left = sheet.start
    if not any("" in row[left:] for row in grid):
        return
    import openpyxl

    with file.open_seekable() as stream, warnings.catch_warnings(action="ignore"):
        if not (zipfile.is_zipfile(stream) and "xl/workbook.xml" in zipfile.ZipFile(stream).namelist()):
            return
        with explaining(file.name, "a workbook", SyntaxError):
            own = openpyxl.load_workbook(stream, read_only=True, data_only=True)[sheet.name]
            for row, found in zip(grid, own.iter_rows(1, len(grid), 1, len(grid[0])), strict=False):
                row[:] = [
                    cell.value if cell.data_type == "e" else value for value, cell in zip(row, found, strict=True)
                ]


def _with_fractions(shard: Shard, grid: _Grid) -> Shard:
    """Puts back the numbers that `_spell` withheld."""
    rows = shard.rows
    own = grid[shard.first_row - 1 :][: rows.num_rows]
    for index, name in enumerate(rows.column_names):
        fractions = pa.array([row[index] if _is_fraction(row[index]) else None for row in own], pa.float64())
        if fractions.null_count < len(fractions):
            kind = rows[name].type if cells.is_text(rows[name].type) else pa.float64()
            rows = rows.set_column(index, name, pc.coalesce(fractions.cast(kind), rows[name].cast(kind, safe=False)))
    return dataclasses.replace(shard, rows=rows)


def _holds_a_table(sheet: Any) -> bool:
    return sum(sum(cell != "" for cell in row) > 1 for row in sheet.to_python(nrows=200)) > 1


def _named(file: File, names: list[str]) -> str:
    spellings = {str(number): name for number, name in enumerate(names, 1)} | {x.casefold(): x for x in names}
    if (name := spellings.get(str(file.sheet).casefold())) is None:
        raise InputError(f"{file.name} has no sheet {file.sheet!r}. Give --sheet one of {listing(names)}.")
    return name


def _in_seconds(cell: Any) -> Any:
    return cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell


def _is_fraction(cell: Any) -> bool:
    return isinstance(cell, float) and not cell.is_integer()


def _spell(cell: Any) -> Any:
    """Whole numbers read alike whatever the decimal mark of the text beside them. A 0 holds the place of any other."""
    if _is_fraction(cell):
        return 0
    return int(cell) if isinstance(cell, float) else cell
