"""Two ways to speed up first-order sweeps, where bookkeeping and waiting outweigh arithmetic.

If a message is one vector, the sweep sprints: a bare loop that runs until rescaling is due. If it
is wider, four sequences advance as a bundle and share each load from the table.
"""

from typing import Any, NamedTuple

from pgm_suite import simd
from pgm_suite.chain.layout import Layout
from pgm_suite.chain.scores import Rows
from pgm_suite.chain.semirings import (
    Log,
    Ring,
    accumulate,
    dot,
    plus,
    specialised,
    times,
    times_plus,
)
from pgm_suite.kernels import inlined
from pgm_suite.ragged import Floats
from pgm_suite.simd import Vector

BUNDLE = 4
_WIDEST_IN_REGISTER = 8


class Place(NamedTuple):
    """Where a sequence's last message is, where its next goes, and that step's number."""

    old: int
    new: int
    step: int


@inlined
def sprint(
    ring: Ring,
    table: Floats,
    states: int,
    rows: Rows,
    route: Any,
    message: Vector,
    step: int,
    most: int,
    kept: Floats,
    scales: Floats,
    spare: Floats,
) -> tuple[Vector, int, float]:
    """Take up to `most` ordinary steps. Gives the message, the steps taken and their shifts."""
    width, first = len(ring.lanes), simd.element(route.offsets, 0)
    taken, shift = 0, 0.0
    while taken < most:
        reached = _multiply(ring, table, states, message, spare)
        row = simd.element(rows.of_step, first + step)
        scores = simd.load(rows.values, row * width, ring.lanes)
        value = times_plus(ring, reached, scores, route.leak)
        if not simd.any_above(value, ring.rescale_below):
            break
        if route.backward:
            simd.store(kept, (step + 1) * width, reached)
        elif route.keep:
            simd.store(kept, (step + 1) * width, value)
            simd.store(scales, step, ring.one)
        shift += simd.element(rows.shifts, row)
        message, taken, step = value, taken + 1, step + (-1 if route.backward else 1)
    return message, taken, shift


def _in_register(ring: Ring, table: Floats, states: int, message: Vector, spare: Floats) -> Vector:
    lanes, width = ring.lanes, len(ring.lanes)
    even = times(ring, simd.lane(message, 0), simd.load(table, width, lanes))
    # A padding lane holds zero, so whichever row it meets adds nothing.
    odd = times(ring, simd.lane(message, 1), simd.load(table, min(2, states) * width, lanes))
    for state in range(2, width, 2):
        row = simd.load(table, min(state + 1, states) * width, lanes)
        even = accumulate(ring, even, simd.lane(message, state), row)
        row = simd.load(table, min(state + 2, states) * width, lanes)
        odd = accumulate(ring, odd, simd.lane(message, state + 1), row)
    return plus(ring, even, odd)


def _in_memory(ring: Ring, table: Floats, states: int, message: Vector, spare: Floats) -> Vector:
    simd.store(spare, 0, message)
    return dot(ring, spare, 0, 1, table, len(ring.lanes), len(ring.lanes), states)


_multiply = specialised(
    lambda ring, width: _in_memory if ring is Log or width > _WIDEST_IN_REGISTER else _in_register
)


def _bundle_body(kind: type[Ring], width: int) -> Any:
    if kind is Log or width < 24:
        return lambda *_: False
    lanes = (0,) * (width if simd.HAS_AVX512 else 8)  # Four totals must fit in registers.

    def multiply(
        ring: Ring,
        layout: Layout,
        table: Floats,
        messages: Floats,
        one: Place,
        two: Place,
        three: Place,
        four: Place,
    ) -> bool:
        for column in range(0, layout.width, len(lanes)):
            at = layout.width + (column - column % width) * layout.states + column % width
            first = second = third = fourth = simd.splat(ring.zero, lanes)
            for state in range(layout.states):
                row = simd.load(table, at + state * width, lanes)
                first = accumulate(ring, first, simd.element(messages, one.old + state), row)
                second = accumulate(ring, second, simd.element(messages, two.old + state), row)
                third = accumulate(ring, third, simd.element(messages, three.old + state), row)
                fourth = accumulate(ring, fourth, simd.element(messages, four.old + state), row)
            simd.store(messages, one.new + column, first)
            simd.store(messages, two.new + column, second)
            simd.store(messages, three.new + column, third)
            simd.store(messages, four.new + column, fourth)
        return True

    return multiply


multiply_bundle = specialised(_bundle_body)
"""Put the product of four last messages and the table where each next message goes, if this ring
and width gain from it. Returns whether it did."""
