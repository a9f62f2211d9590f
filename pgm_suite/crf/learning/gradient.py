"""From a chain's scores to the gradient of loss = log Z(x) - log Z(x, y), for every trainer.

Z(x, y) sums over the paths that agree with what is known of y. If all of it is, there is one.

    d loss / d score[t, k] = P(y[t] = k | x) - P(y[t] = k | x, what is known)
    d loss / d transition[j, k] = the same difference in the expected uses of j -> k

The first is the step's residual. Each trainer passes it back to weights in its own layout.
"""

from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pgm_suite.chain.forward_backward import Counts, expected_counts
from pgm_suite.chain.moves import Moves
from pgm_suite.chain.scores import Chain, Evidence
from pgm_suite.core.kernels import kernel
from pgm_suite.core.memory import scratch
from pgm_suite.core.ragged import Codes, Floats, Offsets
from pgm_suite.crf.features.design import table_entries
from pgm_suite.crf.vectors import Singles

Fill: TypeAlias = Callable[[int, int, Floats], object]
"""fill(start, stop, out) writes the scores of those steps."""
Choices: TypeAlias = NDArray[np.bool_]
"""(sets, K). A step whose state is given as s < 0 has one of those that row ~s marks."""


class Truth(NamedTuple):
    states: Codes
    offsets: Offsets
    choices: Choices | None
    """None if every state is known."""
    uses: Floats
    """How often known states use each entry of the chain's table, which has the start row first."""

    @classmethod
    def of(
        cls, states: Codes, offsets: Offsets, count: int, choices: Choices | None = None
    ) -> Self:
        """By default, -1 stands for any of the `count` states."""
        uses = np.zeros((count + 1, count))
        if _count_uses(states, offsets, uses):
            return cls(states, offsets, None, uses)
        return cls(states, offsets, np.ones((1, count), bool) if choices is None else choices, uses)


class Gradient(NamedTuple):
    table: Floats
    """That of the chain's table."""
    true_uses: Floats
    """The uses of its entries, given what is known."""
    loss: float
    """If every state is known this is just log Z, and the true path's score is left to subtract."""


def rows_of(scores: Floats) -> Fill:
    return lambda start, stop, out: np.copyto(out, scores[start:stop])


def chain_gradient(
    chain: Chain, fill: Fill, truth: Truth, residuals: Singles | Floats, moves: Moves | None = None
) -> Gradient:
    """Write the residuals, and give the rest of the gradient.

    With `moves`, a step has a residual for each entry of its table instead of each state.
    """
    states, offsets, choices, uses = truth

    def sweep(fill: Fill, collect: Fill) -> Counts:
        evidence = Evidence.computed(fill, offsets, len(states))
        if moves is None:
            return expected_counts(chain, evidence, collect)

        def flattened(start: int, stop: int, edges: Floats) -> None:
            collect(start, stop, edges.reshape(len(edges), -1))

        return expected_counts(chain, evidence.with_moves(moves), lambda *_: None, flattened)

    if choices is None:
        columns = states if moves is None else table_entries(states, offsets, chain.states)

        def less_truth(start: int, stop: int, posterior: Floats) -> None:
            _less_truth(posterior, columns[start:stop], residuals[start:stop])

        free = sweep(fill, less_truth)
        return Gradient(free.transitions - uses, uses, float(free.log_z.sum()))

    shares = scratch("crf true shares", residuals.shape, residuals.dtype)

    def fill_agreeing(start: int, stop: int, out: Floats) -> None:
        fill(start, stop, out)
        shift_agreeing(states[start:stop], choices, 0.0, -np.inf, out)

    def keep(start: int, stop: int, posterior: Floats) -> None:
        shares[start:stop] = posterior

    def less_shares(start: int, stop: int, posterior: Floats) -> None:
        np.subtract(posterior, shares[start:stop], out=residuals[start:stop])

    given, free = sweep(fill_agreeing, keep), sweep(fill, less_shares)
    loss = float((free.log_z - given.log_z).sum())
    return Gradient(free.transitions - given.transitions, given.transitions, loss)


@kernel
def shift_agreeing(
    states: Codes, choices: Choices, agreeing: float, others: float, scores: Floats
) -> None:
    """Add one number to the scores of the states that each step may have, and one to the rest."""
    for step, known in enumerate(states):
        for state in range(scores.shape[1]):
            agrees = choices[~known, state] if known < 0 else state == known
            scores[step, state] += agreeing if agrees else others


@kernel
def _count_uses(states: Codes, offsets: Offsets, uses: Floats) -> bool:
    """Returns whether every state is known."""
    is_complete = True
    for sequence in range(len(offsets) - 1):
        row = 0
        for state in states[offsets[sequence] : offsets[sequence + 1]]:
            if row >= 0 and state >= 0:
                uses[row, state] += 1.0
            row = 1 + state if state >= 0 else -1
            is_complete &= state >= 0
    return is_complete


@kernel
def _less_truth(posterior: Floats, states: Codes, out: Singles | Floats) -> None:
    source, target = posterior.flat, out.flat
    for cell in range(posterior.size):
        target[cell] = source[cell]
    for step in range(len(states)):  # Subtracts before rounding, so a small residual survives.
        out[step, states[step]] = posterior[step, states[step]] - 1.0
