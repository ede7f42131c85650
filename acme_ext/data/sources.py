"""Finds the files of a log, unpacks them, and joins them into one table."""

from __future__ import annotations

import bz2
import dataclasses
import functools
import glob
import gzip
import io
import lzma
import pathlib
import re
import urllib.parse
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from acme_ext.data import cells, formats
from acme_ext.data.formats import npz
from acme_ext.data.formats.shard import Shard
from acme_ext.data.notes import Notes, count, listing
from acme_ext.data.table import Table, check_distinct
from acme_ext.errors import InputError

_CODECS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ\0": lzma.decompress,
    b"\x28\xb5\x2f\xfd": lambda content: pa.CompressedInputStream(pa.BufferReader(content), "zstd").read(),
    b"\x04\x22\x4d\x18": lambda content: pa.CompressedInputStream(pa.BufferReader(content), "lz4").read(),
}
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_NOT_DATA = re.compile(r"(^|/)([._]|(readme|licen[cs]e|notice)[^/]*$)|\.md$", re.IGNORECASE)


def read_shards(location: str, notes: Notes) -> list[Shard]:
    """Reads a file, a folder of shards or a glob, in the natural order of their names."""
    shards, empty = [], []
    for path in _find(location, notes):
        for name, content in _unpack(path, notes):
            shard = formats.read_shard(name, content) if content and not content.isspace() else None
            if shard is None or not shard.rows.num_rows:
                empty.append(name)
            else:
                check_distinct(shard.rows.column_names, name)
                shards.append(_with_partitions(shard, location))
    if not shards:
        raise InputError(f"The log {location} is empty. It needs at least one row, for one step.")
    if empty:
        notes.warn(f"Skipped {count(len(empty), 'file')} with no rows: {listing(empty, 3)}.")
    for note in dict.fromkeys(note for shard in shards for note in shard.notes):
        notes.add(note)
    return shards


def _find(location: str, notes: Notes) -> list[pathlib.Path]:
    path = pathlib.Path(location).expanduser()
    try:
        if path.is_dir():
            names = [file.relative_to(path).as_posix() for file in path.rglob("*") if not file.is_dir()]
            return [path / name for name in _shard_names(names, notes)]
        if path.exists():
            return [path]
        matches = sorted(glob.glob(str(path), recursive=True), key=_natural)
    except OSError as error:
        raise InputError(f"Cannot open {location}: {error.strerror}.") from None
    if not matches:
        raise InputError(f"No file matches {location}. Give a log file, a folder of shards or a glob.")
    return list(dict.fromkeys(file for match in matches for file in _find(match, notes)))


def _shard_names(names: Sequence[str], notes: Notes) -> list[str]:
    if skipped := sorted(filter(_NOT_DATA.search, names)):
        notes.add(f"Skipped files that are hidden or are not data: {listing(skipped, 5)}.")
    return sorted(set(names) - set(skipped), key=_natural)


def _natural(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def _unpack(path: pathlib.Path, notes: Notes) -> Iterator[tuple[str, bytes]]:
    """Yields the name and plain content of a file, or of each member of a zip archive."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from None
    try:
        if not content.startswith(b"PK\3\4") or npz.matches(content):
            yield str(path), _decompress(content)
            return
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = [member.filename for member in archive.infolist() if not member.is_dir()]
            if "[Content_Types].xml" in names or "mimetype" in names:
                raise InputError(f"{path} is a spreadsheet or document. Save it as CSV.")
            for name in _shard_names(names, notes):
                yield f"{path}/{name}", _decompress(archive.read(name))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} cannot be unpacked: {error}. Copy or export it again.") from None


def _decompress(content: bytes) -> bytes:
    return next((codec(content) for magic, codec in _CODECS.items() if content.startswith(magic)), content)


def _with_partitions(shard: Shard, location: str) -> Shard:
    """Adds the columns that a partitioned log keeps only in the names of its folders, such as `episode=7/`."""
    rows = shard.rows
    for folder in pathlib.PurePath(shard.name).parent.parts:
        name, _, value = map(urllib.parse.unquote, folder.partition("="))
        if value and name not in rows.column_names and folder not in pathlib.PurePath(location).parts:
            rows = rows.append_column(name, cells.repeat(value, rows.num_rows))
    return dataclasses.replace(shard, rows=rows)


def join(shards: Sequence[Shard], notes: Notes) -> Table:
    """Lays shards end to end and drops empty rows, remembering where each row came from."""
    first = shards[0]
    for shard in shards:
        if differing := set(shard.rows.column_names) ^ set(first.rows.column_names):
            raise InputError(
                f"Only one of {first.name} and {shard.name} has {listing(sorted(differing))}. Shards need the same "
                "columns. To leave files out, give a glob such as 'logs/*.csv'."
            )
    columns = {name: _concatenate(name, shards) for name in first.rows.column_names}
    starts = np.cumsum([0, *(shard.rows.num_rows for shard in shards)])
    origins = [(shard.name, shard.first_row) for shard in shards]
    kept: Sequence[int] | np.ndarray = range(starts[-1])
    if columns and all(column.null_count for column in columns.values()):
        filled = functools.reduce(pc.or_, (column.is_valid() for column in columns.values()))
        kept = np.flatnonzero(cells.numbers(filled))
        if len(kept) < starts[-1]:
            columns = {name: column.filter(filled) for name, column in columns.items()}
            notes.add(f"Skipped {count(starts[-1] - len(kept), 'empty row')}.")

    def locate(row: int) -> str:
        index = np.searchsorted(starts, kept[row], side="right") - 1
        name, first_row = origins[index]
        return f"row {kept[row] - starts[index] + first_row} of {name}"

    return Table(columns, len(kept), locate, typed=all(shard.typed for shard in shards))


def _concatenate(name: str, shards: Sequence[Shard]) -> pa.ChunkedArray:
    """Joins one column, as text where the shards' types have nothing else in common."""
    parts = [shard.rows.select([name]) for shard in shards]
    try:
        return pa.concat_tables(parts, promote_options="permissive")[name]
    except pa.ArrowException:
        pass
    try:
        return pa.concat_tables([part.cast(pa.schema({name: pa.large_string()})) for part in parts])[name]
    except pa.ArrowException:
        other = next(shard for shard in shards if shard.rows[name].type != parts[0][name].type)
        raise InputError(
            f"Column {name!r} holds {parts[0][name].type} in {shards[0].name}, but {other.rows[name].type} "
            f"in {other.name}. Write every shard with the same types."
        ) from None
