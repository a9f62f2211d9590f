"""Chains whose table differs at each step, by listing every path."""

from itertools import product

import numpy as np
from scipy.linalg import expm, null_space
from scipy.special import softmax


def logit_table(intercepts, slopes, value):
    return softmax(intercepts + slopes * value, axis=1)


def generator(intercepts, slopes, value):
    rates = np.exp(intercepts + slopes * value) * (1 - np.eye(len(intercepts)))
    return rates - np.diag(rates.sum(axis=1))


def visit_table(rates, elapsed, exact=()):
    """The column of an exact state holds the density of entering it at that moment."""
    table = expm(rates * elapsed)
    densities = table @ rates
    for state in exact:
        table[:, state] = densities[:, state]
        table[state, state] = 1.0
    return table


def stationary(rates):
    shares = null_space(rates.T)[:, 0]
    return shares / shares.sum()


def enumerated(start, tables, chances):
    """The log-likelihood, the smoothed probabilities and the best path. tables[0] is not read."""
    steps, count = chances.shape
    paths = np.array(list(product(range(count), repeat=steps)))
    weights = start[paths[:, 0]] * chances[np.arange(steps), paths].prod(axis=1)
    for step in range(1, steps):
        weights *= tables[step][paths[:, step - 1], paths[:, step]]
    smoothed = np.array([np.bincount(column, weights, count) for column in paths.T])
    return np.log(weights.sum()), smoothed / weights.sum(), paths[weights.argmax()]
