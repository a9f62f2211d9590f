"""The small protocol by which users add a kind of emission."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from pgm_suite.core import tables
from pgm_suite.core.estimation import Rules
from pgm_suite.core.ragged import Codes, Floats
from pgm_suite.emissions.base import Emission, Values
from pgm_suite.errors import ModelError


class CustomEmission(Emission):
    """Subclass this, name the parameters in `parameter_names`, and write four methods.

    Each parameter is an array with a row per state, passed to the constructor by name. The
    methods see values of shape (steps, n_columns), and only steps with no missing cell.
    """

    n_columns = 1
    has_gradient = False

    def __init_subclass__(cls) -> None:
        cls.kind = cls.__name__

    def __init__(self, **parameters: Any) -> None:
        if set(parameters) != set(self.parameter_names):
            raise ModelError(f"{self.kind} takes {self.parameter_names}, not {tuple(parameters)}")
        for name, value in parameters.items():
            setattr(self, name, np.atleast_1d(tables.numbers(name, value)))
        if len(set(map(len, self.parameters.values()))) != 1:
            raise ModelError(f"every parameter of {self.kind} must have a row per state")

    @classmethod
    @abstractmethod
    def guess(cls, values: Floats) -> dict[str, Any]:
        """Rough parameters for a single state that emitted all these values."""

    @abstractmethod
    def log_density(self, values: Floats) -> Floats:
        """log P(value | state), of shape (steps, states)."""

    @abstractmethod
    def sums(self, values: Floats, weights: Floats) -> Any:
        """Weighted sums over steps, where `weights` has shape (steps, states).

        They are an array, or a tuple, list or dict of arrays, whose shapes may differ.
        """

    @abstractmethod
    def estimate(self, sums: Any) -> dict[str, Any]:
        """The best parameters for such sums. A state whose result is not finite keeps its own."""

    def sample(self, states: Codes, rng: np.random.Generator) -> Values:
        raise ModelError(f"to draw samples, give {self.kind} a method sample(states, rng)")

    def expectations(self) -> Floats:
        raise ModelError(f"to forecast, give {self.kind} a method expectations()")

    @classmethod
    def blank(cls, values: Values, n_states: int) -> Self:
        guessed = cls.guess(values[~np.isnan(values).any(axis=1)])
        return cls(**{name: [value] * n_states for name, value in guessed.items()})

    def fill(self, values: Values, out: Floats) -> None:
        complete = ~np.isnan(values).any(axis=1)
        with np.errstate(divide="ignore"):
            scores = np.asarray(self.log_density(values[complete]))
        if scores.shape != (shape := (int(complete.sum()), self.n_states)):
            raise ModelError(f"{self.kind}.log_density gave shape {scores.shape}, not {shape}")
        if not (scores < np.inf).all():
            value = values[complete][np.argwhere(~(scores < np.inf))[0, 0]]
            raise ModelError(f"{self.kind}.log_density gave NaN or +inf for {value.tolist()}")
        out[:] = 0.0
        out[complete] = scores

    def statistics(self, values: Values, weights: Floats) -> Floats:
        complete = ~np.isnan(values).any(axis=1)
        sums = self.sums(values[complete], weights[complete])
        if (parts := _unlike_parts(sums)) is None:
            return np.array(sums, np.float64)
        return np.concatenate([np.ravel(part) for part in parts], dtype=np.float64)

    def _as_given(self, statistics: Floats) -> Any:
        """In the form that `sums` gives them, which one step without weight shows."""
        if statistics.ndim != 1:
            return statistics
        like = self.sums(np.ones((1, self.n_columns)), np.zeros((1, self.n_states)))
        if (parts := _unlike_parts(like)) is None:
            return statistics
        pieces = np.split(statistics, np.cumsum(list(map(np.size, parts)))[:-1])
        sums = [own.reshape(np.shape(part)) for own, part in zip(pieces, parts, strict=True)]
        return dict(zip(like, sums, strict=True)) if isinstance(like, Mapping) else tuple(sums)

    def updated(self, statistics: Floats, rules: Rules) -> Self:
        with np.errstate(divide="ignore", invalid="ignore"):
            estimates = self.estimate(self._as_given(statistics))
        changes = {}
        for name, old in self.parameters.items():
            new = np.where(np.isfinite(estimates[name]), estimates[name], old)
            changes[name] = rules.hold(name, old, new)
        return self.replace(**changes)

    def has_closed_form(self, values: Values) -> bool:
        return False

    def sort_keys(self) -> Floats:
        return np.column_stack(
            [array.reshape(len(array), -1) for array in self.parameters.values()]
        )


def _unlike_parts(sums: Any) -> list[Any] | None:
    """None if they make one array."""
    if isinstance(sums, Mapping):
        return list(sums.values())
    are_unlike = isinstance(sums, tuple | list) and len(set(map(np.shape, sums))) > 1
    return list(sums) if are_unlike else None
