"""Scoring tokens whose attributes come in shared groups, with a dense row of weights for each."""

from typing import NamedTuple

import numpy as np

from pgm_suite import simd
from pgm_suite.kernels import kernel
from pgm_suite.memory import aligned_empty, scratch
from pgm_suite.ragged import Codes, Floats, Offsets

_LANES = 24


class Grouped(NamedTuple):
    """Token t has the attributes own[:, t] and those of the groups slots[t]. -1 is nothing."""

    own: Codes
    slots: Codes
    starts: Offsets
    """Group g is items[starts[g]:starts[g + 1]]."""
    items: Codes


class DenseWeights:
    def __init__(self, weights: np.ndarray) -> None:
        # With a row of zeros first, -1 needs no branch. Loads may run on past the last row.
        self.states = weights.shape[1]
        self._flat = aligned_empty((self.states + weights.size + _LANES,))
        self._flat[: self.states] = self._flat[-_LANES:] = 0.0
        self._flat[self.states : -_LANES] = weights.ravel()

    def scores(self, design: Grouped) -> Floats:
        """(tokens, K), valid until this thread's next call. Each group is summed once."""
        sums = scratch("group sums", (len(design.starts) * self.states + _LANES,))
        out = scratch("token scores", (len(design.slots) * self.states + _LANES,))
        _add_up(self._flat, self.states, design, (0,) * _LANES, sums, out)
        return out[:-_LANES].reshape(-1, self.states)


@kernel
def _add_up(
    weights: Floats, states: int, design: Grouped, lanes: simd.Lanes, sums: Floats, out: Floats
) -> None:
    """A vector may be stored past the end of its row: the next row then overwrites that part."""
    own, slots, starts, items = design
    for at in range(states):
        sums[at] = 0.0
    for group in range(len(starts) - 1):
        for first in range(0, states, len(lanes)):
            total = simd.splat(0.0, lanes)
            for at in range(starts[group], starts[group + 1]):
                total += simd.load(weights, (simd.element(items, at) + 1) * states + first, lanes)
            simd.store(sums, (group + 1) * states + first, total)
    for token in range(len(slots)):
        for first in range(0, states, len(lanes)):
            total = simd.splat(0.0, lanes)
            for slot in range(slots.shape[1]):
                total += simd.load(sums, (slots[token, slot] + 1) * states + first, lanes)
            for template in range(len(own)):
                total += simd.load(weights, (own[template, token] + 1) * states + first, lanes)
            simd.store(out, token * states + first, total)
