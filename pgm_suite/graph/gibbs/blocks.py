"""Choosing which variables a Gibbs sampler draws together.

One variable at a time, a chain cannot cross a zero and seldom crosses a near-zero. So blocks are
the connected parts of the graph, and a part too costly to eliminate falls apart along its weakest
factors first.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from pgm_suite.graph.factor import Factor
from pgm_suite.graph.ordering import elimination_order

Scope: TypeAlias = tuple[int, ...]

# In log odds. A part that is too costly keeps only the factors this strong, for each in turn.
_STRENGTHS = (3, 6, 12, 24)
# Cells per variable that a block may cost. A whole part is eliminated once, and not every sweep.
_CELLS_FOR_A_PART, _CELLS_FOR_A_PART_WITH_TIES = 2**12, 2**16
_CELLS_FOR_STRONG_FACTORS, _CELLS_FOR_TIES, _CELLS_FOR_A_REGION = 2**7, 2**12, 2**8
_LARGEST_REGION = 64


class Blocks(NamedTuple):
    orders: list[list[int]]
    """Each block's variables, in their order of elimination."""
    hold_every_tie: bool
    """Whether variables that zeros connect always share a block, so that no state is cut off."""


def choose_blocks(
    cardinalities: Sequence[int],
    log_factors: Sequence[Factor],
    variables: Collection[int],
    groups: Iterable[Scope] | None,
    regions: Iterable[Sequence[int]] = (),
) -> Blocks:
    """With `groups`, only those and the hard ties bind variables together.

    `regions` are tried first where ties need overlapping blocks.
    """
    linking = [factor for factor in log_factors if len(factor.scope) > 1]
    ties = [factor.scope for factor in linking if factor.table.min() == -np.inf]
    tied = {variable for scope in ties for variable in scope}
    everything = Neighbours(factor.scope for factor in linking)
    hard = Neighbours([*ties, *(groups or ())])

    def ever_sparser() -> Iterator[tuple[Neighbours, int, int]]:
        """Graphs, with the budget for a part without ties and for one with them."""
        if groups is None:
            yield everything, _CELLS_FOR_A_PART, _CELLS_FOR_A_PART_WITH_TIES
            strengths = [(_strength(factor), factor.scope) for factor in linking]
            for least in _STRENGTHS:
                strong = Neighbours(scope for strength, scope in strengths if strength >= least)
                yield strong, _CELLS_FOR_STRONG_FACTORS, _CELLS_FOR_STRONG_FACTORS
        yield hard, _CELLS_FOR_TIES, _CELLS_FOR_TIES

    orders, left = [], list(variables)
    for graph, budget, budget_with_ties in ever_sparser():
        parts, left = graph.parts(left), []
        for part in parts:
            cells_each = budget if tied.isdisjoint(part) else budget_with_ties
            if order := everything.order_within(part, cardinalities, cells_each):
                orders.append(order)
            else:
                left += part
        if not left:
            return Blocks(orders, hold_every_tie=True)
    orders += _overlapping_regions(left, regions, hard, everything, cardinalities)
    return Blocks(orders, hold_every_tie=False)


def _overlapping_regions(
    variables: Sequence[int],
    regions: Iterable[Sequence[int]],
    hard: "Neighbours",
    everything: "Neighbours",
    cardinalities: Sequence[int],
) -> Iterator[list[int]]:
    """Cover each tie with a block, where they are too entangled to share one."""
    covered: set[Scope] = set()

    def cover(order: list[int]) -> list[int]:
        near = (scope for variable in order for scope in hard.scopes[variable])
        covered.update(filter(set(order).issuperset, near))
        return order

    left = set(variables)
    for given in regions:
        region = [variable for variable in given if variable in left]
        if region and (order := everything.order_within(region, cardinalities, _CELLS_FOR_TIES)):
            yield cover(order)
    for tie in (scope for variable in variables for scope in hard.scopes[variable]):
        if tie in covered:
            continue
        region, order = list(islice(hard.reach(tie), max(_LARGEST_REGION, len(tie)))), None
        while not order:
            cells_each = _CELLS_FOR_A_REGION if len(region) > len(tie) else math.inf
            order = everything.order_within(region, cardinalities, cells_each)
            region = region[: max(len(tie), len(region) * 2 // 3)]
        yield cover(order)


def _strength(factor: Factor) -> float:
    """How far a log table is from a sum of tables over one variable each."""
    table = factor.table
    if table.min() == -np.inf:
        return math.inf
    axes = range(table.ndim)
    for axis in axes:
        table = table - table.mean(tuple(other for other in axes if other != axis), keepdims=True)
    return float(np.ptp(table))


class Neighbours:
    """Variables, joined wherever they share a scope."""

    def __init__(self, scopes: Iterable[Scope]) -> None:
        self.scopes: dict[int, list[Scope]] = defaultdict(list)
        for scope in scopes:
            for variable in scope:
                self.scopes[variable].append(scope)

    def reach(self, start: Sequence[int]) -> Iterator[int]:
        """The variables connected to these, nearest first."""
        queue, seen = list(start), set(start)
        for variable in queue:
            yield variable
            for scope in self.scopes[variable]:
                queue += (other for other in scope if other not in seen)
                seen.update(scope)

    def parts(self, variables: Iterable[int]) -> list[list[int]]:
        parts: list[list[int]] = []
        placed: set[int] = set()
        for variable in variables:
            if variable not in placed:
                parts.append(list(self.reach([variable])))
                placed.update(parts[-1])
        return parts

    def order_within(
        self, block: Sequence[int], cardinalities: Sequence[int], cells_each: float
    ) -> list[int] | None:
        """An order for a block given everything else, unless it would cost too many cells."""
        if len(block) == 1:
            return list(block)
        members, most = set(block), cells_each * len(block)
        scopes = {
            tuple(other for other in scope if other in members)
            for variable in block
            for scope in self.scopes[variable]
        }
        ordering = elimination_order(cardinalities, scopes, [block], give_up_at=most)
        return ordering.variables if ordering.cells < most else None
