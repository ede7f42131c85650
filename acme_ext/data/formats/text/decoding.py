"""Text in whichever encoding it was saved, a piece at a time."""

from __future__ import annotations

import codecs
import functools
import itertools
import unicodedata
from collections.abc import Callable, Iterable, Iterator

from acme_ext.data import limits
from acme_ext.data.formats.common.file import File, needs_decoding
from acme_ext.data.formats.common.shard import SHARD_BYTES
from acme_ext.errors import InputError


def start(file: File) -> bytes:
    """Returns the head of a file as UTF-8 with no byte-order mark. It need not be text."""
    return file.head.decode(file.encoding if needs_decoding(file.head) else "ascii", "replace").encode()


def chunks(file: File) -> Iterator[bytes]:
    """Yields a file's text as UTF-8, in pieces that end anywhere between two characters."""
    with file.open() as stream:
        pieces = iter(functools.partial(stream.read, SHARD_BYTES), b"")
        for piece in pieces:
            if needs_decoding(piece):
                yield from _decoded(file, itertools.chain([piece], pieces))
            else:
                yield piece


def notes(file: File, block: bytes) -> list[str]:
    """Names the encoding that a block was in, unless it is ASCII or UTF-8."""
    if block.isascii() or file.encoding.startswith("utf-8"):
        return []
    return [f"Text was read as {file.encoding}. If its letters look wrong, name another with --encoding."]


def _decoded(file: File, pieces: Iterable[bytes]) -> Iterator[bytes]:
    try:
        yield from map(str.encode, codecs.iterdecode(pieces, file.encoding))
    except UnicodeError as error:
        raise InputError(
            f"{file.name} is not all in the encoding {file.encoding}: {error}. Give the right one with --encoding, "
            "or save the file as UTF-8."
        ) from None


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
    size = 0
    wanted = SHARD_BYTES // 2
    for chunk in chunks(file):
        parts.append(chunk[skip:])
        size = size + len(parts[-1])
        skip = max(0, skip - len(chunk))
        if size >= wanted:
            content = b"".join(parts)
            end = end_of_records(content)
            parts = [content[end:]]
            size = size - end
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
