"""Student's t and the negative binomial, about a centre that follows regressors and lags."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm_suite.core.estimation import Rules
from pgm_suite.core.ragged import Codes, Floats
from pgm_suite.core.unknowns import Block
from pgm_suite.emissions.base import Values
from pgm_suite.emissions.count_regression import LONGEST_STEP, STEPS_TO_START
from pgm_suite.emissions.family import CompiledFamily
from pgm_suite.emissions.negative_binomial import NegativeBinomial
from pgm_suite.emissions.predictor import Regressed, Regressors
from pgm_suite.emissions.regression import NOISE_FLOOR
from pgm_suite.emissions.student import StudentT
from pgm_suite.emissions.terms import Terms

_LARGEST_LOG_MEAN = 200.0  # So that a mean neither vanishes nor overflows, nor does its square.


class FamilyRegression(Regressed):
    """The predictor gives the family's first parameter. The family learns its others as ever."""

    family: ClassVar[type[CompiledFamily]]
    has_exact_update = False
    _longest_step: ClassVar[float] = np.inf

    @classmethod
    def blank(cls, values: Values, n_states: int, terms: Terms, shared: list[Any]) -> Self:
        """Every state fitted to all the data."""
        centres, *rest = cls.family.blank(values[:, : terms.n_columns], 1).arguments.items()
        levels = np.log(centres[1][0]) if cls.domain == "counts" else centres[1][0]
        return cls._flat(levels, terms, shared, **dict(rest))._pooled(values, n_states)

    def _take(self, noise: CompiledFamily) -> None:
        """Keep all that the family has but its centre."""
        vars(self).update(_but_centre(noise))
        self.labelled = {**self.labelled, **noise.labelled}

    @cached_property
    def _family(self) -> CompiledFamily:
        """What each state emits when the terms are typical."""
        centre, *rest = self.family.parameter_names + self.family.setting_names
        own = {name: getattr(self, name) for name in rest}
        return self.family.unchecked_from({centre: self.expectations(), **own})

    @abstractmethod
    def _linked(self, predictor: Floats) -> Floats:
        """The family's centre."""

    def _centres(self, values: Values) -> Floats:
        """(states, columns, steps)"""
        return self._linked(self.predictor(values))

    def fill(self, values: Values, out: Floats) -> None:
        self._family.fill(values[:, : self.n_columns], out, self._centres(values))

    def statistics(self, values: Values, weights: Floats) -> Floats:
        """For each state and column, the family's sums and then those of the coefficients."""
        centres = self._centres(values)
        by_step = np.empty((2, *centres.shape))
        own = self._family.statistics(values[:, : self.n_columns], weights, centres, by_step)
        linear = self._scoring_sums(values, by_step).reshape(*centres.shape[:2], -1)
        return np.concatenate([np.moveaxis(own, 0, 2), linear], axis=2)

    def _sums_apart(self, statistics: Floats) -> tuple[Floats, Floats]:
        *cells, size = self._standard.shape
        own, linear = np.split(statistics, [-size * (size + 1)], axis=2)
        return np.moveaxis(own, 2, 0), linear.reshape(*cells, size + 1, size)

    def updated(self, statistics: Floats, rules: Rules) -> Self:
        own, linear = self._sums_apart(statistics)
        noise = self._family.updated(
            own, rules.holding(self.family.parameter_names[:1], self.n_states)
        )
        step = self._scoring_step(linear, rules, self._longest_step)
        return self._with(self.coefficients + step, **_but_centre(noise))

    def started(self, values: Values, states: Codes, rng: np.random.Generator) -> Self:
        started, rules = self, Rules().holding(self.parameter_names[-1:], self.n_states)
        for _ in range(STEPS_TO_START):
            started = started.updated(started.labelled_statistics(values, states), rules)
        return started

    def has_closed_form(self, values: Values) -> bool:
        return False

    def blocks(self, rules: Rules) -> list[Block]:
        return self._coefficient_blocks(rules, self._noise_sizes) + self._family.blocks(rules)[1:]

    @property
    @abstractmethod
    def _noise_sizes(self) -> Floats:
        """Of one step, on the predictor's scale."""

    def with_blocks(self, values: list[Floats]) -> Self:
        noise = self._family.with_blocks([self.expectations(), *values[4:]])
        return self._with(self._from_blocks(values), **_but_centre(noise))

    def gradient(self, statistics: Floats) -> list[Floats]:
        own, linear = self._sums_apart(statistics)
        slopes = self._block_gradients(linear[..., -1, :] @ self._to_standard.T)
        return [*slopes, *self._family.gradient(own)[1:]]

    def adapted(self, values: Values) -> Self:
        noise = self._family.adapted(values[:, : self.n_columns], NOISE_FLOOR)
        return super().adapted(values)._with(**_but_centre(noise))

    def floored_states(self) -> NDArray[np.bool_]:
        return self._family.floored_states()

    def collapse_gain(self, occupancy: Floats, most_steps: Floats) -> float:
        return self._family.collapse_gain(occupancy, most_steps)

    def expectations(self) -> Floats:
        """Each state's mean when the regressors and the earlier values are typical."""
        return self._linked(self._standard[..., 0])

    def spreads(self) -> Floats:
        return self._family.spreads()

    def step_moments(self, values: Values) -> tuple[Floats, Floats]:
        means = self._centres(values).transpose(2, 0, 1)
        return means, np.broadcast_to(self._around(means).spreads(), means.shape)

    def tails(self, values: Values) -> tuple[Floats, Floats]:
        means = self._centres(values).transpose(2, 0, 1)
        return self._around(means).tails(values[:, : self.n_columns])

    def _around(self, centres: Floats) -> CompiledFamily:
        return self._family.unchecked(**{self.family.parameter_names[0]: centres})


class StudentRegression(FamilyRegression):
    """As `Regression`, with noise of scales[state] times Student's t with dofs[state].

    >>> StudentRegression([0, 2], scales=[1, 3], dofs=4, lags=[0.9, 0.5]).n_states
    2
    """

    kind = "student_regression"
    family = StudentT
    parameter_names = (*Regressed.parameter_names, "scales", "dofs")
    setting_names = (*Regressed.setting_names, "floors")
    scales: Floats
    dofs: Floats

    def __init__(
        self,
        intercepts: ArrayLike,
        scales: ArrayLike,
        dofs: ArrayLike,
        *,
        lags: ArrayLike | None = None,
        slopes: ArrayLike | None = None,
        regressors: Regressors = (),
        shared: Iterable[Any] = (),
        floors: ArrayLike | None = None,
        typical: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            intercepts,
            lags=lags,
            slopes=slopes,
            regressors=regressors,
            shared=shared,
            typical=typical,
        )
        self._take(StudentT(self.intercepts, scales, dofs, floors))

    def _linked(self, predictor: Floats) -> Floats:
        return predictor

    @property
    def _noise_sizes(self) -> Floats:
        return self.scales

    def _residuals(self, values: Values) -> Floats:
        residuals = values[:, : self.n_columns] - self.predictor(values).mean(axis=0).T
        return np.asarray(np.arcsinh(residuals / (2 * self.scales.mean(axis=0))))

    def _noise(self, states: Codes, rng: np.random.Generator) -> Floats:
        return self._around(np.zeros_like(self.scales)).sample(states, rng)


class NegativeBinomialRegression(FamilyRegression):
    """As `PoissonRegression`, with a variance of mean + mean^2 / sizes[state].

    >>> NegativeBinomialRegression([0, 2], sizes=3, slopes=[0.1, 0.3], regressors="heat").n_states
    2
    """

    kind = "negative_binomial_regression"
    domain = "counts"
    family = NegativeBinomial
    parameter_names = (*Regressed.parameter_names, "sizes")
    _longest_step = LONGEST_STEP
    sizes: Floats

    def __init__(
        self,
        intercepts: ArrayLike,
        sizes: ArrayLike,
        *,
        lags: ArrayLike | None = None,
        slopes: ArrayLike | None = None,
        regressors: Regressors = (),
        shared: Iterable[Any] = (),
        typical: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            intercepts,
            lags=lags,
            slopes=slopes,
            regressors=regressors,
            shared=shared,
            typical=typical,
        )
        self._take(NegativeBinomial(np.ones_like(self.intercepts), sizes))

    def _linked(self, predictor: Floats) -> Floats:
        return np.asarray(np.exp(predictor.clip(-_LARGEST_LOG_MEAN, _LARGEST_LOG_MEAN)))

    @property
    def _noise_sizes(self) -> Floats:
        return np.asarray(np.sqrt(1 / self.expectations() + 1 / self.sizes).clip(max=1))

    def _residuals(self, values: Values) -> Floats:
        means = self._centres(values).mean(axis=0).T
        return np.asarray(np.log1p(values[:, : self.n_columns]) - np.log1p(means))

    def _noise(self, states: Codes, rng: np.random.Generator) -> Floats:
        """A Poisson count whose rate is gamma is negative binomial."""
        factors = rng.gamma(self.sizes[states], 1 / self.sizes[states])
        return np.log(np.maximum(factors, 1e-100))


def _but_centre(family: CompiledFamily) -> dict[str, Any]:
    return dict(list(family.arguments.items())[1:])
