"""Tables whose folder holds the files of every version, and a log that says which are current. Delta is read."""

from __future__ import annotations

import urllib.parse
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import pyarrow as pa

from acme_ext.data.formats.common.damage import explaining
from acme_ext.data.formats.common.shard import Shard
from acme_ext.errors import InputError

_MARKS = {"Delta": "_delta_log/*", "Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie/*"}
_BATCH_ROWS = 2**15


def kind_of(folder: Path) -> str | None:
    """Returns the kind of table that a folder is, if it is one."""
    return next((kind for kind, mark in _MARKS.items() if any(folder.glob(mark))), None)


def matches_folder(folder: Path) -> bool:
    """Returns whether a folder is such a table."""
    return kind_of(folder) is not None


def refuse_parts(paths: Iterable[Path]) -> None:
    """Refuses files that a glob or a subfolder picked out of a table."""
    for folder in {folder for path in paths for folder in path.absolute().parents}:
        if kind := kind_of(folder):
            raise _stale(str(folder), kind, "Give that folder itself." if kind == "Delta" else _export(kind))


def refuse_archive(name: str, members: Iterable[str]) -> None:
    """Refuses a zip archive that holds a table."""
    for member in map(PurePosixPath, members):
        if kind := next((kind for kind, mark in _MARKS.items() if member.match(mark)), None):
            raise _stale(name, kind, "Unpack it, and give the table's folder.")


def read_folder(folder: Path) -> Iterator[Shard]:
    """Reads the current version of a Delta table, its oldest file first."""
    if (kind := kind_of(folder)) != "Delta":
        raise _stale(str(folder), kind, _export(kind))
    try:
        import deltalake
    except ImportError:
        raise _stale(str(folder), kind, 'Install its reader with: pip install "acme-ext[delta]"') from None
    with explaining(str(folder), "a Delta table", deltalake.exceptions.DeltaError):
        table = deltalake.DeltaTable(folder.absolute())
        added = pa.table(table.get_add_actions()).select(["modification_time", "path"]).to_pylist()
        written = {_within(folder, file["path"]): file["modification_time"] for file in added}
        dataset = table.to_pyarrow_dataset()
        first_row = 1
        for part in sorted(dataset.get_fragments(), key=lambda x: (written.get(_within(folder, x.path), 0), x.path)):
            for batch in part.to_batches(dataset.schema, batch_size=_BATCH_ROWS, use_threads=False):
                yield Shard(str(folder), pa.Table.from_batches([batch]), first_row)
                first_row += batch.num_rows


def _within(folder: Path, path: str) -> str:
    """Returns the path of one of a table's files, and refuses one that leads elsewhere."""
    plain = urllib.parse.unquote(urllib.parse.unquote(path))
    if urllib.parse.urlsplit(path).scheme or plain.startswith("/") or ".." in PurePosixPath(plain).parts:
        raise InputError(f"The Delta table {folder} refers to {path!r}, outside its folder. Copy it with a deep clone.")
    return plain


def _export(kind: str | None) -> str:
    return f"Read it with {kind}'s own library, and pass the Arrow table or save that as one Parquet file."


def _stale(name: str, kind: str | None, remedy: str) -> InputError:
    return InputError(f"{name} is a table of {kind}, whose files include rows that were replaced or deleted. {remedy}")
