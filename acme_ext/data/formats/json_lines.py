"""JSON Lines: one object a step."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.json

from acme_ext.data.formats.file import HEAD_BYTES, File
from acme_ext.data.formats.shard import Shard, reader
from acme_ext.data.formats.text import as_utf8
from acme_ext.errors import InputError

_START = re.compile(rb"\s*((#|//|```).*\n\s*)*(\[\s*)?\{")
_BLOCK_BYTES = 1 << 26  # No line may be longer than a block.


def matches(file: File) -> bool:
    """Returns whether the content starts like JSON, perhaps below a comment, which `read` then points out."""
    return bool(_START.match(as_utf8(file.head)))


def read(file: File) -> Iterator[Shard]:
    """Reads a JSON Lines file."""
    name, content = file.name, as_utf8(file.read())
    if content[:HEAD_BYTES].lstrip().startswith(b"["):
        raise InputError(f"{name} is one JSON array. Save it as JSON Lines, with one object a line.")
    try:
        rows = pyarrow.json.read_json(reader(content), pyarrow.json.ReadOptions(block_size=_BLOCK_BYTES))
    except pa.ArrowInvalid:
        _find_broken_line(name, content)
        raise
    yield Shard(name, rows, typed=False)


def _find_broken_line(name: str, content: bytes) -> None:
    """Names the first line that is not JSON. Arrow counts rows from the start of a block, not of the file."""
    for number, line in enumerate(content.splitlines(), start=1):
        try:
            json.loads(line.strip() or b"{}")
        except (ValueError, RecursionError):
            raise InputError(f"Line {number} of {name} is not a whole JSON object. Correct or remove it.") from None
