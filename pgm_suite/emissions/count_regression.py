"""Counts whose rate follows regressors and earlier counts, by a log link."""

from typing import Any, Self

import numpy as np

from pgm_suite.core.estimation import Rules
from pgm_suite.core.ragged import Codes, Floats
from pgm_suite.core.unknowns import Block
from pgm_suite.emissions.base import Values
from pgm_suite.emissions.counts import Poisson
from pgm_suite.emissions.predictor import Regressed
from pgm_suite.emissions.tails import poisson_tails
from pgm_suite.emissions.terms import Terms

_LARGEST_LOG_RATE = 300.0  # So that sums of rates do not overflow.
LONGEST_STEP = 1.0  # In a typical log rate. Further than that, Newton's method can overshoot.
STEPS_TO_START = 5  # Newton's method is then close enough for a start.


class PoissonRegression(Regressed):
    """log rate = intercepts[state] + slopes[state] * regressors + lags[state] * log(1 + earlier).

    The arguments are those of `Regression`, without the covariances.

    >>> PoissonRegression([0.0, 2.0], slopes=[0.1, 0.3], regressors=["heat"]).n_states
    2
    """

    kind = "poisson_regression"
    domain = "counts"
    has_exact_update = False

    @classmethod
    def blank(cls, values: Values, n_states: int, terms: Terms, shared: list[Any]) -> Self:
        """Every state fitted to all the data."""
        rates = Poisson.blank(values[:, : terms.n_columns], 1).rates[0]
        return cls._flat(np.log(rates), terms, shared)._pooled(values, n_states)

    def _counts_and_logs(self, values: Values) -> tuple[Floats, Floats, Floats]:
        """Counts (columns, steps), log rates, and which cells are scored. The others hold 0."""
        logs = self.predictor(values)
        counts = values[:, : self.n_columns].T + 0 * logs[0]
        is_scored = counts == counts
        if not is_scored.all():
            counts[~is_scored] = logs[:, ~is_scored] = 0.0
        return counts, np.minimum(logs, _LARGEST_LOG_RATE, out=logs), is_scored

    def fill(self, values: Values, out: Floats) -> None:
        counts, logs, is_scored = self._counts_and_logs(values)
        at_one = np.empty((len(values), 1))  # The scores at a rate of 1 hold the factorials.
        Poisson(np.ones((1, len(counts)))).fill(np.ascontiguousarray(counts.T), at_one)
        scores = (counts * logs - np.exp(logs)).sum(axis=1) + (at_one[:, 0] + 2 * len(counts))
        scores -= is_scored.sum(axis=0)
        for state, own in enumerate(scores):
            out[:, state] = own

    def statistics(self, values: Values, weights: Floats) -> Floats:
        counts, logs, is_scored = self._counts_and_logs(values)
        rates, derivatives = np.exp(logs, out=logs), np.empty((2, *logs.shape))
        weights = np.ascontiguousarray(weights.T)[:, np.newaxis] * is_scored
        np.multiply(weights, counts - rates, out=derivatives[0])
        np.multiply(weights, rates, out=derivatives[1])
        return self._scoring_sums(values, derivatives)

    def updated(self, statistics: Floats, rules: Rules) -> Self:
        return self._with(self.coefficients + self._scoring_step(statistics, rules, LONGEST_STEP))

    def started(self, values: Values, states: Codes, rng: np.random.Generator) -> Self:
        started = self
        for _ in range(STEPS_TO_START):
            started = started.updated(started.labelled_statistics(values, states), Rules())
        return started

    def has_closed_form(self, values: Values) -> bool:
        return False

    def blocks(self, rules: Rules) -> list[Block]:
        return self._coefficient_blocks(rules, np.minimum(self.expectations() ** -0.5, 1))

    def with_blocks(self, values: list[Floats]) -> Self:
        return self._with(self._from_blocks(values))

    def gradient(self, statistics: Floats) -> list[Floats]:
        return self._block_gradients(statistics[..., -1, :] @ self._to_standard.T)

    def expectations(self) -> Floats:
        """Each state's rate when the regressors and the earlier counts are typical."""
        return np.asarray(
            np.exp(self._standard[..., 0].clip(-_LARGEST_LOG_RATE, _LARGEST_LOG_RATE))
        )

    def spreads(self) -> Floats:
        return self.expectations()

    def step_moments(self, values: Values) -> tuple[Floats, Floats]:
        rates = np.exp(np.minimum(self.predictor(values), _LARGEST_LOG_RATE)).transpose(2, 0, 1)
        return rates, rates

    def tails(self, values: Values) -> tuple[Floats, Floats]:
        return poisson_tails(values[:, : self.n_columns], self.step_moments(values)[0])

    def _residuals(self, values: Values) -> Floats:
        rates = self.step_moments(values)[0].mean(axis=1)
        return np.asarray(np.sqrt(values[:, : self.n_columns]) - np.sqrt(rates))

    def _noise(self, states: Codes, rng: np.random.Generator) -> Floats:
        return np.zeros((len(states), self.n_columns))
