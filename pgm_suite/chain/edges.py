"""A chain of any order as a graph of contexts, packed for the product with a message.

A context is the last `order` states, or fewer at a sequence's opening. A message has an entry for
each: row r of the table is context r - 1, and row 0, the empty context, comes last. Contexts that
differ only in their newest state are adjacent, and form a group that the same rows lead to.

A message holds WIDTH sequences, with a vector for each context, or one sequence, whose vectors
then run across the contexts. Either way the product fills a block of adjacent contexts at a time,
from a list of the contexts that have an edge to any of them. So blocks of zeros cost nothing.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pgm_suite.chain.moves import StepTables
from pgm_suite.chain.semirings import LANES, WIDTH, Semiring, accumulate, by_ring, plus, times
from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined
from pgm_suite.core.memory import aligned_empty
from pgm_suite.core.ragged import Codes, Floats, Offsets
from pgm_suite.core.simd import Lanes, Vector, padded

BLOCK = (0,) * 4
"""The contexts in a block of WIDTH sequences: eight registers, enough to keep multipliers busy."""
LONE = (0,)
_BLOCKS, _VECTORS = BLOCK * 2, LANES * 2  # Double blocks, for many sequences and for one.


class Weights(NamedTuple):
    """A table in one ring, and the logs taken out of its first row and of the others."""

    table: Floats
    start_shift: float
    shift: float


class Edges(NamedTuple):
    lanes: int
    """The sequences in a message: WIDTH or 1."""
    states: int
    groups: int
    size: int
    """The length of a message."""
    block: int
    """The contexts in a block."""
    blocks_per_group: int
    starts: Offsets
    """Where each block's part of `sources` starts."""
    sources: Codes
    weights: Floats
    """(sources, block)"""
    places: Offsets
    """Where the product leaves each context of each padded group. Empty if that is in order."""
    start_shift: float
    shift: float
    entries: Codes = np.empty(0, np.int32)
    """If the weights vary by step: where each lies in a step's table, or -1 if it does not vary."""
    tables: Floats = np.empty((0, 0, 0))
    shifts: Floats = np.empty(0)


def varying(edges: Edges, moves: StepTables | None, backward: bool = False) -> Edges:
    """Edges for one lane, whose weights `load_step` replaces at each step."""
    if moves is None:
        return edges
    states, sources = edges.states, edges.sources[:, np.newaxis]
    firsts = np.arange(len(edges.starts) - 1).repeat(np.diff(edges.starts)) * edges.block
    targets = firsts[:, np.newaxis] + np.arange(edges.block)
    if backward:
        entries = np.where(sources < states, (targets + 1) * states + sources, -1)
    else:
        entries = (sources + 1) % (states + 1) * states + targets
    return edges._replace(
        weights=edges.weights.copy(),
        start_shift=0.0,
        shift=0.0,
        entries=np.where(targets < states, entries, -1).astype(np.int32).ravel(),
        tables=moves.tables,
        shifts=moves.shifts,
    )


@inlined
def load_step(edges: Edges, step: int) -> None:
    if step < len(edges.tables):
        table = step * edges.states * (edges.states + 1)
        for at in range(len(edges.entries)):
            entry = simd.element(edges.entries, at)
            if entry >= 0:
                simd.store(edges.weights, at, simd.element(edges.tables, table + entry))


def pack(ring: Semiring, weights: Weights, order: int, lanes: int, backward: bool) -> Edges:
    """Going backward, edges are reversed, and the empty context stands for the sequence's end."""
    table = weights.table
    contexts, states = table.shape
    block = _block_for(ring, table, lanes)
    width = padded(states, block)
    rows, sources, moves = _graph(states, order, block, backward)
    extended = np.full((contexts + 1, max(width, states + 1)), ring.zero)
    extended[:contexts, :states] = table
    if backward:
        extended[:contexts, states] = ring.one
        by_source = extended[rows, : states + 1].transpose(0, 2, 1)
    else:
        by_source = extended[rows, :width]
    blocks = by_source.reshape(len(rows), states + 1, -1, block).transpose(0, 2, 1, 3)

    if table.min() > ring.zero and order == 1:
        starts = np.arange(0, sources.size + 1, states + 1)
    else:
        used = np.asarray((blocks > ring.zero).any(axis=3))
        used[:, :, -1] = True  # No list is empty.
        blocks, sources = blocks[used], sources[used]
        starts = np.concatenate([[0], used.sum(axis=2).cumsum()])
    packed = aligned_empty((sources.size, block))
    packed.reshape(blocks.shape)[...] = blocks
    size = contexts * lanes
    if lanes == 1:  # The last group's last vector runs past its end.
        size = padded(contexts - 1 + max(-states % WIDTH, 1), WIDTH)
    return Edges(
        lanes, states, len(rows), size, block, width // block,
        starts, sources.ravel(), packed, moves, weights.start_shift, weights.shift,
    )  # fmt: skip


def _block_for(ring: Semiring, table: Floats, lanes: int) -> int:
    """Twice the usual block reads a message half as often, but takes 32 registers to hold."""
    block, states = len(BLOCK) if lanes > 1 else WIDTH, table.shape[1]
    fits = simd.HAS_AVX512 and padded(states, 2 * block) < 1.1 * padded(states, block)
    return 2 * block if fits and np.count_nonzero(table > ring.zero) > table.size / 2 else block


@lru_cache(maxsize=16)
def _graph(states: int, order: int, block: int, backward: bool) -> tuple[Offsets, Codes, Offsets]:
    """The table rows that lead to each group, every block's possible sources, and the moves.

    The rows are those that forget a state, lowest first, then the one that does not. Where there
    is none, it is the row after the table's last.
    """
    groups, full = sum(states**length for length in range(order)), states ** (order - 1)
    contexts, width = groups * states + 1, padded(states, block)
    rows = np.full((groups, padded(states + 1, block)), contexts)
    rows[-full:, :states] = np.arange(groups, contexts).reshape(states, full).T
    rows[:, states] = np.arange(groups)
    moves = np.zeros((groups, width if backward and order > 1 else 0), np.int64)
    if backward:
        rows[0, states] = contexts  # Nothing precedes the empty context.
        rows = rows[:, :width] if order == 1 else rows
        sources = np.full((groups, states + 1), contexts - 1)
        sources[:, :states] = np.arange(contexts - 1).reshape(groups, states)
        if order > 1:
            moves[:, :states] = rows.argsort(axis=None)[: contexts - 1].reshape(groups, states)
        width = rows.shape[1]
    else:
        rows = rows[:, : states + 1]
        sources = (rows - 1) % contexts
    return rows, sources[:, np.newaxis].repeat(width // block, 1).astype(np.int32), moves.ravel()


@inlined
def edges_into(edges: Edges, context: int) -> tuple[int, int, int]:
    """The range of a context's sources, and its column in their weights."""
    group = context // edges.states if edges.groups > 1 else 0
    state = context - group * edges.states
    block = group * edges.blocks_per_group + (state >> trailing_zeros(edges.block))
    first, last = simd.element(edges.starts, block), simd.element(edges.starts, block + 1)
    return first, last, state & (edges.block - 1)


@inlined
def multiply(ring: Semiring, edges: Edges, messages: Floats, old: int, reached: Floats) -> int:
    """Put the product of the message at `old` in `reached`, by padded group, and say where."""
    blocks = len(edges.starts) - 1
    for block in range(blocks):
        first, last = simd.element(edges.starts, block), simd.element(edges.starts, block + 1)
        at = block * edges.block * edges.lanes
        if edges.lanes > 1 and edges.block == len(BLOCK):
            simd.store(reached, at, _sum(ring, edges, first, last, messages, old, BLOCK, LANES))
        elif edges.lanes > 1:
            simd.store(reached, at, _sum(ring, edges, first, last, messages, old, _BLOCKS, LANES))
        elif edges.block == WIDTH:
            simd.store(reached, at, _sum(ring, edges, first, last, messages, old, LANES, LONE))
        else:
            simd.store(reached, at, _sum(ring, edges, first, last, messages, old, _VECTORS, LONE))
    if not len(edges.places):
        return 0
    moved = blocks * edges.block * edges.lanes
    for place in range(len(edges.places)):
        source = simd.element(edges.places, place)
        if edges.lanes > 1:
            simd.store(reached, moved + place * WIDTH, simd.load(reached, source * WIDTH, LANES))
        else:
            simd.store(reached, moved + place, simd.element(reached, source))
    return moved


@inlined
def _factors(
    edges: Edges, edge: int, messages: Floats, old: int, rows: Lanes, lanes: Lanes
) -> tuple[Vector, Vector]:
    """A source's entries and its weights, as matrices of a block's contexts by sequences."""
    source = old + simd.element(edges.sources, edge) * len(lanes)
    entries = simd.repeated(simd.load(messages, source, lanes), rows)
    return entries, simd.load_spread(edges.weights, edge * len(rows), rows, lanes)


def _direct_sum(
    ring: Semiring,
    edges: Edges,
    first: int,
    last: int,
    messages: Floats,
    old: int,
    rows: Lanes,
    lanes: Lanes,
) -> Vector:
    entries, weight = _factors(edges, first, messages, old, rows, lanes)
    total, edge = times(ring, entries, weight), first + 1
    if len(lanes) == 1 and last - edge >= 4:
        # A lone sequence's block is narrow, so more running totals hide the wait for each.
        second = third = fourth = simd.full_like(total, ring.zero)
        while edge + 4 <= last:
            entries, weight = _factors(edges, edge, messages, old, rows, lanes)
            second = accumulate(ring, second, entries, weight)
            entries, weight = _factors(edges, edge + 1, messages, old, rows, lanes)
            third = accumulate(ring, third, entries, weight)
            entries, weight = _factors(edges, edge + 2, messages, old, rows, lanes)
            fourth = accumulate(ring, fourth, entries, weight)
            entries, weight = _factors(edges, edge + 3, messages, old, rows, lanes)
            total = accumulate(ring, total, entries, weight)
            edge += 4
        total = plus(ring, plus(ring, second, third), plus(ring, fourth, total))
    while edge < last:
        entries, weight = _factors(edges, edge, messages, old, rows, lanes)
        total = accumulate(ring, total, entries, weight)
        edge += 1
    return total


_largest_term = by_ring(_direct_sum, _direct_sum)


def _log_sum(
    ring: Semiring,
    edges: Edges,
    first: int,
    last: int,
    messages: Floats,
    old: int,
    rows: Lanes,
    lanes: Lanes,
) -> Vector:
    peak = _largest_term(ring, edges, first, last, messages, old, rows, lanes)
    terms = simd.full_like(peak, 0.0)
    for edge in range(first, last):
        entries, weight = _factors(edges, edge, messages, old, rows, lanes)
        if simd.any_above(entries, ring.zero):
            terms += simd.exp(entries + weight - peak)
    return peak + simd.log(terms)


_sum: Any = by_ring(_direct_sum, _log_sum, _direct_sum)
