"""What the families of one variable share: columns that are independent given the state."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm_suite.core import tables
from pgm_suite.core.estimation import NO_WEIGHT, Rules
from pgm_suite.core.ragged import Codes, Floats
from pgm_suite.core.unknowns import Block, Range
from pgm_suite.emissions import covariances
from pgm_suite.emissions.base import Emission, Values, observed_columns, standardised
from pgm_suite.emissions.family_kernels import Loops
from pgm_suite.emissions.predictor_kernels import lines
from pgm_suite.errors import ModelError
from pgm_suite.inputs.labelled_tables import labelled

_ROWS_FOR_BLANK = 2**12  # Only starts depend on it.
_MOST_REFINEMENTS, _SOLVED = 20, 1e-9  # Each gains a digit or two.


class Parameter(NamedTuple):
    title: str
    """In summaries and estimates."""
    range: Range


class Family(Emission):
    """Each parameter is (states, columns), and may be given as (states,) or as one number."""

    described: Mapping[str, Parameter]
    setting_names: ClassVar[tuple[str, ...]] = ("floors",)
    floors: Floats | None = None
    """The least variance of each column in learning, as for a Gaussian."""

    def __init__(self, floors: ArrayLike | None, **given: ArrayLike) -> None:
        self.labelled = labelled(**given)
        arrays = {name: tables.numbers(name, value, (0, 1, 2)) for name, value in given.items()}
        arrays = {name: a.reshape(len(a), -1) if a.ndim else a for name, a in arrays.items()}
        shapes = {name: array.shape for name, array in arrays.items() if array.ndim}
        rows, width = full = max(shapes.values(), default=(1, 1))
        if not set(shapes.values()) <= {full, (rows, 1)}:
            raise ModelError(f"each parameter must be {rows} states by {width} columns: {shapes}")
        for name, array in arrays.items():
            setattr(self, name, array := np.full(full, array))
            if self.described[name].range == "positive":
                tables.require(name, array, array > 1e-300, "must be positive")
            elif self.described[name].range == "chance":
                tables.require(name, array, (array >= 0) & (array <= 1), "must be from 0 to 1")
        if floors is not None:
            self.floors = tables.shaped("floors", floors, (self.n_columns,))
            tables.require("floors", self.floors, self.floors > 0, "must be positive")

    @property
    def n_columns(self) -> int:
        return int(getattr(self, self.parameter_names[0]).shape[1])

    def unchecked(self, **changes: Any) -> Self:
        """As `replace`, without the checks, which would cost more than an update."""
        return self.unchecked_from(self.arguments | changes)

    @classmethod
    def unchecked_from(cls, arguments: dict[str, Any]) -> Self:
        built = object.__new__(cls)
        vars(built).update(arguments)
        return built

    # Blocks.

    def blocks(self, rules: Rules) -> list[Block]:
        blocks = []
        for name, array in self.parameters.items():
            title, limits = self.described[name]
            free = rules.free(name, 2)
            if limits == "chance":
                free = free & (array > 0) & (array < 1)
            blocks.append(Block(title, array, limits, ("state", "column"), free, self._unit(name)))
        return blocks

    def _unit(self, name: str) -> float | Floats:
        """About the standard error that one observation would give a real parameter."""
        return 1.0

    def with_blocks(self, values: list[Floats]) -> Self:
        return self.unchecked(**self._limited(dict(zip(self.parameter_names, values, strict=True))))

    def _limited(self, parameters: dict[str, Floats]) -> dict[str, Floats]:
        """The nearest that learning may choose."""
        return parameters

    # Collapse onto tied values.

    @property
    def _widths(self) -> Floats | None:
        """What the floors hold up: the variance, for a narrow state. Counts cannot collapse."""
        return None

    @property
    def _least_width(self) -> Floats:
        return np.full(self.n_columns, 1e-280) if self.floors is None else self.floors

    def adapted(self, values: Values, part: float = covariances.FLOOR) -> Self:
        if self._widths is None:
            return self
        # A start below the floors would lose likelihood in being lifted, so they give way.
        floors = np.minimum(covariances.floors_for(values, part), self._widths.min(axis=0))
        return self.unchecked(floors=floors)

    def floored_states(self) -> NDArray[np.bool_]:
        if self.floors is None or self._widths is None:
            return super().floored_states()
        return covariances.headroom(self._widths, self.floors) < covariances.AT_THE_FLOOR

    def collapse_gain(self, occupancy: Floats, most_steps: Floats) -> float:
        if self.floors is None or self._widths is None:
            return 0.0
        gains = covariances.collapse_gains(self.sort_keys(), self._widths, self.floors, occupancy)
        return float(gains @ np.minimum(occupancy, most_steps))


class CompiledFamily(Family):
    """A family is its formulas. Its first parameter is a centre, which regressors may move."""

    loops: ClassVar[Loops]
    creeps_under_em = True

    @classmethod
    def blank(cls, values: Values, n_states: int) -> Self:
        """Every state fitted roughly to all the data."""
        guesses = np.array([cls._guess(column) for column in observed_columns(values)]).T
        return cls(*(np.tile(guess, (n_states, 1)) for guess in guesses)).adapted(values)

    @staticmethod
    @abstractmethod
    def _guess(column: Floats) -> tuple[float, ...]:
        """Valid parameters, even for values outside the support, which are refused afterwards."""

    @abstractmethod
    def _constants(self) -> list[Floats]:
        """The four that the formulas take, the centre first."""

    @cached_property
    def _table(self) -> Floats:
        return np.stack(self._constants(), axis=2)

    def fill(self, values: Values, out: Floats, centres: Floats | None = None) -> None:
        out.fill(0.0)
        values = np.ascontiguousarray(values)
        self.loops.add_scores(values, self._table, centres, lines("family", 2), out)

    def statistics(
        self,
        values: Values,
        weights: Floats,
        centres: Floats | None = None,
        by_step: Floats | None = None,
    ) -> Floats:
        """(5, states, columns): the weight, and the weighted sums of the family's summands."""
        sums = np.zeros((5, *self._table.shape[:2]))
        values, weights = np.ascontiguousarray(values), np.ascontiguousarray(weights)
        self.loops.add_sums(
            values, weights, self._table, centres, by_step, lines("family", 2), sums
        )
        return sums

    def updated(self, statistics: Floats, rules: Rules) -> Self:
        with np.errstate(all="ignore"):  # In states without weight, which keep what they have.
            estimates = self._limited(self._estimates(statistics, rules))
        for name, old in self.parameters.items():
            is_known = (statistics[0] > NO_WEIGHT) & np.isfinite(estimates[name])
            estimates[name] = np.where(is_known & rules.free(name, 2), estimates[name], old)
        return self.unchecked(**estimates)

    @abstractmethod
    def _estimates(self, statistics: Floats, rules: Rules) -> dict[str, Floats]:
        """The update, in which each parameter allows for the others' being fixed."""

    def has_closed_form(self, values: Values) -> bool:
        return self.has_exact_update

    def started(self, values: Values, states: Codes, rng: np.random.Generator) -> Self:
        if self.has_exact_update:
            return super().started(values, states, rng)
        # A cluster has lost its tails, so the last parameter, which shapes them, is left alone.
        started, rules = self, Rules().holding(self.parameter_names[-1:], self.n_states)
        for _ in range(2):
            started = started.updated(started.labelled_statistics(values, states), rules)
        return started


def thinned(column: Floats) -> Floats:
    return column[:: len(column) // _ROWS_FOR_BLANK + 1]


def tamed(values: Floats) -> Floats:
    """Features in which far values are drawn in, or they would take clusters of their own."""
    features = np.zeros(values.shape)
    for column, out in zip(values.T, features.T, strict=True):
        if len(known := thinned(column[~np.isnan(column)])):
            low, middle, high = np.quantile(known, [0.1, 0.5, 0.9])
            out[:] = np.arcsinh((column - middle) / (high - low or np.ptp(known) or 1.0))
    return standardised(features)


def logarithmic(values: Floats) -> Floats:
    """Features that part states whose values are orders of magnitude below the largest."""
    least = np.min(values, axis=0, where=values > 0, initial=1e100)
    return standardised(np.log(np.maximum(values, least / 2)))


def inverted(
    function: Callable[[Floats], Floats], rough_inverse: Callable[[Floats], Floats], target: Floats
) -> Floats:
    """The positive x at which function(x) = target, by correcting a rough inverse for its error."""
    x = rough = rough_inverse(target)
    for _ in range(_MOST_REFINEMENTS):
        correction = rough / rough_inverse(function(x))
        x = x * correction
        if not (np.abs(correction - 1) > _SOLVED).any():
            break
    return x
