"""BIC and BDeu, as a function of sets of variables.

A set's value is a sum of terms over its table of counts, less a penalty for each cell. A family
scores the value of the child and its parents, less that of the parents alone. Terms are rounded to
a binary fraction, which makes every sum exact: graphs that the data cannot tell apart tie exactly,
and no result depends on the order of rows, states or threads.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.ragged import Floats

_FINEST_UNIT = 2.0**-24
_LEAST_CELL_LIMIT, _MOST_CELL_LIMIT = 2**16, 2**24


class Score(NamedTuple):
    penalty: float
    """For each cell: half the log of the number of rows in BIC, and 0 in BDeu."""
    prior: float
    """BDeu's equivalent sample size, and 0 in BIC."""
    rounder: float
    """Adding this and taking it away again rounds a term."""
    most_cells: int
    """The largest family that a search tries. BIC would choose none with more cells than rows."""
    row_weight: float = 1.0
    """What multiplies every count, where the rows are several copies of the data."""

    @classmethod
    def of(cls, rows: float, variables: int, bdeu_prior: float = 0) -> Self:
        largest_sum = variables * (rows + bdeu_prior + 1) * math.log(rows + bdeu_prior + 2)
        unit = max(2.0 ** math.ceil(math.log2(largest_sum) - 51), _FINEST_UNIT)
        rounder = 1.5 * 2**52 * unit
        penalty = 0.0 if bdeu_prior else math.log(rows) / 2 + rounder - rounder
        most_cells = int(min(max(2 * rows, _LEAST_CELL_LIMIT), _MOST_CELL_LIMIT))
        return cls(penalty, float(bdeu_prior), rounder, most_cells)

    def family(self, counts: Floats) -> float:
        """The score of a table of counts whose last axis is the child's."""
        return table_value(self, counts.ravel()) - table_value(self, counts.sum(axis=-1).ravel())

    def with_gaps(self, counts: list[Floats], tables: list[Floats], log_likelihood: float) -> float:
        """That of counts expected under some tables, plus the entropy of what is missing.

        For BDeu this is Cheeseman and Stutz's approximation.
        """
        entropy = log_likelihood - sum(map(sum_of_logs, counts, tables))
        return float(sum(map(self.family, counts)) + entropy)


def sum_of_logs(counts: Floats, table: Floats) -> float:
    """Each count times the log of its entry. An entry that has underflowed to 0 has no count."""
    return float((counts * np.log(np.where(table > 0, table, 1))).sum())


@kernel
def table_value(score: Score, counts: Floats) -> float:
    share = score.prior / len(counts)
    empty, value = empty_term(score, share), -score.penalty * len(counts)
    for count in counts:
        if count > 0:
            value += term(score, count, share, empty)
    return float(value)


@inlined
def empty_term(score: Score, share: Any) -> Any:
    return _log_gamma(share) if score.prior else share


@inlined
def term(score: Score, count: Any, share: Any, empty: Any) -> Any:
    """Of a cell, or a vector of them. `share` is its part of the prior, with that `empty_term`."""
    count = count * score.row_weight
    if score.prior:
        value = _log_gamma(simd.maximum(count, 0.0) + share) - empty
    else:
        value = count * simd.log(simd.maximum(count, 1e-300))
    return value + score.rounder - score.rounder


@inlined
def _log_gamma(x: Any) -> Any:
    """Less a constant, and to 1e-10: Stirling's series at x + 6, which works on vectors."""
    shifted = x + 6.0
    inverse = 1.0 / shifted
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680))))
    pair = x * (x + 5.0)
    rising = pair * (pair + 4.0) * (pair + 6.0)  # x (x + 1) ... (x + 5)
    return (shifted - 0.5) * simd.log(shifted) - shifted + series - simd.log(rising)
