"""Arrow's own files, which are also called Feather or IPC, and its streams."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa

from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.common.shard import SHARD_BYTES, Shard, reader
from acme_ext.data.tables import cells

_FILE = b"ARROW1"
_STREAM = b"\xff\xff\xff\xff"


def matches(file: File) -> bool:
    """Returns whether the content starts like either."""
    return file.head.startswith((_FILE, _STREAM))


def read(file: File) -> Iterator[Shard]:
    """Reads a batch at a time, and yields a large one in pieces."""
    first_row = 1
    for batch in _batches(file):
        batch.validate(full=True)  # Arrow's own files are not checked as they are read.
        rows = cells.without_views(pa.Table.from_batches([batch]))
        stride = max(1, SHARD_BYTES * rows.num_rows // max(1, rows.nbytes))
        for start in range(0, rows.num_rows, stride):
            yield Shard(file.name, rows.slice(start, stride), first_row + start)
        first_row += rows.num_rows


def _batches(file: File) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(str(file.path)) if file.is_plain else reader(file.read()) as source:
        if file.head.startswith(_STREAM):
            yield from pa.ipc.open_stream(source)
        else:
            opened = pa.ipc.open_file(source)
            yield from map(opened.get_batch, range(opened.num_record_batches))
