"""Covariates on a common scale, so that learning does not depend on their units or their origin."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pgm_suite.core import tables
from pgm_suite.core.ragged import Floats
from pgm_suite.errors import ModelError
from pgm_suite.inputs.batches import Steps
from pgm_suite.inputs.covariates import Covariates
from pgm_suite.inputs.layout import Layout

INTERCEPT = "intercept"

_SAMPLED = 4096  # Steps, which are enough for a median.
_WILD = 1000.0  # Times the usual distance from the median: further than incomes or rainfall go.


@dataclass(frozen=True, eq=False)
class Predictors:
    """The terms are a constant 1, then each covariate's, less its mean and over its spread."""

    covariates: Covariates
    means: Floats
    spreads: Floats

    def __post_init__(self) -> None:
        if INTERCEPT in self.covariates.names:
            raise ModelError(f"the model has its own {INTERCEPT!r}; drop or rename that covariate")

    @classmethod
    def unscaled(cls, covariates: Covariates) -> Self:
        return cls(covariates, np.zeros(count := len(covariates.terms)), np.ones(count))

    @classmethod
    def learn(cls, covariates: Covariates, steps: Steps, layout: Layout) -> Self:
        moments = list(map(_mean_and_spread, covariates.matrix(steps, layout).T))
        return cls(covariates, *np.reshape(moments, (-1, 2)).T.copy())

    @property
    def count(self) -> int:
        return 1 + len(self.means)

    @cached_property
    def labels(self) -> list[Any]:
        return [INTERCEPT, *self.covariates.terms]

    @cached_property
    def basis(self) -> Floats:
        """Coefficients of the terms, times this, are those of the covariates as they came."""
        basis = np.diag(np.append(1.0, 1 / self.spreads))
        basis[1:, 0] = -self.means / self.spreads
        return basis

    def standardised(self, raw: Floats) -> Floats:
        """The other way: from the covariates' own coefficients, along the last axis."""
        coefficients: Floats = raw * np.append(1.0, self.spreads)
        coefficients[..., 0] += raw[..., 1:] @ self.means
        return coefficients

    def matrix(self, steps: Steps, layout: Layout) -> Floats:
        """(steps, terms), with each term's values together in memory."""
        terms = np.ones((layout.steps, self.count), order="F")
        np.subtract(self.covariates.matrix(steps, layout), self.means, out=terms[:, 1:])
        terms[:, 1:] /= self.spreads
        return terms

    def to_content(self) -> dict[str, Any]:
        return self.covariates.to_content() | {"means": self.means, "spreads": self.spreads}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        covariates = Covariates.from_content(content)
        shape = (len(covariates.terms),)
        spreads = tables.shaped("spreads", content["spreads"], shape)
        tables.require("spreads", spreads, spreads > 0, "it must be above 0")
        means = tables.shaped("means", content["means"], shape, signed=True)
        return cls(covariates, means, spreads)


def _mean_and_spread(values: Floats) -> tuple[float, float]:
    """Wild values are drawn in first, or they would make all the others look alike."""
    some = values[:: len(values) // _SAMPLED + 1]
    middle = np.median(some)
    distances = np.abs(some[some != middle] - middle)
    # In units of the usual distance, no square overflows or vanishes.
    usual = np.median(distances) if len(distances) else np.abs(values - middle).max()
    if not usual:
        return middle, 1.0
    tame = ((values - middle) / usual).clip(-_WILD, _WILD)
    return middle + usual * tame.mean(), usual * tame.std()
