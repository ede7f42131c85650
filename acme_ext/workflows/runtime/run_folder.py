"""The folder of one run: who may write to it, and whether a command may resume in it."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.metadata
import itertools
import platform
import shutil
import sys
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

import filelock

from acme_ext._utils import files
from acme_ext.data.schema import Schema
from acme_ext.errors import InputError, InputWarning, StorageError
from acme_ext.workflows.runtime.provenance import (
    ALGORITHM_FINGERPRINT,
    BARE_FINGERPRINT,
    DATA_FINGERPRINT,
    DATA_SIZE,
    ENV_FINGERPRINT,
    READING,
)

FORMAT_VERSION = 1

_CONFIG = "config.json"
_METRICS = "metrics.csv"
_SCHEMA = "schema.json"
_WORK = ("checkpoints", "snapshots", "results.json", "report.html", "selection.json")
_RESERVED = ("format_version", "versions")
_CODE = {ENV_FINGERPRINT: "env", ALGORITHM_FINGERPRINT: "algorithm"}
_NOTED = ("data", DATA_FINGERPRINT, BARE_FINGERPRINT, DATA_SIZE, *_CODE)  # Not compared as options are.
_LIBRARIES = ("acme-ext", "dm-acme", "dm-reverb", "dm-sonnet", "numpy", "tensorflow", "tensorflow-probability")


class RunFolder:
    """A context manager that holds a run's folder for one process and one configuration.

    The lock belongs to the operating system, so it ends with the process however that ends.

    Attributes:
        path: The folder.
        resumed: Whether it held saved work of the same configuration on entry.
    """

    def __init__(
        self,
        path: files.PathLike,
        config: Mapping[str, Any],
        *,
        may_grow: Collection[str] = ("steps",),
        may_change: Collection[str] = (),
    ) -> None:
        """Touches nothing until the block is entered.

        Args:
            path: The folder, which is created if need be.
            config: Every option that affects the result, as values that `files.jsonable` accepts.
            may_grow: The numeric options that a resumed run may raise, or set if they were None.
            may_change: The options that decide no saved work, or that the caller checks against its checkpoint itself.
        """
        if reserved := [name for name in _RESERVED if name in config]:
            raise InputError(f"{_CONFIG} keeps the name {reserved[0]!r} for itself. Rename the option.")
        self.path = Path(path).expanduser()
        self.resumed = False
        self._options = files.jsonable(config)
        self._may_grow = may_grow
        self._unchecked = (*_RESERVED, *_NOTED, *may_change)
        self._release = contextlib.ExitStack()

    def __enter__(self) -> Self:
        """Takes the lock and records the configuration.

        Raises:
            InputError: The folder is in use, holds a run with other options, or holds files that a run would replace.
        """
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give a folder for the run.")
        with contextlib.ExitStack() as stack, files.storage_errors("use the run folder", self.path):
            self._previous_config()  # A folder that is someone else's is refused before even a lock file is put in it.
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(self.path / ".lock", timeout=0, thread_local=False))
            except filelock.Timeout:
                raise InputError(f"Another run is using {self.path}. Wait for it, or choose another folder.") from None
            self._claim()
            self._release = stack.pop_all()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """Releases the lock. A command that was refused leaves the configuration as it found it."""
        with self._release:
            if self.resumed and isinstance(error, InputError):
                files.write_json(self.path / _CONFIG, self._previous)

    def _claim(self) -> None:
        self._previous = previous = self._previous_config()
        self.resumed = False
        files.remove_partial_writes(self.path, nested=False)
        if previous is not None:
            for name in ("checkpoints", "snapshots", "fits"):
                files.remove_partial_writes(self.path / name)
            self.resumed = any(_holds_a_file(self.path / name) for name in _WORK)
            if self.resumed:
                self._check_options(previous)  # First, since an option for reading the log changes the data too.
                self._check_data(previous)
                self._check_code(previous)
            else:  # The last attempt saved nothing, so there is nothing to protect and its curves lead nowhere.
                (self.path / _METRICS).unlink(missing_ok=True)
                print(f"Resuming from step 0, since the last run in {self.path} saved nothing.", file=sys.stderr)
        files.write_json(
            self.path / _CONFIG, {"format_version": FORMAT_VERSION, **self._options, "versions": _versions()}
        )

    def _previous_config(self) -> dict[str, Any] | None:
        """Returns the folder's configuration, or None if it is no run folder yet and can safely become one."""
        path = self.path / _CONFIG
        if path.is_file():
            try:
                config = files.read_json(path)
            except StorageError as error:
                raise InputError(f"{error} Or choose another folder for the run.") from error
            if isinstance(config, dict) and all(name in config for name in _RESERVED):
                files.check_version(config, FORMAT_VERSION, path)
                return config
        if taken := [name for name in (_CONFIG, _METRICS, _SCHEMA, *_WORK) if _holds_a_file(self.path / name)]:
            raise InputError(
                f"{self.path} is not a run folder, and a run would overwrite its {', '.join(taken)}. "
                "Choose another folder."
            )
        return None

    def _has_same_log(self, previous: Mapping[str, Any]) -> bool:
        known = previous.get(DATA_FINGERPRINT)
        return known is not None and known in map(self._options.get, (DATA_FINGERPRINT, BARE_FINGERPRINT))

    def _check_options(self, previous: Mapping[str, Any]) -> None:
        changes = []
        unchecked = (*self._unchecked, *(READING if self._has_same_log(previous) else ()))
        for name in dict.fromkeys([*self._options, *previous]):
            old = previous.get(name)
            new = self._options.get(name)
            growable = name in self._may_grow and isinstance(old, int | float | None) and isinstance(new, int | float)
            if name not in unchecked and old != new and not (growable and (old is None or new > old)):
                note = " (it may only grow)" if growable else ""
                changes.append(f"{name} was {files.to_json(old, None)} and is now {files.to_json(new, None)}{note}")
        if changes:
            raise InputError(
                f"{self.path} holds a run with other options: {'; '.join(changes)}. "
                "Repeat its options to resume it, or choose another folder."
            )

    def _check_data(self, previous: Mapping[str, Any]) -> None:
        if self._has_same_log(previous) or previous.get(DATA_FINGERPRINT) == self._options.get(DATA_FINGERPRINT):
            return
        old, new = previous.get(DATA_SIZE), self._options.get(DATA_SIZE)
        how = f"still has {new}, but their values or order differ" if old == new else f"had {old}, and now has {new}"
        raise InputError(
            f"The data has changed since the run in {self.path} began{f': the log {how}' if old and new else ''}. "
            "Give the original --data to resume that run, or another --out for this log."
        )

    def _check_code(self, previous: Mapping[str, Any]) -> None:
        """Only warns, since mending code that has raised is a good reason to edit it."""
        for fingerprint, name in _CODE.items():
            if previous.get(fingerprint) != self._options.get(fingerprint):
                warnings.warn(
                    f"The code of {previous[name]} has changed, and the run in {self.path} goes on from what it "
                    "learned before. If the task or the method is now another one, choose another folder.",
                    InputWarning,
                    stacklevel=2,
                )


def read_config(folder: Path) -> dict[str, Any]:
    """Returns the options of the run in a folder."""
    if not (folder / _CONFIG).is_file():
        raise InputError(f"{folder} has no {_CONFIG}. Give the --out of an earlier run.")
    return files.read_json(folder / _CONFIG, format_version=FORMAT_VERSION)


def write_schema(folder: Path, schema: Schema) -> None:
    """Records the names of the run's columns, categories and actions."""
    files.write_json(folder / _SCHEMA, {"format_version": FORMAT_VERSION, **dataclasses.asdict(schema)})


def write_results(folder: Path, results: Mapping[str, Any]) -> None:
    """Writes an evaluation's results. Other ones that were there go to `earlier/N` first, with their page."""
    path = folder / "results.json"
    text = f"{files.to_json(results)}\n"
    if path.is_file() and path.read_bytes() != text.encode():
        place = next(each for n in itertools.count(1) if not (each := folder / "earlier" / str(n)).exists())
        with files.atomic_folder(place) as partial:
            for file in filter(Path.is_file, (path, folder / "report.html")):
                shutil.copy(file, partial)
        print(f"The earlier results are now in {place}.", file=sys.stderr)
    files.write_text(path, text)


def _holds_a_file(path: Path) -> bool:
    return path.is_file() or any(inner.is_file() for inner in path.rglob("*"))


def _versions() -> dict[str, str]:
    """Returns the installed versions, without importing the libraries."""
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
