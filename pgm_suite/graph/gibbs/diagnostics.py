"""Estimates from several chains, and how far to trust them.

States have no order, so each statistic is of the indicator of one state, and a variable gets the
worst of its states'.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pgm_suite.core.ragged import Codes, Floats, offsets_of, split

HIGHEST_R_HAT = 1.05
_BATCHES_IN_HALF_A_CHAIN = 8


class Chains(NamedTuple):
    """Draws of shape (chains, length, variables), and what they say of each variable."""

    draws: Codes
    marginals: list[Floats]
    standard_errors: list[Floats]
    r_hat: Floats
    effective_size: Floats

    @property
    def converged(self) -> bool:
        return bool((self.r_hat <= HIGHEST_R_HAT).all())

    def describe(self) -> str:
        chains, length, _ = self.draws.shape
        verdict = "converged" if self.converged else "NOT converged"
        return f"{chains} chains of {length:,} draws, {verdict}"

    def of_first(self, count: int) -> "Chains":
        """The same, without the later variables."""
        return Chains(self.draws[..., :count], *(field[:count] for field in self[1:]))  # type: ignore[arg-type]

    def doubting(self, variables: list[int]) -> Self:
        """The same, with variables that one more chain found elsewhere marked as unmeasured."""
        r_hat, effective_size = self.r_hat.copy(), self.effective_size.copy()
        errors = list(self.standard_errors)
        for variable in variables:
            # One draw's worth: the standard error of a single draw is at most a half.
            r_hat[variable], effective_size[variable] = np.inf, 1
            errors[variable] = np.full_like(errors[variable], 0.5)
        return self._replace(standard_errors=errors, r_hat=r_hat, effective_size=effective_size)


def diagnose(draws: Codes, cardinalities: Sequence[int]) -> Chains:
    """Split R-hat, and errors by batch means, for draws of shape (chains, length, variables).

    With fewer than four draws in a chain, nothing can be told, and those are NaN.
    """
    chains, length, _ = draws.shape
    offsets = offsets_of(cardinalities)
    batches = 2 * max(1, min(_BATCHES_IN_HALF_A_CHAIN, length // 2))
    batch_of = np.arange(length) * batches // length + batches * np.arange(chains)[:, None]
    sizes = np.bincount(batch_of.ravel(), minlength=chains * batches)[:, None]
    counts = np.empty((chains * batches, offsets[-1]))
    starts = {size: batch_of * size for size in set(cardinalities)}
    for variable, size in enumerate(cardinalities):
        cells = np.bincount(
            (starts[size] + draws[:, :, variable]).ravel(), None, len(counts) * size
        )
        counts[:, offsets[variable] : offsets[variable + 1]] = cells.reshape(-1, size)

    def shares(groups: int) -> Floats:
        totals = counts.reshape(groups, -1, counts.shape[1]).sum(axis=1)
        return np.asarray(totals / sizes.reshape(groups, -1).sum(axis=1, keepdims=True))

    mean = shares(1)[0]
    spread, half = mean * (1 - mean), length / 2 if length >= 4 else np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        halves = shares(2 * chains)
        between = halves.var(axis=0, ddof=1)
        within = (halves * (1 - halves)).mean(axis=0) * half / (half - 1)
        r_hat = np.sqrt(np.maximum(1, 1 - 1 / half + np.where(spread > 0, between / within, 0)))
        variance = shares(chains * batches).var(axis=0, ddof=1) / (chains * batches)
        # Batches of a chain that has not mixed are not independent of each other.
        variance = np.where(r_hat <= HIGHEST_R_HAT, variance, between / chains)
        variance = np.maximum(variance, spread / (chains * 2 * half))
        effective = np.where(spread > 0, spread / variance, chains * 2 * half)
    return Chains(
        draws,
        split(mean, offsets),
        split(np.sqrt(variance), offsets),
        np.maximum.reduceat(r_hat, offsets[:-1]),
        np.minimum.reduceat(effective, offsets[:-1]),
    )
