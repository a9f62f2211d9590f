"""An HMM's answers as Matplotlib figures. Importing this imports Matplotlib."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pgm_suite.errors import InputError
from pgm_suite.hmm.learning.report import Report
from pgm_suite.hmm.named import NamedModel
from pgm_suite.hmm.parameters import Batch
from pgm_suite.inputs.layout import Layout
from pgm_suite.plots import sequences


def states(model: NamedModel, batch: Batch, layout: Layout) -> Figure:
    numeric = [n for n, field in enumerate(model.encoding.fields) if field.symbols is None]
    columns = model.encoding.columns
    return sequences.plot_states(
        batch.values[:, numeric] if numeric else None,
        model.parameters.lattice(batch, layout.impossible).best_labels(),
        model.states.names,
        times=_times(layout),
        columns=columns and [columns[number] for number in numeric],
    )


def posteriors(model: NamedModel, batch: Batch, layout: Layout) -> Figure:
    smoothed = model.parameters.lattice(batch, layout.impossible).smoothed()
    return sequences.plot_posteriors(smoothed, model.states.names, times=_times(layout))


def transitions(model: NamedModel) -> Figure:
    names, table = model.states.names, model.parameters.transitions.shown
    matrix = table.matrix  # First, since it refuses what is too large.
    contexts = [", ".join(map(str, row)) for row in product(names, repeat=table.order)]
    return sequences.plot_matrix(matrix, contexts, names, row_title="from", column_title="to")


def convergence(report: Report) -> Figure:
    if not report.history:
        raise InputError(f"there are no iterations to plot: {report.ending}")
    return sequences.plot_convergence(report.history)


def _times(layout: Layout) -> Any:
    """A single sequence's times, if they are numbers or dates that rise."""
    if not layout.steps:
        raise InputError("X is empty: there is nothing to plot")
    if layout.shape != "single" or layout.index is None:
        return None
    times = layout.index if layout.times is None else layout.times
    times = times if layout.order is None else times.take(layout.order)
    is_time = times.dtype.kind in "iufM" and times.is_monotonic_increasing
    return np.asarray(times) if is_time else None
