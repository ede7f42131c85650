"""Parquet."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from acme_ext.data import limits
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.common.shard import SHARD_BYTES, Shard, reader
from acme_ext.data.formats.rllib import sample_batches

_PAGE_BUFFER = 1 << 18


def matches(file: File) -> bool:
    """Returns whether the content starts like Parquet."""
    return file.head.startswith(b"PAR1")


def read(file: File) -> Iterator[Shard]:
    """Reads a Parquet file a few pages at a time, however large its row groups are."""
    with pq.ParquetFile(
        file.path if file.is_plain else reader(file.read()), buffer_size=_PAGE_BUFFER, pre_buffer=False
    ) as parquet:
        metadata = parquet.metadata
        first_row = 1
        limits.check_columns(file.name, metadata.num_columns)
        sizes = [_decoded_size(file, parquet, index) for index in range(metadata.num_row_groups)]
        limits.check_declared(file.name, file.size, sum(sizes))
        batch_size = max(1, SHARD_BYTES * metadata.num_rows // max(1, sum(sizes)))
        # One reader for all groups would keep every page that it has read.
        groups = (parquet.iter_batches(batch_size, [index]) for index in range(len(sizes)))
        for batch in itertools.chain.from_iterable(groups):
            shard = Shard(file.name, pa.Table.from_batches([batch]), first_row)
            sample_batches.refuse_episodes(shard)
            yield from sample_batches.from_table(shard) if sample_batches.has_columns(batch.schema.names) else [shard]
            first_row += batch.num_rows


def _decoded_size(file: File, parquet: pq.ParquetFile, index: int) -> int:
    """Counts 4 bytes a value of a row group, since a run of equal values is stored in next to nothing."""
    group = parquet.metadata.row_group(index)
    size = max(group.total_byte_size, 4 * group.num_rows * group.num_columns)
    limits.check_declared(file.name, file.size, size)
    if not any(column.max_repetition_level for column in parquet.schema):
        return size
    # `group.column` aborts the process on damaged metadata. Reading a row meets that damage first, and raises.
    if next(parquet.iter_batches(1, [index], use_threads=False), None) is None:
        return size
    columns = range(min(group.num_columns, parquet.metadata.num_columns))
    return max(size, 4 * sum(group.column(column).num_values for column in columns))
