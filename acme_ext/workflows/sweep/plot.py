"""`summary.png`: a panel for each question and policy, with a line for each setting, best first."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from acme_ext.workflows.runtime import charts
from acme_ext.workflows.runtime.charts import BLUE, INK, MUTED, Scale
from acme_ext.workflows.sweep.summary import Labels, Setting, Summary

_MOST_PANELS, _MOST_SETTINGS = 24, 20
_LONGEST_VALUE, _LONGEST_LABEL = 32, 48  # Characters.


def draw(summary: Summary) -> bytes:
    """Returns the picture as PNG."""
    panels = [
        (question, policy, settings)
        for question, settings in summary.questions.items()
        for policy in dict.fromkeys(policy for setting in settings for policy in setting.means)
    ]
    title = f"{summary.measure.replace('_', ' ').capitalize()}: each seed (○), their mean (●) and its 95% interval"
    if summary.measure == "value":
        title += "\nThe band is a trial's own 95% interval, averaged over seeds."
    if len(panels) > _MOST_PANELS:
        title += f"\nThe first {_MOST_PANELS} of {len(panels)} panels. See summary.csv for the rest."
    panels = panels[:_MOST_PANELS]
    heights = [0.7 + _line_height(settings) * min(len(settings), _MOST_SETTINGS) for *_, settings in panels]
    figure = Figure(figsize=(8, 0.8 + sum(heights)), layout="constrained")
    figure.suptitle(title if panels else "No trial has a value.", color=INK, fontsize=11)
    if panels:
        column = figure.subplots(len(panels), squeeze=False, height_ratios=[x - 0.5 for x in heights])[:, 0]
        for axes, panel in zip(column, panels, strict=True):
            _panel(axes, summary.measure, *panel)
    return charts.as_bytes(figure, "png")


def _panel(axes: Axes, measure: str, question: Labels, policy: str | None, settings: Sequence[Setting]) -> None:
    heading = label(tuple((({} if policy is None else {"policy": policy}) | dict(question)).items()))
    if len(settings) > _MOST_SETTINGS:
        heading += f" (the best {_MOST_SETTINGS} of {len(settings)})"
    settings = settings[:_MOST_SETTINGS]
    needed: list[float] = []
    wanted: list[float] = []
    for line, setting in enumerate(settings):
        if (mean := setting.means.get(policy)) is None:
            axes.text(0.01, line, "no value", transform=axes.get_yaxis_transform(), va="center", color=MUTED, size=9)
            continue
        answers = [row.answer for row in setting.rows if row.policy == policy and row.answer.get(measure) is not None]
        values = [answer[measure] for answer in answers]
        color = BLUE if setting.rank == 1 else MUTED
        ends = mean.interval or (mean.value, mean.value)
        axes.plot(values, [line] * len(values), "o", color=color, markerfacecolor="white", markersize=4.5, zorder=3)
        axes.plot(ends, [line, line], color=color, linewidth=2)
        axes.plot(mean.value, line, "o", color=color, markersize=7, zorder=4)
        needed += values
        wanted += ends
        if measure == "value":
            own = np.array([answer["interval"] for answer in answers], float).mean(axis=0)  # An endless one is NaN.
            axes.plot(own, [line, line], color=color, alpha=0.18, linewidth=10, solid_capstyle="butt")
            (needed if setting.rank == 1 else wanted).extend(own)
    scale = Scale.around(needed, wanted)  # An interval from two seeds can be long enough to flatten the rest.
    axes.set(xlim=scale.ends, ylim=(len(settings) - 0.5, -0.5))
    names = [f"{each.rank or '-'}. {label(each.method)}" if each.method else "" for each in settings]
    axes.set_yticks(range(len(settings)), names, parse_math=False)
    axes.set_title(heading, loc="left", color=INK, fontsize=10, parse_math=False)
    axes.ticklabel_format(axis="x", useOffset=False)
    charts.tidy(axes, "x")


def _line_height(settings: Sequence[Setting]) -> float:
    return 0.13 + 0.15 * max(1 + label(setting.method).count("\n") for setting in settings)


def label(labels: Labels) -> str:
    """Keeps the end of a long value, which is where paths differ."""
    texts = (f"{name}={text if len(text) <= _LONGEST_VALUE else '…' + text[-_LONGEST_VALUE:]}" for name, text in labels)
    return textwrap.fill(", ".join(text if text.isprintable() else ascii(text) for text in texts), _LONGEST_LABEL)
