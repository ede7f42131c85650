"""A training run's learning curves: `metrics.csv`, TensorBoard events on request, and a picture at the end."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf
from acme.utils import loggers

from acme_ext._utils import files
from acme_ext.saving.snapshotter import as_os_errors
from acme_ext.workflows.runtime.metrics import MetricsLogger


class Curves(loggers.Logger):
    """Takes rows that hold `steps`. As a context manager, it draws `learning_curve.png` when its block ends well."""

    def __init__(self, folder: Path | None, resumed_at: int, tensorboard: bool, logger: loggers.Logger | None) -> None:
        """Forgets the rows past `resumed_at`, which training is about to repeat. `logger` gets every new row too."""
        self._folder = folder
        self._logger = logger
        self._events = None
        if folder is None:
            return
        self._metrics = MetricsLogger(folder / "metrics.csv")
        self._metrics.discard(lambda row: row["steps"] > resumed_at or not resumed_at)
        if tensorboard:
            with self._event_errors():
                self._events = tf.summary.create_file_writer(str(folder))

    def write(self, data: Mapping[str, Any]) -> None:
        if self._folder is not None:
            self._metrics.write(data)
        if self._logger is not None:
            self._logger.write(dict(data))
        if self._events is not None:
            with self._event_errors(), self._events.as_default(step=data["steps"]):
                for name in data.keys() - {"steps"}:
                    tf.summary.scalar(name, data[name])

    def close(self) -> None:
        if self._events is not None:
            with self._event_errors():
                self._events.close()

    @contextlib.contextmanager
    def _event_errors(self) -> Iterator[None]:
        with files.storage_errors("write TensorBoard's events in", self._folder or ""), as_os_errors():
            yield

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close()
        if error_type is None and self._folder is not None:
            files.write_bytes(self._folder / "learning_curve.png", _draw(self._metrics.rows()))


def _draw(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """Returns a PNG with a panel for the return and for each loss: every point faintly, under a running mean."""
    from matplotlib.figure import Figure  # Slow to import, and only needed at the end.

    from acme_ext.workflows.runtime import charts

    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name.endswith(("return", "loss"))]
    figure = Figure(figsize=(7, 2.4 * max(1, len(names))), layout="constrained")
    panels = figure.subplots(max(1, len(names)), sharex=True, squeeze=False)[:, 0]
    for name, panel in zip(names, panels, strict=False):
        steps, values = np.transpose([(row["steps"], row[name]) for row in rows if name in row])
        window = np.ones(1 + len(values) // 30)
        panel.plot(steps, values, ".", color="C0", alpha=0.3, markersize=3)
        panel.plot(*(np.convolve(series, window / len(window), "valid") for series in (steps, values)), color="C0")
        panel.set_ylabel(name.replace("_", " "))
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("steps")
    return charts.as_bytes(figure, "png")
