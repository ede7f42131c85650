"""What the reader of a format is given: one file's content, with any compression taken off."""

from __future__ import annotations

import bz2
import codecs
import contextlib
import dataclasses
import functools
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import lz4.frame
import pyarrow as pa

from acme_ext.data import limits
from acme_ext.errors import InputError

HEAD_BYTES = 1 << 20
"""How much of a file is looked at to learn its format and layout."""

DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
"""What unpacking raises on a damaged file."""

_WORD = re.compile(rb"[A-Za-z\x80-\xff][\x40-\xff]*")

_CODECS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
    b"\x04\x22\x4d\x18": lz4.frame.open,
}


@dataclasses.dataclass(frozen=True)
class File:
    """A file on disk, or a member of a zip archive.

    Attributes:
      path: Where it, or its archive, is.
      member: Its name in the archive.
      sheet: The sheet to read, if it is a workbook.
      given_encoding: That of its text, if the user names one.
      content: What it holds, if that is not on disk.
    """

    path: Path
    member: str | None = None
    sheet: str | None = None
    given_encoding: str | None = None
    content: bytes | None = None

    @property
    def name(self) -> str:
        """What messages call it."""
        return str(self.path) if self.member is None else f"{self.path}/{self.member}"

    @property
    def size(self) -> int:
        """The bytes that it, or its archive, takes on disk."""
        return self.path.stat().st_size

    @functools.cached_property
    def head(self) -> bytes:
        """The first `HEAD_BYTES` of the content."""
        with self.open() as stream:
            return stream.read(HEAD_BYTES)

    @functools.cached_property
    def encoding(self) -> str:
        """That of its text. Unless it is given, chardet judges the first piece that is not plain ASCII."""
        name = self.given_encoding or self._detect_encoding()
        return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name

    def _detect_encoding(self) -> str:
        import chardet

        with self.open() as stream:
            piece = next(filter(needs_decoding, iter(functools.partial(stream.read, HEAD_BYTES), b"")), b"")
        # chardet goes by the frequencies of letters, which a table's numbers and repeated cells would swamp.
        sample = piece if b"\0" in piece[:4] else b" ".join(dict.fromkeys(_WORD.findall(piece)))
        era = chardet.EncodingEra.MODERN_WEB
        found = chardet.detect(sample, encoding_era=era, max_bytes=HEAD_BYTES, prefer_superset=True)
        return found["encoding"] or "utf-8"

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether the content is just what lies at `path`, so that a library may open that itself."""
        with self.open() as stream:
            return stream.seekable()

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Opens the content, to be read from start to end. Damage and too great an expansion raise `InputError`."""
        if self.content is not None:
            yield io.BytesIO(self.content)
            return
        with contextlib.ExitStack() as stack:
            with unpacking(self.name):
                stream: Any = stack.enter_context(self.path.open("rb"))
                disk = stream
                if self.member is not None:
                    stream = stack.enter_context(stack.enter_context(zipfile.ZipFile(disk)).open(self.member))
                start = stream.peek(8)
                offset = disk.tell()
                if codec := next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None):
                    stream = stack.enter_context(codec(stream))
            yield disk if stream is disk else io.BufferedReader(_Metered(self.name, stream, disk, offset), HEAD_BYTES)

    def read(self) -> bytes:
        """Returns the whole content."""
        with self.open() as stream:
            return stream.read()

    def open_seekable(self) -> IO[bytes]:
        """Opens the content for random access, which holds a compressed file's in memory."""
        return self.path.open("rb") if self.is_plain else io.BytesIO(self.read())


def needs_decoding(piece: bytes) -> bool:
    """Returns whether bytes are anything but ASCII text. UTF-16 and UTF-32 show by a NUL in the first character."""
    return not piece.isascii() or b"\0" in piece[:4]


@contextlib.contextmanager
def unpacking(name: str) -> Iterator[None]:
    """Explains a failure to open or unpack a file."""
    try:
        yield
    except InputError:
        raise
    except DAMAGE as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"Cannot open {name}: {error.strerror}.") from None
        raise InputError(f"{name} cannot be unpacked: {error}. Copy or export it again.") from None


class _Metered(io.RawIOBase):
    """Holds what comes out of a decompressor against what has gone into it from the disk."""

    def __init__(self, name: str, stream: IO[bytes], disk: IO[bytes], offset: int) -> None:
        self._name = name
        self._stream = stream
        self._disk = disk
        self._offset = offset
        self._count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with unpacking(self._name):
            content = self._stream.read(min(len(buffer), HEAD_BYTES))
        buffer[: len(content)] = content
        self._count += len(content)
        limits.check_unpacked(self._name, self._disk.tell() - self._offset, self._count)
        return len(content)

    def readall(self) -> bytes:
        return b"".join(iter(functools.partial(self.read, HEAD_BYTES), b""))
