"""CSV and TSV, as programs and spreadsheets save them."""

from __future__ import annotations

import collections
import csv
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from acme_ext.data.cells import is_text, numbers
from acme_ext.data.formats.file import HEAD_BYTES, File
from acme_ext.data.formats.shard import Shard, reader
from acme_ext.data.formats.text import as_utf8
from acme_ext.data.notes import count
from acme_ext.errors import InputError

_DELIMITERS = "\t;|,"  # The comma comes last, because it also occurs inside numbers and lists.
_SAMPLE_LINES = 200
_BLOCK_BYTES = 1 << 23  # No line may be longer than a block.
_BLANKS = ["", "NA", "N/A", "#N/A", "n/a", "NULL", "null", "<NA>"]
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_POINT_NUMBER = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_POINTED_THOUSANDS = r"^\s*[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?\s*$"
_SPACES_ONLY = re.compile(rb"^[ \t]+(?=\r?$)", re.MULTILINE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def matches(file: File) -> bool:
    """Returns whether the content is text."""
    return b"\0" not in as_utf8(file.head[:1024])


def read(file: File) -> Iterator[Shard]:
    """Reads delimited text, finding its delimiter, header and decimal mark from the first lines."""
    name, content = file.name, as_utf8(file.read())
    lines = content[:HEAD_BYTES].splitlines(keepends=True)[:_SAMPLE_LINES]
    samples = {delimiter: [_split(line, delimiter) for line in lines] for delimiter in _DELIMITERS}
    headers = {delimiter: _find_header(sample) for delimiter, sample in samples.items()}
    found = {delimiter: header for delimiter, header in headers.items() if header is not None}
    if not found:
        raise InputError(
            f"{name} has no header. Start it with a row of column names, "
            "separated by commas, semicolons or tabs, such as: episode,obs_0,action,reward,terminated"
        )
    delimiter = max(found, key=lambda d: len(samples[d][found[d]]))
    header, sample = found[delimiter], samples[delimiter]
    decimal_comma = _has_decimal_commas(sample[header + 1 :])
    notes = [f"Skipped {count(header, 'line')} above the header of {name}."] if header else []
    if decimal_comma:
        notes.append("Commas within numbers were read as decimal marks.")
    names = [cell.lstrip("# ") if i == 0 else cell for i, cell in enumerate(sample[header])]  # As `savetxt` writes.
    names = [cell or f"(column {i + 1})" for i, cell in enumerate(names)]
    start = sum(map(len, lines[: header + 1]))
    body = memoryview(content)[start : _end_of_text(content, start)]
    rows = _parse(name, body, names, delimiter, decimal_comma, header + 2)
    shard = Shard(name, rows, first_row=header + 2, typed=False, notes=tuple(notes))
    _check_text(shard, delimiter, decimal_comma)
    yield shard


def _split(line: bytes, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line.decode(errors="replace")], delimiter=delimiter), [])]
    except csv.Error:
        return []


def _find_header(sample: list[list[str]]) -> int | None:
    """Returns the line of names: the first that is about as full as the lines below it, unless that one is data."""
    filled = [sum(map(bool, cells)) for cells in sample]
    widths = collections.Counter(width for width in filled if width).most_common()
    if not widths:
        return None
    usual = max(width for width, lines in widths if lines == widths[0][1])
    for index, cells in enumerate(sample):
        if filled[index] > max(1, 0.7 * usual):
            numeric = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
            return index if filled[index] - numeric >= 2 else None
    return None


def _has_decimal_commas(sample: list[list[str]]) -> bool:
    """Returns whether some number can only be read with a decimal comma. `1,234` alone stays text, and is refused."""
    cells = [cell for row in sample for cell in row]
    commas = sum(bool(_COMMA_NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell)) for cell in cells)
    return commas > sum(bool(_POINT_NUMBER.fullmatch(cell)) for cell in cells)


def _check_text(shard: Shard, delimiter: str, decimal_comma: bool) -> None:
    """Refuses text cells that would later be misread in silence."""
    swallowed_row = rf"[\r\n]([^\r\n]*[{delimiter}]){{{min(shard.rows.num_columns - 1, 100)}}}"
    faults = {swallowed_row: "opens a quotation that takes in the rows below. Close or remove the quotation mark"}
    if decimal_comma:
        faults[_POINTED_THOUSANDS] = "has a point, in a file with decimal commas. Save it with no thousands separators"
    for name, column in zip(shard.rows.column_names, shard.rows.columns, strict=True):
        for pattern, fault in faults.items() if is_text(column.type) else ():
            if (rows := np.flatnonzero(numbers(pc.match_substring_regex(column, pattern)) == 1)).size:
                raise InputError(f"In row {shard.first_row + rows[0]} of {shard.name}, column {name!r} {fault}.")


def _end_of_text(content: bytes, start: int) -> int:
    tail = content[max(start, len(content) - 1024) :]
    return len(content) - len(tail) + len(tail.rstrip(b"\r\n \x1a"))


def _parse(name: str, body: memoryview, names: list[str], delimiter: str, comma: bool, first_row: int) -> pa.Table:
    if not body:
        return pa.Table.from_arrays([pa.nulls(0)] * len(names), names)
    ragged: list[pyarrow.csv.InvalidRow] = []

    def record(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "error"

    def parse(diagnose: bool) -> pa.Table:
        return pyarrow.csv.read_csv(
            reader(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=not diagnose),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,  # They are dropped later, so that row numbers stay true.
                invalid_row_handler=record if diagnose else None,
            ),
            pyarrow.csv.ConvertOptions(
                decimal_point="," if comma else ".", null_values=_BLANKS, strings_can_be_null=True
            ),
        )

    try:
        return parse(diagnose=False)
    except pa.ArrowInvalid:
        body = memoryview(_SPACES_ONLY.sub(b"", body))
    try:
        return parse(diagnose=True)  # Only a single thread knows the number of a row.
    except pa.ArrowInvalid:
        if not ragged:
            raise
    row = ragged[0]
    raise InputError(
        f"The header of {name} names {len(names)} columns, but row {first_row + row.number - 1} "
        f"has {count(row.actual_columns, 'cell')}: {row.text[:60]!r}. Correct or remove that row."
    )
