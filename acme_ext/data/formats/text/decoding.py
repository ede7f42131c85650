"""Text in whichever encoding it was saved, a piece at a time."""

from __future__ import annotations

import codecs
import functools
import json
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from acme_ext.data import limits
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.common.shard import SHARD_BYTES


def _as_windows(error: Any) -> tuple[str, int]:
    """What is not UTF-8 comes from a spreadsheet. Unlike a guess by statistics, this never misreads valid text."""
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("windows", _as_windows)


def as_utf8(content: bytes) -> bytes:
    """Returns the start of a file as UTF-8 with no byte-order mark."""
    return b"".join(_recode([content], content))


def chunks(file: File) -> Iterator[bytes]:
    """Yields a file's text as `as_utf8` gives it, in pieces that end anywhere between two characters."""
    with file.open() as stream:
        yield from _recode(iter(functools.partial(stream.read, SHARD_BYTES), b""), file.head)


def end_of_lines(content: bytes, stop: int | None = None) -> int:
    """Returns where the last whole line before `stop` ends, or 0."""
    stop = len(content) if stop is None else stop
    feed = content.rfind(b"\n", 0, stop)
    return max(feed, content.rfind(b"\r", feed + 1, min(stop, len(content) - 1))) + 1  # A last CR may be half a CRLF.


def blocks(file: File, skip: int = 0, end_of_records: Callable[[bytes], int] = end_of_lines) -> Iterator[bytes]:
    """Yields a file's text as UTF-8, in blocks of whole records and of about `SHARD_BYTES`.

    Args:
      file: The file. Blank lines at its end are left out.
      skip: How many bytes of UTF-8 to leave out at its start.
      end_of_records: Says where the last whole record of some text ends, or 0.
    """
    parts: list[bytes] = []
    size, wanted = 0, SHARD_BYTES // 2
    for chunk in chunks(file):
        parts.append(chunk[skip:])
        size, skip = size + len(parts[-1]), max(0, skip - len(chunk))
        if size >= wanted:
            content = b"".join(parts)
            end = end_of_records(content)
            parts, size = [content[end:]], size - end
            limits.check_record(file.name, size)
            wanted = min(max(SHARD_BYTES // 2, 2 * size), limits.LONGEST_RECORD + 1)  # A long record is seldom copied.
            if end:
                yield composed(content[:end])
    if content := b"".join(parts).rstrip(b"\r\n \x1a"):
        yield composed(content + b"\n")


def composed(content: bytes) -> bytes:
    """Makes texts that look alike equal: accents are joined to their letters, and no-break spaces become spaces."""
    if content.isascii():
        return content
    return unicodedata.normalize("NFC", content.decode()).replace("\N{NO-BREAK SPACE}", " ").encode()


def _recode(pieces: Iterable[bytes], head: bytes) -> Iterator[bytes]:
    return map(str.encode, codecs.iterdecode(pieces, json.detect_encoding(head), "windows"))
