"""Rows of state codes, and how often each joint state of some variables occurs in them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.kernels import kernel
from pgm_suite.core.memory import scratch
from pgm_suite.core.parallel import map_ordered
from pgm_suite.core.ragged import Floats, Offsets
from pgm_suite.graph.factor import Factor

MOST_STATES = 2**15 - 1
ROWS_IN_A_BLOCK = 2048  # Their cells stay in the first-level cache.
NO_WEIGHTS = np.empty(0)
_MOST_COPIES = 4  # Weights are added in counters of four times the width.
_CELLS_IN_CACHE = 4096
_ROWS_WORTH_GROUPING = 50_000  # With fewer, counting is quicker than summing out in NumPy.


def code_type(sizes: Sequence[int]) -> type[np.signedinteger[Any]]:
    return np.int8 if max(sizes) < 128 else np.int16


class Sample(NamedTuple):
    codes: NDArray[np.signedinteger[Any]]
    """(variables, rows), with -1 at gaps."""
    sizes: Sequence[int]
    """How many states each variable has."""
    weights: Floats = NO_WEIGHTS
    """How many rows each stands for, unless all count once."""

    @property
    def rows(self) -> int:
        return int(self.codes.shape[1])

    @property
    def total(self) -> float:
        return float(self.weights.sum()) if len(self.weights) else self.rows

    def has_gaps(self) -> bool:
        return bool(self.codes.min(initial=0) < 0)

    def take(self, rows: NDArray[np.intp]) -> Self:
        weights = self.weights[rows] if len(self.weights) else self.weights
        return self._replace(codes=self.codes.take(rows, axis=1), weights=weights)

    def distinct(self) -> Self:
        """Each different row once, with the weight of all its copies."""
        keys, span = np.zeros(self.rows, np.int64), 1
        for states, size in zip(self.codes, self.sizes, strict=True):
            if span * (size + 1) >= 2**62:
                keys, span = np.unique(keys, return_inverse=True)[1], self.rows
            keys, span = keys * (size + 1) + states, span * (size + 1)
        copies = np.unique(keys, return_inverse=True)[1]
        weights = np.bincount(copies, self.weights if len(self.weights) else None)
        examples = np.empty(len(weights), np.intp)
        examples[copies] = np.arange(self.rows)
        return self.take(examples)._replace(weights=weights.astype(np.float64))

    def repeated(self) -> Self:
        """Copies of the rows in place of small, whole weights, as those are quicker to search."""
        if len(self.weights) and self.total <= _MOST_COPIES * self.rows:
            repeats = self.weights.astype(np.int64)
            if (repeats == self.weights).all():
                return self._replace(weights=NO_WEIGHTS).take(np.arange(self.rows).repeat(repeats))
        return self

    def counts(self, scopes: Sequence[tuple[int, ...]]) -> list[Floats]:
        """A table for each scope, of the rows that have no gap in it."""
        if self.rows < _ROWS_WORTH_GROUPING or self.has_gaps():
            return [self._count(scope) for scope in scopes]
        # Adding to a cell is the slow part, so small scopes share one table and are summed from it.
        groups: list[set[int]] = []
        homes = []
        for scope in scopes:
            cells = [math.prod(self.sizes[v] for v in group.union(scope)) for group in groups[-8:]]
            if min(cells, default=math.inf) <= _CELLS_IN_CACHE:
                homes.append(len(groups) - len(cells) + cells.index(min(cells)))
                groups[homes[-1]].update(scope)
            else:
                homes.append(len(groups))
                groups.append(set(scope))
        joints = map_ordered(lambda s: Factor(s, self._count(s)), list(map(tuple, groups)))
        return [joints[home].onto(scope).table for home, scope in zip(homes, scopes, strict=True)]

    def _count(self, scope: tuple[int, ...]) -> Floats:
        shape = [self.sizes[variable] for variable in scope]
        table, cells = (
            np.zeros(math.prod(shape) + 1),
            scratch("cells", (ROWS_IN_A_BLOCK,), np.uint32),
        )
        _count(
            self.codes, self.weights, np.array([scope, shape]), cells, table, table.view(np.int64)
        )
        return table[:-1].reshape(shape)


@kernel
def _count(
    codes: NDArray[Any],
    weights: Floats,
    axes: Offsets,
    cells: NDArray[np.uint32],
    table: Floats,
    integers: Offsets,
) -> None:
    """`axes` has the variables above their sizes. The table's last entry takes rows with gaps.

    `integers` is the same memory, in which unweighted rows are quicker to count.
    """
    gap = np.uint32(len(table) - 1)
    for start in range(0, codes.shape[1], len(cells)):
        block, stride = cells[: min(len(cells), codes.shape[1] - start)], gap
        block[:] = 0
        for axis in range(axes.shape[1]):
            stride = np.uint32(stride // axes[1, axis])
            states = codes[axes[0, axis]][start:]
            for row in range(len(block)):
                # Unsigned, a gap's -1 is past every cell.
                step = min(np.uint32(np.uint32(np.int32(states[row])) * stride), gap)
                block[row] = min(np.uint32(block[row] + step), gap)
        if len(weights):
            for row in range(len(block)):
                table[block[row]] += weights[start + row]
        else:
            for row in range(len(block)):
                integers[block[row]] += 1
    for cell in range(0 if len(weights) else len(table)):
        table[cell] = integers[cell]
