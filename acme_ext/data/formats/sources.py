"""Finds the files of a log, and reads them one after another."""

from __future__ import annotations

import collections
import dataclasses
import glob
import pathlib
import re
import urllib.parse
import zipfile
from collections.abc import Generator, Iterable, Iterator

import pyarrow as pa

from acme_ext.data import limits
from acme_ext.data.formats import npz, registry, workbook
from acme_ext.data.formats.common import totals
from acme_ext.data.formats.common.file import File, unpacking
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.rllib import sample_batches
from acme_ext.data.notes import Notes, count, listing
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import check_distinct
from acme_ext.errors import InputError

_NOT_DATA = re.compile(r"(^|/)([._]|(readme|licen[cs]e|notice)[^/]*$)|\.md$", re.IGNORECASE)


class Source:
    """A file, a folder of shards or a glob. Each loop over it is a pass through its rows, in the order of the names.

    The first pass goes on from what `peek` has read, and it alone adds to the notes.

    Attributes:
      location: The path or the glob.
      sheet: The sheet to read in each workbook, by its name or its number from 1.
      notes: What has been decided about this log.
    """

    def __init__(self, location: str, sheet: str | None = None) -> None:
        self.location, self.sheet, self.notes = location, sheet, Notes()
        self._first_pass = _read_shards(location, sheet, self.notes)
        self._ahead: collections.deque[Shard] = collections.deque()
        self._has_begun = False

    def peek(self) -> Iterator[Shard]:
        """Yields the shards from the start, and keeps them for the first pass, which must not have begun."""
        yield from self._ahead
        for shard in self._first_pass:
            self._ahead.append(shard)
            yield shard

    def __iter__(self) -> Iterator[Shard]:
        if self._has_begun:
            yield from _read_shards(self.location, self.sheet, Notes())
            return
        self._has_begun = True
        while self._ahead:
            yield self._ahead.popleft()
            pa.default_memory_pool().release_unused()
        yield from self._first_pass

    def close(self) -> None:
        """Lets go of what the first pass still holds. Later passes open the files anew."""
        self._has_begun = True
        self._ahead.clear()
        self._first_pass.close()


def _read_shards(location: str, sheet: str | None, notes: Notes) -> Generator[Shard, None, None]:
    if not location:
        raise InputError("The path of the log is empty. Give a log file, a folder of shards or a glob.")
    empty, said, total = [], set(), 0
    for name, shards in _shards_by_file(location, sheet, notes):
        before = total
        for shard in map(totals.without_totals, shards):
            for note in [note for note in (*shard.notes, *shard.warnings) if note not in said]:
                said.add(note)
                (notes.warn if note in shard.warnings else notes.add)(note)
            for problem in [problem for problem in shard.problems if problem.kind not in said]:
                said.add(problem.kind)
                notes.record(problem)
            if shard.rows.num_rows:
                total += shard.rows.num_rows
                _check_schema(shard)
                yield _with_partitions(shard, location)
                pa.default_memory_pool().release_unused()  # Left alone, it keeps several times what is in use.
        if total == before:
            empty.append(name)
    pa.default_memory_pool().release_unused()
    if not total:
        raise InputError(f"The log {location} is empty. It needs at least one row, for one step.")
    if empty:
        notes.warn(f"Skipped {count(len(empty), 'file')} with no rows: {listing(empty, 3)}.")


def _shards_by_file(location: str, sheet: str | None, notes: Notes) -> Iterator[tuple[str, Iterable[Shard]]]:
    """Yields the name and the shards of each file, and of each folder that has a format of its own."""
    for path in sample_batches.without_repeats(_find(location, notes), _shards_of, notes):
        if path.is_dir() and (whole := registry.folder_format(path)):
            yield str(path), whole.read(path)
            continue
        for file in _unpack(File(path, sheet=sheet), notes):
            yield file.name, _shards_of(file)


def _shards_of(file: File) -> Iterable[Shard]:
    return registry.file_format(file).read(file) if file.head.strip() else ()


def _find(location: str, notes: Notes) -> list[pathlib.Path]:
    path = pathlib.Path(location).expanduser()
    try:
        if path.is_dir() and not registry.folder_format(path):
            return [path / name for name in _shard_names([x.relative_to(path).as_posix() for x in _walk(path)], notes)]
        if path.exists():
            return [path]
        matches = sorted(glob.glob(str(path), recursive=True), key=_natural)
    except OSError as error:
        raise InputError(f"Cannot open {location}: {error.strerror}.") from None
    if not matches:
        raise InputError(f"No file matches {location}. Give a log file, a folder of shards or a glob.")
    return list(dict.fromkeys(file for match in matches for file in _find(match, notes)))


def _walk(folder: pathlib.Path) -> Iterator[pathlib.Path]:
    for path in folder.iterdir():
        if not path.is_dir() or registry.folder_format(path):
            yield path
        elif not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve())):  # It would never end.
            yield from _walk(path)


def _shard_names(names: list[str], notes: Notes) -> list[str]:
    if skipped := sorted(filter(_NOT_DATA.search, names)):
        notes.add(f"Skipped files that are hidden or are not data: {listing(skipped, 5)}.")
    return sorted(set(names) - set(skipped), key=_natural)


def _natural(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def _unpack(file: File, notes: Notes) -> Iterator[File]:
    """Yields a file, or each member of a zip archive."""
    if not file.path.is_file():
        raise InputError(
            f"{file.name} is not a regular file. Save the log to one, since it may be read more than once."
        )
    if not (file.head.startswith(b"PK\3\4") and file.is_plain) or npz.matches(file) or workbook.matches(file):
        yield file
        return
    with unpacking(file.name), zipfile.ZipFile(file.path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
    yield from (dataclasses.replace(file, member=name) for name in _shard_names(names, notes))


def _check_schema(shard: Shard) -> None:
    limits.check_columns(shard.name, shard.rows.num_columns)
    check_distinct(shard.rows.column_names, shard.name)
    kinds: list[pa.DataType] = shard.rows.schema.types
    depth = 0
    while kinds := [kind.field(index).type for kind in kinds for index in range(kind.num_fields)]:
        limits.check_nesting(shard.name, depth := depth + 1)
        limits.check_columns(shard.name, len(kinds))


def _with_partitions(shard: Shard, location: str) -> Shard:
    """Adds the columns that a partitioned log keeps only in the names of its folders, such as `episode=7/`."""
    rows = shard.rows
    for folder in pathlib.PurePath(shard.name).parent.parts:
        name, _, value = map(urllib.parse.unquote, folder.partition("="))
        if value and name not in rows.column_names and folder not in pathlib.PurePath(location).parts:
            rows = rows.append_column(name, cells.repeat(value, rows.num_rows))
    return dataclasses.replace(shard, rows=rows)
