"""The page's pictures, each as the data URL of an SVG image.

No name of a policy or a column is drawn. The page sets those beside the pictures, where the browser has a font for
any script and room for any length.
"""

from __future__ import annotations

import base64
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from acme_ext.ope.diagnostics.balance import Balance
from acme_ext.ope.inference.measurement import Estimate
from acme_ext.workflows.evaluate.frontier import Frontier
from acme_ext.workflows.evaluate.report import PolicyReport
from acme_ext.workflows.runtime import charts
from acme_ext.workflows.runtime.charts import BLUE, LARGEST, MUTED, Scale

_DECISION_COLORS = {"better": "#17754a", "worse": "#b3362b"}
_CURVE_COLORS = (BLUE, "#c9771a", "#7d57a8")
_BALANCED = 0.1

# Lengths are in points. A phone shows this width at nearly full size.
_WIDTH = 300
_MARGIN = 18
_ROW = 22
_LETTER = 5
_BESIDE_LABELS = 56
_BELOW_TICKS = 18
_BELOW_TITLE = 32


def value_scale(estimates: Sequence[Estimate]) -> Scale:
    """Returns a scale for every value, and for each interval that is not far wider than most."""
    by_width = sorted(estimates, key=lambda estimate: estimate.interval[1] - estimate.interval[0])
    typical = by_width[(len(by_width) - 1) // 2].interval
    return Scale.around([*typical, *(e.value for e in estimates)], (end for e in estimates for end in e.interval))


def strip(estimate: Estimate, decision: str | None, baseline: Estimate, scale: Scale) -> str:
    """Draws one row of the chart of values: an interval over the band of the logging policy's."""
    axes = _row(33, scale)
    axes.axvspan(*map(scale.clip, baseline.interval), color=MUTED, alpha=0.14, linewidth=0)
    axes.axvline(scale.clip(baseline.value), color=MUTED, linewidth=0.8, linestyle="--")
    _interval(axes, 0, estimate, scale, _DECISION_COLORS.get(decision or "", MUTED))
    return _url(axes)


def balance_scale(features: Iterable[Balance]) -> Scale:
    """Returns a scale for standardised differences, with 0 in its middle."""
    farthest = 1.1 * max(1.5 * _BALANCED, *(abs(x) for each in features for x in (each.before, each.after)))
    return Scale(-farthest, farthest)


def balance(feature: Balance, scale: Scale) -> str:
    """Draws one row of a Love plot: a feature's standardised difference before weighting, and after."""
    axes = _row(16, scale)
    axes.xaxis.set_visible(False)
    axes.axvspan(-_BALANCED, _BALANCED, color=MUTED, alpha=0.14, linewidth=0)
    axes.plot([feature.before, feature.after], [0, 0], "-o", color=MUTED, linewidth=0.6, markersize=4)
    axes.plot(feature.after, 0, "o", color=BLUE, markersize=5.5)
    return _url(axes)


def ruler(scale: Scale) -> str:
    """Draws the axis that goes under the strips."""
    axes = _axes(1, scale, below=_BELOW_TICKS)
    axes.yaxis.set_visible(False)
    charts.tidy(axes, "x")
    return _url(axes)


def estimators(policy: PolicyReport) -> str:
    """Draws each estimator's interval, on a scale that suits the chosen one."""
    others = (x for estimate in policy.estimates.values() for x in (estimate.value, *estimate.interval))
    scale = Scale.around([policy.value, *policy.interval], others)
    names = [name[:24] for name in policy.estimates]
    axes = _axes(_ROW * len(names), scale, left=20 + _LETTER * max(map(len, names)), below=_BELOW_TICKS)
    for row, (name, estimate) in enumerate(policy.estimates.items()):
        _interval(axes, row, estimate, scale, BLUE if name == policy.estimator else "#98a2b0")
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_ylim(len(names) - 0.5, -0.5)
    charts.tidy(axes, "x")
    axes.tick_params("y", pad=8)
    return _url(axes)


def quantile_scale(policies: Sequence[PolicyReport]) -> Scale:
    """Returns one scale of returns for all their quantiles."""
    points = [each for policy in policies for each in policy.quantile_curve.values()]
    return Scale.around((each.value for each in points), (end for each in points for end in each.interval))


def quantiles(policy: PolicyReport, scale: Scale) -> str:
    """Draws the share of episodes that fall below each return, with a band, and a dot where one was asked for."""
    axes = _chart(scale, "return of one episode")
    shares = list(policy.quantile_curve)
    curve = policy.quantile_curve.values()
    lows = [scale.clip(each.interval[0]) for each in curve]
    highs = [scale.clip(each.interval[1]) for each in curve]
    axes.fill_betweenx(shares, lows, highs, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot([each.value for each in curve], shares, color=BLUE, linewidth=1.3)
    axes.plot([each.value for each in policy.quantiles.values()], list(policy.quantiles), "o", color=BLUE, markersize=5)
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return _url(axes)


def frontier(budgets: Frontier) -> str:
    """Draws the gain against the spending, with a band. The limit is a dashed line, and the policy a large dot."""
    spent = [point.spending.value for point in budgets.points]
    across = Scale.around(spent, [budgets.limit])
    upright = Scale.around([0, *(x for point in budgets.points for x in (point.gain.value, *point.gain.interval))])
    axes = _chart(across, "spending in an episode", height=130)
    lows, highs = zip(*(map(upright.clip, point.gain.interval) for point in budgets.points), strict=True)
    axes.fill_between(spent, lows, highs, color=BLUE, alpha=0.15, linewidth=0)
    axes.axhline(0, color=MUTED, linewidth=0.8)
    axes.axvline(budgets.limit, color=MUTED, linewidth=0.8, linestyle="--")
    axes.plot(spent, [point.gain.value for point in budgets.points], "-o", color=BLUE, linewidth=1.3, markersize=3)
    axes.plot(budgets.chosen.spending.value, budgets.chosen.gain.value, "o", color=BLUE, markersize=7)
    axes.set_ylim(upright.ends)
    axes.set_ylabel("gain", color=MUTED, size=9)
    return _url(axes)


def curves(rows: Sequence[Mapping[str, Any]], suffix: str, band: tuple[float, float] | None) -> str | None:
    """Draws against the steps each estimator's columns whose names end in `suffix`, if there are any.

    A `band` is shaded behind them. Without it, a curve that barely moves would fill the picture and look unsettled.
    """
    lines: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        for column, y in row.items():
            if column.endswith(suffix) and abs(y) < LARGEST:
                label = f"{row['estimator']} {column}".replace("_", " ")
                lines.setdefault(label, []).append((row["steps"], y))
    if not lines:
        return None
    steps, heights = zip(*itertools.chain(*lines.values()), strict=True)
    axes = _chart(Scale(0, max(7, 1.05 * max(steps))), "updates", above=8 + 11 * len(lines))
    for place, (label, color) in enumerate(zip(lines, itertools.cycle(_CURVE_COLORS))):
        axes.plot(*zip(*lines[label], strict=True), "-o", color=color, linewidth=1.3, markersize=2.5)
        above = (0, 4 + 11 * (len(lines) - 1 - place))
        legend: dict[str, Any] = {"color": color, "size": 9, "ha": "right", "parse_math": False}
        axes.annotate(label, (1, 1), above, xycoords="axes fraction", textcoords="offset points", **legend)
    if band is None and max(heights) > 100 * min(heights) > 0:
        axes.set_yscale("log")
        axes.minorticks_off()
        axes.yaxis.set_major_formatter("{x:.3g}")
    else:
        upright = Scale.around([*heights, *(band or ())])
        axes.set_ylim(upright.ends)
        if band is not None:
            axes.axhspan(*map(upright.clip, band), color=BLUE, alpha=0.08, linewidth=0)
    return _url(axes)


def _axes(height: float, across: Scale, *, left: float = _MARGIN, below: float = 0, above: float = 0) -> Axes:
    """Returns the axes of a new picture. Those with the same margins line up on the page."""
    whole = above + height + below
    figure = Figure(figsize=(_WIDTH / 72, whole / 72))
    axes = figure.add_axes((left / _WIDTH, below / whole, (_WIDTH - left - _MARGIN) / _WIDTH, height / whole))
    axes.set_xlim(across.ends)
    longest = max(len(f"{end:.4g}") for end in across.ends)
    axes.xaxis.set_major_locator(MaxNLocator(6 if longest < 7 else 3, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:z.6g}")
    return axes


def _row(height: float, scale: Scale) -> Axes:
    axes = _axes(height, scale)
    charts.tidy(axes, "x")
    axes.tick_params(labelbottom=False)
    axes.spines["bottom"].set_visible(False)
    axes.yaxis.set_visible(False)
    axes.set_ylim(-1, 1)
    return axes


def _chart(across: Scale, title: str, above: float = 8, height: float = 88) -> Axes:
    axes = _axes(height, across, left=_BESIDE_LABELS, below=_BELOW_TITLE, above=above)
    axes.set_xlabel(title, color=MUTED, size=9)
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter("{x:z.6g}")
    charts.tidy(axes, "y")
    return axes


def _interval(axes: Axes, y: float, estimate: Estimate, scale: Scale, color: str) -> None:
    """Draws a line with a dot. An arrowhead at the edge stands for what lies beyond."""
    axes.plot([scale.clip(end) for end in estimate.interval], [y, y], color=color, linewidth=2.2, solid_capstyle="butt")
    if min(*estimate.interval, estimate.value) < scale.low:
        axes.plot(scale.low, y, "<", color=color, clip_on=False)
    if max(*estimate.interval, estimate.value) > scale.high:
        axes.plot(scale.high, y, ">", color=color, clip_on=False)
    if scale.low <= estimate.value <= scale.high:
        axes.plot(estimate.value, y, "o", color=color, markersize=6.5)


def _url(axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    return f"data:image/svg+xml;base64,{base64.b64encode(charts.as_bytes(axes.figure, 'svg')).decode()}"
