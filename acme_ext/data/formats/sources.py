"""Finds the files of a log, and reads them one after another."""

from __future__ import annotations

import collections
import dataclasses
import functools
import glob
import os
import pathlib
import re
import urllib.parse
import zipfile
from collections.abc import Generator, Iterable, Iterator, Sequence

import pyarrow as pa

from acme_ext.data import limits
from acme_ext.data.formats import lakehouse, npz, registry, tail_rewards, workbook
from acme_ext.data.formats.common import totals
from acme_ext.data.formats.common.file import File, unpacking
from acme_ext.data.formats.common.shard import Shard
from acme_ext.data.formats.hdf5 import minari
from acme_ext.data.formats.rllib import sample_batches
from acme_ext.data.notes import Notes, count, listing
from acme_ext.data.tables import cells
from acme_ext.data.tables.table import check_distinct
from acme_ext.errors import InputError

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_NOT_DATA = re.compile(r"(^|/)([._]|(readme|licen[cs]e|notice)[^/]*$)|\.md$", re.IGNORECASE)


def is_files(data: object) -> bool:
    """Returns whether a log is given as a path, or as a list of them."""
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


class Source:
    """Files, folders of shards or globs. Each loop over it is a pass through their rows.

    The first pass goes on from what `peek` has read, and it alone adds to the notes.

    Args:
      paths: One path, or several in the order in which to read them. A folder's files go by their names.
      sheet: The sheet to read in each workbook, by its name or its number from 1.
      encoding: That of each text file, if it is known.

    Attributes:
      location: What messages call the log.
      notes: What has been decided about it.
    """

    def __init__(self, paths: Paths, sheet: str | None = None, encoding: str | None = None) -> None:
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        self._locations = [minari.in_store(os.fspath(path)) for path in listed]
        self._open = functools.partial(File, sheet=sheet, given_encoding=encoding)
        self.location = self._locations[0] if len(listed) == 1 else listing(self._locations, 3)
        self.notes = Notes()
        self._first_pass = self._read(self.notes)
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
            yield from self._read(Notes())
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

    def _read(self, notes: Notes) -> Generator[Shard, None, None]:
        if not all(self._locations):
            raise InputError("The path of the log is empty. Give a log file, a folder of shards or a glob.")
        empty: list[str] = []
        said: set[str] = set()
        total = 0
        for location, name, shards in self._by_file(notes):
            before = total
            for shard in map(tail_rewards.as_cut_steps, map(totals.without_totals, shards)):
                _pass_on(shard, notes, said)
                if shard.rows.num_rows:
                    total += shard.rows.num_rows
                    _check_schema(shard)
                    yield _with_partitions(shard, location)
                    pa.default_memory_pool().release_unused()  # Left alone, it keeps several times what is in use.
            if total == before:
                empty.append(name)
        pa.default_memory_pool().release_unused()
        if not total:
            raise InputError(f"The log {self.location} is empty. It needs at least one row, for one step.")
        if empty:
            notes.warn(f"Skipped {count(len(empty), 'file')} with no rows: {listing(empty, 3)}.")

    def _by_file(self, notes: Notes) -> Iterator[tuple[str, str, Iterable[Shard]]]:
        """Yields the given path, the name and the shards of each file, and of each folder with a format of its own."""
        locations = {path: location for location in self._locations for path in _find(location, notes)}
        lakehouse.refuse_parts(
            path for path in locations if len(locations) > 1 or path != pathlib.Path(locations[path])
        )
        for path in sample_batches.without_repeats(list(locations), _shards_of, notes):
            if path.is_dir() and (whole := registry.folder_format(path)):
                yield locations[path], str(path), whole.read(path)
                continue
            for file in _unpack(self._open(path), notes):
                yield locations[path], file.name, _shards_of(file)


def _pass_on(shard: Shard, notes: Notes, said: set[str]) -> None:
    """Adds to the notes what a shard's reader had to say, unless that has been said."""
    for note in (*shard.notes, *shard.warnings):
        if note not in said:
            said.add(note)
            (notes.warn if note in shard.warnings else notes.add)(note)
    for problem in shard.problems:
        if problem.kind not in said:
            said.add(problem.kind)
            notes.record(problem)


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
    lakehouse.refuse_archive(file.name, names)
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
