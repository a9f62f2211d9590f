"""Nodes and arrows on a page whose unit is the inch, so that text always fits its shape."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, FancyArrowPatch, FancyBboxPatch, Patch, Polygon
from matplotlib.path import Path
from numpy.typing import ArrayLike, NDArray

from pgm_suite.core.ragged import Floats
from pgm_suite.plots.figures import INK, label, new_figure, text_width
from pgm_suite.plots.placement import Edge, Name, Placement, Point

Shape: TypeAlias = Literal["chance", "decision", "utility", "factor", "text", "card"]

FONT_SIZE = 11
_LINE_HEIGHT = 0.19
_ARROW_COLOUR = "#444444"
_LINE_WEIGHT = 1.2
_MARGIN = 0.15
_LABEL_ROOM = (0.6, 0.22)
_POINTS_PER_INCH = 40
_STEPS = np.linspace(0, 1, 120)[:, None]


@dataclass(frozen=True)
class Node:
    shape: Shape
    size: Point

    @classmethod
    def around(cls, shape: Shape, words: str) -> "Node":
        """A node just large enough for its text."""
        width, height = text_width(words), _LINE_HEIGHT * (words.count("\n") + 1)
        match shape:
            case "chance" if width < 0.42 and height < 0.3:
                return cls(shape, (0.62, 0.62))
            case "chance":
                return cls(shape, (width * 1.15 + 0.32, height * 1.4 + 0.3))
            case "utility":
                return cls(shape, (width * 1.4 + 0.55, height * 1.9 + 0.4))
            case "factor":
                return cls(shape, (0.16, 0.16))
            case "text":
                return cls(shape, (width + 0.14, height + 0.1))
        return cls(shape, (max(width + 0.34, 0.56), height + 0.33))

    def covers(self, offsets: Floats, margin: float) -> NDArray[np.bool_]:
        """Which points, measured from the centre, lie within `margin` of the shape."""
        scaled = np.abs(offsets) / (np.array(self.size) / 2 + margin)
        norm = {"chance": 2, "utility": 1}.get(self.shape, np.inf)
        return np.asarray(np.linalg.norm(scaled, norm, axis=-1) < 1)

    def patch(self, centre: Point) -> Patch:
        (x, y), (width, height) = centre, self.size
        if self.shape == "chance":
            return Ellipse(centre, width, height)
        if self.shape == "utility":
            across, up = width / 2, height / 2
            return Polygon([(x - across, y), (x, y + up), (x + across, y), (x, y - up)])
        style = "round,pad=0,rounding_size=0.06" if self.shape == "card" else "square,pad=0"
        return FancyBboxPatch((x - width / 2, y - height / 2), width, height, style)


class Canvas:
    """A figure that holds a laid-out graph. Draw on it, then call `finish`."""

    def __init__(self, nodes: Mapping[Name, Node], placement: Placement) -> None:
        self._nodes: dict[Hashable, Node] = {name: nodes[name] for name in nodes}
        self._placement = placement
        self._extent: list[ArrayLike] = [(0, 0)] if not nodes else []
        self._figure, axes = new_figure(1, 1)
        self.axes: Axes = axes

    def outline(self, name: Hashable, fill: str, line: str, weight: float = 1.3) -> None:
        node, centre = self._nodes[name], self._placement.centres[name]
        patch = node.patch(centre)
        patch.set(facecolor=fill, edgecolor=line, linewidth=weight, zorder=2)
        self.axes.add_artist(patch)
        self._include(centre, node.size)

    def write(
        self,
        at: Point,
        words: str,
        size: float = FONT_SIZE,
        *,
        align: str = "center",
        weight: str = "normal",
        on_white: bool = False,
    ) -> None:
        """Write text. That which is aligned left or right is taken to lie within a node."""
        text = self.axes.text(*at, label(words), size=size, weight=weight, ha=align, va="center")
        text.set(color=INK, zorder=4)
        if on_white:
            text.set_bbox({"facecolor": "white", "edgecolor": "none", "pad": 1.2})
        if align == "center":
            self._include(at, (text_width(words, size), _LINE_HEIGHT))

    def connect(
        self,
        edges: Sequence[tuple[Name, Name]],
        directed: bool = True,
        dashed: Sequence[Edge] = (),
        labels: Mapping[tuple[Name, Name], str] | None = None,
        strengths: Mapping[tuple[Name, Name], float] | None = None,
    ) -> None:
        """`strengths`, from 0 to 1, set how thick the lines are."""
        present = set(edges)
        taken: list[Floats] = []
        for edge in edges:
            curve = self._route(edge, has_twin=directed and edge[::-1] in present)
            for name, end in zip(edge, (0, -1), strict=True):
                curve = curve[~self._covered(name, curve, 0.02 if directed and end else 0)]
            if len(curve) < 2:
                continue
            self._extent += [curve.min(axis=0), curve.max(axis=0)]
            weight = 0.4 + 2.4 * strengths[edge] if strengths else _LINE_WEIGHT
            self._arrow(curve, directed, edge in dashed, weight)
            if labels and edge in labels:
                taken.append(_free_place(curve, taken))
                self.write(tuple(taken[-1]), labels[edge], FONT_SIZE - 2, on_white=True)

    def finish(self) -> Figure:
        corners = np.array(self._extent)
        low, high = corners.min(axis=0) - _MARGIN, corners.max(axis=0) + _MARGIN
        self._figure.set_layout_engine("none")
        self._figure.set_size_inches(*(high - low))
        self.axes.set(position=(0, 0, 1, 1), xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        self.axes.set_axis_off()
        return self._figure

    def _include(self, centre: Point, size: Point) -> None:
        self._extent += [np.add(centre, np.multiply(size, side)) for side in (-0.5, 0.5)]

    def _covered(self, name: Hashable, points: Floats, margin: float) -> NDArray[np.bool_]:
        return self._nodes[name].covers(points - self._placement.centres[name], margin)

    def _route(self, edge: Edge, has_twin: bool) -> Floats:
        """Points from centre to centre, along the straightest curve that misses other nodes."""
        start, end = (np.array(self._placement.centres[name]) for name in edge)
        if edge[0] == edge[1]:
            return self._loop(edge[0])
        normal = np.array([start[1] - end[1], end[0] - start[0]]) / np.linalg.norm(end - start)
        bends = [0.45 if has_twin else 0] + [s * b for b in (0.6, 1, 1.4, 2) for s in (1, -1)]
        curves = [_bezier(start, (start + end) / 2 + bend * normal, end) for bend in bends]
        fallback = curves[0]
        if waypoints := self._placement.waypoints.get(edge):
            lane = np.array(waypoints)
            fallback = _rounded([start, *lane, end])
            curves.insert(1, _rounded([start, *(lane[::2] + lane[1::2]) / 2, end]))
        return next((curve for curve in curves if self._is_clear(edge, curve)), fallback)

    def _is_clear(self, edge: Edge, curve: Floats) -> bool:
        (left, bottom), (right, top) = curve.min(axis=0), curve.max(axis=0)
        return not any(
            self._covered(name, curve, 0.07).any()
            for name, (x, y) in self._placement.centres.items()
            if name not in edge
            and left - self._nodes[name].size[0] < x < right + self._nodes[name].size[0]
            and bottom - self._nodes[name].size[1] < y < top + self._nodes[name].size[1]
        )

    def _loop(self, name: Hashable) -> Floats:
        """An arrow from a node to itself, on the side that faces away from the others."""
        centre = np.array(self._placement.centres[name])
        away = centre - np.mean(list(self._placement.centres.values()), axis=0)
        angle = np.arctan2(away[1], away[0]) if np.abs(away).max() > 0.1 else np.pi / 2
        rim = (np.array(self._nodes[name].size) / 2 + 0.12) * (np.cos(angle), np.sin(angle))
        turn = angle + np.pi + 2 * np.pi * _STEPS
        return np.asarray(centre + rim + 0.22 * np.hstack([np.cos(turn), np.sin(turn)]))

    def _arrow(self, curve: Floats, directed: bool, dashed: bool, weight: float) -> None:
        style = {"color": _ARROW_COLOUR, "linewidth": weight, "zorder": 1}
        shaft = curve
        if directed:
            # The head is drawn apart, so that it stays solid on a dashed line and follows a bend.
            far = np.flatnonzero(np.linalg.norm(curve - curve[-1], axis=1) > 0.1)
            shaft = curve[: far[-1] + 2] if len(far) else curve[:1]
            head = Path([shaft[max(len(shaft) - 2, 0)], curve[-1]])
            tip = FancyArrowPatch(path=head, arrowstyle="-|>", mutation_scale=14)
            tip.update(style)
            self.axes.add_artist(tip)
        (line,) = self.axes.plot(*shaft.T, linestyle=(0, (4, 2.5)) if dashed else "-")
        line.update(style)


def _free_place(curve: Floats, taken: list[Floats]) -> Floats:
    """The point for a label: as near the middle of its curve as the other labels allow."""
    places = curve[(len(curve) * np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2])).astype(int)]
    apart = abs(places[:, None] - np.reshape(taken, (-1, 2))) / _LABEL_ROOM
    return np.asarray(places[apart.max(axis=2).min(axis=1, initial=1).argmax()])


def _bezier(start: Floats, control: Floats, end: Floats) -> Floats:
    """Points close enough together that an arrow stops right at its node, however long it is."""
    count = max(len(_STEPS), int(np.linalg.norm(end - start) * _POINTS_PER_INCH))
    steps = np.linspace(0, 1, count)[:, None]
    return (1 - steps) ** 2 * start + 2 * steps * (1 - steps) * control + steps**2 * end


def _rounded(corners: list[Floats]) -> Floats:
    """A path through the middle of each side of a polyline, rounding every corner."""
    joints = [corners[0], *((a + b) / 2 for a, b in pairwise(corners[1:-1])), corners[-1]]
    sides = zip(pairwise(joints), corners[1:-1], strict=True)
    return np.vstack([_bezier(start, corner, end) for (start, end), corner in sides])
