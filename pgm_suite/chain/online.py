"""Filtering and fixed-lag smoothing of a sequence that arrives a few steps at a time."""

import numpy as np

from pgm_suite.chain import lanes, sweeps
from pgm_suite.chain.edges import varying
from pgm_suite.chain.moves import Moves, StepTables
from pgm_suite.chain.posteriors import state_probabilities
from pgm_suite.chain.scores import Chain, StepScores, own_rows
from pgm_suite.chain.semirings import Log
from pgm_suite.core.memory import require_memory
from pgm_suite.core.parallel import spans
from pgm_suite.core.ragged import Floats, Offsets
from pgm_suite.errors import ImpossibleSequenceError, InputError

_NUMBERS_AT_ONCE = 2**18


class OnlineFilter:
    """Gives P(state at t | steps up to t + lag), in memory that does not grow with t.

    It works in logs, since a stream cannot be read again if scaled arithmetic loses mass.
    """

    def __init__(self, chain: Chain, lag: int = 0) -> None:
        if lag < 0:
            raise InputError(f"the lag cannot be negative, and is {lag}")
        require_memory(4 * 8 * lag * chain.contexts, f"a lag of {lag:,} steps")
        self.chain, self.lag = chain, lag
        self.steps = 0
        self.log_likelihood = 0.0
        self._ring = Log()
        self._edges = chain.edges(self._ring, 1)
        self._latest = chain.opening(self._ring)
        # The scores and the messages of the steps not yet reported.
        self._waiting = np.empty((0, chain.states))
        self._tables = np.empty((0, *chain.scores.shape))
        self._alphas = np.empty((0, self._edges.size))

    def push(self, scores: Floats, moves: Moves | None = None) -> Floats:
        """Take the next steps' scores (n, K), and give a row for each step that is now due.

        `moves` numbers these steps from 0, and comes with every call or with none.
        If a step is impossible, the filter stays as it was before the call.
        """
        before = self.__dict__.copy()
        numbers = self.chain.contexts * (self.lag + 1) + (self.chain.scores.size if moves else 0)
        size = max(_NUMBERS_AT_ONCE // numbers, 1)
        try:
            parts = [self._advance(scores, moves, *part) for part in spans(len(scores), size)]
        except ImpossibleSequenceError:
            self.__dict__ = before
            raise
        return np.concatenate(parts) if parts else np.empty((0, self.chain.states))

    def pending(self) -> Floats:
        """The steps still within the lag, given everything so far. The stream can go on."""
        count = len(self._waiting)
        betas = self._backward(np.array([0]), count)
        return self._marginals(betas[1 : count + 1], count)

    def context(self) -> Floats:
        """The distribution of the latest context, as `forward_backward.last_context` gives it."""
        logs = self.chain.by_context(self._ring, self._latest, np.array([self.steps]))
        return np.asarray(np.exp(logs[0]))

    def _advance(self, scores: Floats, moves: Moves | None, start: int, stop: int) -> Floats:
        scores, own = scores[start:stop], None
        if moves:
            firsts = np.zeros(int(not self.steps), np.int64)
            own = moves.tables(self._ring, self.chain.scores, start, stop, firsts)
            self._tables = np.concatenate([self._tables, own.tables])
        count, ring = len(scores), self._ring
        schedule = lanes.deal_bounds(np.array([0, count]), 1)
        rows = self._rows(scores)
        sweep = sweeps.run(
            ring, varying(self._edges, own), rows, schedule, self._latest, "chain alphas"
        )
        if sweep.lost_at is not None:
            raise ImpossibleSequenceError(0, self.steps + sweep.lost_at)
        self.log_likelihood += float(sweep.logs.sum())
        self.steps += count
        self._latest = sweep.leaving
        self._waiting = np.concatenate([self._waiting, scores])
        self._alphas = np.concatenate([self._alphas, sweep.kept[1:-1]])

        due, window = max(len(self._waiting) - self.lag, 0), self.lag + 1
        betas = np.zeros((1, self._edges.size))
        if self.lag and due:
            # Each due step looks ahead through a window of its own, as if it were a sequence.
            betas = self._backward(np.arange(due), window)[1 :: window + 1].copy()
        marginals = self._marginals(betas, due)
        self._waiting, self._alphas = self._waiting[due:], self._alphas[due:]
        self._tables = self._tables[due:]
        return marginals

    def _rows(self, scores: Floats) -> StepScores:
        return own_rows(lambda out: np.copyto(out, scores), len(scores), self.chain.states)

    def _backward(self, starts: Offsets, length: int) -> Floats:
        ring, schedule = self._ring, lanes.deal(starts, starts + length, 1)
        edges, end = self.chain.edges(ring, 1, backward=True), self.chain.opening(ring)
        if len(self._tables):
            edges = varying(
                edges, StepTables(self._tables, np.zeros(len(self._tables)), False), True
            )
        rows = self._rows(self._waiting)
        return sweeps.run(ring, edges, rows, schedule, end, "chain betas", backward=True).kept

    def _marginals(self, betas: Floats, count: int) -> Floats:
        out = np.empty((count, self.chain.states))
        steps = np.arange(count, dtype=np.int32).reshape(-1, 1)
        state_probabilities(self._ring, self._edges, steps, 0, self._alphas, betas, out)
        return out
