"""Figures that show whether a model suits its data."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from pgm_suite.core.ragged import Floats, Offsets
from pgm_suite.plots.figures import COLOURS, INK, label, new_grid
from pgm_suite.plots.sequences import Timeline, add_legend, plot_end_to_end, state_colours

MOST_COLUMNS = 8
_MOST_LAGS = 20
_MOST_BINS = 60
_CURVE_POINTS = 240
_QUANTILE_POINTS = 500
_GUIDE: dict[str, Any] = {"color": COLOURS[-1], "linewidth": 0.8, "linestyle": "--"}


class Fit(NamedTuple):
    title: str
    values: Floats
    """NaN counts toward the total, and is not drawn."""
    are_counts: bool
    up_to: Callable[[float], Floats]
    """For each state, the chance that a step is in it and has at most this value."""


def plot_residuals(residuals: Floats, names: Sequence[object], line: Timeline) -> Figure:
    """For each column: the residuals in turn, against normal quantiles, and their correlations."""
    count = min(len(names), MOST_COLUMNS)
    figure, panels = new_grid(11, 0.4 + 2.6 * count, count, 3)
    for number, own in enumerate(residuals.T[:count]):
        series, normal, lagged = panels[3 * number : 3 * number + 3]
        own = np.where(np.isfinite(own), own, np.nan)
        plot_end_to_end(series, own, line)
        for height in (-1.96, 1.96):
            series.axhline(height, **_GUIDE)
        series.set_ylabel(f"residual of {label(names[number])}")
        if not len(seen := np.sort(own[~np.isnan(own)])):
            continue
        expected = ndtri((np.arange(len(seen)) + 0.5) / len(seen))
        evenly = np.linspace(expected[0], expected[-1], _QUANTILE_POINTS)
        shown = np.unique(expected.searchsorted(evenly)) if len(seen) > len(evenly) else slice(None)
        normal.plot(expected[shown], seen[shown], ".", color=COLOURS[0], markersize=3)
        normal.axline((0, 0), slope=1, **_GUIDE)
        normal.set(xlabel="normal quantile", ylabel="sorted residual")
        correlations = _autocorrelations(own, line.offsets)
        lagged.bar(np.arange(1, len(correlations) + 1), correlations, 0.6, color=COLOURS[0])
        for height in (-1.96, 1.96):
            lagged.axhline(height / np.sqrt(len(seen)), **_GUIDE)
        lagged.set(xlabel="lag", ylabel="autocorrelation")
        lagged.locator_params(axis="x", integer=True)
    return figure


def _autocorrelations(values: Floats, offsets: Offsets) -> Floats:
    """From lag 1, over the pairs of steps that lie in one sequence."""
    centred, lengths = np.nan_to_num(values - np.nanmean(values)), np.diff(offsets)
    positions = np.arange(len(values)) - offsets[:-1].repeat(lengths)
    sums = [
        (centred[lag:] * centred[:-lag]).sum(where=positions[lag:] >= lag)
        for lag in range(1, min(_MOST_LAGS + 1, lengths.max()))
    ]
    return np.asarray(np.divide(sums, (centred**2).sum() or 1.0))


def plot_densities(fits: Sequence[Fit], names: Sequence[object]) -> Figure:
    """A histogram of each column, under each state's share of the fitted density, and their sum."""
    rows, across = -(-len(fits) // 2), min(len(fits), 2)
    figure, panels = new_grid(2 + 4.5 * across, 0.8 + 3 * rows, rows, across)
    for axes, fit in zip(panels, fits, strict=False):
        seen = fit.values[~np.isnan(fit.values)]
        bins = _bins(seen, fit.are_counts)
        heights = np.histogram(seen, bins)[0] / np.diff(bins) / len(fit.values)
        axes.stairs(heights, bins, fill=True, color="#DDDDDD")
        edges = bins if fit.are_counts else np.linspace(bins[0], bins[-1], _CURVE_POINTS + 1)
        curves = np.diff([fit.up_to(edge) for edge in edges], axis=0).T / np.diff(edges)
        middles, marker = [(a + b) / 2 for a, b in pairwise(edges)], "." * fit.are_counts
        for curve, colour in zip(curves, state_colours(len(names)), strict=True):
            axes.plot(middles, curve, color=colour, marker=marker)
        total = axes.plot(middles, curves.sum(axis=0), "--", color=INK, linewidth=1)
        axes.legend(total, ["all states"], frameon=False)
        # A density may rise without bound, as a gamma's does toward 0.
        top = min(max(curves.sum(axis=0).max(), heights.max()), 2 * heights.max())
        axes.set(xlabel=label(fit.title), ylabel="density", ylim=(0, 1.05 * top))
    for axes in panels[len(fits) :]:
        axes.remove()
    add_legend(figure, names, 1)
    return figure


def _bins(values: Floats, are_counts: bool) -> Floats:
    """Their edges. They leave out a few values that lie so far off as to squeeze all the others."""
    first, last = np.quantile(values, [0.01, 0.99])
    reach = (last - first) / 2 or np.inf
    kept = values[(first - reach <= values) & (values <= last + reach)]
    low, high = kept.min(), kept.max()
    if are_counts:
        width = (high - low) // _MOST_BINS + 1
        return np.arange(low - 0.5, high + width, width)
    return np.histogram_bin_edges(kept, min(int(1.5 * len(kept) ** 0.5), _MOST_BINS))
