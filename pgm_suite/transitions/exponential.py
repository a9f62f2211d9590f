"""P = expm(Q t) for a generator Q at each of many steps, and its derivative.

With m the largest total in a row of rates, B = Q t + m t I has no negative entry, and P is expm(B)
with its rows scaled to sum to 1. B is halved until its series is short, and the result is squared
as often. Nothing is subtracted, so impossible moves get exactly 0 and rare ones keep their digits,
whatever the eigenvalues of Q. Matrices are (K, K, steps), and a vector holds consecutive steps.
"""

import numpy as np

from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.memory import scratch
from pgm_suite.core.ragged import Floats

_LANES = (0,) * 16
# Past the first term that reaches an entry, so many more leave 1e-13 of it where rows sum to 1/16.
_EXTRA_TERMS, _SMALL = 6, 1 / 16
_BASE, _DIRECTION, _POWER, _SLOPE, _SPARE_POWER, _SPARE_SLOPE = range(6)


def exponentials(amounts: Floats, hops: int) -> Floats:
    """From rates times elapsed times, with a zero diagonal. `hops` moves reach any state."""
    return _run(amounts, amounts[:0], hops)


def exponential_gradient(amounts: Floats, weights: Floats, hops: int) -> Floats:
    """Of sum(weights * P) in each entry of Q t, the diagonal included, as if all were free."""
    return _run(amounts, np.ascontiguousarray(weights), hops).swapaxes(0, 1)


def _run(amounts: Floats, weights: Floats, hops: int) -> Floats:
    out = scratch("exponentials", amounts.shape)
    work = scratch("exponential work", (6, len(amounts) ** 2 * len(_LANES)))
    _exponentiate(amounts, weights, hops + _EXTRA_TERMS, work, out)
    return out


@kernel
def _exponentiate(amounts: Floats, weights: Floats, terms: int, work: Floats, out: Floats) -> None:
    """Given weights, it writes P's derivative along their transpose, and otherwise P."""
    states, steps, width = len(amounts), amounts.shape[2], len(_LANES)
    size, has_slope = states * states * width, len(weights) > 0
    for first in range(0, steps, width):
        count, fastest = steps - first, simd.splat(0.0, _LANES)
        for i in range(states):
            total = simd.splat(0.0, _LANES)
            for j in range(states):
                entry = i * states + j
                amount = simd.load_first(amounts, entry * steps + first, count, 0.0, _LANES)
                simd.store(work, entry * width, amount)
                total += amount
            simd.store(work, i * (states + 1) * width, 0.0 - total)
            fastest = simd.maximum(total, fastest)
        halvings, scale, largest = 0, 1.0, simd.largest(fastest)
        while largest * scale > _SMALL:
            halvings, scale = halvings + 1, scale / 2
        for i in range(states):
            for j in range(states):
                at, one = (i * states + j) * width, 1.0 * (i == j)
                simd.store(work, at, (simd.load(work, at, _LANES) + fastest * one) * scale)
                simd.store(work, _POWER * size + at, simd.splat(one, _LANES))
                if has_slope:
                    mirror = (j * states + i) * steps + first
                    weight = simd.load_first(weights, mirror, count, 0.0, _LANES)
                    simd.store(work, _DIRECTION * size + at, weight * scale)
                    simd.store(work, _SLOPE * size + at, simd.splat(0.0, _LANES))

        # Horner's rule, X = I + B X / term, then X = X X. The slope follows by the product rule.
        power, slope = _POWER * size, _SLOPE * size
        spare_power, spare_slope = _SPARE_POWER * size, _SPARE_SLOPE * size
        for term in range(terms, -halvings, -1):
            left, change = (_BASE * size, _DIRECTION * size) if term > 0 else (power, slope)
            factor = 1 / max(term, 1)
            if has_slope:
                _multiply_slopes(work, states, left, change, power, slope, factor, spare_slope)
            _multiply(work, states, left, power, factor, 1.0 * (term > 0), spare_power)
            power, slope, spare_power, spare_slope = spare_power, spare_slope, power, slope
            if term % 8 == 1 and term <= 1:  # Each squaring doubles the error in a row's sum.
                _normalise(work, states, power, slope if has_slope else -1)
        _normalise(work, states, power, slope if has_slope else -1)
        for entry in range(states * states):
            result = simd.load(work, (slope if has_slope else power) + entry * width, _LANES)
            simd.store_first(out, entry * steps + first, count, result)


@inlined
def _multiply(
    work: Floats, states: int, left: int, right: int, factor: float, diagonal: float, out: int
) -> None:
    width = len(_LANES)
    for i in range(states):
        for j in range(states):
            total = simd.splat(0.0, _LANES)
            for k in range(states):
                a = simd.load(work, left + (i * states + k) * width, _LANES)
                b = simd.load(work, right + (k * states + j) * width, _LANES)
                total = simd.fma(a, b, total)
            total = simd.fma(total, factor, diagonal if i == j else 0.0)
            simd.store(work, out + (i * states + j) * width, total)


@inlined
def _multiply_slopes(
    work: Floats,
    states: int,
    left: int,
    left_slope: int,
    right: int,
    right_slope: int,
    factor: float,
    out: int,
) -> None:
    width = len(_LANES)
    for i in range(states):
        for j in range(states):
            first = second = simd.splat(0.0, _LANES)
            for k in range(states):
                row, column = (i * states + k) * width, (k * states + j) * width
                a, b = simd.load(work, left + row, _LANES), simd.load(work, right + column, _LANES)
                first = simd.fma(simd.load(work, left_slope + row, _LANES), b, first)
                second = simd.fma(a, simd.load(work, right_slope + column, _LANES), second)
            simd.store(work, out + (i * states + j) * width, (first + second) * factor)


@inlined
def _normalise(work: Floats, states: int, power: int, slope: int) -> None:
    width = len(_LANES)
    for row in range(0, states * states * width, states * width):
        total = simd.splat(0.0, _LANES)
        for at in range(row, row + states * width, width):
            total += simd.load(work, power + at, _LANES)
        inverse = 1.0 / total
        for at in range(row, row + states * width, width):
            simd.store(work, power + at, simd.load(work, power + at, _LANES) * inverse)
            if slope >= 0:
                simd.store(work, slope + at, simd.load(work, slope + at, _LANES) * inverse)
