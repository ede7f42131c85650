"""Writes networks as SavedModels that run with TensorFlow alone, and loads them."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import sonnet as snt
import tensorflow as tf

from acme_ext._utils import files
from acme_ext.errors import InputError, StorageError
from acme_ext.networks.variables import get_input_signature
from acme_ext.saving.export import Export
from acme_ext.saving.saver import Saver, check_name

FORMAT_VERSION = 2

_METADATA, _EPISODES = "snapshot.json", "training_episodes.npz"
_EXPORT_LOCK = threading.Lock()  # TensorFlow does not promise that SavedModels can be written concurrently.


class Snapshotter(Saver):
    """Writes each module to `directory/snapshots/NAME`.

    The weights are constants inside `saved_model.pb`. That one file is replaced in one step, so whoever loads a
    snapshot while it is being rewritten gets the old one or the new one.

    A module may define `snapshot_functions()`, which returns further functions to export, by name. Each takes the
    arguments of the call. One whose name starts with `sample` also gets `seed`, two int32 for stateless random ops.
    Its `schema`, its `tree` and its `training_episodes`, which `train` sets, are stored with it.
    """

    def __init__(
        self,
        objects_to_save: Mapping[str, snt.Module] | None,
        *,
        directory: files.PathLike | None = None,
        time_delta_minutes: float = 30.0,
        snapshot_ttl_seconds: int | None = None,
    ) -> None:
        """Checks the modules. Nothing is traced or written until the first save.

        Args:
            objects_to_save: Modules that `create_variables` has built, by name. A name may hold slashes.
            directory: The run's folder. By default a fresh temporary one, whose path is logged.
            time_delta_minutes: How long `save()` waits after construction, and after each save.
            snapshot_ttl_seconds: Accepted as Acme accepts it, and ignored: files do not expire.
        """
        del snapshot_ttl_seconds
        self._modules = dict(objects_to_save or {})
        super().__init__(directory, "snapshots", time_delta_minutes, enabled=bool(self._modules))
        self._exports: dict[str, Export] = {}
        for name, module in self._modules.items():
            check_name(name, "snapshot name")
            if get_input_signature(module) is None:
                raise InputError(
                    f"Cannot snapshot {name!r}: its inputs are unknown. Call create_variables on it first."
                )

    def _write(self) -> None:
        for name, module in self._modules.items():
            with _EXPORT_LOCK:
                if name not in self._exports:
                    self._exports[name] = Export(module)
                _write_snapshot(module, self._exports[name], Path(self.directory, name))


def load_snapshot(path: files.PathLike) -> Any:
    """Loads a snapshot, or any other SavedModel, as `tf.saved_model.load` does but with errors that explain.

    Returns:
        The loaded object. Its `metadata` is the content of `snapshot.json`, or None if another tool wrote it.

    Raises:
        InputError: There is no snapshot at `path`.
        StorageError: The snapshot is damaged or has a newer format.
    """
    path = Path(path).expanduser()
    if not (path / "saved_model.pb").is_file():
        inside = sorted(str(file.parent) for depth in (1, 2, 3) for file in path.glob("*/" * depth + "saved_model.pb"))
        remedy = f"Choose one of: {', '.join(inside)}" if inside else "Give a folder such as RUN/snapshots/policy"
        raise InputError(f"{path} is not a snapshot: it holds no saved_model.pb. {remedy}.")
    metadata = files.read_json(path / _METADATA, format_version=FORMAT_VERSION) if (path / _METADATA).exists() else None
    try:
        snapshot = _load(path)
    except Exception as error:  # TensorFlow reports damage through many unrelated types.
        raise StorageError(
            f"Cannot load the snapshot {path}: {str(error).partition(os.linesep)[0]} "
            "Copy the whole folder again, or write it anew with this version of TensorFlow."
        ) from error
    object.__setattr__(snapshot, "metadata", metadata)
    if metadata and metadata.get("knows_training_episodes"):
        with files.storage_errors("read", path / _EPISODES):
            object.__setattr__(snapshot, "training_episodes", (path / _EPISODES).read_bytes())
    return snapshot


@contextlib.contextmanager
def as_os_errors() -> Iterator[None]:
    """Turns TensorFlow's failure to write a file back into an `OSError`. Only its text tells the cause."""
    try:
        yield
    except tf.errors.OpError as error:
        known = (code for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) if os.strerror(code) in error.message)
        otherwise = errno.ENOSPC if isinstance(error, tf.errors.ResourceExhaustedError) else errno.EIO
        raise OSError(next(known, otherwise), " ".join(error.message.split())) from error


def _load(path: Path) -> Any:
    if "[" not in str(path):
        return tf.saved_model.load(str(path))
    with tempfile.TemporaryDirectory() as folder:  # TensorFlow reads a path such as `lr[0.1]` as a pattern.
        return tf.saved_model.load(shutil.copytree(path, os.path.join(folder, "snapshot")))


def _write_snapshot(module: snt.Module, export: Export, path: Path) -> None:
    try:
        root, serving = export.freeze()
    except ValueError as error:
        raise InputError(
            f"Cannot snapshot {path.name!r}: its weights cannot be frozen. A snapshot's functions may read variables "
            f"but not change them, so call layers such as BatchNorm with is_training=False. ({error})"
        ) from error
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with files.atomic_folder(path) as partial:
        with as_os_errors():
            tf.saved_model.save(root, str(partial), serving, options)
        (partial / "fingerprint.pb").unlink(missing_ok=True)  # Optional, and a second file that would change.
        metadata = {"format_version": FORMAT_VERSION, "functions": export.describe()}
        for name in ("schema", "tree"):
            if dataclasses.is_dataclass(value := getattr(module, name, None)) and not isinstance(value, type):
                metadata[name] = dataclasses.asdict(value)
        if isinstance(episodes := getattr(module, "training_episodes", None), bytes):
            files.write_bytes(partial / _EPISODES, episodes)
            metadata["knows_training_episodes"] = True
        files.write_json(partial / _METADATA, metadata)
