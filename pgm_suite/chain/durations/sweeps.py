"""The recurrences of a semi-Markov chain, at K(K + D) operations a step.

A message has a number for each state k and each length d that the stay has reached so far. With b
for the step's scores, p for the chance of each length and A for the jumps between states,

    forward     u'(k, d + 1) = b(k) u(k, d)       u'(k, 1) = b(k) sum A(j, k) p(j, d) u(j, d)
    backward    v(k, d) = b'(k) v'(k, d + 1) + p(k, d) sum A(k, j) b'(j) v'(j, 1)

At a sequence's last step, v is the chance that a stay lasts at least d: the last stay is censored.
The last length also feeds itself, so that a stay may go on past D.

Scaled sweeps add a small `floor` to every number, more than underflow can have removed. Their
totals are thus upper bounds, which `trellis.py` checks. It also keeps out slow subnormal numbers.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_suite.chain.semirings import Semiring, by_ring, inverse, times, to_log
from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.ragged import Codes, Floats, Offsets

WIDTH = 8
NEGLIGIBLE = 1e-200
"""A probability below this may be all floor."""
_LANES = (0,) * WIDTH
_ROUNDING = 1e-12  # A total so near to one is not worth a division and a logarithm.


class Tables(NamedTuple):
    """A chain in one ring. Rows are padded to whole vectors."""

    start: Floats
    jumps: Floats
    """(from, to)"""
    jumps_into: Floats
    """(to, from)"""
    ends: Floats
    """(K, lengths): the chance that a stay ends at this length."""
    lasts: Floats
    """(K, lengths): the chance that it lasts at least so long."""
    loops: Floats
    """(K, WIDTH): the chance of going on past the last length, in that length's lane."""
    first_lane: Floats
    longest: int
    floor: float
    rescale_below: float


class Steps(NamedTuple):
    """Consecutive steps of a batch, in one ring."""

    scores: Floats
    shifts: Floats
    """The log that was taken out of each row of scores."""
    opens: NDArray[np.bool_]
    """Whether each step, and the one after the last, begins a sequence."""


class Past(NamedTuple):
    """What the forward sweep carries from one call to the next."""

    message: Floats
    """(K, WIDTH + lengths). The first vector stays zero, to be shifted in."""
    leaving: Floats
    """The weight of the stays that end at this step, then room for those that begin at the next."""
    share: Floats
    """One number: the factor that would normalise the message."""


class Sums(NamedTuple):
    """Expected counts in the ring, each still to be multiplied by its table. Empty if unwanted."""

    jumps: Floats
    ended: Floats
    censored: Floats
    """(1 or sequences, K, lengths)"""


@inlined
def _log_sum(left: Any, right: Any) -> Any:
    peak = simd.maximum(left, right)
    return peak + simd.log(1.0 + simd.exp(simd.minimum(left, right) - peak))


@inlined
def _log_total(vector: Any) -> Any:
    peak = simd.largest(vector)
    return peak + simd.log(simd.total(simd.exp(vector - peak)))


_add_product = by_ring(
    lambda ring, a, b, so_far: simd.fma(a, b, so_far),
    lambda ring, a, b, so_far: _log_sum(a + b, so_far),
    lambda ring, a, b, so_far: simd.maximum(a + b, so_far),
)
_floored = by_ring(lambda ring, a, b, floor: simd.fma(a, b, floor), lambda ring, a, b, floor: a + b)
_share_of = by_ring(lambda ring, a, total: a / total, lambda ring, a, total: simd.exp(a - total))
_total = by_ring(lambda ring, vector: simd.total(vector), lambda ring, vector: _log_total(vector))


@kernel
def take_out_peaks(scores: Floats, shifts: Floats, is_scaled: bool) -> None:
    """Give each row of logs a largest entry of 0, or as probabilities, of 1."""
    count, states = scores.shape
    for step in range(count):
        peak = -math.inf
        for at in range(step * states, (step + 1) * states):
            peak = simd.maximum(simd.element(scores, at), peak)
        peak = peak if peak > -math.inf else 0.0
        simd.store(shifts, step, peak)
        at = step * states
        while at < (step + 1) * states:
            simd.store(scores, at, simd.element(scores, at) - peak)
            at += 1
    for at in range(0, scores.size * is_scaled, WIDTH):
        logs = simd.load_first(scores, at, scores.size - at, 0.0, _LANES)
        simd.store_first(scores, at, scores.size - at, simd.exp(logs))


@kernel
def backward(
    ring: Semiring,
    tables: Tables,
    steps: Steps,
    first: int,
    stop: int,
    future: Floats,
    gains: Floats,
) -> None:
    """From the message of step `stop - 1`, in the last row of `future`, to that before `first`.

    `future` has a row for each of those, or one row for all. After the message, a row holds what
    the forward sweep needs of the move into its step: the weight of entering each state, that of
    leaving each, and the factor by which the step was rescaled. `gains` add up to each log total.
    """
    states, lengths = tables.ends.shape
    cells, padded = states * lengths, len(tables.start)
    entries, exits, scale_at = cells, cells + padded, cells + 2 * padded
    stride = future.shape[1] if len(future) > 1 else 0
    floor, here = simd.splat(tables.floor, _LANES), (len(future) - 1) * stride
    peaks = floor
    for at in range(0, cells, WIDTH):
        peaks = simd.maximum(simd.load(future, here + at, _LANES), peaks)

    for step in range(stop - 1, first - 1, -1):
        scale, gain, before = ring.one, 0.0, here - stride
        if not simd.any_above(peaks, tables.rescale_below) and simd.largest(peaks) > ring.zero:
            scale = inverse(ring, simd.largest(peaks))
            gain = -to_log(ring, scale)
        simd.store(future, here + scale_at, scale)
        column = 0
        while column < padded:
            sums = floor
            for state in range(states):
                score = times(ring, simd.element(steps.scores, step * states + state), scale)
                begun = simd.element(future, here + state * lengths)
                entry = _floored(ring, score, begun, tables.floor)
                simd.store(future, here + entries + state, entry)
                jumps = simd.load(tables.jumps_into, state * padded + column, _LANES)
                sums = _add_product(ring, jumps, entry, sums)
            simd.store(future, here + exits + column, sums)
            column += WIDTH

        if steps.opens[step]:
            total = tables.floor
            for state in range(states):
                entry = simd.element(future, here + entries + state)
                total = _add_product(ring, simd.element(tables.start, state), entry, total)
            gain += to_log(ring, total)
            for at in range(0, cells, WIDTH):
                simd.store(future, before + at, simd.load(tables.lasts, at, _LANES))
            peaks = simd.splat(ring.one, _LANES)
        else:
            peaks = floor
            for state in range(states):
                score = times(ring, simd.element(steps.scores, step * states + state), scale)
                leave = simd.element(future, here + exits + state)
                at, last = state * lengths, (state + 1) * lengths - WIDTH
                loops = simd.load(tables.loops, state * WIDTH, _LANES)
                tail = simd.load_first(future, here + last + 1, WIDTH - 1, ring.zero, _LANES)
                tail = _add_product(ring, loops, simd.load(future, here + last, _LANES), tail)
                own = floor
                while at <= last:
                    longer = simd.load(future, here + at + 1, _LANES) if at < last else tail
                    ending = _floored(ring, simd.load(tables.ends, at, _LANES), leave, floor)
                    message = _add_product(ring, longer, score, ending)
                    simd.store(future, before + at, message)
                    own = simd.maximum(message, own)
                    at += WIDTH
                peaks = simd.maximum(own, peaks)
        simd.store(gains, step, gain)
        here = before


@kernel
def forward(
    ring: Semiring,
    tables: Tables,
    steps: Steps,
    first: int,
    stop: int,
    future: Floats,
    past: Past,
    sums: Sums,
    posterior: Floats,
    gains: Floats,
) -> int:
    """Each state's probability at each step, given `past` and the rows that `backward` wrote.

    With only a sequence's last row, this filters. It returns the first step whose total is too
    small to trust, or -1. Sums that are kept by sequence need all the steps in one call.
    """
    states, lengths = tables.ends.shape
    cells, padded = states * lengths, len(tables.start)
    entries, exits, scale_at = cells, cells + padded, cells + 2 * padded
    stride = future.shape[1] if len(future) > 1 else 0
    floor, first_lane = simd.splat(tables.floor, _LANES), simd.load(tables.first_lane, 0, _LANES)
    is_counting, share, closed = len(sums.jumps) > 0, past.share[0], 0
    least = NEGLIGIBLE if ring.zero == 0 else ring.zero

    for step in range(first, stop):
        here, opens = (step - first + 1) * stride, steps.opens[step]
        if opens:
            share = ring.one
            for at in range(0, past.message.size, WIDTH):
                simd.store(past.message, at, simd.splat(ring.zero, _LANES))
        column = 0
        while column < padded:
            entering = simd.load(tables.start, column, _LANES) if opens else floor
            for state in range(0 if opens else states):
                leave, at = simd.element(past.leaving, state), state * padded + column
                entering = _add_product(ring, simd.load(tables.jumps, at, _LANES), leave, entering)
                if is_counting:
                    entry = simd.load(future, here + entries + column, _LANES)
                    count = simd.load(sums.jumps, at, _LANES)
                    count = _add_product(ring, entry, times(ring, leave, share), count)
                    simd.store(sums.jumps, at, count)
            simd.store(past.leaving, padded + column, entering)
            column += WIDTH

        scale, total = simd.element(future, here + scale_at), tables.floor
        factor = times(ring, scale, share)
        for state in range(states):
            score = times(ring, simd.element(steps.scores, step * states + state), factor)
            leave = times(ring, simd.element(future, here + exits + state), share)
            begin, lead = state * lengths, (state + 1) * WIDTH
            at, leaving, mass = begin + lengths - WIDTH, floor, floor
            loops = simd.load(tables.loops, state * WIDTH, _LANES)
            shorter = simd.load(past.message, lead + at - 1, _LANES)
            shorter = _add_product(ring, loops, simd.load(past.message, lead + at, _LANES), shorter)
            while True:  # From the longest stays down, so that the message can be overwritten.
                if is_counting:
                    old = simd.load(past.message, lead + at, _LANES)
                    count = _add_product(ring, old, leave, simd.load(sums.ended, at, _LANES))
                    simd.store(sums.ended, at, count)
                if at == begin:
                    enter = simd.element(past.leaving, padded + state)
                    shorter = _add_product(ring, first_lane, enter, shorter)
                message = _floored(ring, shorter, score, floor)
                simd.store(past.message, lead + at, message)
                leaving = _add_product(ring, message, simd.load(tables.ends, at, _LANES), leaving)
                mass = _add_product(ring, message, simd.load(future, here + at, _LANES), mass)
                if at == begin:
                    break
                at -= WIDTH
                shorter = simd.load(past.message, lead + at - 1, _LANES)
            simd.store(past.leaving, state, _total(ring, leaving))
            own = _total(ring, mass)
            simd.store(posterior, step * states + state, own)
            total = _add_product(ring, own, ring.one, total)

        if not least < total < math.inf:
            return step
        share, gain = ring.one, 0.0 if scale == ring.one else -to_log(ring, scale)
        if abs(total - ring.one) > _ROUNDING:
            share, gain = inverse(ring, total), gain + to_log(ring, total)
        simd.store(gains, step, gain)
        at = step * states
        while at < (step + 1) * states:
            chance = _share_of(ring, simd.element(posterior, at), total)
            simd.store(posterior, at, simd.zero_below(chance, NEGLIGIBLE))
            at += 1
        if steps.opens[step + 1] and len(sums.censored):
            for at in range(0, cells, WIDTH):
                message = simd.load(past.message, at + (at // lengths + 1) * WIDTH, _LANES)
                count = simd.load(sums.censored, closed + at, _LANES)
                simd.store(sums.censored, closed + at, _add_product(ring, message, share, count))
            closed += cells if len(sums.censored) > 1 else 0
    past.share[0] = share
    return -1


@kernel
def walk(
    tables: Tables,
    steps: Steps,
    first: int,
    stop: int,
    future: Floats,
    draws: Floats,
    places: Offsets,
    weights: Floats,
    paths: Codes,
    origin: int,
) -> None:
    """Extend each path from its place (state, length - 1), by the logs that `backward` wrote.

    Each step is drawn by a uniform number of `draws` or, if there are none, is the best.
    """
    states, lengths = tables.ends.shape
    stride, last = future.shape[1] if len(future) > 1 else 0, tables.longest - 1
    for number in range(len(paths)):
        state, length = places[number, 0], places[number, 1]
        for step in range(first, stop):
            here, opens, chosen = (step - first + 1) * stride, steps.opens[step], 0
            for new in range(states):
                at, weight = here + new * lengths, tables.start[new]
                if not opens and new != state:
                    weight = tables.ends[state, length] + tables.jumps[state, new]
                elif not opens:
                    at += min(length + 1, last)
                    weight = tables.loops[state, last % WIDTH] if length == last else 0.0
                weights[new] = weight + steps.scores[step, new] + simd.element(future, at)
                chosen = new if weights[new] > weights[chosen] else chosen
            if len(draws):
                peak, total = weights[chosen], 0.0
                for new in range(states):
                    total += simd.exp(weights[new] - peak)
                    weights[new] = total
                chosen = 0
                while (
                    chosen < states - 1 and weights[chosen] <= draws[number, step - first] * total
                ):
                    chosen += 1
            length = 0 if opens or chosen != state else min(length + 1, last)
            paths[number, origin + step] = state = chosen
        places[number, 0], places[number, 1] = state, length
