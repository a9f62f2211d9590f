"""The n-grams of labelled sequences, and the Witten-Bell back-off chain that they give."""

from typing import NamedTuple, Self

import numpy as np

from pgm_suite.chain.backoff.contexts import BackOffChain, Level
from pgm_suite.core.memory import require_memory
from pgm_suite.core.ragged import Codes, Offsets

_BYTES_PER_CONTEXT = 600  # At the peak of building a chain and its sweeps.


class NGrams(NamedTuple):
    """Each run of order + 1 states that was seen. K stands for the steps before a sequence."""

    states: Codes
    """(n-grams, order + 1), oldest first."""
    counts: Offsets

    @classmethod
    def counted(cls, labels: Codes, offsets: Offsets, n_states: int, order: int) -> Self:
        padded = np.insert(labels, offsets[:-1].repeat(order), n_states)
        windows = np.lib.stride_tricks.sliding_window_view(padded, order + 1)
        keys = _keys(windows, n_states)
        keys[windows[:, -1] == n_states] = -1  # These end in the next sequence's padding.
        distinct, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        return cls(windows[firsts[distinct >= 0]].astype(np.int32), counts[distinct >= 0])

    def chain(self, n_states: int) -> BackOffChain:
        """Each context leans on its suffix as often as it met a new state."""
        order = self.states.shape[1] - 1
        # The chain needs every state as a context and as an n-gram, and the start as a context.
        unseen = np.full((n_states + 1, order + 1), n_states, np.int32)
        unseen[:-1, -2], unseen[:, -1] = np.arange(n_states), np.arange(n_states + 1) % n_states
        rows, counts = np.vstack([self.states, unseen]), np.append(self.counts, 0 * unseen[:, 0])
        by_context = np.argsort(_keys(rows[:, -2::-1], n_states), kind="stable")
        rows, counts = rows[by_context], counts[by_context]
        latest_first = np.column_stack([np.zeros(len(rows), np.int32), rows[:, -2::-1]])

        # Row r has a context of length n, up to the start. It is new if the row before differs.
        has = np.ones(latest_first.shape, bool)
        has[:, 1:] = latest_first[:, :-1] != n_states
        is_new = np.ones(latest_first.shape, bool)
        is_new[1:] = np.logical_or.accumulate(latest_first[1:] != latest_first[:-1], axis=1)
        is_new &= has
        count = int(np.count_nonzero(is_new))
        require_memory(count * _BYTES_PER_CONTEXT, f"{count:,} contexts", "use a lower order")
        numbers = is_new.cumsum().reshape(is_new.shape) - 1

        levels, contexts, grams = [], np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
        for length in range(order + 1):
            new, kept = is_new[:, length], has[:, length]
            places = (new.cumsum() - 1)[kept]
            keys, firsts, inverse = np.unique(
                places * n_states + rows[kept, -1], return_index=True, return_inverse=True
            )
            owners, states = np.divmod(keys, n_states)
            seen = np.bincount(inverse, counts[kept])
            novelties = np.maximum(np.bincount(owners, seen > 0), 1)
            totals, own = np.bincount(owners, seen) + novelties, numbers[new, length]
            levels.append(
                Level(
                    contexts=own,
                    parents=contexts[new],
                    oldest=latest_first[new, length].astype(np.int64),
                    rests=novelties / totals,
                    sources=own[owners],
                    states=states,
                    suffixes=grams[kept][firsts],
                    shares=seen / totals[owners],
                )
            )
            contexts[kept], grams[kept] = own[places], inverse
        return BackOffChain(levels)


def _keys(rows: Codes, n_states: int) -> Offsets:
    """Numbers that sort as the rows do."""
    keys, bound, base = np.zeros(len(rows), np.int64), 1, n_states + 1
    for column in rows.T:
        if bound * base >= 2**63:
            keys, bound = np.unique(keys, return_inverse=True)[1], len(rows)
        keys, bound = keys * base + column, bound * base
    return keys
