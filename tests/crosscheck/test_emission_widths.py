"""Emissions against SciPy, at state counts on each side of a whole vector.

Where all transitions are equally likely, an HMM is a mixture, whose posteriors need no recursion.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from oracles.hmms import random_matrices, random_rows
from pgm_suite import HMM
from pgm_suite.chain.lanes import WIDTH
from pgm_suite.emissions import Gaussian, GaussianMixture, Multinomial, Poisson

pytestmark = pytest.mark.filterwarnings("ignore::pgm_suite.errors.ConvergenceWarning")

STEPS, COLUMNS = 203, 3


def diagonal(rng, states):
    means, variances = rng.normal(size=(states, COLUMNS)), rng.uniform(1, 2, (states, COLUMNS))
    X = rng.normal(size=(STEPS, COLUMNS))
    logs = stats.norm.logpdf(X[:, None], means, np.sqrt(variances)).sum(axis=2)
    return Gaussian(means, variances, "diag"), X, logs


def diagonal_with_gaps(rng, states):
    emission, X, _ = diagonal(rng, states)
    X[::2, 1] = np.nan
    logs = stats.norm.logpdf(X[:, None], emission.means, np.sqrt(emission.variances))
    return emission, X, np.nansum(logs, axis=2)


def full(rng, states):
    means, matrices = rng.normal(size=(states, COLUMNS)), random_matrices(rng, states, COLUMNS)
    X = rng.normal(size=(STEPS, COLUMNS))
    logs = [stats.multivariate_normal.logpdf(X, *own) for own in zip(means, matrices, strict=True)]
    return Gaussian(means, matrices, "full"), X, np.transpose(logs)


def mixture(rng, states):
    weights, means = random_rows(rng, states, 2), rng.normal(size=(states, 2, COLUMNS))
    X = rng.normal(size=(STEPS, COLUMNS))
    logs = special.logsumexp(stats.norm.logpdf(X[:, None, None], means).sum(axis=3), 2, weights)
    return GaussianMixture(weights, means, np.ones(means.shape), "diag"), X, logs


def poisson(rng, states):
    rates, X = rng.uniform(2, 6, (states, COLUMNS)), rng.poisson(4, (STEPS, COLUMNS))
    return Poisson(rates), X, stats.poisson.logpmf(X[:, None], rates).sum(axis=2)


def multinomial(rng, states):
    table, X = random_rows(rng, states, COLUMNS), rng.multinomial(7, [0.2, 0.3, 0.5], STEPS)
    return Multinomial(table, 7), X, stats.multinomial.logpmf(X[:, None], 7, table)


def categorical(rng, states):
    table, X = random_rows(rng, states, COLUMNS), rng.integers(COLUMNS, size=STEPS)
    return table, X, np.log(table.T[X])


# Each kind, and each state's mean observation under an emission of that kind.
MEANS = {
    diagonal: lambda emission: emission.means,
    diagonal_with_gaps: lambda emission: emission.means,
    full: lambda emission: emission.means,
    mixture: lambda emission: np.einsum("km,kmc->kc", emission.weights, emission.means),
    poisson: lambda emission: emission.rates,
    multinomial: lambda emission: 7 * emission.probabilities,
    categorical: np.asarray,
}


@pytest.mark.parametrize("states", [1, 2, 4, 5, 8, 9, 17])
@pytest.mark.parametrize("kind", MEANS, ids=lambda kind: kind.__name__)
def test_densities_and_one_update(kind, states):
    emission, X, logs = kind(np.random.default_rng(states), states)
    even = np.full((states, states), 1 / states)
    hmm = HMM.from_params(even[0], even, emission)
    posterior = special.softmax(logs, axis=1)
    assert_allclose(hmm.score(X), special.logsumexp(logs, axis=1, b=1 / states).sum())
    assert_allclose(hmm.predict_proba(X), posterior, atol=1e-12)

    updated = HMM(init=hmm, max_iter=1, tol=0).fit(X).emission_
    values = np.eye(COLUMNS)[X] if kind is categorical else X
    expected = posterior.T @ np.nan_to_num(values) / (posterior.T @ ~np.isnan(values))
    assert_allclose(MEANS[kind](updated), expected, atol=1e-9)


@pytest.mark.parametrize("states", [2, 3, 9])
@pytest.mark.parametrize("columns", [1, 5])
def test_gaussians_score_the_lanes_as_they_score_steps(states, columns):
    rng = np.random.default_rng(states)
    emission = Gaussian(rng.normal(size=(states, columns)), rng.uniform(1, 2, (states, columns)))
    shape = 6 * WIDTH, columns
    values = np.where(rng.random(shape) < 0.2, np.nan, rng.normal(size=shape))
    by_step, by_lane = np.empty((len(values), states)), np.empty((12, states, WIDTH))
    starts = np.arange(WIDTH, dtype=np.int32) * 6 - 2  # The outer lanes run past the data.
    emission.fill(values, by_step)
    emission.fill_lanes(values, starts, by_lane)
    expected = by_step.take(starts + np.arange(12)[:, np.newaxis], axis=0, mode="clip")
    np.testing.assert_allclose(by_lane.mT, expected, rtol=1e-13)
