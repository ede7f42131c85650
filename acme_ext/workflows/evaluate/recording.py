"""Keeps the curves, checkpoints and snapshots of each policy's fits in the run folder, and shows their progress."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import tqdm

from acme_ext.ope import EvaluationTask
from acme_ext.ope.nuisances.q.on_log import FittedQ
from acme_ext.ope.options import SHARED, Monitor
from acme_ext.workflows.runtime.threads import Workers

if TYPE_CHECKING:
    from acme_ext.workflows.runtime.metrics import MetricsLogger


class Recorder:
    """What the fits of one call share. Several threads may use it at once."""

    def __init__(self, folder: Path | None, bar: tqdm.tqdm, workers: Workers) -> None:
        """`bar` moves by 1 for each policy."""
        self.folder = folder
        self.bar = bar
        self.workers = workers
        self._lock = threading.Lock()
        self._saved: set[str] = set()

    @contextlib.contextmanager
    def watching(self, name: str, task: EvaluationTask, estimators: int) -> Iterator[EvaluationTask]:
        """Yields the task, set to save and report under the policy's name. About that many estimators will run."""
        self.workers.stop_if_asked()
        monitor = _Monitor(self, name, max(1, estimators))
        yield task.with_options(directory=self.folder, subdirectory=_folder_name(name), monitor=monitor)
        monitor.show(1)

    def save_snapshots(self, name: str, task: EvaluationTask, answering: FittedQ | None) -> None:
        """Saves every network that was trained. Of those with one name, it is the answer's, or else the first."""
        if self.folder is None:
            return
        self.workers.stop_if_asked()
        fits = list(dict.fromkeys(fit for fit in (answering, *task.policy_cache.values()) if isinstance(fit, FittedQ)))
        modules = {f"{_folder_name(name)}/{part}": each for fit in fits[::-1] for part, each in fit.networks().items()}
        shared = {f"{SHARED}/{part}": each for fit in fits for part, each in fit.shared_networks().items()}
        with self._lock:
            modules |= {name: each for name, each in shared.items() if name not in self._saved}
            self._saved.update(shared)
        if modules:
            from acme_ext.saving import Snapshotter  # It loads TensorFlow.

            Snapshotter(modules, directory=self.folder).save(force=True)

    @property
    def metrics(self) -> MetricsLogger | None:
        """The writer of the curves, if they are kept."""
        with self._lock:
            return self._metrics

    @functools.cached_property
    def _metrics(self) -> MetricsLogger | None:
        from acme_ext.workflows.runtime.metrics import MetricsLogger  # It is slow to import.

        return None if self.folder is None else MetricsLogger(self.folder / "metrics.csv")


class _Monitor(Monitor):
    def __init__(self, recorder: Recorder, policy: str, fits: int) -> None:
        self._recorder = recorder
        self._policy = policy
        self._fits = fits
        self._shares: dict[str, float] = {}
        self._shown = 0.0

    def start(self, name: str, steps: int, finished: bool) -> None:
        if (metrics := self._recorder.metrics) is not None:
            metrics.discard(
                lambda row: (row["policy"], row["estimator"]) == (self._policy, name) and row["steps"] > steps
            )
        if steps:
            ending = ", where it had finished" if finished else ""
            self._recorder.bar.write(f"Resuming {name} for {self._policy} from step {steps}{ending}.", sys.stderr)

    def record(self, name: str, row: Mapping[str, float]) -> None:
        if (metrics := self._recorder.metrics) is not None:
            metrics.write({"policy": self._policy, "estimator": name, **row})

    def advance(self, name: str, share: float) -> None:
        self._recorder.workers.stop_if_asked()
        self._shares[name] = share
        self.show(0.95 * sum(self._shares.values()) / max(self._fits, len(self._shares)))

    def shared(self) -> Monitor:
        return _SharedMonitor(self._recorder, self)

    def show(self, share: float) -> None:
        """Moves the bar, but never back."""
        bar = self._recorder.bar
        step = max(0.0, share - self._shown)
        self._shown = max(share, self._shown)
        bar.update(min(step, bar.total - bar.n))


class _SharedMonitor(_Monitor):
    """Keeps its curves apart from those of the policy that happened to start the fit, and moves that policy's bar."""

    def __init__(self, recorder: Recorder, starter: Monitor) -> None:
        super().__init__(recorder, SHARED, 1)
        self._starter = starter

    def advance(self, name: str, share: float) -> None:
        self._starter.advance(name, share)


def _folder_name(name: str) -> str:
    """Returns the name if it is safe as a folder on any system, or else a safe one that no other name gets."""
    safe = re.sub(r"[^\w.=+-]", "_", name).strip(".")[:60]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"
