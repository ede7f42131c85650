"""The checkpointer of `train` and `evaluate`, which saves no diverged weights and can save after an error."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
import tree

from acme_ext.errors import DivergenceError
from acme_ext.saving.checkpointer import Checkpointer
from acme_ext.saving.inventory import Inventory

_SHARE_OF_TIME = 0.02


class GuardedCheckpointer(Checkpointer):
    """Holds a copy of a consistent state in memory, to write when the live one is left half updated."""

    _held: dict[str, Any] | None = None
    _next_hold = 0.0

    def hold(self, force: bool = False) -> None:
        """Copies the state, unless `force` is false and copying would take more than a small share of the time."""
        if self._enabled and (force or time.monotonic() >= self._next_hold):
            self._held, start = None, time.monotonic()  # Two copies of a large replay may not fit.
            self._held = self._capture()
            self._next_hold = start + (time.monotonic() - start) / _SHARE_OF_TIME

    def save_held(self) -> bool:
        """Writes the copy if it is newer than the last checkpoint, and returns whether it was."""
        held = self._held
        self._held = None
        if held is not None:
            self._store(held)
        return held is not None

    def check_weights(self) -> None:
        """Raises `DivergenceError` for NaN anywhere, or infinity in a weight. Bounds and scores may be infinite."""
        for key, variable in Inventory(self._objects).variables.items():
            if variable.dtype.is_floating:
                value = variable.numpy()
                if np.isnan(value).any() or (variable.trainable and np.isinf(value).any()):
                    kept = f" The last good checkpoint, if any, is still in {self.directory}." if self._enabled else ""
                    raise DivergenceError(
                        f"Training diverged: {'/'.join(key)} is not finite. "
                        f"Look for NaN or extreme values in the data, or lower the learning rate.{kept}"
                    )

    def _capture(self) -> dict[str, Any]:
        self.check_weights()  # A loss is computed before its update, so the last one may have spoiled them unseen.
        content = super()._capture()
        # Acme's counter hands out its live dicts. Arrays are left as they are: each of our saveables copies its own.
        content["saveables"] = {key: tree.map_structure(lambda x: x, old) for key, old in content["saveables"].items()}
        return content

    def _write(self) -> None:
        self._held = None
        super()._write()
