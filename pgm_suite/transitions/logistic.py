"""Transitions that depend on covariates, by a multinomial logit in each row."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.estimation import Rules
from pgm_suite.core.ragged import Floats
from pgm_suite.core.unknowns import Mask
from pgm_suite.errors import ModelError
from pgm_suite.transitions.base import Inputs
from pgm_suite.transitions.varying import Varying

_LOWEST = math.log(Rules().floor)  # As in a table, no allowed move ever becomes impossible.


@dataclass(frozen=True, eq=False)
class Logistic(Varying):
    """Log odds are against staying or, where a state cannot stay, against its first move."""

    kind = "logistic"

    @cached_property
    def _references(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        states = np.arange(self.n_states)
        return states, np.where(self.allowed.diagonal(), states, self.allowed.argmax(axis=1))

    @cached_property
    def linked(self) -> Mask:
        linked = self.allowed.copy()
        linked[self._references] = False
        return linked

    @property
    def typical(self) -> Inputs:
        return {"terms": np.eye(1, self.predictors.count)}

    def with_coefficients(self, coefficients: Floats) -> Self:
        if not self.allowed.any(axis=1).all():
            raise ModelError("the intercepts rule out every move from a state")
        return super().with_coefficients(coefficients - coefficients[self._references][:, None])

    def intercepts_like(self, matrix: Floats) -> Floats:
        return np.asarray(np.log(matrix.clip(Rules().floor)))

    def intensities(self, terms: Floats) -> Floats:
        odds = self.linear(terms)
        odds[~self.allowed] = -np.inf
        odds -= odds.max(axis=1, keepdims=True)
        np.exp(np.maximum(odds, _LOWEST, out=odds), out=odds)
        odds[~self.allowed] = 0.0
        odds *= 1 / odds.sum(axis=1, keepdims=True)
        return odds

    def matrices(self, intensities: Floats, inputs: Inputs) -> Floats:
        return intensities

    def pulls(
        self, intensities: Floats, inputs: Inputs, counts: Floats, by_start: Floats | None
    ) -> tuple[Floats, Floats]:
        counts = counts if by_start is None else counts + by_start
        chances, taken = intensities[self.linked], counts[self.linked]
        leaving = counts.sum(axis=1)[self.linked.nonzero()[0]]
        return taken * (1 - chances), (leaving - taken) * chances

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        return cls(*cls.fields_from(content)).checked()
