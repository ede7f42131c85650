"""Saves and restores everything that training needs in order to go on."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from acme_ext._utils import files
from acme_ext.errors import InputError, InputWarning, StorageError
from acme_ext.saving import archive, migration
from acme_ext.saving.inventory import Inventory, Key, on_creation
from acme_ext.saving.saver import Saver, check_name

FORMAT_VERSION = 2

_FILE_NAME = re.compile(r"checkpoint-(\d+)\.npz")


class Checkpointer(Saver):
    """Keeps checkpoints in `directory/checkpoints/subdirectory`, and restores the newest when it is constructed.

    A variable that does not exist yet, such as an optimiser's slot, gets its saved value when it is created. Until
    then that value is carried into each new checkpoint.

    Attributes:
        restored: Whether a checkpoint has been restored.
    """

    def __init__(
        self,
        objects_to_save: Mapping[str, Any],
        *,
        directory: files.PathLike | None = None,
        subdirectory: str = "default",
        time_delta_minutes: float = 10.0,
        enable_checkpointing: bool = True,
        max_to_keep: int | None = 2,
        keep_checkpoint_every_n_hours: float | None = None,
        add_uid: bool = False,
        checkpoint_ttl_seconds: int | None = None,
    ) -> None:
        """Restores the newest checkpoint, if there is one.

        Args:
            objects_to_save: Variables, modules, `TFSaveable` and `acme.Saveable` objects, or lists and dicts of them.
            directory: The run's folder. By default a fresh temporary one, whose path is logged.
            subdirectory: Keeps several checkpointers of one run apart.
            time_delta_minutes: How long `save()` waits after construction, and after each save.
            enable_checkpointing: If false, nothing is read or written.
            max_to_keep: How many of the newest checkpoints stay. None keeps all.
            keep_checkpoint_every_n_hours: If set, older checkpoints that lie this far apart stay too.
            add_uid: Accepted as Acme accepts it, and ignored: a rerun must find its checkpoints.
            checkpoint_ttl_seconds: Likewise ignored: files do not expire.
        """
        del add_uid, checkpoint_ttl_seconds
        folder = f"checkpoints/{check_name(subdirectory, 'subdirectory')}"
        super().__init__(directory, folder, time_delta_minutes, enable_checkpointing)
        if max_to_keep is not None and max_to_keep < 1:
            raise InputError(f"max_to_keep must be 1 or more, or None to keep all, not {max_to_keep}.")
        self._objects = objects_to_save
        self._max_to_keep = max_to_keep
        self._keep_every_hours = keep_checkpoint_every_n_hours
        self._pending: dict[Key, np.ndarray] = {}
        self.restored = False
        if enable_checkpointing:
            Inventory(objects_to_save)  # Refuses what cannot be saved now, rather than after the training.
        self.restore()

    def restore(self) -> bool:
        """Restores the newest checkpoint that is whole, and returns whether there was one.

        Raises:
            InputError: The checkpoint has other keys, shapes or dtypes than the objects. They are left unchanged.
            StorageError: Every checkpoint is damaged, or one has a newer format.
        """
        with self._lock:
            if not self._enabled or self._root is None:
                return False
            damaged: dict[Path, StorageError] = {}
            for _, path in reversed(self._checkpoints()):
                try:
                    content = archive.read(path)
                except archive.DamagedError as error:
                    damaged[path] = error
                    continue
                self._apply(content)
                for bad, reason in damaged.items():
                    warnings.warn(f"{reason}. Resuming from {path.name} instead.", InputWarning, stacklevel=2)
                    with files.storage_errors("set aside", bad):  # Or it would count towards `max_to_keep`.
                        bad.replace(bad.with_suffix(".damaged"))
                self.restored = True
                return True
            if damaged:
                raise archive.DamagedError(
                    f"No checkpoint is whole: {'; '.join(map(str, damaged.values()))}. "
                    f"Restore one from a copy, or delete {self.directory} to start again."
                )
            return False

    def _apply(self, content: Mapping[str, Any]) -> None:
        live = Inventory(self._objects)
        if "format_version" not in content:
            content = migration.from_version_1(content, live)
        values, states = content["variables"], content["saveables"]
        pending = {key: value for key, value in values.items() if key not in live.variables}
        lost = [key for key in pending if not live.may_appear(key)] + [k for k in states if k not in live.saveables]
        new = [key for key in live.variables if key not in values] + [k for k in live.saveables if k not in states]
        if pending and not new:  # An unbuilt layer has no variable to give it away.
            new = [key for key in live.modules if key not in content["modules"]]
        self._check(live, values, lost, new)

        self._pending = pending
        for key, variable in live.variables.items():
            variable.assign(values[key])
        for key, saveable in live.saveables.items():
            saveable.restore(states[key])
        self._await_pending(live, ())

    def _await_pending(self, live: Inventory, root: Key) -> None:
        """Arranges for the pending values under `root` to be assigned when their variables are created."""
        for key in self._pending:
            if key[: len(root)] == root and key != root:
                owner = live.owner(key)
                child = key[: len(owner) + 1]
                on_creation(live.containers[owner], child[-1], functools.partial(self._created, child))

    def _created(self, root: Key, child: Any) -> None:
        live = Inventory(child, root)
        self._check(live, self._pending)
        with tf.init_scope():
            for key in live.variables.keys() & self._pending.keys():
                live.variables[key].assign(self._pending.pop(key))
        if live.containers:
            self._await_pending(live, root)

    def _check(
        self, live: Inventory, values: Mapping[Key, np.ndarray], lost: Iterable[Key] = (), new: Iterable[Key] = ()
    ) -> None:
        """Raises an error that names each way in which the checkpoint and the objects differ, if they do."""
        problems = [f"{'/'.join(key)} is only in the checkpoint" for key in lost]
        problems += [f"{'/'.join(key)} is not in the checkpoint" for key in new]
        for key, variable in live.variables.items():
            if key in values:
                value = values[key]
                if not variable.shape.is_compatible_with(value.shape) or variable.dtype.as_numpy_dtype != value.dtype:
                    problems.append(
                        f"{'/'.join(key)} was {value.dtype}{list(value.shape)} "
                        f"and is now {variable.dtype.name}{variable.shape.as_list()}"
                    )
        if problems:
            more = f"; and {len(problems) - 8} more" if len(problems) > 8 else ""
            raise InputError(
                f"The checkpoint in {self.directory} does not fit: {'; '.join(problems[:8])}{more}. "
                "Build the same networks under the same keys before restoring, or use another directory."
            )

    def _write(self) -> None:
        self._store(self._capture())

    def _capture(self) -> dict[str, Any]:
        live = Inventory(self._objects)
        self._check(live, {}, lost=[key for key in self._pending if not live.may_appear(key)])
        return {
            "format_version": FORMAT_VERSION,
            "variables": self._pending | {key: np.asarray(value.numpy()) for key, value in live.variables.items()},
            "saveables": {key: saveable.save() for key, saveable in live.saveables.items()},
            "modules": live.modules,
        }

    def _store(self, content: Mapping[str, Any]) -> None:
        number = max((number for number, _ in self._checkpoints()), default=0) + 1
        archive.write(Path(self.directory, f"checkpoint-{number:06d}.npz"), content)
        self._prune()

    def _prune(self) -> None:
        if self._max_to_keep is None:
            return
        last_kept = -np.inf
        for _, path in self._checkpoints()[: -self._max_to_keep]:
            with files.storage_errors("delete", path):
                written = path.stat().st_mtime
                if self._keep_every_hours and written - last_kept >= 3600 * self._keep_every_hours:
                    last_kept = written
                else:
                    path.unlink()

    def _checkpoints(self) -> list[tuple[int, Path]]:
        """Returns the numbers and paths of the checkpoints, oldest first. There is no index file to lose."""
        folder = Path(self.directory)
        with files.storage_errors("list", folder):
            paths = list(folder.iterdir()) if folder.exists() else []
        return sorted((int(match[1]), path) for path in paths if (match := _FILE_NAME.fullmatch(path.name)))
