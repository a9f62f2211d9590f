"""A semi-Markov chain as logarithms, and as the tables that its sweeps read."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pgm_suite.chain.durations.sweeps import WIDTH, Past, Tables
from pgm_suite.chain.scores import Chain
from pgm_suite.chain.semirings import Scaled, Semiring
from pgm_suite.core.memory import aligned_empty, require_memory
from pgm_suite.core.ragged import Floats
from pgm_suite.core.simd import padded

FLOOR = 1e-280
"""Far above what underflows, and far enough from overflow that its inverse can be added up."""
_RESCALE_BELOW = 1e-20


@dataclass(frozen=True, eq=False)
class Stays:
    """All in logs. A jump from a state to itself is never made."""

    start: Floats
    jumps: Floats
    ends: Floats
    """(K, D): the chance that a stay ends at each length from 1 to D."""
    lasts: Floats
    """(K, D): the chance that it lasts at least so long."""
    loops: Floats
    """For a stay that has reached D, the chance of each further step."""
    _packed: dict[float, Tables] = field(default_factory=dict, init=False)

    def tables(self, ring: Semiring) -> Tables:
        if ring.zero not in self._packed:
            (states, longest), is_scaled = self.ends.shape, isinstance(ring, Scaled)
            loops = np.full((states, WIDTH), -math.inf)
            loops[:, (longest - 1) % WIDTH] = self.loops

            def packed(logs: Floats) -> Floats:
                table = _filled((*logs.shape[:-1], padded(logs.shape[-1], WIDTH)), ring.zero)
                if is_scaled:  # Leaves out subnormal numbers, which the floor covers.
                    logs = np.exp(logs, out=np.zeros(logs.shape), where=logs > -700)
                table[..., : logs.shape[-1]] = logs
                return table

            parts = self.start, self.jumps, self.jumps.T, self.ends, self.lasts, loops, np.zeros(1)
            limits = (FLOOR, _RESCALE_BELOW) if is_scaled else (-math.inf, math.log(_RESCALE_BELOW))
            self._packed[ring.zero] = Tables._make([*map(packed, parts), longest, *limits])
        return self._packed[ring.zero]

    @cached_property
    def hazards(self) -> tuple[Floats, Floats]:
        """For a stay of each length so far, the log chances that it ends and that it goes on."""
        reached = np.where(self.lasts > -math.inf, self.lasts, 0.0)
        return self.ends - reached, np.column_stack(
            [self.lasts[:, 1:] - reached[:, :-1], self.loops]
        )

    def expanded(self, longest: int) -> Chain:
        """The plain chain over (state, length so far), for sequences of at most so many steps."""
        ending, going_on = (part[:, :longest] for part in self.hazards)
        lengths = ending.shape[1]
        require_memory(
            8 * ending.size**2, f"a chain over {lengths:,} lengths of stay in each state"
        )
        table = np.full((1 + ending.size, ending.size), -math.inf)
        table[0, ::lengths] = self.start
        table[1:, ::lengths] = ending.reshape(-1, 1) + self.jumps.repeat(lengths, axis=0)
        places = np.arange(ending.size)
        table[1 + places, places + (places % lengths < lengths - 1)] = going_on.ravel()
        return Chain(table)


def closing_row(ring: Semiring, tables: Tables) -> Floats:
    """The backward sweep's one row for a step after which nothing is known."""
    row = _filled((1, tables.lasts.size + 2 * len(tables.start) + WIDTH), ring.one)
    row[0, : tables.lasts.size] = tables.lasts.ravel()
    return row


def no_past(ring: Semiring, tables: Tables) -> Past:
    states, lengths = tables.ends.shape
    message = _filled((states, WIDTH + lengths), ring.zero)
    return Past(message, _filled((2 * len(tables.start),), ring.zero), np.full(1, ring.one))


def _filled(shape: tuple[int, ...], value: float) -> Floats:
    array: Floats = aligned_empty(shape)
    array.fill(value)
    return array
