"""Atomic writes, strict JSON and format versions.

A write goes to a hidden sibling, is flushed to the disk, and only then takes the real name. A crash or a full disk
therefore leaves the previous file whole.
"""

from __future__ import annotations

import contextlib
import errno
import json
import math
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from acme_ext.errors import StorageError

PathLike = str | os.PathLike[str]

_PARTIAL = ".partial-"

_FORMULA = re.compile(r"\s*([=@]|[-+](?![\d.,]+([eE][-+]?\d+)?\s*$))")


@contextlib.contextmanager
def storage_errors(action: str, path: PathLike) -> Iterator[None]:
    """Turns an `OSError` into a `StorageError` that reads "Cannot {action} {path}" and gives a remedy."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            reason = "the disk is full. What was saved earlier is intact: free some space and run again"
        elif error.errno == errno.EFBIG:
            reason = (
                "the disk allows no file this large. What was saved earlier is intact: raise `ulimit -f` and run again"
            )
        else:
            reason = f"{error.strerror or error}. Check the path and its permissions"
        raise StorageError(f"Cannot {action} {path}: {reason}.") from error


@contextlib.contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yields a path to write, which replaces `path` if the block succeeds. Missing parents are created."""
    path = Path(path)
    with _partial(path) as partial:
        yield partial
        _flush(partial)
        os.replace(partial, path)


@contextlib.contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """Yields an empty folder to fill, whose contents appear at `path` if the block succeeds.

    A new folder appears in one step. In an existing one, each file is replaced in one step once all are on the disk,
    and other files stay. No path is ever missing or half written, but a reader of several files may meet both
    generations, so a format that is read while it is rewritten keeps all that changes in one file.
    """
    path = Path(path)
    with _partial(path) as partial:
        partial.mkdir()
        yield partial
        written = sorted(file for file in partial.rglob("*") if file.is_file())
        for file in written:
            _flush(file)
        if not path.exists():
            partial.rename(path)
            return
        for file in written:
            target = path / file.relative_to(partial)
            target.parent.mkdir(parents=True, exist_ok=True)
            os.replace(file, target)


def remove_partial_writes(folder: PathLike, nested: bool = True) -> None:
    """Deletes what killed writers left in `folder` and, if `nested`, below it. No writer may be at work there."""
    for leftover in list(Path(folder).glob(f"{'**/' if nested else ''}{_PARTIAL}*")):
        _remove(leftover)


def write_bytes(path: PathLike, data: bytes) -> None:
    """Writes a file atomically."""
    with atomic_file(path) as partial:
        partial.write_bytes(data)


def write_text(path: PathLike, text: str) -> None:
    """Writes a UTF-8 file atomically."""
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: PathLike, value: Any) -> None:
    """Writes strict JSON atomically."""
    write_text(path, to_json(value) + "\n")


def as_cell(value: Any) -> Any:
    """Marks text that a spreadsheet would run as a formula, so that it stays text."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def to_json(value: Any, indent: int | None = 2) -> str:
    """Returns `value` as strict JSON, converted as by `jsonable`."""
    return json.dumps(jsonable(value), indent=indent, allow_nan=False)


def jsonable(value: Any) -> Any:
    """Returns `value` in JSON's types: NaN and infinity become None, arrays and tuples lists, and paths text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def read_json(path: PathLike, *, format_version: int | None = None) -> Any:
    """Reads a JSON file and, if `format_version` is given, checks it as `check_version` does."""
    with storage_errors("read", path):
        data = Path(path).read_bytes()
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise StorageError(f"{path} is not valid JSON ({error}). Restore it from a copy.") from error
    if format_version is not None:
        check_version(document, format_version, path)
    return document


def check_version(document: Any, newest: int, source: PathLike) -> int:
    """Returns the document's `format_version`, or raises `StorageError` unless it lies between 1 and `newest`."""
    version = document.get("format_version") if isinstance(document, Mapping) else None
    if type(version) is not int or version < 1:
        raise StorageError(f"{source} has no valid format_version. Check that acme-ext wrote it.")
    if version > newest:
        raise StorageError(f"{source} has format_version {version}, and this release reads {newest}. Upgrade acme-ext.")
    return version


@contextlib.contextmanager
def _partial(path: Path) -> Iterator[Path]:
    """Yields an unused name beside `path`, and cleans it up. It keeps the suffix, by which writers pick a format."""
    partial = path.parent / f"{_PARTIAL}{uuid.uuid4().hex[:12]}{path.suffix}"
    with storage_errors("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
        finally:
            _remove(partial)


def _flush(file: Path) -> None:
    with open(file, "rb+") as stream:
        os.fsync(stream.fileno())


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(OSError):
            path.unlink()
