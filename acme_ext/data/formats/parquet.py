"""Parquet."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.parquet as pq

from acme_ext.data.formats.shard import Shard


def matches(content: bytes) -> bool:
    """Returns whether the content starts like Parquet."""
    return content.startswith(b"PAR1")


def read(name: str, content: bytes) -> Shard:
    """Reads a Parquet file."""
    return Shard(name, pq.ParquetFile(pa.BufferReader(content)).read())
