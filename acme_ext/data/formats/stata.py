"""Stata's .dta files."""

from __future__ import annotations

import io
import re
import struct
import warnings
from collections.abc import Iterator

import pyarrow as pa

from acme_ext.data import limits
from acme_ext.data.formats.common.damage import explaining
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.notes import listing

_START = re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01")  # Before Stata 13: a release, a byte order and a 1.


def matches(file: File) -> bool:
    """Returns whether the content starts like a Stata file."""
    return bool(_START.match(file.head))


def read(file: File) -> Iterator[Shard]:
    """Reads a column as its labels if all its values have one. Its numbers are then in the column `code(NAME)`."""
    import pandas as pd

    limits.check_memory(file.name, file.size)
    content = file.read()
    with explaining(file.name, "Stata", struct.error, AssertionError), warnings.catch_warnings(action="ignore"):
        frame = pd.read_stata(io.BytesIO(content), convert_categoricals=False)
        labels = pd.read_stata(io.BytesIO(content)).select_dtypes("category")
        labelled = [name for name in labels if all(isinstance(label, str) for label in labels[name].cat.categories)]
        for name in labelled:
            frame[f"code({name})"] = frame[name]
            frame[name] = labels[name]
        rows = pa.Table.from_pandas(frame.mask(frame.eq("")), preserve_index=False)
    note = f"Read {listing(labelled)} as their labels. For the numbers, give --columns the column 'code(NAME)'."
    yield Shard(file.name, rows, notes=(note,) if labelled else ())
