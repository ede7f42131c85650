"""Parquet."""

from __future__ import annotations

import pyarrow.parquet as pq

from acme_ext.data.formats.shard import Shard, reader


def matches(content: bytes) -> bool:
    """Returns whether the content starts like Parquet."""
    return content.startswith(b"PAR1")


def read(name: str, content: bytes) -> Shard:
    """Reads a Parquet file."""
    return Shard(name, pq.ParquetFile(reader(content)).read())
