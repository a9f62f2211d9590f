"""Counting and smoothing transitions at any order.

Tables are stacked as `Chain` stacks them: one row for the start, K rows for the second step, and
so on down to the K^order full contexts.
"""

from itertools import pairwise

import numpy as np

from pgm_suite.chain.scores import context_count
from pgm_suite.core.estimation import witten_bell
from pgm_suite.core.kernels import kernel
from pgm_suite.core.memory import require_memory
from pgm_suite.core.ragged import Codes, Floats, Offsets
from pgm_suite.errors import TooLargeError

HIGHEST_ORDER = 30
_WORKING_COPIES = 12  # Of the table, between the engine's packed forms, counts and updates.


def check_order(order: int) -> None:
    if order > HIGHEST_ORDER:
        raise TooLargeError(f"order {order} is past the limit of {HIGHEST_ORDER}, set by memory")


def table_shape(n_states: int, order: int) -> tuple[int, int]:
    """The shape of a stacked table. Refuses one that could not be worked with."""
    check_order(order)
    rows = context_count(n_states, order)
    require_memory(
        _WORKING_COPIES * 8 * rows * n_states,
        f"a chain of order {order} over {n_states:,} states",
        "use a lower order or fewer states"
        + ", or label every step and leave smoothing, start and init as they are" * (order > 1),
    )
    return rows, n_states


def levels(table: Floats, order: int) -> list[Floats]:
    """Views of the rows for contexts of 0, 1, ... `order` states."""
    starts = [context_count(table.shape[1], length) for length in range(order)]
    return [table[start:stop] for start, stop in pairwise([0, *starts, len(table)])]


def tensors(table: Floats, order: int) -> list[Floats]:
    """The levels with an axis for each state, oldest first: (K,), (K, K) and so on."""
    n_states = table.shape[1]
    return [rows.reshape([n_states] * axes) for axes, rows in enumerate(levels(table, order), 1)]


def stacked(tables: list[Floats]) -> Floats:
    return np.concatenate([table.reshape(-1, table.shape[-1]) for table in tables])


def count_transitions(states: Codes, offsets: Offsets, n_states: int, order: int) -> Floats:
    """How often each context led to each state. What involves a state of -1 is left out."""
    counts = np.zeros(table_shape(n_states, order))
    starts = np.array([context_count(n_states, length - 1) for length in range(order + 1)])
    _count(states, offsets, starts, counts)
    return counts


@kernel
def _count(states: Codes, offsets: Offsets, starts: Offsets, counts: Floats) -> None:
    n_states, order = counts.shape[1], len(starts) - 1
    for sequence in range(len(offsets) - 1):
        for step in range(offsets[sequence], offsets[sequence + 1]):
            length = min(step - offsets[sequence], order)
            context, known = 0, states[step] >= 0
            for earlier in range(step - length, step):
                context = context * n_states + states[earlier]
                known &= states[earlier] >= 0
            if known:
                counts[starts[length] + context, states[step]] += 1


def interpolated(counts: Floats, order: int) -> Floats:
    """Probabilities in which each context leans, by Witten-Bell, on its shorter suffix."""
    n_states = counts.shape[1]
    opening = levels(counts, order)
    anywhere = [opening[-1]]  # Counts after each context, wherever in a sequence it stood.
    for level in reversed(opening[:-1]):
        anywhere.insert(0, level + anywhere[0].reshape(n_states, -1, n_states).sum(axis=0))
    coarser = np.full((1, n_states), 1 / n_states)
    tables = []
    for level, pooled in zip(opening, anywhere, strict=True):
        coarser = witten_bell(pooled, np.tile(coarser, (len(pooled) // len(coarser), 1)))
        tables.append(coarser if pooled is level else witten_bell(level, coarser))
    return np.concatenate(tables)
