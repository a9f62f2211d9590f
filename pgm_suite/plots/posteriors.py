"""A network in which each node is a card with a bar for each of its states."""

import heapq
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from pgm_suite.plots.canvas import Canvas, Node, text_width
from pgm_suite.plots.figures import COLOURS
from pgm_suite.plots.graphs import PAINTS, arrange, require_drawable
from pgm_suite.plots.layout import Edge, Point

_MOST_ROWS = 8
_LONGEST_NAME = 28
_TITLE_SIZE, _ROW_SIZE = 10, 8.5
_TITLE, _ROW, _PAD, _BAR, _FIGURE = 0.3, 0.19, 0.08, 0.62, 0.52


def draw_posteriors(
    marginals: Mapping[Any, Mapping[Any, float]],
    edges: Iterable[Edge],
    *,
    observed: Collection[Hashable] = (),
    directed: bool = True,
    positions: Mapping[Any, Point] | None = None,
) -> Figure:
    """`marginals` maps every variable to its distribution. Those `observed` are grey."""
    edges = list(edges)
    require_drawable(len(marginals), len(edges))
    rows = {name: _rows(distribution) for name, distribution in marginals.items()}
    cards = {name: _card(_shortened(name), rows[name]) for name in marginals}
    layout = arrange(cards, edges, directed, positions)

    canvas = Canvas(cards, layout)
    for name, card in cards.items():
        (x, y), (width, height) = layout.centres[name], card.size
        left, right, top = x - width / 2 + _PAD, x + width / 2 - _PAD, y + height / 2
        canvas.outline(name, *PAINTS["observed" if name in observed else "chance"], weight=1.1)
        canvas.write((x, top - _TITLE * 0.55), _shortened(name), _TITLE_SIZE, weight="bold")
        for number, (state, probability) in enumerate(rows[name]):
            middle = top - _TITLE - (number + 0.5) * _ROW
            canvas.write((left, middle), state, _ROW_SIZE, ha="left")
            canvas.write((right, middle), _percent(probability), _ROW_SIZE, ha="right")
            corner = (right - _FIGURE - _BAR, middle - 0.06)
            colour = COLOURS[-1] if name in observed else COLOURS[0]
            for share, fill in ((1, "white"), (probability, colour)):
                canvas.axes.add_artist(Rectangle(corner, _BAR * share, 0.12, fc=fill, zorder=3))
    canvas.connect(edges, directed)
    return canvas.finish()


def _rows(distribution: Mapping[Any, float]) -> list[tuple[str, float]]:
    """Every state, or the likeliest few and one row for the rest."""
    rows = [(_shortened(state), probability) for state, probability in distribution.items()]
    if len(rows) <= _MOST_ROWS:
        return rows
    kept = [
        rows[n]
        for n in sorted(heapq.nlargest(_MOST_ROWS - 1, range(len(rows)), key=lambda n: rows[n][1]))
    ]
    rest = max(1 - sum(probability for _, probability in kept), 0)
    return [*kept, (f"{len(rows) - len(kept):,} others", rest)]


def _card(title: str, rows: list[tuple[str, float]]) -> Node:
    row_width = max(text_width(state, _ROW_SIZE) for state, _ in rows) + _PAD + _BAR + _FIGURE
    width = max(text_width(title, _TITLE_SIZE, "bold"), row_width) + 2 * _PAD
    return Node("card", (width, _TITLE + _ROW * len(rows) + _PAD))


def _shortened(name: Any) -> str:
    words = " ".join(str(name).split())
    return words if len(words) <= _LONGEST_NAME else words[: _LONGEST_NAME - 1] + "…"


def _percent(probability: float) -> str:
    """Only what is certain reads as 0% or 100%."""
    if probability <= 0 or probability >= 1:
        return f"{probability:.0%}"
    if probability < 0.0005:
        return "<0.1%"
    return ">99.9%" if probability >= 0.9995 else f"{probability:.1%}"
