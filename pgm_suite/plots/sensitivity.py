"""How a decision's worth moves with the numbers that it rests on."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from pgm_suite.plots.figures import COLOURS, INK, label, new_figure


class Swing(NamedTuple):
    """A parameter's lowest and highest value, and the expected utility at each."""

    name: str
    low: float
    high: float
    at_low: float
    at_high: float


def draw_tornado(swings: Sequence[Swing], baseline: float) -> Figure:
    """A bar for each parameter, the widest on top, with the parameter's values at its ends."""

    def reach(swing: Swing) -> float:
        ends = (swing.at_low, swing.at_high, baseline)
        return max(ends) - min(ends)

    swings = sorted(swings, key=reach)
    names = [label(swing.name) for swing in swings]
    figure, axes = new_figure(5 + 0.075 * max(map(len, names), default=0), 1.3 + 0.34 * len(swings))
    for row, swing in enumerate(swings):
        ends = [(swing.at_low, swing.low, "lowered"), (swing.at_high, swing.high, "raised")]
        # Both ends may fall on one side of the baseline: each then gets half of the row.
        shared = (swing.at_low - baseline) * (swing.at_high - baseline) > 0
        for side, (utility, value, name) in enumerate(ends):
            y, height = (row + 0.34 * side - 0.17, 0.32) if shared else (row, 0.62)
            name = name if row == 0 else ""
            axes.barh(y, utility - baseline, height, baseline, color=COLOURS[side], label=name)
            rightwards = utility > ends[1 - side][0] if utility == baseline else utility > baseline
            if swing.at_low != swing.at_high or shared:
                axes.annotate(
                    f"{value:,.6g}",
                    (utility, y),
                    (4 if rightwards else -4, 0),
                    textcoords="offset points",
                    ha="left" if rightwards else "right",
                    va="center",
                    fontsize=8,
                    color=INK,
                )
    axes.axvline(baseline, color=INK, linewidth=1)
    axes.use_sticky_edges = False
    axes.margins(x=0.14, y=0.03)
    axes.set_yticks(range(len(swings)), names, fontsize=9)
    axes.tick_params(left=False)
    axes.spines["left"].set_visible(False)
    axes.set_xlabel(f"Expected utility (now {baseline:,.6g})")
    if swings:
        figure.legend(loc="outside upper right", ncols=2, frameon=False, fontsize=9)
    return figure


def draw_sensitivity(
    parameter: str,
    values: ArrayLike,
    utilities: Mapping[Any, ArrayLike],
    break_even: Sequence[tuple[float, float]],
    current: float,
) -> Figure:
    """Each option's expected utility against a parameter. `break_even` holds points to mark."""
    figure, axes = new_figure(6.4, 3.8)
    lines = [axes.plot(values, curve, linewidth=2)[0] for curve in utilities.values()]
    lines.append(axes.axvline(current, color=COLOURS[-1], linewidth=1, linestyle=":"))
    for value, utility in break_even:
        axes.plot(value, utility, "o", color=INK, markersize=5)
        axes.annotate(
            f"{value:,.4g}", (value, utility), (0, 8), textcoords="offset points", ha="center"
        )
    axes.set(xlabel=label(parameter), ylabel="Expected utility")
    axes.margins(y=0.12)
    axes.legend(lines, [*map(label, utilities), "current value"], frameon=False)
    return figure
