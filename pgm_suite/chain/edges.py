"""A chain of any order as a graph of contexts, packed for the product with a message.

A context is the last `order` states, or fewer at a sequence's opening. Contexts that differ only
in their newest state form a group, which the same rows of the table lead to. A message is a matrix
with a row for each context and a column for each lane, and its groups are padded to whole blocks.

The product fills one block of rows at a time, in registers, from a list of the contexts that have
an edge into the block. So blocks of zeros cost nothing.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_suite.chain.lanes import LONE
from pgm_suite.chain.semirings import Semiring, accumulate, by_ring, plus
from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined
from pgm_suite.core.memory import aligned_empty
from pgm_suite.core.ragged import Codes, Floats
from pgm_suite.core.simd import Lanes, Vector, padded

_ZERO, _ONE = -2, -1  # Entries that follow the table's own.
_LARGEST_REMEMBERED = 2**18  # Entries. Learning packs a new table of one shape at every iteration.


class Weights(NamedTuple):
    """A table in one ring, and the logs taken out of its first row and of the others."""

    table: Floats
    start_shift: float
    shift: float


class Edges(NamedTuple):
    """Each block's list begins with an edge that has no source, which a sequence opens by."""

    block: Lanes
    lanes: Lanes
    width: int
    """The rows of a message that a group takes."""
    starts: Codes
    """Where each block's list starts."""
    sources: Codes
    entries: Codes
    """(edges, block): where each weight lies in the table, or a negative number."""
    places: Codes
    """Where the backward product leaves each row of the message. Empty if that is in order."""
    weights: Floats
    """(edges, block), or (edges, block, lanes) if `load_moves` replaces them at every step."""
    start_shift: float
    shift: float


def block_for(states: int, lanes: Lanes) -> Lanes:
    """Eight registers keep the multipliers busy. Few states need fewer."""
    if lanes is LONE:
        return (0,) * (8 if states <= 8 else 16)
    return (0,) * (2 if states <= 2 else 4)


def pack(
    ring: Semiring,
    weights: Weights,
    possible: NDArray[np.bool_] | None,
    order: int,
    lanes: Lanes,
    backward: bool,
) -> Edges:
    """`possible` marks the table's edges, or is None if it has them all."""
    table, states = weights.table, weights.table.shape[1]
    block = block_for(states, lanes)
    graph = _graph if table.size <= _LARGEST_REMEMBERED else _graph.__wrapped__
    starts, sources, entries, places = graph(states, order, len(block), backward)
    if possible is not None or order > 1:
        is_edge = entries >= 0 if possible is None else np.append(possible, [False] * 2)[entries]
        used = np.asarray(is_edge.any(axis=1))
        used[starts[:-1]] = True
        starts = np.append(0, used.cumsum())[starts].astype(np.int32)
        sources, entries = sources[used], entries[used]
    packed = aligned_empty(entries.shape)
    np.append(table, [ring.zero, ring.one]).take(entries, out=packed, mode="wrap")
    width = padded(states, len(block))
    return Edges(block, lanes, width, starts, sources, entries, places, packed, *weights[1:])


@lru_cache(maxsize=16)
def _graph(states: int, order: int, block: int, backward: bool) -> tuple[Codes, ...]:
    """The starts, sources, entries and places of a table that has every edge."""
    groups, full = sum(states**length for length in range(order)), states ** (order - 1)
    width, count = padded(states, block), states + (order > 1)
    # The table's rows that lead to each group: those that forget a state, lowest first, and then
    # the one that does not. Row 0 stands for none, and row r is the context r - 1.
    rows = np.zeros((groups, padded(count, block) if backward else count), np.int32)
    rows[-full:, :states] = np.arange(groups, groups + states * full).reshape(states, full).T
    rows[1:, count - 1] = np.arange(1, groups)
    contexts = np.maximum(rows - 1, 0) // states * width + (rows - 1) % states
    table = rows[:, :, np.newaxis] * states + np.arange(states, dtype=np.int32)
    table[rows == 0] = _ZERO
    places = np.zeros(groups * width if backward and order > 1 else 0, np.int32)
    if backward:  # A sequence's end is where it opens, with a weight of one.
        entries = np.empty((groups, 1 + states, rows.shape[1]), np.int32)
        entries[:, 0], entries[:, 1:] = np.where(rows > 0, _ONE, _ZERO), table.mT
        if order > 1:
            places[contexts[rows > 0]] = np.flatnonzero(rows)
    else:
        entries = np.full((groups, 1 + count, width), _ZERO, np.int32)
        entries[0, 0, :states], entries[:, 1:, :states] = range(states), table
    by_block = entries.reshape(*entries.shape[:2], -1, block).swapaxes(1, 2)
    own = np.arange(groups * width).reshape(groups, width)[:, :states] if backward else contexts
    sources = np.insert(own, 0, 0, axis=1).astype(np.int32).repeat(by_block.shape[1], axis=0)
    starts = np.arange(0, sources.size + 1, sources.shape[1], dtype=np.int32)
    return starts, sources.ravel(), np.ascontiguousarray(by_block).reshape(-1, block), places


def varying(edges: Edges) -> Edges:
    """The same edges, with weights of their own in each lane."""
    weights = aligned_empty((*edges.weights.shape, len(edges.lanes)))
    weights[...] = edges.weights[:, :, np.newaxis]
    return edges._replace(weights=weights, start_shift=0.0, shift=0.0)


@inlined
def load_moves(edges: Edges, tables: Floats, row: int) -> None:
    """Take the weights from a row of `tables` (rows, 1 + K, K, lanes)."""
    lanes, first = len(edges.lanes), row * tables.shape[1] * tables.shape[2]
    for at in range(edges.entries.size):
        entry = simd.element(edges.entries, at)
        if entry >= 0:
            weight = simd.load(tables, (first + entry) * lanes, edges.lanes)
            simd.store(edges.weights, at * lanes, weight)


@inlined
def edges_into(edges: Edges, context: int) -> tuple[int, int, int]:
    """The range of the edges that have a source, and the context's place in their block."""
    block, place = np.uint32(context) // len(edges.block), context & (len(edges.block) - 1)
    return simd.element(edges.starts, block) + 1, simd.element(edges.starts, block + 1), place


@inlined
def weight_of(edges: Edges, tables: Floats | None, row: int, lane: int, at: int) -> float:
    """One of the weights, as it is in that row and lane."""
    if tables is None:
        return simd.element(edges.weights, at)  # type: ignore[no-any-return]
    entry = row * tables.shape[1] * tables.shape[2] + simd.element(edges.entries, at)
    return simd.element(tables, entry * len(edges.lanes) + lane)  # type: ignore[no-any-return]


def _direct_sum(
    ring: Semiring, edges: Edges, first: int, last: int, messages: Floats, old: int
) -> Vector:
    block, lanes = edges.block, edges.lanes
    total = second = third = fourth = simd.fill(ring.zero, block, lanes)
    for edge in range(first, last):
        source = simd.load(messages, old + simd.element(edges.sources, edge) * len(lanes), lanes)
        weights = simd.load_spread(edges.weights, edge * len(block), block, lanes)
        total = accumulate(ring, total, simd.repeated(source, block), weights)
        if len(lanes) == 1:  # The block is narrow, so four totals take turns to hide the wait.
            total, second, third, fourth = second, third, fourth, total
    if len(lanes) == 1:
        return plus(ring, plus(ring, total, second), plus(ring, third, fourth))
    return total


_largest_term = by_ring(_direct_sum, _direct_sum)


def _log_sum(
    ring: Semiring, edges: Edges, first: int, last: int, messages: Floats, old: int
) -> Vector:
    block, lanes = edges.block, edges.lanes
    peak, terms = _largest_term(ring, edges, first, last, messages, old), simd.fill(0, block, lanes)
    for edge in range(first, last):
        source = simd.load(messages, old + simd.element(edges.sources, edge) * len(lanes), lanes)
        if simd.any_above(source, ring.zero):
            weights = simd.load_spread(edges.weights, edge * len(block), block, lanes)
            terms += simd.exp(simd.repeated(source, block) + weights - peak)
    return peak + simd.log(terms)


_sum: Any = by_ring(_direct_sum, _log_sum, _direct_sum)


@inlined
def product(
    ring: Semiring, edges: Edges, number: int, messages: Floats, old: int, opens: int
) -> Vector:
    """One block of the product with the message at `old`, which lanes that open ignore."""
    block, lanes, first = edges.block, edges.lanes, simd.element(edges.starts, number)
    last = simd.element(edges.starts, number + 1) if opens + 1 & (1 << len(lanes)) - 1 else 0
    reached = _sum(ring, edges, first + 1, last, messages, old)
    if opens:
        opening = simd.load_spread(edges.weights, first * len(block), block, lanes)
        reached = simd.where_bit(opens, opening, reached, lanes)
    return reached
