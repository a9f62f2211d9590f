"""Checking the parameters and the probability tables that a user or a file gave."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.ragged import Floats
from pgm_suite.errors import ModelError

_TOLERANCE = 0.01 + 1e-9  # Admits 3 x 0.33.
_LOOSEST_ROUNDING = 0.03  # For a longer row that is written to two decimals, such as 7 x 0.14.
_EXACT = 1e-12  # Rows this close are left alone, so that a saved model comes back bit for bit.


def numbers(name: str, values: Any, dimensions: tuple[int, ...] | None = None) -> Floats:
    """A finite copy of a parameter that the user or a file gave."""
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} must be a rectangular array of numbers ({error})") from None
    if dimensions and array.ndim not in dimensions:
        allowed = " or ".join(map(str, dimensions))
        raise ModelError(f"{name} must have {allowed} axes, and has shape {array.shape}")
    if array.size == 0:
        raise ModelError(f"{name} is empty")
    require(name, array, np.isfinite(array), "must be finite")
    return array


def require(name: str, array: Floats, valid: NDArray[np.bool_], rule: str) -> None:
    """Raise at the first entry that is not valid."""
    if not valid.all():
        at = np.argwhere(~valid)[0].tolist()
        raise ModelError(f"{name}{at or ''} is {array[tuple(at)]:g}, and {rule}")


def shaped(
    name: str, values: Any, shape: tuple[int, ...], *, signed: bool = False, forbids: bool = False
) -> Floats:
    """A finite copy of a table of known shape, which may be given flat, as files hold it.

    One that `forbids` may hold -inf too.
    """
    try:
        table = np.array(values, np.float64, order="C")
    except (TypeError, ValueError):
        raise ModelError(f"{name} must hold numbers") from None
    if table.size != math.prod(shape):
        raise ModelError(f"{name} has {table.size:,} numbers, and needs {math.prod(shape):,}")
    if table.ndim > 1 and table.shape != shape:
        raise ModelError(f"{name} has shape {table.shape}, and needs {shape}")
    valid = np.isfinite(table) if signed else np.isfinite(table) & (table >= 0)
    if forbids:
        valid |= table == -np.inf
    if not valid.all():
        raise ModelError(f"{name} holds {table[~valid][0]}")
    return table.reshape(shape)


def distributions(name: str, values: Any, dimensions: tuple[int, ...] | None = None) -> Floats:
    """A checked copy of a table whose last axis sums to 1. Rounding is put right."""
    table = numbers(name, values, dimensions)
    require(name, table, table >= 0, "a probability cannot be negative")
    return normalised(name, table)


def normalised(
    name: str,
    table: Floats,
    describe_row: Callable[[Sequence[int]], str] | None = None,
    *,
    are_weights: bool = False,
    keeps_empty_rows: bool = False,
) -> Floats:
    """The one rule for every model: rows sum to 1 within rounding, or all to 100, and are rescaled.

    Rows that `are_weights` may have any sum. `describe_row` ends a message, as in "given A=yes".
    """
    with np.errstate(over="ignore"):
        sums = table.sum(axis=-1, keepdims=True)
    is_exact = np.abs(sums - 1) <= _EXACT
    if is_exact.all():
        return table
    if are_weights:
        valid = (sums > 0) & (sums < np.inf)
    else:
        in_percent = abs(sums.max() - 100) < 100 * _LOOSEST_ROUNDING
        valid = _sums_to_one(table / 100 if in_percent else table)
    is_kept = (sums == 0) & keeps_empty_rows
    if not (valid | is_kept).all():
        *row, _ = np.argwhere(~(valid | is_kept))[0].tolist()
        cause = f"{name} sums to {sums[(*row, 0)]:.6g}, not 1"
        if row and describe_row:
            raise ModelError(f"{cause}, {describe_row(row)}")
        raise ModelError(f"row {', '.join(map(str, row))} of {cause}" if row else cause)
    scaled: Floats = table / np.where(is_exact | is_kept, 1, sums)
    return scaled


def _sums_to_one(table: Floats) -> NDArray[np.bool_]:
    with np.errstate(over="ignore", invalid="ignore"):
        error = abs(table.sum(axis=-1, keepdims=True) - 1)
        close: NDArray[np.bool_] = error <= _TOLERANCE
        if close.all():
            return close
        two_decimals = (abs(table - table.round(2)) < 1e-12).all(axis=-1, keepdims=True)
    slack = 0.005 * (table > 0).sum(axis=-1, keepdims=True) - 1e-9
    close |= two_decimals & (error < np.minimum(slack, _LOOSEST_ROUNDING))
    return close
