"""`curves.png`: each setting's learning curve, as the interquartile mean over its seeds with a bootstrap band."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from acme_ext.workflows.runtime import charts
from acme_ext.workflows.runtime.metrics import read_rows
from acme_ext.workflows.sweep import ranking
from acme_ext.workflows.sweep.plot import label
from acme_ext.workflows.sweep.summary import Setting, Summary

_MOST_PANELS = 12
_MOST_SETTINGS = 10  # There are so many colours.
_POINTS = 100


def draw(summary: Summary, trials: Path) -> bytes | None:
    """Returns the picture as PNG, if the trials in that folder played their policies as they trained."""
    if summary.measure != "mean_return":
        return None
    questions = list(summary.questions.items())[:_MOST_PANELS]
    figure = Figure(figsize=(8, 0.5 + 3.5 * len(questions)), layout="constrained")
    figure.suptitle("Test return: the interquartile mean over seeds, and its 95% bootstrap band", size=11)
    for axes, (question, settings) in zip(figure.subplots(len(questions), squeeze=False)[:, 0], questions, strict=True):
        for setting in settings[:_MOST_SETTINGS]:
            _curve(axes, setting, trials)
        axes.set_title(label(question), loc="left", size=10, parse_math=False)
        axes.set_xlabel("steps", color=charts.MUTED)
        charts.tidy(axes, "y")
        if axes.lines and settings[0].method:
            for text in axes.legend(frameon=False, fontsize=8).get_texts():
                text.set_parse_math(False)
    return charts.as_bytes(figure, "png")


def _curve(axes: Axes, setting: Setting, trials: Path) -> None:
    finished = [row.trial.name for row in setting.rows if row.answer]
    tests = [[row for row in read_rows(trials / name / "metrics.csv") if "test_return" in row] for name in finished]
    seeds = [np.array([(row["steps"], row["test_return"]) for row in rows]).T for rows in tests if rows]
    if not seeds:
        return
    steps = _common_steps([own_steps for own_steps, _ in seeds])
    returns = np.column_stack([np.interp(steps, *seed) for seed in seeds])
    (line,) = axes.plot(steps, ranking.interquartile_mean(returns), ".-", markersize=3, label=label(setting.method))
    axes.fill_between(steps, *ranking.bootstrap_interval(returns), color=line.get_color(), alpha=0.18, linewidth=0)


def _common_steps(steps: Sequence[np.ndarray]) -> np.ndarray:
    """Online, a test waits for an episode to end, so each seed has its own steps."""
    first = max(own[0] for own in steps)
    last = min(own[-1] for own in steps)
    return np.linspace(first, last, min(_POINTS, *map(len, steps)))
