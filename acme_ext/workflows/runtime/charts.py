"""What the pictures of all jobs share: their colours, their axes, and how they are saved."""

from __future__ import annotations

import dataclasses
import io
import warnings
from collections.abc import Iterable
from typing import Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK = "#1c2430"
MUTED = "#5d6877"
GRID = "#e3e7ec"
BLUE = "#2160a8"

LARGEST = 1e100
"""Beyond this a number counts as off every scale."""

_REACH = 3  # How many times its own length an axis may grow on each side.


@dataclasses.dataclass(frozen=True)
class Scale:
    """The ends of an axis of values."""

    low: float
    high: float

    @classmethod
    def around(cls, needed: Iterable[float], wanted: Iterable[float] = ()) -> Scale:
        """Covers all that is needed, and what is wanted if it lies near, so that no wild number flattens the rest."""
        points = [x for x in needed if abs(x) < LARGEST] or [0.0]
        reach = _REACH * (max(points) - min(points) or abs(max(points)) or 1)
        points += [x for x in wanted if min(points) - reach <= x <= max(points) + reach]
        low = min(points)
        high = max(points)
        margin = max(0.08 * (high - low), 1e-4 * max(-low, high))
        margin = margin if margin > 1 / LARGEST else 1
        return cls(low - margin, high + margin)

    @property
    def ends(self) -> tuple[float, float]:
        return self.low, self.high

    def clip(self, x: float) -> float:
        """Returns where a number is drawn. One that is off the scale is at an end."""
        return min(self.high, max(self.low, x))


def tidy(axes: Axes, grid: Literal["x", "y"], size: float = 9) -> None:
    """Leaves only a faint grid and the labels."""
    axes.tick_params(length=0, labelsize=size, labelcolor=MUTED)
    axes.grid(axis=grid, color=GRID)
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(GRID)


def as_bytes(figure: Figure, kind: Literal["png", "svg"]) -> bytes:
    """Returns the picture's file, which is the same in every run."""
    content = io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        warnings.filterwarnings("ignore", "Glyph")  # The font lacks some scripts.
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type")) if kind == "svg" else None
        figure.savefig(content, format=kind, dpi=130, metadata=unsigned)
    return content.getvalue()
