"""What every plot shares: the palette, a blank figure, and saving."""

import io
import warnings

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from pgm_suite.files.formats import PICTURE, PathLike, check_name, format_suffix
from pgm_suite.files.text import replacing

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#666666"]
INK = "#222222"


def new_figure(width: float, height: float) -> tuple[Figure, Axes]:
    """A figure outside pyplot's global state, so it needs no screen and no closing."""
    figure = _NotebookFigure(figsize=(width, height), layout="constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_prop_cycle(color=COLOURS)
    return figure, axes


def new_grid(width: float, height: float, rows: int, columns: int) -> tuple[Figure, list[Axes]]:
    """The same with several plots, listed row by row."""
    figure, first = new_figure(width, height)
    grid = figure.add_gridspec(rows, columns)
    first.set_subplotspec(grid[0])
    others = [figure.add_subplot(grid[cell]) for cell in range(1, rows * columns)]
    for axes in others:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, [first, *others]


def text_width(words: str, size: float = 11, weight: str = "normal") -> float:
    """The width in inches of the longest line."""
    font = FontProperties(size=size, weight=weight)
    with warnings.catch_warnings(action="ignore"):  # A letter that the font lacks has a width too.
        return max(
            text_to_path.get_text_width_height_descent(line, font, False)[0] / 72
            for line in words.split("\n")
        )


def label(name: object) -> str:
    """A user's name as Matplotlib must receive it to draw it as text, not as mathematics."""
    return str(name).replace("$", r"\$")


def to_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    # Text stays text, which the reader's fonts draw, so a glyph that ours lack is no loss.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    document = buffer.getvalue()
    return document[document.index("<svg") :]


def save_figure(figure: Figure, path: PathLike) -> None:
    check_name(path, PICTURE)
    with replacing(path, "wb") as file:
        figure.savefig(file, format=format_suffix(path)[1:], dpi=150)


class _NotebookFigure(Figure):
    def _repr_svg_(self) -> str:
        return to_svg(self)
