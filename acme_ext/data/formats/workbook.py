"""Excel and OpenDocument workbooks. A sheet is read as the delimited text that it would be saved as."""

from __future__ import annotations

import csv
import datetime
import io
import zipfile
from collections.abc import Iterator
from typing import Any

from acme_ext.data import limits
from acme_ext.data.formats.common.file import File, unpacking
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.text import delimited
from acme_ext.data.notes import listing
from acme_ext.errors import InputError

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
        text = io.StringIO()
        csv.writer(text, delimiter="\t").writerows(map(_spell, row) for row in sheet.to_python(skip_empty_area=False))
        yield from delimited.read(File(file.path, sheet.name, content=text.getvalue().encode()))


def _holds_a_table(sheet: Any) -> bool:
    return sum(sum(cell != "" for cell in row) > 1 for row in sheet.to_python(nrows=200)) > 1


def _named(file: File, names: list[str]) -> str:
    spellings = {str(number): name for number, name in enumerate(names, 1)} | {x.casefold(): x for x in names}
    if (name := spellings.get(str(file.sheet).casefold())) is None:
        raise InputError(f"{file.name} has no sheet {file.sheet!r}. Give --sheet one of {listing(names)}.")
    return name


def _spell(cell: Any) -> Any:
    """A workbook holds every number as a float, ids and counts included."""
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
