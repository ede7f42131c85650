"""Checks the global heaps in which an HDF5 file keeps text and other values of varying length.

A heap is a chain of objects, each of which states its size. The HDF5 library follows that chain on trust, and loops
for ever, beyond the reach of Ctrl-C, where a damaged size leads it to an object that takes no room.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import IO

_SIGNATURE = b"GCOL\1\0\0\0"
_HEADER = 16  # Of a heap and of an object alike: 8 bytes, then a size that is padded to 8 more.
_BLOCK = 1 << 22


def check(stream: IO[bytes], size_bytes: int) -> None:
    """Raises `ValueError` unless each heap's objects fit in it. `size_bytes` is the width of a size in this file."""
    file_size, checked = stream.seek(0, io.SEEK_END), 0

    def header(position: int) -> tuple[bool, int]:
        stream.seek(position)
        content = stream.read(_HEADER)
        return content[:2] == b"\0\0", int.from_bytes(content[8 : 8 + size_bytes], "little")

    for start in _signatures(stream, file_size):
        position, end = start + _HEADER, start + header(start)[1]
        if end > file_size:  # The library refuses this one itself, if it is a heap at all.
            continue
        while position + _HEADER <= end:
            is_free, size = header(position)
            step = size if is_free else _HEADER + -(-size // 8) * 8
            position, checked = position + step, checked + step
            if step < _HEADER or position > end or checked > file_size:
                raise ValueError(f"the heap at byte {start:,} is damaged")


def _signatures(stream: IO[bytes], file_size: int) -> Iterator[int]:
    for offset in range(0, file_size, _BLOCK):
        stream.seek(offset)
        block, found = stream.read(_BLOCK + len(_SIGNATURE) - 1), -1
        while (found := block.find(_SIGNATURE, found + 1)) >= 0:
            yield offset + found
