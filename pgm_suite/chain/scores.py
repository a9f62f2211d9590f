"""What the engine runs on: one transition table, and a row of scores for each step of a batch.

All scores are natural logarithms. They need not be normalised, and may be -inf.
"""

import copy
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pgm_suite.chain.edges import BLOCK, Edges, Weights, pack
from pgm_suite.chain.moves import Moves
from pgm_suite.chain.semirings import (
    FAINT,
    FAINT_TRANSITION,
    NEGLIGIBLE,
    WIDTH,
    Best,
    Scaled,
    Semiring,
)
from pgm_suite.core.memory import require_memory, scratch
from pgm_suite.core.ragged import Codes, Floats, Offsets
from pgm_suite.core.simd import padded
from pgm_suite.errors import InputError, ModelError

_SAFE_RATIO = 1e-100  # Leaves a wide margin above the numbers that sweeps flush to 0.
_TABLE_COPIES = 6  # Forward and backward, in probabilities and in logs, and two while packing.
_NO_INDEX = np.empty(0, np.int32)


def context_count(states: int, order: int) -> int:
    """The rows of a transition table, opening contexts included."""
    return sum(states**length for length in range(order + 1))


class Chain:
    """A table `scores[context, next]`: 1 + K + ... opening rows above the K^order full ones."""

    def __init__(self, scores: Floats, order: int = 1) -> None:
        self.scores = np.ascontiguousarray(scores, np.float64)
        self.order = order
        self.states = self.scores.shape[-1]
        self.contexts = context_count(self.states, order)
        if order < 1 or not self.states or self.scores.shape != (self.contexts, self.states):
            raise ModelError(f"a table of shape {self.scores.shape} is no chain of order {order}")
        if not self.scores.max() < math.inf:
            raise ModelError("a transition score is NaN or infinitely large")
        require_memory(
            _TABLE_COPIES * 8 * self.contexts * padded(self.states, WIDTH),
            f"a chain of order {order} over {self.states:,} states",
        )
        self._weights: dict[float, Weights] = {}
        self._edges: dict[tuple[float, int, bool], Edges] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Chain, (self.scores, self.order)

    @cached_property
    def mixes(self) -> bool:
        """Whether any path can soon join any other, so that what underflows can never matter."""
        later = self.scores[1:]
        spread = float(later.max()) - float(later.min()) + math.log(self.states)
        return self.order * spread < -math.log(_SAFE_RATIO)

    @cached_property
    def is_faint(self) -> bool:
        """Whether a possible transition is so unlikely that a product with it could underflow."""
        faint = self.weights(Scaled()).table < FAINT_TRANSITION
        return bool((faint & (self.scores > -math.inf)).any())

    @cached_property
    def possible(self) -> "Chain":
        """The same edges, all with a score of 0."""
        return Chain(np.where(self.scores > -math.inf, 0.0, -math.inf), self.order)

    @cached_property
    def columns(self) -> Floats:
        """For a first-order chain, each state's logs from every state, padded to whole vectors."""
        columns = np.full((self.states, padded(self.states, WIDTH)), -math.inf)
        columns[:, : self.states] = self.weights(Best()).table[1:].T
        return columns

    def opening(self, ring: Semiring) -> Floats:
        """The message (1, contexts) from which a sweep sets out, at either end of a sequence."""
        message = np.empty((1, self.contexts))
        message.fill(ring.zero)
        message[0, -1] = ring.one
        return message

    def weights(self, ring: Semiring) -> Weights:
        if ring.zero not in self._weights:
            start_shift, shift = _peak(self.scores[0]), _peak(self.scores[1:])
            table = self.scores - shift
            table[0] = self.scores[0] - start_shift
            if isinstance(ring, Scaled):  # With no row summing to over 1, nothing can overflow.
                np.exp(table, out=table)
                heaviest = max(table[1:].sum(axis=1).max(), 1.0)
                table[1:] /= heaviest
                shift += math.log(heaviest)
            self._weights[ring.zero] = Weights(table, start_shift, shift)
        return self._weights[ring.zero]

    def edges(self, ring: Semiring, lanes: int, backward: bool = False) -> Edges:
        key = ring.zero, lanes, backward
        if key not in self._edges:
            self._edges[key] = pack(ring, self.weights(ring), self.order, lanes, backward)
        return self._edges[key]

    def by_context(self, ring: Semiring, messages: Floats, lengths: Offsets) -> Floats:
        """Messages after so many steps, as (n, K^order). After t < order, K^t contexts lead."""
        end, full = self.contexts - 1, self.states**self.order
        contexts = messages[:, end - full : end].copy()
        for length in range(self.order):
            first, count = context_count(self.states, length - 1) - 1, self.states**length
            early = lengths == length
            contexts[early] = ring.zero
            contexts[early, :count] = messages[early, first : first + count] if length else ring.one
        return contexts


class StepScores(NamedTuple):
    """Rows of scores end to end, then one that is all zero in the ring, for idle lanes to read."""

    values: Floats
    stride: int
    blank: int
    """The number of that last row."""
    of_step: Codes
    """Each step's row, in the ring, with a peak of one and then the log that was taken out of it.
    If this is empty, step t has row t, in plain logs."""
    is_faint: bool = False


class ScoreTable:
    """Rows of scores (R, K) that many steps share, such as one for each symbol."""

    def __init__(self, scores: Floats) -> None:
        self.scores = np.require(scores, np.float64, ["C", "W"])
        self._packed: dict[float, tuple[Floats, bool]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ScoreTable, (self.scores,)

    def rows(self, ring: Semiring, of_step: Codes) -> StepScores:
        count, states = self.scores.shape
        if ring.zero not in self._packed:
            peaks = np.fmax.reduce(self.scores, axis=1, keepdims=True)
            peaks[~(peaks > -math.inf)] = 0.0
            rows, is_faint = self.scores - peaks, False
            if isinstance(ring, Scaled):
                is_faint = bool(((rows < math.log(FAINT)) & (rows > -math.inf)).any())
                np.exp(rows, out=rows)
                rows[~(rows >= NEGLIGIBLE)] = 0.0
            values = np.full((count + len(BLOCK), states + 1), ring.zero)
            values[:count, :states], values[:count, states:] = rows, peaks
            values[count, states] = 0.0
            self._packed[ring.zero] = values.reshape(-1), is_faint
        values, is_faint = self._packed[ring.zero]
        return StepScores(values, states + 1, count, of_step, is_faint)


class Evidence:
    """A ragged batch of steps, each with a score for every state.

    Kernels trust the offsets, so these must rise from 0 to the number of `steps`, if it is known.
    """

    def __init__(
        self,
        rows: Callable[[Semiring, int, int, int], StepScores],
        offsets: Offsets,
        shares_rows: bool = False,
        steps: int | None = None,
    ) -> None:
        self.shares_rows = shares_rows
        self.rows = rows
        """rows(ring, states, start, stop)"""
        self.offsets = _checked(offsets, steps)
        self.steps = int(self.offsets[-1])
        self.sequences = len(self.offsets) - 1
        self.moves: Moves | None = None
        self.weights: Floats | None = None

    def weighted(self, weights: Floats | None) -> Self:
        """In expected counts, each step counts so much. A sequence's steps must count alike."""
        if weights is None:
            return self
        weighted = copy.copy(self)
        weighted.weights = weights
        return weighted

    def logs(self, states: int, start: int, stop: int) -> Floats:
        """Those steps' scores as a plain array (steps, states)."""
        rows = self.rows(Best(), states, start, stop)
        table = rows.values[: rows.blank * rows.stride].reshape(-1, rows.stride)
        if not len(rows.of_step):
            return table[:, :states].copy()
        return table[rows.of_step, :states] + table[rows.of_step, states:]

    def with_moves(self, moves: Moves) -> Self:
        """The same steps, with transitions that vary among them."""
        varied = copy.copy(self)
        varied.moves = moves
        return varied

    @classmethod
    def shared(cls, table: ScoreTable, index: Codes, offsets: Offsets) -> Self:
        """Step t takes row index[t] of the table. The caller has checked the index's range."""
        index = np.require(index, np.int32, ["C", "W"])

        def rows(ring: Semiring, states: int, start: int, stop: int) -> StepScores:
            if table.scores.shape[1] != states:
                raise ModelError(f"a chain of {states} states got scores of {table.scores.shape}")
            return table.rows(ring, index[start:stop])

        return cls(rows, offsets, shares_rows=True, steps=len(index))

    @classmethod
    def dense(cls, scores: Floats, offsets: Offsets) -> Self:
        """Step t takes row t of `scores`."""
        return cls.computed(
            lambda start, stop, out: np.copyto(out, scores[start:stop]), offsets, len(scores)
        )

    @classmethod
    def computed(
        cls, fill: Callable[[int, int, Floats], object], offsets: Offsets, steps: int | None = None
    ) -> Self:
        """`fill(start, stop, out)` writes those steps' scores, on any thread, when they are due."""

        def rows(ring: Semiring, states: int, start: int, stop: int) -> StepScores:
            return own_rows(lambda out: fill(start, stop, out), stop - start, states)

        return cls(rows, offsets, steps=steps)


def own_rows(fill: Callable[[Floats], object], count: int, states: int) -> StepScores:
    """A row for each of `count` steps, which `fill` writes."""
    values = scratch("chain scores", ((count + 1) * states + len(BLOCK),))
    fill(values[: count * states].reshape(count, states))
    values[count * states :] = -math.inf
    return StepScores(values, states, count, _NO_INDEX)


def _checked(offsets: Offsets, steps: int | None) -> Offsets:
    offsets = np.ascontiguousarray(offsets, np.int64)
    is_sound = offsets.ndim == 1 and len(offsets) > 0 and offsets[0] == 0 <= offsets[-1]
    if not is_sound or (len(offsets) > 2 and (offsets[1:] < offsets[:-1]).any()):
        raise InputError(f"the bounds of the sequences must rise from 0, and are {offsets}")
    if steps is not None and offsets[-1] != steps:
        raise InputError(f"the sequences' lengths add up to {offsets[-1]:,}, for {steps:,} steps")
    return offsets


def _peak(scores: Floats) -> float:
    peak = float(scores.max())
    return peak if peak > -math.inf else 0.0
