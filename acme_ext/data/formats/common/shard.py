"""What the reader of a format yields."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from acme_ext.data.notes import Problem

SHARD_BYTES = 1 << 22
"""About how much a reader holds before it yields, so that a file of any size can stream."""


@dataclasses.dataclass(frozen=True)
class Shard:
    """Consecutive rows of one file. An episode may go on in the next shard.

    Attributes:
      name: The file's name, for messages.
      rows: One row a step.
      first_row: The number by which the user knows the first of them: in a CSV file, the one after the header's.
      typed: Whether the format tells integers from floats.
      notes: What the reader decided.
      warnings: Decisions that may change the answer.
      problems: What is wrong with the file's rows.
      options: What the file itself settles of the `columns` and the actions. The user's options win.
      merged: The columns in which a workbook has one cell for several rows. Each of those rows has its value.
    """

    name: str
    rows: pa.Table
    first_row: int = 1
    typed: bool = True
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    merged: frozenset[str] = frozenset()

    def compacted(self) -> Shard:
        """Copies each batch of rows into one buffer. Arrow's allocator wastes half as much again on many small ones."""
        if "dictionary<" in str(self.rows.schema.types):  # A batch alone does not hold its categories.
            return self
        batches = [pa.ipc.read_record_batch(batch.serialize(), batch.schema) for batch in self.rows.to_batches()]
        return dataclasses.replace(self, rows=pa.Table.from_batches(batches, self.rows.schema))


def reader(content: bytes | memoryview) -> pa.BufferReader:
    """Returns a copy for Arrow to read. Its threads may let go of Python's own memory too late, and abort the exit."""
    buffer = pa.allocate_buffer(len(content))
    pa.FixedSizeBufferWriter(buffer).write(content)
    return pa.BufferReader(buffer)
