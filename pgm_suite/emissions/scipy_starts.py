"""Rough fits of a scipy.stats distribution to some values, from which learning starts.

They are found without derivatives, as the support may have to be moved over the values first.
"""

from itertools import product
from typing import TypeAlias

import numpy as np

from pgm_suite.core.ragged import Floats
from pgm_suite.emissions.scipy_forms import Form

Point: TypeAlias = dict[str, Floats]
"""A value, or an array of them, for each of a distribution's parameters."""

_VALUES_FITTED = 256
# In nats a value, for a shape that moves by a factor of e. A cluster has lost its tails, and
# would otherwise send a shape so far toward its limit that no slope leads back.
_RELUCTANCE = 0.01
_ROUGH = 0.002  # Both in the parameters and in nats a value.


def moved(form: Form, point: Point, learned: list[str], steps: Floats) -> Point:
    """By a step for each learned parameter: in scales, in its log, or in its log odds."""
    found = dict(point)
    for name, step in zip(learned, steps, strict=True):
        if form.ranges[name] == "real":
            found[name] = point[name] + step * unit(point, name)
        else:
            found[name] = point[name] * np.exp(step)
        if form.ranges[name] == "chance":
            found[name] = found[name] / (found[name] + (1 - point[name]))
    return found


def unit(point: Point, name: str) -> Floats:
    return point["scale"] if name == "loc" and "scale" in point else np.ones_like(point[name])


def first_guess(form: Form, given: Point, learned: list[str], column: Floats) -> Point:
    """Among `given` and some natural values, those that cover and suit the values best."""
    low, high, values = column.min(), column.max(), _few(column)
    span, middle = high - low or 1.0, np.median(values)
    origin = 0.0 if "loc" in learned else given["loc"]
    natural = {
        "loc": [middle, low - span / 100, high + span / 100],
        "scale": [values.std(), middle - origin, 0.99 * (low - origin), 1.02 * span, 2 * high],
    }
    shapes = dict(zip(form.shapes, form.tried, strict=True))
    choices = [
        [given[name], *natural.get(name, [*np.unique(shapes.get(name, [])), middle - origin])]
        if name in learned
        else [given[name]]
        for name in given
    ]
    points = dict(zip(given, np.array(list(product(*choices))).T, strict=True))
    scores = form.log_density(np.append(values, [low, high])[:, np.newaxis], points)
    covered = np.isfinite(scores)
    best = np.lexsort([np.where(covered, scores, 0).sum(axis=0), covered.sum(axis=0)])[-1]
    return {name: own[best] for name, own in points.items()}


def fitted(
    form: Form, start: Point, learned: list[str], column: Floats, cover: Floats, floor: float
) -> Point:
    """By Nelder and Mead's method, keeping the values of `cover` possible.

    Nothing is gained by a density above that of a Gaussian whose variance is `floor`.
    """
    from scipy.optimize import minimize

    values, highest = np.append(_few(column), cover), -np.log(2 * np.pi * floor) / 2
    is_shape = np.isin(learned, form.shapes)

    def loss(steps: Floats) -> float:
        scores = form.log_density(values, moved(form, start, learned, steps))
        if not np.isfinite(scores).all():
            return 1e300
        fit = np.minimum(scores[: -len(cover)], highest).mean()
        return float(_RELUCTANCE * steps**2 @ is_shape - fit)

    simplex = np.eye(len(learned) + 1, len(learned), -1) / 2
    options = {"initial_simplex": simplex, "xatol": _ROUGH, "fatol": _ROUGH}
    with np.errstate(all="ignore"):
        steps = minimize(loss, simplex[0], method="Nelder-Mead", options=options).x
    return moved(form, start, learned, steps)


def _few(column: Floats) -> Floats:
    """Evenly spaced in rank."""
    count = min(len(column), _VALUES_FITTED)
    return np.sort(column)[((np.arange(count) + 0.5) * len(column) / count).astype(int)]
