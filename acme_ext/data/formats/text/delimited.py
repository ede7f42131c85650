"""CSV and TSV, as programs and spreadsheets save them."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.common.shard import Shard, reader
from acme_ext.data.formats.text import decoding
from acme_ext.data.formats.text.dict_cells import Template
from acme_ext.data.formats.text.layout import Layout, find_layout
from acme_ext.data.formats.text.numerals import Numerals, decimal_mark
from acme_ext.data.notes import count
from acme_ext.data.parsing.roles.names import hinted_role, role_of
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import check_distinct
from acme_ext.errors import InputError

_THREAD_BYTES = 1 << 21
_CACHED_BYTES = 1 << 16
_BLANKS = ["", "NA", "N/A", "#N/A", "n/a", "NULL", "null", "<NA>"]
_CODE = r"^[A-Z]{2,5}$"
_PADDED_ID = re.compile(r"0\d+")
_PLAIN_HEADER = re.compile(rb"[\t -~]{8,}[\r\n]")
_QUOTE = ord('"')


def matches(file: File) -> bool:
    """Returns whether the content is text. Below a header, it may have the NULs that pad cells to one width."""
    start = decoding.start(file)[:1024]
    return b"\0" not in start or bool(_PLAIN_HEADER.match(start))


def read(file: File) -> Iterator[Shard]:
    """Reads delimited text a block at a time, finding its delimiter, header and decimal mark from the first lines."""
    layout = find_layout(file)
    parser = _Parser(file.name, layout)
    for block in decoding.blocks(file, layout.start, functools.partial(_end_of_rows, delimiter=layout.delimiter)):
        shard = parser.shard(block)
        yield dataclasses.replace(shard, notes=(*decoding.notes(file, layout.header + block), *shard.notes))


def as_written(file: File) -> pa.Table:
    """Returns every cell as its text."""
    layout = find_layout(file)
    parser = _Parser(file.name, layout)
    blocks = decoding.blocks(file, layout.start, functools.partial(_end_of_rows, delimiter=layout.delimiter))
    return pa.concat_tables(map(parser.texts, blocks)).select(layout.names)


def _end_of_rows(content: bytes, delimiter: str) -> int:
    """Returns the end of the last line that does not end within a quotation, or 0."""
    end = decoding.end_of_lines(content)
    switches: list[int] = []
    while end:
        while switches and switches[-1] >= end:
            switches.pop()
        switches = switches or _switches(content, end, delimiter)
        if len(switches) % 2 == 0:
            break
        end = decoding.end_of_lines(content, switches[-1])
    return end


def _switches(content: bytes, end: int, delimiter: str) -> list[int]:
    """Returns the quotation marks before `end` that open and close in turn, from a place that is not quoted.

    Doubled marks change nothing. A single one amid a cell, as in `"a"` or `5" pipe`, never leaves a quotation open,
    so the search back seldom has far to go.
    """
    switches = []
    while (last := content.rfind(b'"', 0, end)) >= 0:
        end = last
        while end and content[end - 1] == _QUOTE:
            end -= 1
        if (last - end) % 2 == 0:
            if end and chr(content[end - 1]) not in delimiter + "\r\n":
                break
            switches.append(end)
    return switches[::-1]


def _may_merge(name: str, column: pa.ChunkedArray) -> bool:
    """Returns whether different ids may have become one float, as `1.1` and `1.10` or very long ones do."""
    if pa.types.is_floating(column.type) and "episode" in (role_of(name), hinted_role(name)):
        return cells.is_rounded(column) or bool((np.modf(cells.numbers(column.drop_null()))[0] != 0).any())
    return cells.is_rounded(column)


def _has_padded_cell(block: bytes, delimiter: str) -> bool:
    """Returns whether any cell is digits with a leading zero. A search of every byte would be slow."""
    padded = re.compile(rb'(?<![^\s"%b])0\d+(?![^\s"%b])' % ((re.escape(delimiter.encode()),) * 2))
    for start in range(0, len(block), _CACHED_BYTES):
        part = np.frombuffer(block, np.uint8)[start : start + _CACHED_BYTES + 2]
        opens = (part[:-2] <= _QUOTE) | (part[:-2] == ord(delimiter))
        zeros = start + 1 + np.flatnonzero(opens & (part[1:-1] == ord("0")) & (part[2:] - ord("0") < 10))
        if any(padded.match(block, place) for place in (0, *zeros.tolist())):
            return True
    return False


class _Parser:
    """Turns a file's blocks into shards, and keeps what earlier ones showed."""

    def __init__(self, name: str, layout: Layout) -> None:
        self._name = name
        self._layout = layout
        self._first_row = layout.first_row
        check_distinct(layout.names, name)
        self._names = [*layout.names, *(f"(spare {i})" for i in range(layout.spare))]
        sample = [pair for row in layout.sample for pair in zip(layout.names, row, strict=False)]
        self._numerals = Numerals(decimal_mark([cell for _, cell in sample]), layout.delimiter)
        self._texts = {name for name, cell in sample if _PADDED_ID.fullmatch(cell)}
        self._codes: set[str] = set()
        self._templates: dict[str, Template | None] = {}
        self._repeat = re.compile(rb"(?<![^\r\n])(\xef\xbb\xbf)?" + re.escape(layout.header) + rb"(?![^\r\n])")

    def shard(self, block: bytes) -> Shard:
        """Reads the next block."""
        layout = self._layout
        notes = [f"Skipped {count(layout.titles, 'line')} above the header of {self._name}."] if layout.titles else []
        if layout.header in block:
            block, repeats = self._repeat.subn(layout.delimiter.encode() * (len(self._names) - 1), block)
            notes += [f"Rows that repeat the header of {self._name} were read as empty rows."] * bool(repeats)
        rows = self._parse(block, self._texts)
        if self._numerals.settle(rows):
            rows = self._parse(block, self._texts)
        if self._numerals.mark == ",":
            notes.append("Commas within numbers were read as decimal marks.")
        if ids := [name for name, column in zip(self._names, rows.columns, strict=True) if _may_merge(name, column)]:
            rows = self._parse(block, {*self._texts, *ids})
        rows = self._with_codes(block, self._with_leading_zeros(block, rows))
        self._numerals.find_separators(rows)
        # Text stays text, or the id `007` would be 7 in a block that holds no other.
        self._texts |= {field.name for field in rows.schema if cells.is_text(field.type)}
        columns: list[pa.Array | pa.ChunkedArray] = []
        for name, column in zip(self._names, rows.columns, strict=True):
            try:
                if len(columns) >= len(layout.names) and column.null_count < len(column):
                    raise cells.CellError(cells.numbers(column.is_valid()).argmax(), "lies past the header. Name it")
                if cells.is_text(column.type):
                    column = self._convert(name, pc.ascii_rtrim(column.combine_chunks(), "\0"), notes)
            except cells.CellError as error:
                which = repr(name) if len(columns) < len(layout.names) else len(columns) + 1
                raise InputError(
                    f"In row {self._first_row + error.row} of {self._name}, column {which} {error}."
                ) from None
            columns.append(column)
        table = pa.Table.from_arrays(columns[: len(layout.names)], layout.names)
        first_row = self._first_row
        self._first_row = self._first_row + rows.num_rows
        return Shard(self._name, table, first_row, typed=False, notes=tuple(notes))

    def texts(self, block: bytes) -> pa.Table:
        """Reads a block without interpreting any cell."""
        return self._parse(block, self._names, [""])

    def _with_leading_zeros(self, block: bytes, rows: pa.Table) -> pa.Table:
        """Keeps as text the features whose first cell such as `01234` lies below the sample."""
        whole = [field.name for field in rows.schema if pa.types.is_integer(field.type)]
        names = [name for name in whole if role_of(name) in (None, "observation", "next_observation")]
        if not (names and _has_padded_cell(block, self._layout.delimiter)):
            return rows
        again = self._parse(block, {*self._texts, *names})
        for name in names:
            if pc.any(pc.match_substring_regex(again[name], r"^\s*0\d")).as_py():
                rows = rows.set_column(self._names.index(name), name, again[name])
        return rows

    def _with_codes(self, block: bytes, rows: pa.Table) -> pa.Table:
        """Keeps `NA` as a word in columns of codes in capitals, such as `EU`. Elsewhere it is a blank."""
        texts = [field.name for field in rows.schema if cells.is_text(field.type)]
        for name in texts:
            if role_of(name) != "action" and pc.all(pc.match_substring_regex(rows[name], _CODE)).as_py():
                self._codes.add(name)
        if (gappy := [name for name in self._codes if rows[name].null_count]) and b"NA" in block:
            again = self._parse(block, texts, [blank for blank in _BLANKS if blank != "NA"])
            for name in gappy:
                rows = rows.set_column(self._names.index(name), name, again[name])
        return rows

    def _convert(self, name: str, column: pa.Array, notes: list[str]) -> pa.Array:
        """Respells a text column's numbers, or cuts it into fields if its first cell in the file is a dict."""
        self._check_quotes(column)
        if name not in self._templates:
            if not len(filled := column.drop_null()):
                return pa.nulls(len(column))
            self._templates[name] = Template.of(filled[0].as_py())
        if template := self._templates[name]:
            return template.split(column)
        return self._numerals.respell(name, column, notes.append)

    def _check_quotes(self, column: pa.Array) -> None:
        """Refuses a cell that has swallowed rows. One that holds a whole list or dict has not."""
        row = rf"[\r\n]([^\r\n]*\x{ord(self._layout.delimiter):02x}){{{min(len(self._names) - 1, 100)}}}"
        if (swallowed := pc.match_substring_regex(column, row)).true_count:
            swallowed = pc.and_not(swallowed, pc.match_substring_regex(column, r"(?s)^\s*(\w*\(|[\[{]).*[\])}]\s*$"))
        if swallowed.true_count:
            raise cells.CellError(
                (cells.numbers(swallowed) == 1).argmax(),
                "opens a quotation that takes in the rows below. Close or remove the quotation mark",
            )

    def _without_spaces(self, block: bytes) -> bytes:
        """Mends what Arrow trips over: empty rows of the wrong length, and spaces before an opening quote."""
        delimiter = self._layout.delimiter.encode()
        before = rb"(?<![^\r\n%b])" % re.escape(delimiter)
        if delimiter + b' "' in block:
            block = re.sub(before + rb' *((?:"[^"]*")+)', rb"\1", block)
        empty_row = rb"(?<![^\r\n])[ \t%b]+(?![^\r\n])" % re.escape(delimiter)
        return re.sub(empty_row, delimiter * (len(self._names) - 1), block)

    def _parse(self, block: bytes, texts: Collection[str], blanks: list[str] = _BLANKS) -> pa.Table:
        ragged: list[pyarrow.csv.InvalidRow] = []

        def record(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "error"

        def parse(diagnose: bool) -> pa.Table:
            size = len(block) + 1 if diagnose else _THREAD_BYTES  # No row may be longer.
            return pyarrow.csv.read_csv(
                reader(block),
                pyarrow.csv.ReadOptions(column_names=self._names, block_size=size, use_threads=not diagnose),
                pyarrow.csv.ParseOptions(
                    delimiter=self._layout.delimiter,
                    newlines_in_values=b'"' in block,
                    ignore_empty_lines=False,  # They are dropped later, so that row numbers stay true.
                    invalid_row_handler=record if diagnose else None,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(texts, pa.string()),
                    decimal_point=self._numerals.mark or ".",
                    null_values=blanks,
                    strings_can_be_null=True,
                ),
            )

        try:
            return parse(diagnose=False)
        except pa.ArrowInvalid:
            block = self._without_spaces(block)
        try:
            return parse(diagnose=True)  # Only a single thread knows the number of a row.
        except pa.ArrowInvalid:
            if not ragged:
                raise
        row = ragged[0]
        long = row.actual_columns > len(self._names)
        raise InputError(
            f"The header of {self._name} names {len(self._layout.names)} columns, but row "
            f"{self._first_row + row.number - 1} has {count(row.actual_columns, 'cell')}: {row.text[:60]!r}. "
            + (f"Put cells that hold {self._layout.delimiter!r} in quotes, or correct" if long else "Correct or remove")
            + " that row."
        )
