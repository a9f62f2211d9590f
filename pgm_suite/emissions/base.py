"""What the learning and inference code asks of every kind of emission.

Observations are float64 (steps, columns) with NaN where missing, except that `Categorical` takes
int32 codes (steps,). An emission with `terms` finds its regressors and lags in further columns.
An emission never changes: learning returns a new one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.estimation import Rules
from pgm_suite.core.parallel import map_ordered, spans
from pgm_suite.core.ragged import Codes, Floats, Offsets
from pgm_suite.core.unknowns import Block
from pgm_suite.emissions.terms import Domain as Domain
from pgm_suite.emissions.terms import Terms
from pgm_suite.errors import ModelError

Values: TypeAlias = NDArray[Any]
Untangler: TypeAlias = Callable[[list[Floats]], list[Floats]]
Fault: TypeAlias = tuple[NDArray[np.bool_], str]
"""Which cells are wrong, and what to say after such a value: the cause and the remedy."""

_CELLS_PER_BLOCK = 2**17  # A block of weights then stays in the processor's cache.


class Emission(ABC):
    kind: ClassVar[str]
    """The name that arguments and model files use."""
    domain: ClassVar[Domain] = "numbers"
    parameter_names: ClassVar[tuple[str, ...]]
    """Arrays with a row per state, which are both attributes and arguments of the constructor."""
    setting_names: ClassVar[tuple[str, ...]] = ()
    """The constructor's other arguments, which are attributes too."""
    has_exact_update: bool = True
    """Otherwise `updated` is one step uphill, and learning climbs by the gradient too."""
    has_gradient: bool = True
    has_limited_support: bool = False
    """Whether `faults` has anything to look for."""
    has_moving_support: bool = False
    """Whether learning moves the support, so that what suits some steps may rule others out."""
    creeps_under_em: bool = False
    """Whether states overlap so much that climbing pays, although the update is exact."""
    labelled: Mapping[str, Any] = MappingProxyType({})
    """The parameters that were given as pandas, whose rows a model matches to its states."""

    terms: Terms | None = None
    """The regressors and the earlier values that it is conditioned on."""
    memory: int = 0
    """How many earlier states a step's scores depend on. Scores and weights then have a column for
    each history, which is those states and the present one as digits, the oldest first."""

    @property
    def parameters(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in self.parameter_names}

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to build this emission again."""
        return {name: getattr(self, name) for name in self.parameter_names + self.setting_names}

    @property
    def n_states(self) -> int:
        return len(getattr(self, self.parameter_names[0]))

    @property
    def n_histories(self) -> int:
        return int(self.n_states ** (self.memory + 1))

    @property
    @abstractmethod
    def n_columns(self) -> int: ...

    @abstractmethod
    def fill(self, values: Values, out: Floats) -> None:
        """Write log P(observation | state) into C-contiguous `out` (steps, states)."""

    @property
    def fill_lanes(self) -> Callable[[Floats, Codes, Floats], None] | None:
        """The same, if it can be had, into (rows, states, lanes), given each lane's first step."""
        return None

    @abstractmethod
    def statistics(self, values: Values, weights: Floats) -> Floats:
        """Sums over steps, given each state's weight at each: those of two blocks can be added."""

    @abstractmethod
    def updated(self, statistics: Floats, rules: Rules) -> Self:
        """The emission that best explains statistics which this one gathered."""

    @abstractmethod
    def sample(self, states: Codes, rng: np.random.Generator) -> Values: ...

    @abstractmethod
    def expectations(self) -> Floats:
        """Each state's mean observation, or its probability of each symbol."""

    def mixed_means(self, chances: Floats) -> Floats:
        """The same, where the state is drawn with the chances along the last axis."""
        return chances @ self.expectations()

    def faults(self, values: Values) -> Iterable[Fault]:
        """The values that lie outside the support of every state."""
        return ()

    def simulate(
        self, values: Values, states: Codes, offsets: Offsets, rng: np.random.Generator
    ) -> Values:
        """A sample for rows that hold the regressors. Lags go on from any values in them."""
        return self.sample(states, rng)

    def step_moments(self, values: Values) -> tuple[Floats, Floats]:
        """Means and variances (steps, histories, columns). A mean is NaN where a lag is missing."""
        shape = (len(values), self.n_states, self.n_columns)
        return np.broadcast_to(self.expectations(), shape), np.broadcast_to(self.spreads(), shape)

    def tails(self, values: Values) -> tuple[Floats, Floats]:
        """P(X < value) and P(X > value) for any real values, each (steps, histories, columns)."""
        raise ModelError(f"for residuals and quantiles, give {self.kind} a method tails(values)")

    def tails_at(self, rows: Values, points: Floats) -> tuple[Floats, Floats]:
        """The same at other points (steps, columns), given what the rows are conditioned on."""
        return self.tails(np.hstack([points, rows[:, self.n_columns :]]))

    def column_scores(self, rows: Values, column: int, points: Floats) -> Floats:
        """The log density of one column alone at such points (steps,), in each history."""
        rows, scores = rows.copy(), np.empty((len(rows), self.n_histories))
        rows[:, : self.n_columns] = np.nan
        rows[:, column] = points
        self.fill(rows, scores)
        return scores

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self.arguments | changes)

    def reordered(self, states: NDArray[np.intp]) -> Self:
        return self.replace(**{name: array[states] for name, array in self.parameters.items()})

    def sort_keys(self) -> Floats:
        """(states, keys) that put the states in canonical order, the first key foremost."""
        return self.expectations()

    def spreads(self) -> Floats:
        """The variance of each column in each state."""
        raise ModelError(f"a {self.kind} emission has no variance")

    def blocks(self, rules: Rules) -> list[Block]:
        """The parameters, with their ranges."""
        blocks = []
        for name, array in self.parameters.items():
            free, unit = rules.free(name, array.ndim), np.where(array == 0, 1.0, np.abs(array))
            axes = ("state", *map(range, array.shape[1:]))
            blocks.append(Block(name, array, "real", axes, free, unit))
        return blocks

    def with_blocks(self, values: list[Floats]) -> Self:
        return self.replace(**dict(zip(self.parameter_names, values, strict=True)))

    def gradient(self, statistics: Floats) -> list[Floats]:
        """Of the log-likelihood in each block, from statistics that this emission gathered."""
        raise ModelError(f"a {self.kind} emission gives no gradient")

    def untangler(self, values: Values, weights: Floats) -> Untangler:
        """It takes blocks in which one entry has moved, and moves the others to undo what they can.

        Standard errors are found along such moves, which no offset or collinearity makes faint.
        `weights` are the states' probabilities at each step.
        """
        return lambda moved: moved

    def adapted(self, values: Values) -> Self:
        """This emission with any limits that depend on the training data set."""
        return self

    def floored_states(self) -> NDArray[np.bool_]:
        """Which states have a variance that is held up by its floor."""
        return np.zeros(self.n_states, bool)

    def collapse_gain(self, occupancy: Floats, most_steps: Floats) -> float:
        """What the steps of floored states gain by that, counting at most so many in each."""
        return 0.0

    def has_closed_form(self, values: Values) -> bool:
        """Whether one update is enough when the states are known."""
        return True

    def features(self, values: Values, rng: np.random.Generator) -> Floats:
        """The observations as points that are close when the same state is likely."""
        return standardised(values)

    def feature_sets(self, values: Values, rng: np.random.Generator) -> list[Floats]:
        """Starts take these in turn, where no one set of features shows every kind of state."""
        return [self.features(values, rng)]

    def started(self, values: Values, states: Codes, rng: np.random.Generator) -> Self:
        """A place to start learning, from a guess of each step's state (-1 for none)."""
        return self.updated(self.labelled_statistics(values, states), Rules(interpolate=True))

    def labelled_statistics(self, values: Values, states: Codes) -> Floats:
        """The statistics of steps whose states are known. Those marked -1 are left out."""
        certain = np.eye(self.n_histories + 1, self.n_histories)
        states = self._histories(states) if self.memory else states

        def gather(span: tuple[int, int]) -> Floats:
            steps = slice(*span)
            return self.statistics(values[steps], certain.take(states[steps], axis=0))

        blocks = spans(len(values), max(_CELLS_PER_BLOCK // self.n_histories, 1)) or [(0, 0)]
        first, *rest = map_ordered(gather, blocks)
        return sum(rest, first)

    def _histories(self, states: Codes) -> Codes:
        """An earlier state that is not known is taken to be the present one."""
        histories = states.copy()
        for lag in range(1, self.memory + 1):
            earlier = np.roll(states, lag)
            histories += np.where(earlier < 0, states, earlier) * self.n_states**lag
        return np.where(states < 0, states, histories)

    def __getstate__(self) -> dict[str, Any]:
        return self.arguments  # Leaves out cached tables.

    def __repr__(self) -> str:
        shown = ", ".join(
            f"{name}={np.array2string(array, precision=4, separator=', ', threshold=60)}"
            for name, array in self.parameters.items()
            if array.size
        )
        return f"{type(self).__name__}({' '.join(shown.split())})"


def column_means(values: Floats) -> Floats:
    """The mean of each column's observed cells, or 0 if it has none."""
    means = [column.mean() if len(column) else 0.0 for column in observed_columns(values)]
    return np.array(means)


def observed_columns(values: Floats) -> list[Floats]:
    return [column[~np.isnan(column)] for column in np.ascontiguousarray(values.T)]


def standardised(values: Floats) -> Floats:
    """Columns with mean 0 and variance 1, and 0 where missing."""
    centred = np.nan_to_num(values - column_means(values))
    spread = np.sqrt(column_means(centred**2))
    return centred / np.where(spread > 0, spread, 1.0)
