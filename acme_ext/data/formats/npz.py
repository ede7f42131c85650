"""NumPy's archive of arrays, as `np.savez` and `np.savez_compressed` write it."""

from __future__ import annotations

import contextlib
import functools
import math
import tokenize
import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from acme_ext.data import limits
from acme_ext.data.formats.common import arrays
from acme_ext.data.formats.common.arrays import Stored
from acme_ext.data.formats.common.damage import explaining
from acme_ext.data.formats.common.file import DAMAGE, File
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.notes import listing
from acme_ext.errors import InputError


def matches(file: File) -> bool:
    """Returns whether the content is a zip archive of nothing but arrays."""
    if not file.head.startswith(b"PK\3\4"):
        return False
    with file.open_seekable() as stream, contextlib.suppress(*DAMAGE), zipfile.ZipFile(stream) as archive:
        return all(member.endswith(".npy") for member in archive.namelist() if member)
    return False


def read(file: File) -> Iterator[Shard]:
    """Reads the arrays of numbers and text, in slices. One of Python objects is a pickle, and is never opened."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(explaining(file.name, "NPZ", SyntaxError, tokenize.TokenError))
        archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(file.open_seekable())))
        limits.check_columns(file.name, len(archive.infolist()))
        limits.check_declared(file.name, file.size, sum(member.file_size for member in archive.infolist()))
        found = {}
        skipped = []
        for member in archive.infolist():
            key = member.filename.removesuffix(".npy")
            if array := _open(file.name, stack.enter_context(archive.open(member)), member):
                found[key] = array
            else:
                skipped.append(key)
        if needed := list(filter(arrays.is_needed, skipped)):
            raise InputError(
                f"In {file.name}, {listing(needed)} holds Python objects or records, and nothing is ever unpickled. "
                "Save plain arrays with the episodes end to end, and the parts of a dict under names such as "
                "'observations/arm'."
            )
        notes = [f"Skipped arrays that hold neither numbers nor text: {listing(skipped)}."] if skipped else []
        yield from arrays.flat_shards(file.name, found, notes)


def _open(name: str, stream: IO[bytes], member: zipfile.ZipInfo) -> Stored | None:
    """Reads the header of an array, and returns it if it holds numbers or text."""
    is_first_version = np.lib.format.read_magic(stream) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, by_column, dtype = read_header(stream)
    if dtype.kind not in "biufSU" or not dtype.itemsize:
        return None
    offset = stream.tell()
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    size = math.prod(shape) * dtype.itemsize
    if offset + size != member.file_size or min(shape, default=0) < 0:
        raise ValueError(f"{member.filename!r} claims the shape {shape}, which is not what it holds")

    @functools.cache
    def whole() -> np.ndarray:
        limits.check_memory(name, size)
        return np.frombuffer(stream.read(size), dtype).reshape(shape, order="F")

    def rows(start: int, stop: int) -> np.ndarray:
        if by_column:  # No run of rows lies together.
            return whole()[start:stop]
        stream.seek(offset + start * row_bytes)
        return np.frombuffer(stream.read((stop - start) * row_bytes), dtype).reshape(stop - start, *shape[1:])

    return Stored(shape, dtype, rows)
