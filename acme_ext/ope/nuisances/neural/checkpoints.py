"""Where a fit keeps its checkpoints in the run folder, and when it saves."""

from __future__ import annotations

import functools
import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acme_ext.errors import InputWarning
from acme_ext.ope.options import FitOptions, Monitor
from acme_ext.saving.archive import DamagedError
from acme_ext.saving.guarded import GuardedCheckpointer


def resume(options: FitOptions, owner: str, name: str, version: str, state: Mapping[str, Any]) -> GuardedCheckpointer:
    """Restores `state` from `checkpoints/<owner>/<name>-<version>`, if it is there, and deletes other versions."""
    folder = Path(options.directory or "", "checkpoints", owner, f"{name}-{version}")
    if options.directory is not None:
        for stale in set(folder.parent.glob(f"{name}-*")) - {folder}:
            shutil.rmtree(stale)
    restore = functools.partial(
        GuardedCheckpointer,
        state,
        directory=options.directory,
        subdirectory=f"{owner}/{folder.name}",
        time_delta_minutes=options.checkpoint_interval_minutes,
        enable_checkpointing=options.directory is not None,
    )
    try:
        return restore()
    except DamagedError:  # A short fit has only one checkpoint to fall back on. It is soon done again.
        warnings.warn(f"No checkpoint in {folder} is whole, so it is fitted anew.", InputWarning, stacklevel=2)
        for path in folder.glob("*.npz"):
            path.replace(path.with_suffix(".damaged"))
        return restore()


def pause(checkpointer: GuardedCheckpointer, monitor: Monitor, name: str, share: float) -> None:
    """Reports progress. Saves if that is due, or if the monitor ends the fit."""
    try:
        monitor.advance(name, share)
    except BaseException:
        checkpointer.save(force=True)
        raise
    checkpointer.save()
