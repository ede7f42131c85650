"""How a delimited file is laid out, judged from its first lines."""

from __future__ import annotations

import collections
import contextlib
import csv
import dataclasses
import itertools
import re

from acme_ext.data import limits
from acme_ext.data.formats.common.file import HEAD_BYTES, File
from acme_ext.data.formats.text import decoding
from acme_ext.errors import InputError

_DELIMITERS = "\t;|,"  # The comma comes last, because it also occurs inside numbers and lists.
_SAMPLE_ROWS = 200
_DECLARATION = re.compile(rb'"?sep=([\t -/:-@|~^])"?[,;\s]*', re.IGNORECASE)  # Excel's, on a line of its own.
_NAME = re.compile(r"""[#\s]*[^\W\d][^{}"]*""")


@dataclasses.dataclass(frozen=True)
class Layout:
    """What lies above the rows of a delimited file.

    Attributes:
      delimiter: What separates cells.
      names: The columns' names.
      spare: How many empty cells each row has beyond them.
      header: The header as it is written.
      titles: The number of rows above it that were not understood.
      first_row: The number of the row below it.
      start: Where that row starts, in bytes of UTF-8.
      sample: The cells of the first rows.
    """

    delimiter: str
    names: list[str]
    spare: int
    header: bytes
    titles: int
    first_row: int
    start: int
    sample: list[list[str]]


def find_layout(file: File) -> Layout:
    """Finds the delimiter and the header."""
    lines = decoding.start(file).splitlines(keepends=True)
    if len(file.head) == HEAD_BYTES and len(lines) > 1:
        lines.pop()
    declared = _DECLARATION.fullmatch(lines[0]) if lines else None
    splits = {delimiter: _split(lines, delimiter) for delimiter in (declared[1].decode() if declared else _DELIMITERS)}
    found = {d: header for d, (rows, _) in splits.items() if (header := _find_header(rows)) is not None}
    if not found and _is_one_column(rows := splits.get(",", ([], []))[0]):
        found = {",": 0}
    if not found:
        raise InputError(
            f"{file.name} has no header. Start it with a row of column names, "
            "separated by commas, semicolons or tabs, such as: episode,obs_0,action,reward,terminated"
        )
    delimiter = max(found, key=lambda d: _support(splits[d][0][found[d] :]))
    index = found[delimiter]
    (rows, starts) = splits[delimiter]
    names = rows[index]
    sample = [row for row in rows[index + 1 :] if any(row)]
    limits.check_columns(file.name, len(names))
    if len(file.head) == HEAD_BYTES and not lines[starts[index + 1] - 1].endswith((b"\r", b"\n")):
        raise InputError(f"The header of {file.name} is over {HEAD_BYTES >> 20} MiB long. Use fewer or shorter names.")
    width = len(sample[0]) if sample else len(names)
    if not any(names[width:]):  # Only the header ends in a delimiter.
        names = names[:width]
    spare = width - len(names) if width > len(names) and not any(sample[0][len(names) :]) else 0
    limits.check_columns(file.name, len(names) + spare)
    names = [names[0].lstrip("# "), *names[1:]]  # As `savetxt` writes.
    return Layout(
        delimiter=delimiter,
        names=[name or f"(column {i + 1})" for i, name in enumerate(names)],
        spare=spare,
        header=decoding.composed(b"".join(lines[starts[index] : starts[index + 1]]).rstrip(b"\r\n")),
        titles=index - bool(declared),
        first_row=index + 2,
        start=sum(map(len, lines[: starts[index + 1]])),
        sample=sample,
    )


def _split(lines: list[bytes], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Returns the first rows, and the line at which each of them and the next one start."""
    reader = csv.reader((decoding.composed(line).decode() for line in lines), delimiter=delimiter)
    rows, starts = [], [0]
    with contextlib.suppress(csv.Error):  # A very long cell ends the sample.
        for row in itertools.islice(reader, _SAMPLE_ROWS):
            rows.append([cell.strip() for cell in row])
            starts.append(reader.line_num)
    return rows, starts


def _find_header(sample: list[list[str]]) -> int | None:
    """Returns the row of names: the first that is about as full as the rows below it, unless that one is data."""
    filled = [sum(map(bool, cells)) for cells in sample]
    widths = collections.Counter(width for width in filled if width).most_common()
    if not widths:
        return None
    usual = max(width for width, lines in widths if lines == widths[0][1])
    full = (index for index, width in enumerate(filled) if width > max(1, 0.7 * usual))
    if (index := next(full, None)) is None:
        return None
    if _count_names(sample[index]) >= 2:
        return index
    # Rows are fuller than their header if their lists are not in quotes. The reader then points out the first.
    return index - 1 if index and _count_names(sample[index - 1]) > 2 else None


def _is_one_column(rows: list[list[str]]) -> bool:
    """No log has only one, but the table for a policy's recommendations may."""
    return (
        len(rows) > 1 and max(map(len, rows)) == 1 and bool(re.fullmatch(r"[^\W\d][\w ()./-]{0,60}", "".join(rows[0])))
    )


def _support(rows: list[list[str]]) -> int:
    """Returns how many cells a header explains: its names, times the rows that are about as wide."""
    return _count_names(rows[0]) * sum(abs(len(row) - len(rows[0])) <= 1 for row in rows if len(row) > 1)


def _count_names(cells: list[str]) -> int:
    return sum(bool(_NAME.fullmatch(cell)) for cell in cells)
