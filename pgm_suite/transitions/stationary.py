"""Sequences that start in the chain's stationary distribution."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.estimation import Rules
from pgm_suite.core.ragged import Codes, Floats, Offsets
from pgm_suite.core.unknowns import Block, ratio
from pgm_suite.errors import ModelError
from pgm_suite.transitions.base import Inputs, Transitions
from pgm_suite.transitions.table import Table


class Equilibrium:
    """The stationary distributions (K, n) of n irreducible chains (K, K, n), or that of one.

    Only the moves between different states are read, so they may be probabilities or rates. States
    are taken out one by one with no subtraction, which keeps every digit even where parts of a
    chain are barely connected (Grassmann, Taksar and Heyman, 1985).
    """

    def __init__(self, moves: Floats) -> None:
        self._moves, count = moves, len(moves)
        self._reduced = reduced = moves.copy()
        self._exits, self._visits = np.ones(moves.shape[1:]), np.ones(moves.shape[1:])
        for last in range(count - 1, 0, -1):
            self._exits[last] = reduced[last, :last].sum(axis=0)
            reduced[:last, last] /= self._exits[last]
            reduced[:last, :last] += reduced[:last, last, np.newaxis] * reduced[last, :last]
        for last in range(1, count):
            self._visits[last] = (self._visits[:last] * reduced[:last, last]).sum(axis=0)
        self.shares: Floats = self._visits / self._visits.sum(axis=0)

    def gradient(self, counts: Floats) -> Floats:
        """Of sum(counts * log(shares)) in the logarithm of each move: the same loops, backwards."""
        reduced, visits = self._reduced, self._visits
        by_visit = ratio(counts, visits) - counts.sum(axis=0) / visits.sum(axis=0)
        slopes = np.zeros(reduced.shape)
        for last in range(len(reduced) - 1, 0, -1):
            slopes[:last, last] = by_visit[last] * visits[:last]
            by_visit[:last] += by_visit[last] * reduced[:last, last]
        for last in range(1, len(reduced)):
            inner, into = slopes[:last, :last], reduced[:last, last]
            by_entry = slopes[:last, last] + (inner * reduced[last, :last]).sum(axis=1)
            slopes[:last, last] = by_entry = by_entry / self._exits[last]
            slopes[last, :last] = (inner * into[:, np.newaxis]).sum(axis=0)
            slopes[last, :last] -= (by_entry * into).sum(axis=0)
        return slopes * self._moves


def reach(allowed: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], int]:
    """Which states can be reached from which, and the most moves that this takes."""
    reached, moves = np.eye(len(allowed), dtype=bool), 0
    while ((further := reached | reached @ allowed) != reached).any():
        reached, moves = further, moves + 1
    return reached, moves


def require_irreducible(allowed: NDArray[np.bool_]) -> None:
    if not reach(allowed)[0].all():
        raise ModelError(
            "start='stationary' needs a chain that can go from every state to every other, and "
            "this one has states that it never returns to; use start='free'"
        )


class Stationary(Transitions):
    """A first-order table whose start follows from its matrix."""

    kind = "stationary"
    order = 1
    has_exact_update = False
    is_stationary = True

    def __init__(self, matrix: Floats) -> None:
        self.matrix, self.n_states = matrix, len(matrix)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.matrix,)  # Leaves out the cached chain.

    @classmethod
    def like(cls, table: Table) -> Self:
        if table.order != 1:
            raise ModelError(f"start='stationary' cannot be combined with order={table.order}")
        require_irreducible(table.matrix > 0)
        return cls(table.matrix)

    @cached_property
    def table(self) -> Table:
        return Table(np.vstack([self._equilibrium.shares, self.matrix]), 1)

    @cached_property
    def _equilibrium(self) -> Equilibrium:
        return Equilibrium(self.matrix)

    def started_from(self, table: Table) -> Self:
        return self.like(table)

    def labelled_statistics(self, states: Codes, offsets: Offsets, inputs: Inputs) -> Floats:
        return self.table.labelled_statistics(states, offsets, inputs)

    def occupancy(self, statistics: Floats) -> Floats:
        return self.table.occupancy(statistics)

    def departures(self, statistics: Floats) -> Floats:
        return self.table.departures(statistics)

    def updated(self, statistics: Floats, rules: Rules) -> Self:
        """Baum-Welch's update, with each count scaled by what the start gains from that move."""
        if rules.interpolate:
            return type(self)(self.table.updated(statistics, rules).matrix)
        counts = (statistics[1:] + rules.pseudo_count) * (self.matrix > 0)
        expected = self.matrix * counts.sum(axis=1, keepdims=True)
        gains = self._equilibrium.gradient(statistics[0])
        gains -= self.matrix * gains.sum(axis=1, keepdims=True)
        weights = self.matrix * ratio(counts + gains.clip(0), expected - gains.clip(None, 0))
        moved = self.table.updated(np.vstack([statistics[0], weights]), Rules(fixed=rules.fixed))
        return type(self)(moved.matrix)

    def blocks(self, rules: Rules) -> list[Block]:
        return self.table.blocks(rules)[1:]

    def with_blocks(self, values: list[Floats]) -> Self:
        return type(self)(values[0])

    def gradient(self, statistics: Floats) -> list[Floats]:
        return [ratio(statistics[1:] + self._equilibrium.gradient(statistics[0]), self.matrix)]

    def reordered(self, states: NDArray[np.intp]) -> Self:
        return type(self)(self.matrix[np.ix_(states, states)])

    def to_content(self) -> dict[str, Any]:
        return self.table.to_content()

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        return cls.like(Table.from_content(content))
