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

from pgm_suite.network.factor import Factor
from pgm_suite.network.ordering import elimination_order

Scope: TypeAlias = tuple[int, ...]

_STRENGTHS = (0.0, 3.0, 6.0, 12.0, 24.0, math.inf)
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
) -> Blocks:
    """With `groups`, only those and the hard ties bind variables together."""
    linking = [factor for factor in log_factors if len(factor.scope) > 1]
    ties = [factor.scope for factor in linking if factor.table.min() == -np.inf]
    tied = {variable for scope in ties for variable in scope}
    everything = _Graph(factor.scope for factor in linking)
    hard = _Graph([*ties, *(groups or ())])

    def order_within(block: Sequence[int], cells_each: float) -> list[int] | None:
        if len(block) == 1:
            return list(block)
        members = set(block)
        scopes = {
            tuple(other for other in scope if other in members)
            for variable in block
            for scope in everything.scopes[variable]
        }
        most = cells_each * len(block)
        ordering = elimination_order(cardinalities, scopes, [block], give_up_at=most)
        return ordering.variables if ordering.cells < most else None

    orders, left = [], list(variables)
    for threshold in _STRENGTHS if groups is None else _STRENGTHS[-1:]:
        if not left:
            break
        if threshold == _STRENGTHS[1]:
            unplaced = set(left)
            strengths = [(_strength(f), f.scope) for f in linking if f.scope[0] in unplaced]
        if threshold in (0, math.inf):
            graph = hard if threshold else everything
        else:
            graph = _Graph(scope for strength, scope in strengths if strength >= threshold)
        parts, left = graph.parts(left), []
        for part in parts:
            budget = _budget(threshold, has_ties=not tied.isdisjoint(part))
            if order := order_within(part, budget):
                orders.append(order)
            else:
                left += part

    # What is left is too entangled for one block, so overlapping regions cover each tie.
    covered: set[Scope] = set()
    for seed in (scope for variable in left for scope in hard.scopes[variable]):
        if seed not in covered:
            region = list(islice(hard.reach(seed), max(_LARGEST_REGION, len(seed))))
            while not (
                order := order_within(
                    region, _CELLS_FOR_A_REGION if len(region) > len(seed) else math.inf
                )
            ):
                region = region[: max(len(seed), len(region) * 2 // 3)]
            orders.append(order)
            members = set(region)
            covered.update(filter(members.issuperset, (s for v in region for s in hard.scopes[v])))
    return Blocks(orders, hold_every_tie=not left)


def _budget(threshold: float, has_ties: bool) -> int:
    if threshold == 0:
        return _CELLS_FOR_A_PART_WITH_TIES if has_ties else _CELLS_FOR_A_PART
    return _CELLS_FOR_TIES if threshold == math.inf else _CELLS_FOR_STRONG_FACTORS


def _strength(factor: Factor) -> float:
    """How far a log table is from a sum of tables over one variable each."""
    table = factor.table
    if table.min() == -np.inf:
        return math.inf
    axes = range(table.ndim)
    for axis in axes:
        table = table - table.mean(tuple(other for other in axes if other != axis), keepdims=True)
    return float(np.ptp(table))


class _Graph:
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
