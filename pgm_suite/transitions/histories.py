"""First-order transitions for an emission that depends on earlier states too.

The engine's states are histories: the last 1 + memory states as digits, the oldest first. The first
state of a sequence stands in for those before it, so each path of states is one path of histories.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_suite.chain.forward_backward import Collect, Counts, expected_counts
from pgm_suite.chain.moves import Moves
from pgm_suite.chain.online import OnlineFilter
from pgm_suite.chain.queries import Impossible, Lattice
from pgm_suite.chain.scores import Chain, Evidence
from pgm_suite.core.ragged import Codes, Floats, Offsets
from pgm_suite.errors import ModelError, TooLargeError
from pgm_suite.transitions.base import Inputs, Transitions, matrices_ahead

MOST_HISTORIES = 2048  # The engine's table has the square of so many entries.


def require_few_histories(n_states: int, memory: int) -> None:
    if n_states ** min(memory + 1, 64) > MOST_HISTORIES:
        raise TooLargeError(
            f"centered=True follows every run of {memory + 1} of the {n_states} states, and the "
            f"limit is {MOST_HISTORIES:,} runs: use fewer lags or states, or centered=False"
        )


@dataclass(frozen=True, eq=False)
class Histories:
    """It answers as the transitions do, and its statistics are theirs."""

    transitions: Transitions
    memory: int

    def __post_init__(self) -> None:
        if not self.transitions.is_first_order:
            raise ModelError("centered=True cannot be combined with a higher order or durations")
        require_few_histories(self.transitions.n_states, self.memory)

    @cached_property
    def _entries(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Each possible move's flat place in the histories' table, and in the states'."""
        count = self.transitions.n_states
        size, states = count ** (self.memory + 1), np.arange(count)
        histories = np.arange(size)[:, np.newaxis]
        openings = states * sum(count**lag for lag in range(self.memory + 1))
        later = (1 + histories) * size + histories * count % size + states
        own = (1 + histories % count) * count + states
        return np.append(openings, later), np.append(states, own)

    def _spread(self, tables: Floats, out: Floats, nothing: float) -> Floats:
        wide, own = self._entries
        out.fill(nothing)
        out.reshape(len(out), -1)[:, wide] = tables.reshape(len(out), -1)[:, own]
        return out

    def _folded(self, counts: Floats) -> Floats:
        count, (wide, _) = self.transitions.n_states, self._entries
        used = counts.reshape(len(counts), -1)[:, wide].reshape(len(counts), -1, count)
        later = used[:, 1:].reshape(len(counts), -1, count, count).sum(axis=1)
        return np.concatenate([used[:, :1], later], axis=1)

    @cached_property
    def chain(self) -> Chain:
        size = self.transitions.n_states ** (self.memory + 1)
        scores = np.empty((1, 1 + size, size))
        return Chain(self._spread(self.transitions.chain.scores, scores, -np.inf)[0])

    def moves(self, offsets: Offsets, inputs: Inputs) -> Moves | None:
        if (own := self.transitions.moves(offsets, inputs)) is None:
            return None

        def fill(start: int, stop: int, out: Floats) -> None:
            own.fill(
                start, stop, tables := np.zeros((len(out), *self.transitions.chain.scores.shape))
            )
            self._spread(tables, out, 0.0)

        return Moves.computed(fill, probabilities=own.probabilities)

    def _varied(self, evidence: Evidence, inputs: Inputs) -> Evidence:
        moves = self.moves(evidence.offsets, inputs)
        return evidence.with_moves(moves) if moves else evidence

    def lattice(self, evidence: Evidence, inputs: Inputs, impossible: Impossible) -> Lattice:
        lattice = _ByState.of(self.chain, self._varied(evidence, inputs), impossible)
        lattice.n_states = self.transitions.n_states
        return lattice

    def expected(self, evidence: Evidence, inputs: Inputs, collect: Collect) -> Counts:
        own = self.transitions.edge_statistics(evidence.offsets, inputs)

        def collect_edges(start: int, stop: int, edges: Floats) -> Any:
            return own and own(start, stop, self._folded(edges))

        varied = self._varied(evidence, inputs)
        found = expected_counts(self.chain, varied, collect, own and collect_edges)
        counts = self._folded(found.transitions[np.newaxis])[0]
        return found._replace(
            transitions=np.append(counts, found.edge_statistics) if own else counts
        )

    def stream(self, lag: int) -> OnlineFilter:
        return OnlineFilter(self.chain, lag)

    def ahead(self, count: int, steps: int, inputs: Inputs) -> Floats:
        moves = self.moves(np.arange(count + 1) * steps, inputs)
        return matrices_ahead(self.chain, moves, count, steps)


class _ByState(Lattice):
    n_states: int

    def labels_of(self, states: Codes, offsets: Offsets) -> Codes:
        return states % np.int32(self.n_states)

    def smoothed(self, onto: Floats | None = None) -> Floats:
        return super().smoothed(self._by_history(onto))

    def filtered(self, onto: Floats | None = None) -> Floats:
        return super().filtered(self._by_history(onto))

    def _by_history(self, onto: Floats | None) -> Floats:
        """`onto` has a row for each state, or already for each history."""
        onto = np.eye(self.n_states) if onto is None else onto
        return np.tile(onto, (self.chain.states // len(onto), 1))
