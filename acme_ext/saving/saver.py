"""What the checkpointer and the snapshotter share: a folder and a clock."""

from __future__ import annotations

import abc
import logging
import os
import tempfile
import threading
import time
from pathlib import Path
from typing import Self

from acme_ext._utils import files
from acme_ext.errors import InputError


class Saver(abc.ABC):
    """Saves by the clock or on demand. As a context manager, it also saves when its block ends without an error."""

    def __init__(self, directory: files.PathLike | None, folder: str, time_delta_minutes: float, enabled: bool) -> None:
        """Starts the clock. Files will go to `directory/folder`."""
        if not time_delta_minutes >= 0:
            raise InputError(f"time_delta_minutes must be 0 or more, not {time_delta_minutes}.")
        self._root = None if directory is None else Path(directory).expanduser().absolute()
        self._folder = folder
        self._interval = 60 * time_delta_minutes
        self._enabled = enabled
        self._last_saved = time.monotonic()
        self._lock = threading.RLock()

    @property
    def directory(self) -> str:
        """The folder that holds the files. If none was given, a fresh one is made on first use."""
        with self._lock:
            if self._root is None:
                self._root = fresh_directory()
            return str(self._root / self._folder)

    def is_due(self) -> bool:
        """Returns whether the interval has passed."""
        return time.monotonic() - self._last_saved >= self._interval

    def save(self, force: bool = False) -> bool:
        """Saves if `force` is set or the interval has passed, and returns whether it did."""
        with self._lock:
            if not self._enabled or not (force or self.is_due()):
                return False
            self._write()
            self._last_saved = time.monotonic()
            return True

    def __enter__(self) -> Self:
        """Returns the saver."""
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        """Saves, unless an error may have left the state half updated."""
        if error_type is None:
            self.save(force=True)

    @abc.abstractmethod
    def _write(self) -> None:
        """Writes the current state."""


def fresh_directory() -> Path:
    """Makes a temporary folder for a caller who named none, and says where it is."""
    with files.storage_errors("create a folder in", tempfile.gettempdir()):
        directory = Path(tempfile.mkdtemp(prefix="acme_ext-"))
    logging.getLogger(__name__).warning("No directory was given: saving to %s", directory)
    return directory


def check_name(name: str, role: str) -> str:
    """Returns `name` if it is a relative path that stays inside its folder."""
    if (
        not isinstance(name, str)
        or any(part in ("", ".", "..") for part in name.split("/"))
        or any(character in name for character in "\\\0")
        or os.path.splitdrive(name)[0]
    ):
        raise InputError(f"{name!r} cannot be a {role}. Use a name such as 'policy' or 'a/policy', without '..'.")
    return name
