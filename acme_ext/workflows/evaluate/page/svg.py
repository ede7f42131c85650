"""Just enough SVG for the page's pictures. A plotting library takes longer to import than they take to draw."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from xml.etree import ElementTree

WIDTH = 300
"""A phone shows this at nearly full size."""


class Picture:
    """Shapes in the order in which they are painted, with y pointing down. Keywords are SVG's own attributes."""

    def __init__(self, height: float) -> None:
        self.height, self._root = height, ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg")
        self._root.attrib |= {"viewBox": f"0 0 {WIDTH} {height}", "font-family": "sans-serif", "font-size": "9"}

    def line(self, points: Iterable[tuple[float, float]], color: str, width: float = 0.8, **style: object) -> None:
        self._add("path", d=_path(points), stroke=color, stroke_width=width, fill="none", **style)

    def polygon(self, points: Iterable[tuple[float, float]], color: str, opacity: float = 1) -> None:
        self._add("path", d=_path(points), fill=color, opacity=opacity)

    def band(self, xs: tuple[float, float], ys: tuple[float, float], color: str, opacity: float) -> None:
        self.polygon([(xs[0], ys[0]), (xs[1], ys[0]), (xs[1], ys[1]), (xs[0], ys[1])], color, opacity)

    def dot(self, x: float, y: float, color: str, radius: float) -> None:
        self._add("circle", cx=f"{x:.1f}", cy=f"{y:.1f}", r=radius, fill=color)

    def text(self, x: float, y: float, text: str, color: str, anchor: str = "middle") -> None:
        """`y` is the middle of the letters."""
        self._add("text", x=f"{x:.1f}", y=f"{y + 3:.1f}", fill=color, text_anchor=anchor).text = text

    def url(self) -> str:
        """Returns the picture as a data URL."""
        return f"data:image/svg+xml;base64,{base64.b64encode(ElementTree.tostring(self._root)).decode()}"

    def _add(self, tag: str, **attributes: object) -> ElementTree.Element:
        return ElementTree.SubElement(self._root, tag, {k.replace("_", "-"): str(v) for k, v in attributes.items()})


def _path(points: Iterable[tuple[float, float]]) -> str:
    return "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points)
