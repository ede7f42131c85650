"""JSON objects that are not one to a line: in one array, or indented."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator

from acme_ext.data import limits
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.text import decoding
from acme_ext.errors import InputError

_BETWEEN = re.compile(r"[\s,\[\]]*")
_LONGEST_WORD = 16  # A fault this near the end may be just a `-Infinity` or an escape that goes on in the next chunk.


def as_lines(file: File) -> Iterator[bytes]:
    """Yields blocks of JSON Lines, with a line for each object."""
    decoder = json.JSONDecoder(parse_float=len, parse_int=len)  # It only has to find the ends.
    pending = ""
    number = 1
    depth = 0
    wanted = 0
    for chunk in itertools.chain(decoding.chunks(file), [None]):
        pending += (chunk or b"").decode()
        if chunk is not None and len(pending) < wanted:
            continue
        lines = []
        start = 0
        while between := _BETWEEN.match(pending, start):
            depth = depth + between[0].count("[") - between[0].count("]")
            start = between.end()
            if start == len(pending):
                break
            if pending[start] != "{" or depth not in (0, 1):
                raise _broken(file, number)
            try:
                end = decoder.raw_decode(pending, start)[1]
            except RecursionError:
                limits.check_nesting(file.name, limits.DEEPEST_NESTING + 1)
                raise
            except json.JSONDecodeError as error:
                cut = error.pos > len(pending) - _LONGEST_WORD or error.msg.startswith("Unterminated string")
                if chunk is None or not cut:
                    raise _broken(file, number) from None
                break
            lines.append(pending[start:end].replace("\n", " ").replace("\r", " ") + "\n")
            start = end
            number = number + 1
        pending = pending[start:]
        limits.check_record(file.name, len(pending))
        wanted = min(2 * len(pending), limits.LONGEST_RECORD + 1)
        if lines:
            yield decoding.composed("".join(lines).encode())
    if depth:
        raise InputError(f"The JSON array in {file.name} is not closed, so rows may be missing. Export it again.")


def _broken(file: File, number: int) -> InputError:
    return InputError(f"Record {number} of {file.name} is not a whole JSON object. Correct or remove it.")
