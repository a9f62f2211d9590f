"""Checking covariances of each shape, and keeping them above floors that follow the data."""

from typing import Any

import numpy as np

from pgm_suite.core import tables
from pgm_suite.core.estimation import Rules
from pgm_suite.core.ragged import Floats
from pgm_suite.core.unknowns import Axis, Block, Range
from pgm_suite.emissions.base import observed_columns
from pgm_suite.errors import ModelError

AXES = {"spherical": 1, "diag": 2, "full": 3, "tied": 3}

AT_THE_FLOOR = 1.001
"""The ratio of variance to floor that rounding may leave."""

FLOOR = 1e-7  # Far below real noise, yet a state on one point gains only 8 nats by it.
_STEPS_FOR_FLOORS = 4096  # Enough for a quartile, and to see a grid.
_FEWEST_GRID_GAPS = 5  # Fewer values may be evenly spaced levels, and no sign of rounding.
_WORST_CONDITION = 1e-13  # Leaves a Cholesky factor a few digits.


def checked(given: Any, name: str | None, n_states: int, n_columns: int) -> tuple[Floats, str]:
    """Covariances with a row per state, and the name of their shape."""
    array = tables.numbers("covariances", given, (1, 2, 3))
    name = name or list(AXES)[array.ndim - 1]
    if name not in AXES:
        raise ModelError(f"covariance must be one of {', '.join(AXES)}, not {name!r}")
    if name == "tied" and array.ndim == 2:
        array = np.array([array] * n_states)
    shape = (n_states, n_columns, n_columns)[: AXES[name]]
    if array.shape != shape:
        raise ModelError(
            f"with {n_states} states and {n_columns} columns, {name} covariances must have shape "
            f"{shape}, not {array.shape}"
        )
    if array.ndim < 3:
        tables.require("covariances", array, array > 1e-300, "a variance must be positive")
        return array, name
    if name == "tied" and (array != array[0]).any():
        raise ModelError("tied covariances must be the same in every state")
    if not _are_valid(array):
        state = next(state for state in range(n_states) if not _are_valid(array[state, None]))
        raise ModelError(f"covariances[{state}] is not symmetric and positive definite")
    return array, name


def _are_valid(matrices: Floats) -> bool:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    scale = _scales(np.einsum("kii->ki", matrices))
    return bool((np.abs(matrices - matrices.mT) <= 1e-6 * scale).all() and scale.min() > 1e-300)


def from_variances(variances: Floats, name: str) -> Any:
    """One state's covariances, for independent columns."""
    return (variances.mean(), variances, np.diag(variances))[AXES[name] - 1]


def whiteners(matrices: Floats) -> Floats:
    """The inverse of each matrix's Cholesky factor."""
    roots = np.linalg.cholesky(matrices)
    scale = np.sqrt(np.einsum("kii->ki", matrices))  # Keeps units out of the pivoting.
    inverses: Floats = np.tril(np.linalg.inv(roots / scale[:, :, None])) / scale[:, None, :]
    return inverses


def block(covariances: Floats, is_shared: bool, rules: Rules) -> Block:
    """Shared covariances are listed once."""
    axes: tuple[Axis, ...] = ("state", "column", "column")[: covariances.ndim]
    free = rules.free("covariances", covariances.ndim)
    name = "covariance" if covariances.ndim == 3 and covariances.shape[1] > 1 else "variance"
    limits: Range = "covariance" if covariances.ndim == 3 else "positive"
    if not is_shared:
        return Block(name, covariances, limits, axes, free)
    return Block(name, np.atleast_1d(covariances[0]), limits, axes[1:] or ([],), bool(np.all(free)))


def gradient(covariances: Floats, is_shared: bool, weight: Floats, scatter: Floats) -> Floats:
    """In that block, from each state's weight and its scatter about its present mean."""
    if covariances.ndim < 3:
        slopes = (scatter / covariances - weight) / (2 * covariances)
    else:
        roots = whiteners(covariances)
        precisions = roots.mT @ roots
        slopes = (precisions @ scatter @ precisions - weight * precisions) / 2
    return np.atleast_1d(slopes.sum(axis=0)) if is_shared else slopes


def floors_for(values: Floats, part: float = FLOOR) -> Floats:
    """A small part of each column's typical squared step, or the variance of its rounding.

    The overall variance would not do: outliers and distant states make it far larger than the
    noise within a state.
    """
    floors = np.full(values.shape[1], FLOOR)
    for number, column in enumerate(observed_columns(values)):
        steps = np.diff(column)
        steps = steps[steps != 0]
        if len(steps):
            sizes = np.sort(np.abs(_thinned(steps)))
            typical = max(sizes[len(sizes) // 4], 1e-140)
            floors[number] = max(part * typical**2, _resolution(column) ** 2 / 12)
    return floors


def lowered_floors(covariances: Floats, floors: Floats) -> Floats:
    """A start below the floors would lose likelihood in being lifted, so they give way."""
    return floors * min(float(headroom(covariances, floors).min()), 1)


def _resolution(column: Floats) -> float:
    """The grid that the values lie on, or 0. Ties on a grid are no sign of a tiny spread."""
    gaps = np.diff(np.unique(_thinned(column)))
    if len(gaps) < _FEWEST_GRID_GAPS:
        return 0.0
    with np.errstate(all="ignore"):
        multiples = gaps / gaps.min()
        return float(gaps.min()) if (np.abs(multiples - multiples.round()) < 0.02).all() else 0.0


def _thinned(values: Floats) -> Floats:
    return values[:: len(values) // _STEPS_FOR_FLOORS + 1]


def floored(covariances: Floats, floors: Floats) -> Floats:
    """The most likely covariances among those with no variance, in any direction, below floor."""
    if covariances.ndim < 3:
        return np.maximum(covariances, floors if covariances.ndim == 2 else floors.mean())
    # Floors also rise with a state's own spread, or its matrix could be singular to rounding.
    own = _WORST_CONDITION * np.einsum("kii->ki", covariances)
    scale = _scales(np.maximum(floors, own))
    sizes, directions = np.linalg.eigh(covariances / scale)
    lift = (directions * np.maximum(1 - sizes, 0)[:, None, :]) @ directions.mT
    lifted: Floats = covariances + (lift + lift.mT) / 2 * scale
    return lifted


def headroom(covariances: Floats, floors: Floats) -> Floats:
    """Each state's least ratio of variance to floor."""
    least: Floats = _ratios(covariances, floors).min(axis=1)
    return least


def collapse_gains(means: Floats, covariances: Floats, floors: Floats, weights: Floats) -> Floats:
    """How far each floored Gaussian's peak is above that of all of them pooled, in logs.

    A direction in which none of the data varies, such as a constant column, is no one's collapse.
    """
    shares = weights / weights.sum()
    deviations = means - shares @ means
    between = (deviations.T * shares) @ deviations
    between = [between.trace() / len(floors), between.diagonal(), between][covariances.ndim - 1]
    pooled = _ratios((np.tensordot(shares, covariances, 1) + between)[np.newaxis], floors)
    own = _ratios(covariances, floors)
    has_collapsed = (own < AT_THE_FLOOR).sum(axis=1) > (pooled < AT_THE_FLOOR).sum()
    gains = np.log(np.maximum(pooled, 1) / np.maximum(own, 1)).sum(axis=1) / 2
    return np.where(has_collapsed, np.maximum(gains, 0), 0.0)


def _ratios(covariances: Floats, floors: Floats) -> Floats:
    """Of variance to floor, along each of the axes of each state: (states, columns)."""
    if covariances.ndim == 3:
        return np.asarray(np.linalg.eigvalsh(covariances / _scales(floors)), np.float64)
    if covariances.ndim == 2:
        return covariances / floors
    return np.outer(covariances / floors.mean(), np.ones(len(floors)))


def _scales(variances: Floats) -> Floats:
    deviations = np.sqrt(variances)
    return deviations[..., :, None] * deviations[..., None, :]
