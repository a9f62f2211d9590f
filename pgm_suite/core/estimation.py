"""Estimating, and drawing from, tables whose rows are probability distributions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.ragged import Floats

NO_WEIGHT = 1e-10
"""Less expected data than this says nothing, so the old estimate is kept."""


@dataclass(frozen=True)
class Rules:
    """How statistics become parameters."""

    pseudo_count: float = 0.0
    interpolate: bool = False
    """Mix each table with a coarser one, by Witten-Bell, instead of adding a pseudo-count."""
    floor: float = 1e-30
    """What a positive probability may fall to, so that no new data becomes impossible."""
    fixed: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    """For a parameter's name, the states that keep their values."""

    def hold(self, name: str, old: Floats, new: Floats) -> Floats:
        """`new`, except for fixed states. Both arrays have a row per state."""
        if name in self.fixed:
            new[self.fixed[name]] = old[self.fixed[name]]
        return new

    def holding(self, names: Iterable[str], n_states: int) -> Self:
        """With these parameters fixed too, in every state."""
        return replace(self, fixed={**self.fixed, **dict.fromkeys(names, np.ones(n_states, bool))})

    def free(self, name: str, axes: int) -> bool | NDArray[np.bool_]:
        """The states that are not fixed, as a mask for an array with a row per state."""
        return name not in self.fixed or ~self.fixed[name].reshape(-1, *[1] * (axes - 1))


def witten_bell(counts: Floats, coarser: Floats) -> Floats:
    """Each row's frequencies, mixed with `coarser` as often as the row met something new."""
    novelties = np.maximum(np.minimum(counts, 1).sum(axis=-1, keepdims=True), 1)
    mixed: Floats = (counts + novelties * coarser) / (counts.sum(-1, keepdims=True) + novelties)
    return mixed


def normalised(weights: Floats, old: Floats, floor: float) -> Floats:
    """Rows in proportion to `weights`. They keep the zeros of `old`, or all of it if empty."""
    weights = np.where(old > 0, weights, 0.0)
    sums = weights.sum(axis=-1, keepdims=True)
    table: Floats = np.divide(weights, sums, out=old.copy(), where=sums > 0)
    np.maximum(table, np.minimum(old, floor), out=table)
    return table


def estimated(counts: Floats, old: Floats, rules: Rules) -> Floats:
    """A table with a row per state. Interpolation falls back on all states pooled."""
    if rules.interpolate:
        pooled = counts.sum(axis=0) + 0.5
        return normalised(witten_bell(counts, pooled / pooled.sum()), old, rules.floor)
    return normalised(counts + rules.pseudo_count, old, rules.floor)


def logarithm(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def draw(table: Floats, rows: NDArray[Any], rng: np.random.Generator) -> NDArray[np.int32]:
    """One outcome from each of the given rows."""
    cumulative = np.cumsum(table, axis=1)
    cumulative /= cumulative[:, -1:]
    outcomes = np.empty(len(rows), np.int32)
    for row, steps in enumerate(steps_by_state(rows, len(table))):
        outcomes[steps] = np.searchsorted(cumulative[row], rng.random(len(steps)), side="right")
    return outcomes


def steps_by_state(states: NDArray[Any], n_states: int) -> list[NDArray[np.intp]]:
    narrow = states.astype(np.min_scalar_type(n_states))  # NumPy radix-sorts 16 bits or fewer.
    ends = np.cumsum(np.bincount(states, minlength=n_states))
    return np.split(np.argsort(narrow, kind="stable"), ends[:-1])
