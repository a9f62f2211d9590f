"""Dealing runs of steps into the lanes of a sweep.

A sweep takes a row of steps at a time, one from each lane. A lane that finishes a run idles for one
row, in which the message that enters its next run is put in place.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pgm_suite.chain.scores import Chain
from pgm_suite.chain.semirings import LANES, WIDTH
from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.memory import scratch
from pgm_suite.core.ragged import Codes, Offsets

ROW, LANE, ENDING, STARTING, LENGTH = range(5)
NO_CUTS = np.empty(0, np.int64)
_LONGEST_REMEMBERED = 1024
# The Python that it takes to deal sequences into lanes, and to cut and join them, in cycles.
_CYCLES_TO_DEAL, _CYCLES_TO_CUT = 30_000, 250_000


class Schedule(NamedTuple):
    steps: Codes
    """(rows, lanes), with -1 where a lane idles."""
    changes: Offsets
    """By row: the ROW in which a LANE idles between an ENDING and a STARTING run, either of which
    may be -1, and the LENGTH of the latter."""


def arrange(chain: Chain, offsets: Offsets, margin: int | None) -> tuple[int, Offsets]:
    """The number of lanes that is quickest for some sequences, and where to cut them to fit.

    A piece takes `margin` more steps to warm up. Without one, nothing is cut.
    """
    steps = int(offsets[-1] - offsets[0])
    # Roughly the cycles that a row takes.
    lone_row = 40 + chain.contexts * simd.padded(chain.states, WIDTH) * 2 // WIDTH
    full_row = 80 + chain.contexts * (simd.padded(chain.states, 4) + 6)
    if steps * lone_row <= _CYCLES_TO_DEAL:
        return 1, NO_CUTS
    share = -(-steps // WIDTH)
    longest = steps if len(offsets) == 2 else int((offsets[1:] - offsets[:-1]).max())
    alone, whole = steps * lone_row, max(longest, share) * full_row + _CYCLES_TO_DEAL
    in_pieces = (share + (margin or 0)) * full_row + _CYCLES_TO_CUT
    if margin and share >= margin and in_pieces < min(alone, whole):
        cuts = offsets[0] + np.arange(1, WIDTH) * steps // WIDTH
        following = offsets.searchsorted(cuts, "right")
        before, after = cuts - offsets[following - 1], offsets[following] - cuts
        return WIDTH, cuts[(np.minimum(before, after) >= margin) & (before + after > share)]
    return WIDTH if whole < alone else 1, NO_CUTS


def deal(starts: Offsets, stops: Offsets, lanes: int) -> Schedule:
    """One lane takes the runs in order. Several take the longest first, and so end together."""
    shortfalls = starts - stops
    order = np.arange(len(starts))
    if lanes > 1:  # NumPy sorts small integers by counting.
        order = np.maximum(shortfalls, -(2**15)).astype(np.int16).argsort(kind="stable")
    rows = (len(starts) - int(shortfalls.sum())) // lanes + 2
    rows -= int(shortfalls.min()) if lanes > 1 else 0
    steps = scratch("chain schedule", (rows, lanes), np.int32)
    steps.fill(-1)
    changes = np.empty((len(starts) + lanes, 5), np.int64)
    rows = _deal(starts, stops, order, np.empty((2, lanes), np.int64), steps, changes)
    return Schedule(steps[:rows], changes)


def deal_bounds(bounds: Offsets, lanes: int) -> Schedule:
    """Deal runs that lie end to end."""
    if len(bounds) == 2 and lanes == 1 and bounds[1] <= _LONGEST_REMEMBERED:
        return _lone_run(*bounds.tolist())
    return deal(bounds[:-1], bounds[1:], lanes)


@lru_cache(maxsize=256)
def _lone_run(start: int, stop: int) -> Schedule:
    steps = np.array([-1, *range(start, stop), -1], np.int32).reshape(-1, 1)
    return Schedule(steps, np.array([[0, 0, -1, 0, stop - start], [len(steps) - 1, 0, 0, -1, 0]]))


@kernel
def _deal(
    starts: Offsets, stops: Offsets, order: Offsets, work: Offsets, steps: Codes, changes: Offsets
) -> int:
    rows, lanes = steps.shape
    free, holds = 0, 1  # Each lane's next idle row, and the run that it holds until then.
    for lane in range(lanes):
        work[free, lane], work[holds, lane] = 0, -1
    row = 0
    for change in range(len(changes)):
        earliest = rows * WIDTH
        for lane in range(lanes):
            earliest = min(earliest, simd.element(work, lane) * WIDTH + lane)
        row, lane = earliest // WIDTH, earliest % WIDTH
        run = order[change] if change < len(order) else -1
        changes[change, ROW], changes[change, LANE] = row, lane
        changes[change, ENDING], changes[change, STARTING] = work[holds, lane], run
        work[free, lane], work[holds, lane] = rows, run
        if run >= 0:
            start, length = starts[run], stops[run] - starts[run]
            changes[change, LENGTH] = length
            for done in range(length):
                simd.store(steps, (row + 1 + done) * lanes + lane, np.int32(start + done))
            work[free, lane] = row + 1 + length
    return row + 1


@inlined
def steps_in(steps: Codes, row: int) -> simd.Vector:
    """Each lane's step. Here and in all that is reduced by lane, a lone sequence fills them all."""
    if steps.shape[1] == 1:
        return simd.splat(simd.element(steps, row), LANES)
    return simd.load_integers(steps, row * WIDTH, LANES)


@inlined
def largest_by_lane(peaks: simd.Vector, lanes: int) -> simd.Vector:
    """Finish a maximum over a message's vectors, which for a lone sequence run across contexts."""
    return peaks if lanes > 1 else simd.splat(simd.largest(peaks), LANES)
