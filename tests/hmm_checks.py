"""Checks that every kind of HMM must pass."""

import numpy as np

from oracles.gradients import slopes
from pgm_suite.core.estimation import Rules
from pgm_suite.core.unknowns import Chart
from pgm_suite.hmm.learning.statistics import expected


def assert_gradient_is_right(hmm, X):
    """At a random point near the model, against differences of its likelihood."""
    fitted, batch = hmm.model.parameters, hmm.model.batch(X)[0]
    chart = Chart(fitted.blocks(Rules()))
    origin = chart.vector([block.values for block in fitted.blocks(Rules())])
    point = np.random.default_rng(0).normal(0, 0.2, len(origin))
    moved = fitted.with_blocks(chart.values(point))
    values = [block.values for block in moved.blocks(Rules())]
    np.testing.assert_allclose(chart.vector(values), point, atol=1e-9)
    np.testing.assert_allclose(
        chart.gradient(values, moved.gradient(expected(moved, batch))),
        slopes(lambda at: fitted.with_blocks(chart.values(at)).score(batch), point),
        rtol=1e-5,
        atol=1e-5,
    )
