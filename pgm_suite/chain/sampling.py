"""Random paths, from the transitions alone or given the evidence."""

import numpy as np

from pgm_suite.chain.driver import Query, answer
from pgm_suite.chain.edges import Edges, edges_into, load_step
from pgm_suite.chain.moves import Moves
from pgm_suite.chain.scores import Chain, Evidence
from pgm_suite.chain.semirings import Log, Scaled, Semiring, inverse, times, to_probability
from pgm_suite.chain.trellis import Trellis
from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.memory import require_memory
from pgm_suite.core.parallel import spans
from pgm_suite.core.ragged import Codes, Floats, Offsets
from pgm_suite.errors import ModelError

_DRAWS_AT_ONCE = 2**20


def sample_prior(
    chain: Chain, offsets: Offsets, rng: np.random.Generator, moves: Moves | None = None
) -> Codes:
    """A path for each sequence, (steps,), with each row of the table as a distribution."""
    steps = int(offsets[-1])
    require_memory(steps * 12, f"a sample of {steps:,} steps")
    states = np.empty(steps, np.int32)
    draws, opens, row = rng.random(steps), np.zeros(steps + 1, np.bool_), 0
    opens[offsets] = True
    for start, stop in spans(
        steps, _DRAWS_AT_ONCE // chain.scores.size + 1 if moves else steps + 1
    ):
        logs = chain.scores[np.newaxis]
        if moves:
            logs = moves.tables(Log(), chain.scores, start, stop, offsets).tables
        peaks = np.maximum(logs.max(axis=2, keepdims=True), np.finfo(float).min)
        cumulative = np.exp(logs - peaks).cumsum(axis=2).reshape(-1, chain.states)
        part, full = slice(start, stop), chain.states ** (chain.order - 1)
        row = _walk(full, chain.contexts, cumulative, row, opens[part], draws[part], states[part])
        if row < 0:
            raise ModelError("a path reached a context from which no state can follow")
    return states


def sample_posterior(chain: Chain, evidence: Evidence, n: int, rng: np.random.Generator) -> Codes:
    """`n` paths for each sequence, (n, steps), each with its probability given the evidence."""
    require_memory(n * evidence.steps * 4, f"{n:,} paths of {evidence.steps:,} steps")
    states = np.empty((n, evidence.steps), np.int32)
    seed = int(rng.integers(2**63))

    def read(trellis: Trellis) -> None:
        span, borders = trellis.span, trellis.borders
        if span.after and borders.from_right is None:
            borders.to_left = np.full(n, -1)  # Random contexts cannot be guessed.
            return
        own_rng = np.random.default_rng([seed, span.start])
        contexts = borders.from_right.copy() if span.after else np.full(n, -1)
        ends = trellis.last_messages()
        ends = (ends if isinstance(trellis.ring, Scaled) else np.exp(ends)).cumsum(axis=1)
        for first, last in spans(n, _DRAWS_AT_ONCE // (trellis.steps + len(ends) + 1) + 1):
            draws = own_rng.random((last - first, trellis.steps + len(ends)))
            _trace_random(
                trellis.ring,
                trellis.edges,
                trellis.alphas,
                trellis.offsets,
                ends,
                draws,
                np.empty((1, chain.states + 1)),
                contexts[first:last],
                states[first:last],
                span.start,
            )
        borders.to_left = contexts

    answer(chain, evidence, Query(read, looks_back=True, in_order=True))
    return states


@kernel
def _walk(
    full: int, rows: int, cumulative: Floats, row: int, opens: Codes, draws: Floats, states: Codes
) -> int:
    """Go on from a row of the table, and give the next, or -1 at a dead end.

    `cumulative` has one table of so many `rows`, or one for each step. `full` is the number of
    groups of full contexts.
    """
    count = cumulative.shape[1]
    groups = (rows - 1) // count
    for step in range(len(states)):
        row = 0 if opens[step] else row
        own = row + step * rows if len(cumulative) > rows else row
        if not cumulative[own, -1] > 0:
            return -1
        states[step] = state = _choose(cumulative, own, count, draws[step])
        if row >= groups:  # The oldest state is forgotten.
            row = groups - full + (row - groups) % full if full > 1 else groups - 1
        row = 1 + row * count + state
    return row


@kernel
def _trace_random(
    ring: Semiring,
    edges: Edges,
    alphas: Floats,
    offsets: Offsets,
    ends: Floats,
    draws: Floats,
    weights: Floats,
    contexts: Offsets,
    states: Codes,
    origin: int,
) -> None:
    """Draw each state given the later ones, from `contexts` or, if negative, from `ends`.

    `contexts` is left holding each path's context before its first step.
    """
    first, steps = offsets[0], offsets[-1] - offsets[0]
    for path in range(len(contexts)):
        context = last = contexts[path]
        for sequence in range(len(ends)):
            start, stop = offsets[sequence] - first, offsets[sequence + 1] - first
            context = last
            if last < 0:
                context = _choose(ends, sequence, ends.shape[1], draws[path, steps + sequence])
            for step in range(stop - 1, start - 1, -1):
                states[path, origin + step] = (
                    context % edges.states if edges.groups > 1 else context
                )
                load_step(edges, first + step)
                low, high, column = edges_into(edges, context)
                peak = ring.zero
                for edge in range(low, high):
                    alpha = alphas[step + sequence, edges.sources[edge]]
                    weight = times(ring, alpha, edges.weights[edge, column])
                    weights[0, edge - low], peak = weight, max(peak, weight)
                scale, running = inverse(ring, peak), 0.0
                for number in range(high - low):
                    running += to_probability(ring, times(ring, weights[0, number], scale))
                    weights[0, number] = running
                context = edges.sources[low + _choose(weights, 0, high - low, draws[path, step])]
        contexts[path] = context


@inlined
def _choose(cumulative: Floats, row: int, count: int, draw: float) -> int:
    """The first of a row's `count` entries that exceeds the fraction `draw` of the last."""
    target, low = draw * cumulative[row, count - 1], 0
    while count > 1:
        half = count // 2
        low += half if cumulative[row, low + half - 1] <= target else 0
        count -= half
    return low
