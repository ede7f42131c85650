"""What the reader of a format returns."""

from __future__ import annotations

import dataclasses

import pyarrow as pa


@dataclasses.dataclass(frozen=True)
class Shard:
    """The rows of one file.

    Attributes:
      name: The file's name, for messages.
      rows: One row a step.
      first_row: The number by which the user knows the first of them: in a CSV file, the one after the header's.
      typed: Whether the format tells integers from floats.
      notes: What the reader decided.
    """

    name: str
    rows: pa.Table
    first_row: int = 1
    typed: bool = True
    notes: tuple[str, ...] = ()


def reader(content: bytes | memoryview) -> pa.BufferReader:
    """Returns a copy for Arrow to read. Its threads may let go of Python's own memory too late, and abort the exit."""
    buffer = pa.allocate_buffer(len(content))
    pa.FixedSizeBufferWriter(buffer).write(content)
    return pa.BufferReader(buffer)
