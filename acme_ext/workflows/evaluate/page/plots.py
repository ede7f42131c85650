"""The page's pictures, each as the data URL of an SVG image.

No name of a policy or a column is drawn. The page sets those beside the pictures, where the browser has a font for
any script and room for any length.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from acme_ext.ope.diagnostics.balance import Balance
from acme_ext.ope.inference.measurement import Estimate
from acme_ext.workflows.evaluate.page.svg import WIDTH, Picture
from acme_ext.workflows.evaluate.report import PolicyReport

_MUTED, _AXIS, _GRID, _BLUE = "#5d6877", "#c4cbd4", "#e3e7ec", "#2160a8"
_DECISION_COLORS = {"better": "#17754a", "worse": "#b3362b"}
_ACROSS, _BESIDE_LABELS = (18, WIDTH - 18), (56, WIDTH - 18)  # Where an axis begins and ends.
_ROW, _LETTER = 22, 5
_BALANCED = 0.1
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
        margin = max(0.08 * (high - low), 1e-4 * max(-low, high))
        margin = margin if margin > 1 / _LARGEST else 1
        return cls(low - margin, high + margin)

    def place(self, x: float, ends: tuple[float, float]) -> float:
        """Returns where a number is drawn, on an axis with these ends. One that is off the scale is at an end."""
        return ends[0] + (ends[1] - ends[0]) * min(1, max(0, (x - self.low) / (self.high - self.low)))

    def ticks(self, most: int = 7) -> list[float]:
        """Returns round numbers on the axis, and half as many if their labels are long."""
        least = (self.high - self.low) / most
        step = next(x for times in (1, 2, 5, 10) if (x := times * 10.0 ** math.floor(math.log10(least))) >= least)
        ticks = [step * number for number in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        return ticks[:: 2 if sum(len(_label(x)) for x in ticks) > 36 else 1]


def value_scale(estimates: Sequence[Estimate]) -> Scale:
    """Returns a scale for every value, and for each interval that is not far wider than most."""
    by_width = sorted(estimates, key=lambda estimate: estimate.interval[1] - estimate.interval[0])
    typical = by_width[(len(by_width) - 1) // 2].interval
    return Scale.around([*typical, *(e.value for e in estimates)], (end for e in estimates for end in e.interval))


def strip(estimate: Estimate, decision: str | None, baseline: Estimate, scale: Scale) -> str:
    """Draws one row of the chart of values: an interval over the band of the logging policy's."""
    picture = Picture(33)
    _grid(picture, scale, _ACROSS, picture.height)
    low, high, middle = (scale.place(x, _ACROSS) for x in (*baseline.interval, baseline.value))
    picture.band((low, high), (0, picture.height), _MUTED, 0.14)
    picture.line([(middle, 0), (middle, picture.height)], _MUTED, stroke_dasharray="3 1.5")
    _interval(picture, picture.height / 2, estimate, scale, _ACROSS, _DECISION_COLORS.get(decision or "", _MUTED))
    return picture.url()


def balance_scale(features: Iterable[Balance]) -> Scale:
    """Returns a scale for standardised differences, with 0 in its middle."""
    farthest = 1.1 * max(1.5 * _BALANCED, *(abs(x) for each in features for x in (each.before, each.after)))
    return Scale(-farthest, farthest)


def balance(feature: Balance, scale: Scale) -> str:
    """Draws one row of a Love plot: a feature's standardised difference before weighting, and after."""
    picture = Picture(16)
    low, high, before, after = (scale.place(x, _ACROSS) for x in (-_BALANCED, _BALANCED, feature.before, feature.after))
    picture.band((low, high), (0, picture.height), _MUTED, 0.14)
    picture.line([(before, 8), (after, 8)], _AXIS)
    picture.dot(before, 8, _MUTED, 2.5)
    picture.dot(after, 8, _BLUE, 3.2)
    return picture.url()


def ruler(scale: Scale) -> str:
    """Draws the axis that goes under the strips."""
    picture = Picture(22)
    _axis(picture, scale, _ACROSS, 1)
    return picture.url()


def estimators(policy: PolicyReport) -> str:
    """Draws each estimator's interval, on a scale that suits the chosen one."""
    others = (x for estimate in policy.estimates.values() for x in (estimate.value, *estimate.interval))
    scale, bottom = Scale.around([policy.value, *policy.interval], others), _ROW * len(policy.estimates)
    picture, ends = Picture(bottom + 22), (20 + _LETTER * min(24, max(map(len, policy.estimates))), _ACROSS[1])
    _grid(picture, scale, ends, bottom)
    _axis(picture, scale, ends, bottom)
    for row, (name, estimate) in enumerate(policy.estimates.items()):
        picture.text(ends[0] - 9, y := _ROW * (row + 0.5), name, _MUTED, "end")
        _interval(picture, y, estimate, scale, ends, _BLUE if name == policy.estimator else "#98a2b0")
    return picture.url()


def quantile_scale(policies: Sequence[PolicyReport]) -> Scale:
    """Returns one scale of returns for all their quantiles."""
    points = [each for policy in policies for each in policy.quantile_curve.values()]
    return Scale.around((each.value for each in points), (end for each in points for end in each.interval))


def quantiles(policy: PolicyReport, scale: Scale) -> str:
    """Draws the share of episodes that fall below each return, with a band, and a dot where one was asked for."""
    picture, shares, ends = Picture(128), Scale(0, 1), (96, 8)
    for tick in (0, 0.25, 0.5, 0.75, 1):
        picture.line([(x, shares.place(tick, ends)) for x in _BESIDE_LABELS], _GRID)
        picture.text(_BESIDE_LABELS[0] - 5, shares.place(tick, ends), f"{tick:.0%}", _MUTED, "end")
    _axis(picture, scale, _BESIDE_LABELS, ends[0])
    picture.text(sum(_BESIDE_LABELS) / 2, ends[0] + 24, "return of one episode", _MUTED)

    def point(share: float, x: float) -> tuple[float, float]:
        return scale.place(x, _BESIDE_LABELS), shares.place(share, ends)

    curve = policy.quantile_curve.items()
    lows, highs = ([point(share, each.interval[side]) for share, each in curve] for side in (0, 1))
    picture.polygon([*lows, *highs[::-1]], _BLUE, 0.15)
    picture.line([point(share, each.value) for share, each in curve], _BLUE, 1.3)
    for share, each in policy.quantiles.items():
        picture.dot(*point(share, each.value), _BLUE, 3)
    return picture.url()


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
    steps, heights = zip(*itertools.chain(*lines.values()), strict=True)
    is_log = band is None and max(heights) > 100 * min(heights) > 0
    warp = math.log10 if is_log else float
    across, up = Scale(0, max(7, 1.05 * max(steps))), Scale.around([*map(warp, heights), *(band or ())], ())
    top = 8 + 11 * len(lines)
    picture, ends = Picture(top + 118), (top + 86, top)
    for tick in up.ticks(4):
        picture.line([(x, up.place(tick, ends)) for x in _BESIDE_LABELS], _GRID)
        picture.text(_BESIDE_LABELS[0] - 5, up.place(tick, ends), _label(10**tick if is_log else tick), _MUTED, "end")
    if band is not None:
        picture.band(_BESIDE_LABELS, (up.place(band[0], ends), up.place(band[1], ends)), _BLUE, 0.08)
    _axis(picture, across, _BESIDE_LABELS, ends[0])
    picture.text(sum(_BESIDE_LABELS) / 2, ends[0] + 24, "updates", _MUTED)
    for place, (label, color) in enumerate(zip(lines, itertools.cycle([_BLUE, "#c9771a", "#7d57a8"]))):
        points = [(across.place(x, _BESIDE_LABELS), up.place(warp(y), ends)) for x, y in lines[label]]
        picture.line(points, color, 1.3)
        for point in points:
            picture.dot(*point, color, 1.8)
        picture.text(_BESIDE_LABELS[1], 6 + 11 * place, label, color, "end")
    return picture.url()


def _interval(
    picture: Picture, y: float, estimate: Estimate, scale: Scale, ends: tuple[float, float], color: str
) -> None:
    """Draws a line with a dot. An arrowhead at the edge stands for what lies beyond."""
    picture.line([(scale.place(end, ends), y) for end in estimate.interval], color, 2.2)
    for x in (*estimate.interval, estimate.value):
        if x < scale.low or x > scale.high:
            edge, outward = (ends[0], -6) if x < scale.low else (ends[1], 6)
            picture.polygon([(edge, y - 4), (edge + outward, y), (edge, y + 4)], color)
    if scale.low <= estimate.value <= scale.high:
        picture.dot(scale.place(estimate.value, ends), y, color, 3.7)


def _grid(picture: Picture, scale: Scale, ends: tuple[float, float], bottom: float) -> None:
    for tick in scale.ticks():
        picture.line([(scale.place(tick, ends), y) for y in (0, bottom)], _GRID)


def _axis(picture: Picture, scale: Scale, ends: tuple[float, float], y: float) -> None:
    picture.line([(x, y) for x in ends], _AXIS)
    for tick in scale.ticks():
        picture.text(scale.place(tick, ends), y + 10, _label(tick), _MUTED)


def _label(x: float) -> str:
    return f"{x:.6g}".replace("e+0", "e").replace("e+", "e")
