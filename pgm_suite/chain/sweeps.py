"""The recurrence behind every query, written once for all rings, orders and both directions.

    forward:   alpha[t] = scores[t] * (alpha[t-1] @ table)
    backward:  carried[t] = scores[t] * beta[t],  beta[t] = table @ carried[t+1]

A message is rescaled only when its peak has sunk far, which keeps division out of the chain of
dependent operations.
"""

import math
from typing import NamedTuple

import numpy as np

from pgm_suite.chain.edges import BLOCK, Edges, load_step, multiply
from pgm_suite.chain.lanes import (
    ENDING,
    LANE,
    LENGTH,
    ROW,
    STARTING,
    Schedule,
    largest_by_lane,
    steps_in,
)
from pgm_suite.chain.scores import StepScores
from pgm_suite.chain.semirings import (
    FAINT,
    LANES,
    WIDTH,
    Semiring,
    by_ring,
    flushed,
    from_log,
    inverse,
    times,
    times_plus,
    to_log,
)
from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.memory import scratch
from pgm_suite.core.ragged import Codes, Floats, Offsets
from pgm_suite.core.simd import Vector, padded

_LOG_FAINT = math.log(FAINT)
_NEVER = 2**62
_SPARE_TILES = 2  # Scores are fetched in whole blocks, which run past the last tile.
_NOTHING = np.empty((0, 0))


class Sweep(NamedTuple):
    kept: Floats
    """Each row's alpha or beta, if they were asked for."""
    tiles: Floats
    """If asked for, each row's scores, laid out as one group, and then its alpha's scale."""
    leaving: Floats
    """Each run's last message (runs, contexts), with a total of one in the ring."""
    logs: Floats
    """(2, runs): the logs of all that was taken out of each run's messages, and of its inputs."""
    lost_at: int | None
    """The first step at which some run's mass was lost."""
    is_faint: bool


def run(
    ring: Semiring,
    edges: Edges,
    scores: StepScores,
    schedule: Schedule,
    entering: Floats,
    keep_as: str | None = None,
    backward: bool = False,
    tiles: Floats | None = None,
    epsilon: float = 0.0,
    watches: bool = False,
    keep_tiles: bool = False,
) -> Sweep:
    """Sweep each run from its row of `entering`, or all from the only one.

    `keep_as` names the scratch memory for every row's result. A backward sweep can read the `tiles`
    that a forward one kept. `epsilon` is added to every scaled entry, to give an upper bound.
    Only a sweep that `watches` can tell whether it is faint.
    """
    rows, runs = len(schedule.steps), len(schedule.changes) - edges.lanes
    kept = scratch(keep_as, (rows, edges.size)) if keep_as else _NOTHING
    has_tiles = tiles is not None
    if tiles is None:
        width = padded(edges.states * edges.lanes, WIDTH) + WIDTH
        tiles = scratch("chain tiles", ((rows if keep_tiles else 1) + _SPARE_TILES, width))
    products = (len(edges.starts) - 1) * edges.block + len(edges.places)
    work = scratch("chain work", (1, products * edges.lanes + 2 * (WIDTH + edges.size)))
    leaving, logs = np.empty((runs, entering.shape[1])), np.empty((2, runs))
    lost_at, is_faint = _sweep(
        ring, edges, scores, *schedule, backward, has_tiles, watches, epsilon,
        entering, leaving, logs, kept, tiles, work, np.empty(WIDTH, np.int32),
    )  # fmt: skip
    lost = lost_at if lost_at < _NEVER else None
    return Sweep(kept, tiles, leaving, logs, lost, is_faint or scores.is_faint)


@kernel
def _sweep(
    ring: Semiring,
    edges: Edges,
    scores: StepScores,
    steps: Codes,
    changes: Offsets,
    backward: bool,
    has_tiles: bool,
    watches: bool,
    epsilon: float,
    entering: Floats,
    leaving: Floats,
    logs: Floats,
    kept: Floats,
    tiles: Floats,
    work: Floats,
    rows_read: Codes,
) -> tuple[int, bool]:
    """`work` holds the product, each lane's two logs, and two messages that take turns."""
    rows, lanes, size, states = len(steps), edges.lanes, edges.size, edges.states
    group_size, tile_size = states * lanes, tiles.shape[1]
    keeps_alphas, keeps_betas = len(kept) > 0 and not backward, len(kept) > 0 and backward
    messages = kept if keeps_alphas else work
    turns_at = work.size - 2 * size
    scales_at, shifts_at = turns_at - 2 * WIDTH, turns_at - WIDTH
    zeros = simd.splat(ring.zero, LANES)
    faintest, lost_at, new, changed = simd.splat(1.0, LANES), _NEVER, 0, 0
    simd.store(work, scales_at, zeros)
    simd.store(work, shifts_at, zeros)
    for turn in range(rows):
        row = rows - 1 - turn if backward else turn
        old, new = new, row * size if keeps_alphas else turns_at + (turn & 1) * size
        tile = row * tile_size if len(tiles) > 1 + _SPARE_TILES else 0
        current = steps_in(steps, row)
        if simd.any_above(current, -1.0):
            if not has_tiles:
                shifts, least = _fetch(ring, scores, steps, row, states, rows_read, tiles, tile)
                simd.store(work, shifts_at, simd.load(work, shifts_at, LANES) + shifts)
                faintest = simd.where_above(least, _LOG_FAINT, faintest, 0.0)
            if len(edges.tables):
                step = simd.element(steps, row)
                load_step(edges, step + backward)
                simd.store(work, shifts_at, simd.element(work, shifts_at) + edges.shifts[step])
            product = multiply(ring, edges, messages, old, work)

            peaks = zeros
            simd.store(messages, new + size - WIDTH, zeros)
            for group in range(edges.groups):
                at = 0
                while at < group_size:
                    reached = simd.load(work, product + at, LANES)
                    if keeps_betas:
                        simd.store(kept, row * size + group * group_size + at, reached)
                    value = times_plus(ring, reached, simd.load(tiles, tile + at, LANES), epsilon)
                    simd.store(messages, new + group * group_size + at, value)
                    peaks = simd.maximum(value, peaks)
                    if watches:
                        faintest = _least_above_zero(ring, value, faintest)
                    at += WIDTH
                product += edges.blocks_per_group * edges.block * lanes

            scale = simd.splat(ring.one, LANES)
            peaks = simd.where_above(current, -1.0, largest_by_lane(peaks, lanes), ring.one)
            if simd.any_above(ring.rescale_below - peaks, 0.0):
                peaks = simd.where_above(peaks, ring.rescale_along_below, ring.one, peaks)
                lost = simd.where_above(peaks, ring.lost_below, -_NEVER, 0.0 - current)
                lost_at = min(lost_at, int(-simd.largest(lost)))
                scale = simd.where_above(peaks, ring.lost_below, inverse(ring, peaks), ring.zero)
                taken = simd.where_above(peaks, ring.lost_below, to_log(ring, peaks), -math.inf)
                simd.store(work, scales_at, simd.load(work, scales_at, LANES) + taken)
                for at in range(new, new + size, WIDTH):
                    value = times(ring, simd.load(messages, at, LANES), scale)
                    simd.store(messages, at, flushed(ring, value))
            if keeps_alphas:
                simd.store(tiles, tile + tile_size - WIDTH, scale)
        else:
            for at in range(new, new + size, WIDTH):
                simd.store(messages, at, zeros)

        while changed < len(changes):
            change = changes.shape[1] * (len(changes) - 1 - changed if backward else changed)
            if simd.element(changes, change + ROW) != row:
                break
            lane = simd.element(changes, change + LANE)
            ending = simd.element(changes, change + (STARTING if backward else ENDING))
            starting = simd.element(changes, change + (ENDING if backward else STARTING))
            if ending >= 0:
                log_total = _leave(ring, messages, old + lane, lanes, leaving, ending)
                logs[0, ending] = simd.element(work, scales_at + lane) + log_total
                logs[1, ending] = simd.element(work, shifts_at + lane)
            if starting >= 0:
                opens = _enter(ring, messages, new + lane, lanes, entering, starting)
                length = 0 if backward else simd.element(changes, change + LENGTH)
                firsts = min(length, int(opens))
                shift = (length - firsts) * edges.shift + firsts * edges.start_shift
                simd.store(work, shifts_at + lane, shift)
                simd.store(work, scales_at + lane, 0.0)
            changed += 1
    return lost_at, simd.any_above(FAINT - faintest, 0.0)


_least_above_zero = by_ring(
    lambda ring, values, least: simd.minimum(simd.where_above(values, 0.0, values, 1.0), least),
    lambda ring, values, least: least,
)
# In logs, a total is found from its terms' ratios to the largest.
_share = by_ring(lambda ring, a, peak: a, lambda ring, a, peak: simd.exp(a - peak), lambda *_: 0.0)
_total = by_ring(
    lambda ring, mass, peak: mass,
    lambda ring, mass, peak: peak + simd.log(mass),
    lambda ring, mass, peak: peak,
)


@inlined
def _fetch(
    ring: Semiring,
    scores: StepScores,
    steps: Codes,
    row: int,
    states: int,
    rows_read: Codes,
    tiles: Floats,
    tile: int,
) -> tuple[Vector, Vector]:
    """Fill a tile with a row's scores, in the ring and with a peak of one.

    Gives the logs taken out of them, and the logs of the least that are not zero, if unknown.
    """
    lanes, is_packed = steps.shape[1], len(scores.of_step) > 0
    if lanes == 1:
        step = simd.element(steps, row)
        start = (simd.element(scores.of_step, step) if is_packed else step) * scores.stride
        filler = ring.zero if is_packed else -math.inf
        for at in range(0, states, WIDTH):
            part = simd.load_first(scores.values, start + at, states - at, filler, LANES)
            simd.store(tiles, tile + at, part)
        shifts = simd.splat(simd.element(scores.values, start + states), LANES)
    else:
        for lane in range(WIDTH):
            step = simd.element(steps, row * WIDTH + lane)
            own = simd.element(scores.of_step, max(step, 0)) if is_packed else step
            simd.store(rows_read, lane, np.int32(own if step >= 0 else scores.blank))
        for state in range(0, scores.stride, len(BLOCK)):
            block = simd.load_columns(scores.values, rows_read, scores.stride, state, BLOCK, LANES)
            simd.store(tiles, tile + state * WIDTH, block)
        shifts = simd.load(tiles, tile + states * WIDTH, LANES)
    least = simd.splat(0.0, LANES)
    if is_packed:
        return shifts, least

    peaks = simd.splat(-math.inf, LANES)
    for at in range(tile, tile + states * lanes, WIDTH):
        peaks = simd.maximum(simd.load(tiles, at, LANES), peaks)
    peaks = largest_by_lane(peaks, lanes)
    shifts = simd.where_above(peaks, -math.inf, peaks, 0.0)
    for at in range(tile, tile + states * lanes, WIDTH):
        logs = simd.load(tiles, at, LANES) - shifts
        least = simd.minimum(simd.where_above(logs, -math.inf, logs, 0.0), least)
        simd.store(tiles, at, from_log(ring, logs))
    return shifts, least


@inlined
def _enter(
    ring: Semiring, messages: Floats, first: int, lanes: int, entering: Floats, run: int
) -> bool:
    """Copy a run's message into one lane, and say whether it opens a sequence."""
    contexts, entry = entering.shape[1], ring.zero
    for context in range(contexts):
        entry = simd.element(entering, min(run, len(entering) - 1) * contexts + context)
        simd.store(messages, first + context * lanes, entry)
    return entry > ring.zero


@inlined
def _leave(
    ring: Semiring, messages: Floats, first: int, lanes: int, leaving: Floats, run: int
) -> float:
    """Copy one lane's message out, scaled to a total of one, and give the log of what it had."""
    contexts, peak, mass = leaving.shape[1], ring.zero, 0.0
    for context in range(contexts):
        peak = simd.maximum(simd.element(messages, first + context * lanes), peak)
    for context in range(contexts):
        mass += _share(ring, simd.element(messages, first + context * lanes), peak)
    total = _total(ring, mass, peak)
    scale = inverse(ring, total) if peak > ring.zero else ring.one
    for context in range(contexts):
        entry = times(ring, simd.element(messages, first + context * lanes), scale)
        simd.store(leaving, run * contexts + context, entry)
    log_total: float = to_log(ring, total)
    return log_total
