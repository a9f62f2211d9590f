"""Telling symbols, counts and measurements apart, when the user has not said which they are."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from pgm_suite.api.batches import Coded, Column, Layout, taken
from pgm_suite.api.cells import Site, learn_names, to_numbers
from pgm_suite.emissions import Categorical, Gaussian, Poisson
from pgm_suite.emissions.base import Emission
from pgm_suite.errors import InputError
from pgm_suite.ragged import Floats

_FEW_SYMBOLS = 20
_STEPS_SAMPLED = 5000
_POISSON_SPREAD = 0.25, 1.0
_CLEAR_CORRELATION = 0.3


def guess_kind(column: Column, label: Any, is_labelled: bool, is_alone: bool) -> type[Emission]:
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        return Gaussian
    if isinstance(column, list) and isinstance(column[0], float) and column[0] == column[0]:
        return Gaussian
    names = learn_names(column, "symbol").names
    types = set(map(type, names))
    if any(issubclass(kind, Real) and not issubclass(kind, Integral) for kind in types):
        return Gaussian
    if any(hasattr(kind, "isoformat") for kind in types):
        raise InputError(f"column {label!r} holds times, not observations: leave it out of X")
    if len(names) <= _FEW_SYMBOLS:
        return Categorical
    if types == {int}:
        return Categorical if is_alone and is_labelled else _many_integers(column, names, is_alone)
    if sum(map(_looks_decimal, names)) > len(names) / 2:
        return Gaussian  # Numbers that were read as text, perhaps because one of them is not.
    if not is_alone and not is_labelled and isinstance(column, Coded) and len(names) == len(column):
        raise InputError(f"column {label!r} differs in every row, like an id: leave it out of X")
    return Categorical


def scatters_like_poisson(counts: Floats) -> bool:
    """For neighbours a and b of one rate, (a - b)^2 / (a + b) has a median near 0.45."""
    counts = counts[:_STEPS_SAMPLED]
    totals = counts[1:] + counts[:-1]
    spreads = np.diff(counts)[totals > 0] ** 2 / totals[totals > 0]
    return bool(len(spreads) and _POISSON_SPREAD[0] < np.median(spreads) < _POISSON_SPREAD[1])


def _many_integers(column: Column, names: list[int], is_alone: bool) -> type[Emission]:
    opening = taken(column, np.arange(min(len(column), _STEPS_SAMPLED)))
    numbers = to_numbers(opening, Site(Layout(np.array([0, len(opening)]), "single")))
    numbers = numbers[np.abs(numbers) < 2**53]
    changes = numbers[np.diff(numbers, prepend=np.nan) != 0]  # Repeats happen to symbols too.
    has_magnitude = len(changes) > 2 and (
        np.mean(np.diff(changes) ** 2) < 2 * np.var(changes) * (1 - _CLEAR_CORRELATION)
    )
    could_be_codes = is_alone and names[0] in (0, 1)
    if names[0] >= 0 and scatters_like_poisson(numbers) and (has_magnitude or not could_be_codes):
        return Poisson
    if could_be_codes:
        return Categorical
    if has_magnitude or not is_alone:
        return Gaussian
    raise InputError(
        f"X holds {len(names):,} different whole numbers from {names[0]} to {names[-1]}, which "
        "could be measurements, counts or symbols; say which with emission='gaussian', 'poisson' "
        "or 'categorical'"
    )


def _looks_decimal(name: Any) -> bool:
    return isinstance(name, str) and "." in name and name.strip("+- ").replace(".", "", 1).isdigit()
