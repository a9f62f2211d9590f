"""Figures and formulas as images whose text stays legible on a phone."""

import base64
import re
from functools import cache

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import PathPatch
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from pgm_suite.plots.figures import INK, to_svg

_PIXELS_PER_POINT = 4 / 3
_SMALLEST_TEXT = 10.05  # Pixels: ten, and a margin for the browser's rounding.
_PHONE = 366  # The pixels that a figure gets on a screen 390 wide.
_ENLARGED = 1.2  # Where there is room.
_FORMULA_SIZE, _SUBSCRIPT = 13.5, 0.7
_MATHS_AXIS = 0.25 * _FORMULA_SIZE  # The height of a fraction's bar.
# What TeX puts space around and mathtext does not: a sum with its limits, or a leading sign.
_CRAMPED = re.compile(r"\\(sum|prod)([_^](\w|\{([^{}]|\{[^{}]*\})*\}))+|^\+|[×·]")
# Matplotlib writes each text's size into its style. It has none for text drawn as outlines.
_FONT_SIZE = re.compile(r'style="font(?:-size)?: [^";]*?([\d.]+)px')


def figure_image(figure: Figure) -> dict[str, str | int]:
    """An image's attributes. A plot is laid out again, at a width that a phone can show.

    A drawing or a matrix is already as narrow as its text allows.
    """
    is_matrix = any(axes.images for axes in figure.axes)
    if isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine) and not is_matrix:
        smallest_type = 9  # In points, in any plot of ours.
        figure.set_figwidth(
            min(figure.get_figwidth(), _PHONE / _SMALLEST_TEXT * smallest_type / 72)
        )
    svg = _transparent_svg(figure)
    return _image(svg, min(map(float, _FONT_SIZE.findall(svg)), default=10), _ENLARGED)


@cache  # Problems share their background.
def formula_images(latex: str) -> list[list[dict[str, str | int]]]:
    """For each statement in a formula, the pieces between which its line may break."""
    statements = [_pieces(statement) for statement in re.split(r"\\qquad", latex)]
    return [
        [_image(_transparent_svg(_typeset(piece)), _FORMULA_SIZE * _SUBSCRIPT, 1) for piece in own]
        for own in statements
    ]


def _image(svg: str, smallest_type: float, scale: float) -> dict[str, str | int]:
    """As an image, an SVG keeps its own ids and can run nothing.

    It shrinks until its smallest type is at the limit, and past that its box scrolls.
    """
    width, height = (float(size) for size in re.findall(r'"([\d.]+)pt"', svg)[:2])
    return {
        "src": "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode(),
        "width": round(width * _PIXELS_PER_POINT * scale),
        "height": round(height * _PIXELS_PER_POINT * scale),
        "style": f"min-width: {width * _SMALLEST_TEXT / smallest_type:.1f}px",
    }


def _transparent_svg(figure: Figure) -> str:
    figure.set_facecolor("none")
    for axes in figure.axes:
        axes.set_facecolor("none")
    return to_svg(figure)


def _pieces(latex: str) -> list[str]:
    """Cut before each relation and at each \\allowbreak, outside any brackets."""
    pieces, depth = [""], 0
    for token in re.findall(r"\\[a-zA-Z]+|\\.|.", latex, re.DOTALL):
        depth += (token in ("{", "(", "[")) - (token in ("}", ")", "]"))
        if depth == 0 and token in ("=", r"\propto", r"\allowbreak"):
            pieces.append("")
        pieces[-1] += "" if token == r"\allowbreak" else token
    return [piece.strip() for piece in pieces if piece.strip()]


def _typeset(latex: str) -> Figure:
    """A figure just large enough, and centred on the fraction bar so that pieces line up."""
    font, margin = FontProperties(size=_FORMULA_SIZE, math_fontfamily="cm"), 1.5
    latex = _CRAMPED.sub(r"\\,\g<0>\\,", latex).replace(r"\frac", r"\dfrac")
    outline = TextPath((margin, -_MATHS_AXIS), f"${latex}$", prop=font)
    width, half = np.abs(outline.vertices).max(axis=0) + margin
    figure = Figure(figsize=(width / 72, 2 * half / 72))
    in_points = Affine2D().translate(0, half).scale(1 / 72) + figure.dpi_scale_trans
    figure.add_artist(PathPatch(outline, transform=in_points, facecolor=INK, linewidth=0))
    return figure
