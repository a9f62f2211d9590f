"""The forward and backward recurrences, each written once for every ring and order.

A message is rescaled only when its peak has sunk far, which keeps division out of the chain of
dependent operations. It is always rescaled at the end of a sweep.
"""

import math

from pgm_suite import simd
from pgm_suite.chain.layout import Layout
from pgm_suite.chain.scores import Rows, Transitions
from pgm_suite.chain.semirings import (
    Ring,
    clear,
    dot,
    flushed,
    inverse,
    mass,
    times,
    times_plus_leak,
    to_log,
)
from pgm_suite.kernels import inlined, kernel
from pgm_suite.ragged import Floats, Offsets

# The columns of the forward sweep's `totals`, which has a row per sequence.
LOG_SCALE, LOG_MASS, SHIFT, LOST_AT = range(4)


@kernel
def forward(
    ring: Ring,
    layout: Layout,
    transitions: Transitions,
    rows: Rows,
    offsets: Offsets,
    ages: Offsets,
    leak: float,
    messages: Floats,
    scales: Floats,
    totals: Floats,
) -> None:
    """alpha[t][group, next] = rows[t][next] * sum over old of alpha[t-1][old, group] * table.

    Each sequence has had `ages` steps before, and starts from messages[0]. The n-th step's message
    goes to row n + 1, and the factor that rescaled it to scales[n]; given only three rows, the
    last two take turns. `leak` times the last peak is added to every entry.
    """
    lanes, table = ring.lanes, transitions.forward
    order, width, size = layout.order, layout.width, layout.size
    turns = 1 if len(messages) == 3 else -1
    first = offsets[0]
    for sequence in range(len(ages)):
        start, stop = offsets[sequence], offsets[sequence + 1]
        age = ages[sequence]
        shift = transitions.shift * (stop - start)
        if age == 0 and stop > start:
            shift += transitions.start_shift - transitions.shift
        log_scale, lost_at, peak, old, new = 0.0, -1, ring.one, 0, 0
        fan, groups, first_row = _step_shape(layout, age)
        for step in range(start, stop):
            turn = (step - first) & turns
            new = (turn + 1) * size
            row = simd.element(rows.of_step, step)
            shift += simd.element(rows.shifts, row)
            peaks = simd.splat(ring.zero, lanes)
            at, table_at = new, first_row * width
            for group in range(groups):
                source = old + simd.element(layout.sources, group)
                column = 0
                while column < width:
                    reached = dot(
                        ring, messages, source, layout.stride, table, table_at, len(lanes), fan
                    )
                    scores = simd.load(rows.values, row * width + column, lanes)
                    value = times_plus_leak(ring, reached, scores, leak * peak)
                    simd.store(messages, at, value)
                    peaks = simd.maximum(value, peaks)
                    column += len(lanes)
                    at += len(lanes)
                    table_at += fan * len(lanes)
            if age < order:
                clear(ring, messages, at, new + size)
                age += 1
                fan, groups, first_row = _step_shape(layout, age)

            peak, scale = simd.largest(peaks), ring.one
            if not peak > ring.rescale_below or step == stop - 1:
                if peak > ring.lost_below:
                    log_scale += to_log(ring, peak)
                    scale, peak = inverse(ring, peak), ring.one
                    _rescale(ring, messages, new, size, scale)
                elif lost_at < 0:
                    lost_at = step - first
            scales[turn] = scale
            old = new

        last_mass = 0.0
        for at in range(new, new + size if stop > start else new, len(lanes)):
            last_mass += mass(ring, simd.load(messages, at, lanes))
        totals[sequence, LOG_SCALE] = log_scale if lost_at < 0 else -math.inf
        totals[sequence, LOG_MASS] = math.log(last_mass) if last_mass > 1.0 else 0.0
        totals[sequence, SHIFT] = shift
        totals[sequence, LOST_AT] = lost_at


@kernel
def backward(
    ring: Ring,
    layout: Layout,
    transitions: Transitions,
    rows: Rows,
    offsets: Offsets,
    ages: Offsets,
    leaving: Floats,
    messages: Floats,
    spare: Floats,
) -> bool:
    """beta[t-1][old, group] = sum over next of table * rows[t][next] * beta[t][group, next].

    Each sequence ends with the message `leaving`. The n-th step's message goes to row n + 1, and
    row 0 gets the one before a sequence that has had earlier steps. `spare` holds two groups.
    Returns whether every message kept its precision.
    """
    lanes, table = ring.lanes, transitions.backward
    states, order, width, size = layout.states, layout.order, layout.width, layout.size
    first = offsets[0]
    precise = True
    for sequence in range(len(ages)):
        start, stop = offsets[sequence], offsets[sequence + 1]
        if stop == start:
            continue
        for at in range(0, size, len(lanes)):
            simd.store(messages, (stop - first) * size + at, simd.load(leaving, at, lanes))
        earliest = start if sequence == 0 and ages[0] > 0 else start + 1
        for step in range(stop - 1, earliest - 1, -1):
            old = (step - first) * size
            row_at = simd.element(rows.of_step, step) * width
            peaks = simd.splat(ring.zero, lanes)
            if order == 1:
                _weigh(ring, rows.values, row_at, messages, old + size, width, spare)
                column, table_at = 0, width
                while column < width:
                    value = dot(ring, spare, 0, 1, table, table_at, len(lanes), states)
                    simd.store(messages, old + column, value)
                    peaks = simd.maximum(value, peaks)
                    column += len(lanes)
                    table_at += states * len(lanes)
            else:
                fan, groups, first_row = _step_shape(layout, ages[sequence] + step - start)
                # Sliding along an opening row leaves its sum in lane 0.
                gap = 1 if fan == 1 else len(lanes)
                clear(ring, messages, old, old + size)
                for group in range(groups):
                    _weigh(
                        ring,
                        rows.values,
                        row_at,
                        messages,
                        old + size + group * width,
                        width,
                        spare,
                    )
                    table_at = (first_row + group * fan) * width
                    for column in range(0, fan, len(lanes)):
                        at = table_at + column * states
                        value = dot(ring, spare, 0, 1, table, at, gap, states)
                        simd.store(spare, width + column, value)
                    target = old + layout.sources[group]
                    for forgotten in range(fan):
                        weight = simd.element(spare, width + forgotten)
                        simd.store(messages, target + forgotten * layout.stride, weight)
                for at in range(old, old + size, len(lanes)):
                    peaks = simd.maximum(simd.load(messages, at, lanes), peaks)

            peak = simd.largest(peaks)
            if not peak > ring.rescale_below or step == earliest:
                if peak > ring.lost_below:
                    _rescale(ring, messages, old, size, inverse(ring, peak))
                else:
                    precise = False
    return precise


@inlined
def _step_shape(layout: Layout, age: int) -> tuple[int, int, int]:
    """The sources of each group, the groups, and the first table row, for a step of some age."""
    level = min(age, layout.order)
    fan = layout.states if level == layout.order else 1
    return fan, layout.groups[level], layout.first_rows[level]


@inlined
def _weigh(
    ring: Ring, values: Floats, row_at: int, messages: Floats, at: int, width: int, out: Floats
) -> None:
    column = 0
    while column < width:
        scores = simd.load(values, row_at + column, ring.lanes)
        simd.store(out, column, times(ring, scores, simd.load(messages, at + column, ring.lanes)))
        column += len(ring.lanes)


@inlined
def _rescale(ring: Ring, messages: Floats, start: int, size: int, scale: float) -> None:
    for at in range(start, start + size, len(ring.lanes)):
        value = times(ring, simd.load(messages, at, ring.lanes), scale)
        simd.store(messages, at, flushed(ring, value))
