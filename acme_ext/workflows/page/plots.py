"""The page's pictures, each as the data URL of an SVG image.

No name of a policy or a column is drawn. The page sets those beside the pictures, where the browser has a font for
any script and room for any length.
"""

from __future__ import annotations

import base64
import dataclasses
import io
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from acme_ext.ope.inference import Estimate
from acme_ext.workflows.report import PolicyReport

_INK, _MUTED, _GRID, _BLUE = "#1c2430", "#5d6877", "#e3e7ec", "#2160a8"
_DECISION_COLORS = {"better": "#17754a", "worse": "#b3362b"}
_WIDTH = 4.2  # Inches. A phone shows this at nearly full size.
_LARGEST = 1e100  # Beyond this a number counts as off every scale.
_REACH = 3  # How many times its own length an axis may grow on each side.


@dataclasses.dataclass(frozen=True)
class Scale:
    """The ends of an axis of values."""

    low: float
    high: float

    @classmethod
    def around(cls, needed: Iterable[float], wanted: Iterable[float]) -> Scale:
        """Covers all that is needed, and what is wanted if it lies near, so that no wild number flattens the rest."""
        points = [x for x in needed if abs(x) < _LARGEST] or [0.0]
        low, high = min(points), max(points)
        reach = _REACH * (high - low or abs(high) or 1)
        points += [x for x in wanted if low - reach <= x <= high + reach]
        low, high = min(points), max(points)
        margin = max(0.08 * (high - low), 1e-4 * max(-low, high)) or 1
        return cls(low - margin, high + margin)

    def clip(self, x: float) -> float:
        return float(np.clip(x, self.low, self.high))

    def ticks(self) -> list[float]:
        """Returns round numbers on the axis, and half as many if their labels are long."""
        steps = ticker.MaxNLocator(7, steps=[1, 2, 5]).tick_values(self.low, self.high)
        ticks = [x for x in steps if self.low <= x <= self.high]
        return ticks[:: 2 if sum(len(_label(x, None)) for x in ticks) > 36 else 1]


def value_scale(estimates: Sequence[Estimate]) -> Scale:
    """Returns a scale for every value, and for each interval that is not far wider than most."""
    by_width = sorted(estimates, key=lambda estimate: estimate.interval[1] - estimate.interval[0])
    typical = by_width[(len(by_width) - 1) // 2].interval
    return Scale.around([*typical, *(e.value for e in estimates)], (end for e in estimates for end in e.interval))


def strip(estimate: Estimate, decision: str | None, baseline: Estimate, scale: Scale) -> str:
    """Draws one row of the chart of values: an interval over the band of the logging policy's."""
    axes = _axes(0.46, left=0.25, right=0.25, bottom=0, top=0)
    axes.set(xlim=(scale.low, scale.high), ylim=(-1, 1))
    axes.set_axis_off()
    axes.vlines(scale.ticks(), -1, 1, color=_GRID, linewidth=0.8, zorder=0)
    axes.axvspan(*map(scale.clip, baseline.interval), color=_MUTED, alpha=0.14, linewidth=0)
    axes.axvline(scale.clip(baseline.value), color=_MUTED, linewidth=0.8, linestyle="--")
    _interval(axes, 0, estimate, scale, _DECISION_COLORS.get(decision or "", _MUTED))
    return _url(axes)


def ruler(scale: Scale) -> str:
    """Draws the axis that goes under the strips."""
    axes = _axes(0.3, left=0.25, right=0.25, bottom=0.28, top=0.01)
    axes.set(xlim=(scale.low, scale.high), xticks=scale.ticks(), yticks=[])
    return _url(axes)


def estimators(policy: PolicyReport) -> str:
    """Draws each estimator's interval, on a scale that suits the chosen one."""
    others = (x for estimate in policy.estimates.values() for x in (estimate.value, *estimate.interval))
    scale, count = Scale.around([policy.value, *policy.interval], others), len(policy.estimates)
    axes = _axes(0.35 + 0.3 * count)
    for row, (name, estimate) in enumerate(policy.estimates.items()):
        _interval(axes, row, estimate, scale, _BLUE if name == policy.estimator else "#98a2b0")
    axes.set(xlim=(scale.low, scale.high), xticks=scale.ticks(), ylim=(count - 0.5, -0.5))
    axes.set_yticks(range(count), list(policy.estimates))
    axes.tick_params(axis="y", pad=9)
    axes.grid(axis="x", color=_GRID)
    return _url(axes)


def curves(rows: Sequence[Mapping[str, Any]], suffix: str, band: tuple[float, float] | None) -> str | None:
    """Draws against the steps each estimator's columns whose names end in `suffix`, if there are any.

    A `band` is shaded behind them. Without it, a curve that barely moves would fill the picture and look unsettled.
    """
    lines: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        for column, y in row.items():
            if column.endswith(suffix) and abs(y) < _LARGEST:
                label = f"{row['estimator']} {column}".replace("_", " ")
                lines.setdefault(label, []).append((row["steps"], y))
    if not lines:
        return None
    axes = _axes(1.9, left=0.7, bottom=0.45, top=0.27)
    for (label, points), color in zip(lines.items(), itertools.cycle([_BLUE, "#c9771a", "#7d57a8"])):
        axes.plot(*np.transpose(points), ".-", color=color, linewidth=1.3, label=label)
    heights = [y for points in lines.values() for _, y in points]
    if band is not None:
        scale = Scale.around([*heights, *band], ())
        axes.set_ylim(scale.low, scale.high)
        axes.axhspan(*map(scale.clip, band), color=_BLUE, alpha=0.08, linewidth=0)
    elif max(heights) > 100 * min(heights) > 0:
        axes.set_yscale("log")
        axes.minorticks_off()
    axes.yaxis.set_major_formatter(_label)
    axes.yaxis.get_major_locator().set_params(**{"numticks" if axes.get_yscale() == "log" else "nbins": 4})
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
    axes.set_xlim(left=0)
    axes.set_xlabel("updates", color=_MUTED, fontsize=9, labelpad=2)
    axes.grid(axis="y", color=_GRID)
    legend = {"frameon": False, "fontsize": 8, "handlelength": 1.2, "columnspacing": 1, "borderpad": 0}
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, labelcolor=_INK, **legend)
    return _url(axes)


def _interval(axes: Axes, row: float, estimate: Estimate, scale: Scale, color: str) -> None:
    """Draws a line with a dot. An arrowhead at the edge stands for what lies beyond."""
    style: dict[str, Any] = {"color": color, "clip_on": False, "markersize": 6.5, "zorder": 3}
    axes.plot([scale.clip(end) for end in estimate.interval], [row, row], linewidth=2.2, **style)
    for x in (*estimate.interval, estimate.value):
        if x < scale.low or x > scale.high:
            axes.plot(scale.clip(x), row, "<" if x < scale.low else ">", **style)
    if scale.low <= estimate.value <= scale.high:
        axes.plot(estimate.value, row, "o", **style)


def _axes(height: float, left: float = 0.5, right: float = 0.25, bottom: float = 0.3, top: float = 0.05) -> Axes:
    """Returns a new figure's axes. The margins are fixed, in inches, since a layout engine would draw it all twice."""
    box = (left / _WIDTH, bottom / height, 1 - (left + right) / _WIDTH, 1 - (bottom + top) / height)
    axes = Figure(figsize=(_WIDTH, height)).add_axes(box, axisbelow=True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color("#c4cbd4")
    axes.tick_params(length=0, pad=5, labelsize=9, labelcolor=_MUTED)
    axes.xaxis.set_major_formatter(_label)
    return axes


def _label(x: float, _position: float | None) -> str:
    return f"{x:.6g}".replace("e+0", "e").replace("e+", "e")


def _url(axes: Axes) -> str:
    figure, picture = axes.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    figure.savefig(
        picture, format="svg", transparent=True, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
