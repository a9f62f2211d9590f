"""What an emission is conditioned on, and how that travels with each step's observation.

A row holds the emitted columns, then the regressors, then the columns one step ago, two steps ago
and so on, and in the centered form the earlier regressors too. So any rows can be scored alone. A
lag that falls on a gap or before the sequence is NaN, and its row is then given, not scored.

Symbols need no more columns: their code becomes context * (V + 2) + symbol, with 0 for no context.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.kernels import kernel
from pgm_suite.core.ragged import Floats, Offsets
from pgm_suite.errors import InputError
from pgm_suite.inputs.covariates import Covariates

Domain = Literal["symbols", "counts", "numbers"]
NO_REGRESSORS = Covariates([], [])


@dataclass(frozen=True, eq=False)
class Terms:
    domain: Domain
    n_columns: int
    lags: int = 0
    regressors: Covariates = NO_REGRESSORS
    centered: bool = False
    n_symbols: int = 0

    @cached_property
    def n_regressors(self) -> int:
        """A column of categories counts once for each level but the first."""
        return len(self.regressors.terms)

    @property
    def width(self) -> int:
        """How many columns follow the emitted ones."""
        lagged = self.n_columns + self.centered * self.n_regressors
        return 0 if self.domain == "symbols" else self.n_regressors + self.lags * lagged

    def look_back(self, values: NDArray[Any], offsets: Offsets) -> None:
        """Write each row's lags into it, from the rows before it."""
        if self.domain == "symbols":
            _add_contexts(values.reshape(-1), offsets, self.lags, self.n_symbols)
        elif self.lags:
            emitted, own = self.n_columns, self.n_columns + self.n_regressors
            _copy_lags(values, offsets, self.lags, 0, emitted, own)
            after = own + self.lags * emitted
            if self.centered:
                _copy_lags(values, offsets, self.lags, emitted, self.n_regressors, after)
            if self.domain == "counts":  # On the scale of the log link, where 0 has no logarithm.
                np.log1p(values[:, own:after], out=values[:, own:after])

    def lacks(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Which rows lack something that they are conditioned on."""
        if self.domain == "symbols":
            return np.asarray(values.reshape(-1) < self.n_symbols + 2)
        return np.asarray(np.isnan(values[:, self.n_columns :] @ np.ones(self.width)))

    def scored(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Which rows have a value, and lack nothing."""
        if self.domain == "symbols":
            has_value = values.reshape(-1) % (self.n_symbols + 2) <= self.n_symbols
        else:
            has_value = ~np.isnan(values[:, : self.n_columns]).all(axis=1)
        return np.asarray(has_value & ~self.lacks(values))

    def require_scored(self, values: NDArray[Any]) -> None:
        if not (self.scored(values[: 2 * self.lags + 1]).any() or self.scored(values).any()):
            raise InputError(
                f"no row has a value that follows {self.lags} rows without a gap, so there is "
                "nothing to learn from: use fewer lags"
            )


def with_their_terms(
    groups: Sequence[Sequence[int]], terms: Sequence[Terms | None]
) -> list[list[int]]:
    """Each group of columns, followed by those of its terms, which lie after all emitted ones."""
    places, first = [], sum(map(len, groups))
    for group, own in zip(groups, terms, strict=True):
        width = own.width if own else 0
        places.append([*group, *range(first, first + width)])
        first += width
    return places


@kernel
def _copy_lags(
    values: Floats, offsets: Offsets, lags: int, source: int, count: int, target: int
) -> None:
    for sequence in range(len(offsets) - 1):
        first = offsets[sequence]
        for step in range(first, offsets[sequence + 1]):
            for lag in range(1, lags + 1):
                for column in range(count):
                    value = values[step - lag, source + column] if step - lag >= first else np.nan
                    values[step, target + (lag - 1) * count + column] = value


@kernel
def _add_contexts(codes: NDArray[Any], offsets: Offsets, lags: int, n_symbols: int) -> None:
    """A context is 1 + the earlier symbols as digits, the oldest first."""
    stride, oldest = n_symbols + 2, n_symbols ** (lags - 1)
    for sequence in range(len(offsets) - 1):
        context = known = 0
        for step in range(offsets[sequence], offsets[sequence + 1]):
            symbol = int(codes[step])
            if symbol >= stride:  # It has a context already.
                symbol %= stride
            codes[step] = symbol + (context + 1) * stride * (known >= lags)
            if symbol >= n_symbols:
                context = known = 0
                continue
            if known >= lags:
                context -= np.uint32(codes[step - lags]) % np.uint32(stride) * oldest
            context, known = context * n_symbols + symbol, known + 1
