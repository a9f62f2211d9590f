"""Standard errors and intervals for any model, from the observed information.

The information is the difference of the exact gradient between nearby points. It is taken in a
chart's coordinates, and the delta method carries it back to the parameters themselves.
"""

from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.ragged import Floats
from pgm_suite.core.unknowns import Block, Chart, Mask
from pgm_suite.errors import InputError, TooLargeError

BOUNDARY, UNIDENTIFIED = "on the boundary", "not identified"

_MOST_PARAMETERS = 2000  # Each costs a pass over the data.
_STEP = 1e-5  # The curvature is then right to about as many digits, and rounding is smaller still.
_FLAT = 0.01  # Less curvature allows a change of 10 units, or of a factor of 20,000.


class Errors(NamedTuple):
    """For each of the entries that were asked for, block after block."""

    estimate: Floats
    standard_error: Floats
    lower: Floats
    upper: Floats
    note: NDArray[Any]


def estimated_entries(block: Block) -> Mask:
    """Those that learning chooses, and those that they imply."""
    if block.range != "rows":
        return block.chosen
    is_estimated: Mask = block.chosen.any(axis=-1, keepdims=True) & (block.values > 0)
    return is_estimated


def differences(function: Callable[[Floats], Any], point: Floats, step: float) -> Floats:
    """The derivatives of a function, a row for each coordinate."""
    moves = step * np.eye(len(point))
    slopes = [(function(point + move) - function(point - move)) / (2 * step) for move in moves]
    return np.array(slopes).reshape(len(point), *np.shape(function(point)))


def errors(
    blocks: Sequence[Block],
    chart: Chart,
    gradient_at: Callable[[Floats], Floats],
    level: float,
    untangled: Callable[[Floats], Floats] | None = None,
) -> Errors:
    """`gradient_at` takes and gives coordinates of the chart, whose origin is the estimate.

    `untangled` turns a move along one real coordinate into one that the others cannot undo.
    """
    if not (isinstance(level, float) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, as 0.95 does, and is {level!r}")
    size = sum(map(np.count_nonzero, chart.masks))
    if size > _MOST_PARAMETERS:
        raise TooLargeError(
            f"the model has {size:,} free parameters, and standard errors are limited to "
            f"{_MOST_PARAMETERS:,}: fix some, as with fixed='emission'"
        )
    entries = [estimated_entries(block) for block in blocks]

    def by_entry(arrays: Sequence[Any]) -> Any:
        pairs = zip(arrays, entries, strict=True)
        return np.concatenate([np.broadcast_to(own, mask.shape)[mask] for own, mask in pairs])

    origin, moves = np.zeros(size), np.eye(size)
    if untangled is not None:
        moves = np.reshape(list(map(untangled, moves)), moves.shape)

    def shown(vector: Floats) -> Any:
        return by_entry(list(map(Block.shown, blocks, chart.values(vector @ moves))))

    gradient = moves @ gradient_at(origin)
    has_coordinate = by_entry(chart.masks)
    is_edge = by_entry([block.is_edge for block in blocks])[has_coordinate]
    changes = np.zeros((size, size))
    for number in np.flatnonzero(~is_edge):
        changes[number] = gradient - moves @ gradient_at(_STEP * moves[number])
    information = (changes + changes.T) / (2 * _STEP)

    # A bound lies infinitely far off in the chart. On the way there the slope and the curvature
    # shrink together, so Newton's step stays long, whereas at a top it is nothing.
    is_sliding = np.abs(gradient) > information.diagonal() / 2
    is_chance = by_entry([block.range in ("rows", "chance") for block in blocks])
    is_bounded = is_chance | by_entry([_is_positive(block) for block in blocks])
    is_held = is_edge | (is_sliding & is_bounded[has_coordinate])

    free = np.flatnonzero(~is_held)
    slopes = differences(shown, origin, _STEP)
    variance, is_known = _variances(information[np.ix_(free, free)], gradient[free], slopes[free])
    is_boundary = np.asarray(~slopes[free].any(axis=0))
    is_boundary[has_coordinate] |= is_held
    error = np.where(is_known & ~is_boundary, np.sqrt(variance), np.nan)
    estimate = by_entry([block.shown(block.values) for block in blocks])
    reach = NormalDist().inv_cdf((1 + level) / 2) * error
    lower, upper = (_moved(estimate, move, is_bounded, is_chance) for move in (-reach, reach))
    note = np.select([is_boundary, ~is_known], [BOUNDARY, UNIDENTIFIED], "")
    return Errors(estimate, error, lower, upper, note)


def _is_positive(block: Block) -> Any:
    if block.range == "covariance":
        return np.eye(block.values.shape[-1], dtype=bool)
    return block.range == "positive"


def _variances(information: Floats, gradient: Floats, slopes: Floats) -> tuple[Floats, Mask]:
    """Each entry's variance, and whether directions that the data determines give most of it."""
    curvatures, directions = np.linalg.eigh(information)
    # A flat ridge seems to curve by as much as the slope that is left, and the differences' error.
    noise = _FLAT + (np.abs(gradient) + 10 * _STEP * np.abs(information.diagonal())) @ directions**2
    parts = (slopes.T @ directions) ** 2 / np.maximum(curvatures, noise)
    variance = parts.sum(axis=1)
    return variance, parts[:, curvatures > noise].sum(axis=1) > variance / 2


def _moved(values: Floats, move: Floats, is_bounded: Mask, is_chance: Mask) -> Floats:
    """An end of the interval, found in log odds or logs where the range is bounded."""
    with np.errstate(all="ignore"):
        odds_against = (1 - values) / values * np.exp(-move / (values * (1 - values)))
        positive = values * np.exp(move / values)
        return np.select([is_chance, is_bounded], [1 / (1 + odds_against), positive], values + move)
