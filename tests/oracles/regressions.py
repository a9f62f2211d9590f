"""Switching regressions by enumeration: every path of states, scored from the model's equation."""

from itertools import product

import numpy as np
from scipy import stats

from oracles.hmms import gaussian_density


def predicted(form, y, x, path, step):
    """The mean, or log rate, of one step. `form` holds intercepts, slopes, lags and a style."""
    state = path[step]

    def level(at):
        return form["intercepts"][path[at]] + form["slopes"][path[at]] @ x[at]

    total = level(step)
    for lag, matrix in enumerate(form["lags"][state], 1):
        earlier = y[step - lag]
        if form["style"] == "centered":
            earlier = earlier - level(step - lag)
        total = total + matrix @ (np.log1p(earlier) if form["style"] == "counts" else earlier)
    return total


def step_score(form, y, x, path, step):
    lags = form["lags"].shape[1]
    if step < lags or np.isnan(y[step - lags : step]).any():
        return 0.0
    mean, seen = predicted(form, y, x, path, step), ~np.isnan(y[step])
    if form["style"] == "counts":
        return stats.poisson.logpmf(y[step, seen], np.exp(mean[seen])).sum()
    return gaussian_density(y[step], mean, form["covariances"][path[step]])


def symbol_score(table, symbols, path, step):
    """table[state, earlier symbols..., symbol]; None is a gap."""
    first = step - (table.ndim - 2)
    if first < 0 or None in symbols[first : step + 1]:
        return 0.0
    return np.log(table[(path[step], *symbols[first : step + 1])])


def path_scores(start, matrices, score, memory):
    """Every path with its log probability. matrices[t] leads into step t."""
    paths, known = list(product(range(len(start)), repeat=len(matrices))), {}
    totals = np.empty(len(paths))
    for number, path in enumerate(paths):
        total = np.log(start[path[0]])
        for step in range(len(path)):
            if (key := (step, path[max(step - memory, 0) : step + 1])) not in known:
                known[key] = score(path, step)
            total += known[key] + (np.log(matrices[step][path[step - 1 : step + 1]]) if step else 0)
        totals[number] = total
    return np.array(paths), totals


def continued(form, y, x, path):
    """The mean of each step past the end of `y` along one path, which is linear in the noise."""
    for step in range(len(y), len(path)):
        y = np.vstack([y, predicted(form, y, x, path, step)])
    return y
