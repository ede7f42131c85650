"""JSON with one object a step: a line each, or all in one array."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from acme_ext.data import limits
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.common.shard import Shard, reader
from acme_ext.data.formats.text import decoding, json_records
from acme_ext.data.tables import cells
from acme_ext.errors import InputError

_START = re.compile(rb"\s*((#|//|```).*\n\s*)*(\[\s*)?\{")
_SPREAD_OUT = re.compile(rb"\s*(\[|\{[ \t]*[\r\n])")
_ODD_LINE = re.compile(rb"\n[^{]")
_LONE_RETURN = re.compile(rb"\r[^\n]")
_ESCAPE = re.compile(rb"\\.")
_STRING = re.compile(rb'"[^"\n]*"')
_KEY = re.compile(rb'"([^"]*)"\s*:')
_LONG_INTEGER = re.compile(rb":\s*-?\d{16,}\s*[,}]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"\n'))
_THREAD_BYTES = 1 << 21


def matches(file: File) -> bool:
    """Returns whether the content starts like JSON, perhaps below a comment, which `read` then points out."""
    return bool(_START.match(decoding.start(file)))


def read(file: File) -> Iterator[Shard]:
    """Reads JSON Lines, an array of objects or indented objects, a block at a time."""
    spread_out = _SPREAD_OUT.match(decoding.start(file))
    first_row = 1
    schema = pa.schema([])
    for block in json_records.as_lines(file) if spread_out else decoding.blocks(file):
        if not block.startswith(b"{") or _ODD_LINE.search(block) or (b"\r" in block and _LONE_RETURN.search(block)):
            block = _tidy(file.name, block, first_row)
        rows = _parse(file.name, block, first_row, schema)
        if first_row == 1 and _is_whole_frame(rows):
            raise InputError(
                f"{file.name} holds a whole table in one JSON object. Save it with one object a step, "
                "as to_json(orient='records', lines=True) does."
            )
        for name in set(schema.names) - set(rows.column_names):
            rows = rows.append_column(name, pa.nulls(rows.num_rows, schema.field(name).type))
        if schema := rows.schema:
            yield Shard(file.name, rows, first_row, typed=False, notes=tuple(decoding.notes(file, block)))
        first_row += max(rows.num_rows, 0 if schema else block.count(b"\n"))


def _is_whole_frame(rows: pa.Table) -> bool:
    """Returns whether the only record is one of pandas' other layouts: by column, by index, `split` or `table`."""
    nested = all(pa.types.is_struct(kind) for kind in rows.schema.types) and rows.num_columns > 1
    return rows.num_rows == 1 and (nested or set(rows.column_names) - {"index", "columns", "schema"} == {"data"})


def _tidy(name: str, block: bytes, first_row: int) -> bytes:
    """Starts every line with an object, since Arrow skips blank lines uncounted and may crash on other values."""
    lines = [line.removeprefix(b"\xef\xbb\xbf").strip() or b"{}" for line in block.splitlines()]
    for number, line in enumerate(lines, first_row):
        if not line.startswith(b"{"):
            raise _broken(name, number)
    return b"\n".join(lines) + b"\n"


def _parse(name: str, block: bytes, first_row: int, schema: pa.Schema) -> pa.Table:
    """Takes the quickest way that is right: the types of the block before, then Arrow's guess, then Python."""
    shallow = _depth(block) <= limits.DEEPEST_NESTING + 1  # Arrow recurses without a bound.
    rows = _try_arrow(block, schema) if shallow and schema else None
    if rows is None:
        keys = len(set(_KEY.findall(block)))  # Arrow gives every row a cell for every key.
        limits.check_columns(name, keys)
        limits.check_declared(name, len(block) // 100, 8 * keys * block.count(b"\n"))
        rows = _try_arrow(block) if shallow else None
    if rows is None or (any(map(cells.is_rounded, rows.columns)) and _LONG_INTEGER.search(block)):
        records = [_record(name, line, number) for number, line in enumerate(block.splitlines(), first_row)]
        keys_in_order = dict.fromkeys(key for record in records for key in record)
        return pa.table({_printable(key): _column([x.get(key) for x in records]) for key in keys_in_order})
    return rows


def _try_arrow(block: bytes, schema: pa.Schema | None = None) -> pa.Table | None:
    parsing = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error" if schema else "infer")
    # Threads that guess different types for one column can crash Arrow, so it guesses from the block as a whole.
    reading = pyarrow.json.ReadOptions(bool(schema), _THREAD_BYTES if schema else len(block) + 1)
    try:
        rows = pyarrow.json.read_json(reader(block), reading, parsing)
        rows.validate()
    except pa.ArrowException:
        return None
    return rows


def _depth(block: bytes) -> int:
    """Returns how deep the brackets go outside strings. Broken lines never make it too small."""
    structure = (_ESCAPE.sub(b"", block) if b"\\" in block else block).translate(None, _NOT_STRUCTURE)
    marks = np.frombuffer(_STRING.sub(b"", structure.replace(b'""', b"")).translate(None, b'"\n'), np.uint8)
    depths = np.cumsum(np.where((marks == ord("[")) | (marks == ord("{")), 1, -1))
    return int((depths - np.minimum(np.minimum.accumulate(depths), 0)).max(initial=0))


def _record(name: str, line: bytes, number: int) -> dict[str, Any]:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            raise InputError(f"Line {number} of {name} uses a key twice. Give each value its own key.")
        return record

    if line.count(b"[") + line.count(b"{") > limits.DEEPEST_NESTING:
        limits.check_nesting(f"Line {number} of {name}", _depth(line) - 1)
    try:
        return json.loads(line.decode().rstrip(", \t"), object_pairs_hook=distinct)
    except InputError:
        raise
    except ValueError:
        raise _broken(name, number) from None


def _column(values: list[Any]) -> pa.ChunkedArray:
    """Returns values in one type, which is text if they have no other in common or a float would round them."""

    def convert(values: list[Any]) -> Any:
        return _try_arrow("".join(f'{{"":{json.dumps(value)}}}\n' for value in values).encode())

    rows = convert(values)
    if rows is None or cells.is_rounded(rows[0]):
        rows = convert([x if x is None else _printable(x) if isinstance(x, str) else json.dumps(x) for x in values])
    return rows[0]


def _printable(string: str) -> str:
    return string.encode(errors="backslashreplace").decode()


def _broken(name: str, number: int) -> InputError:
    return InputError(f"Line {number} of {name} is not a whole JSON object. Correct or remove it.")
