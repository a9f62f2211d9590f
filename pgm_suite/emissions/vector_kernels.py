"""The loops over steps that emissions share. Each handles several states in one vector.

Parameters come from `by_state`, with the state as their last axis. Sums are laid out likewise.
"""

import math
from typing import Any

from pgm_suite.chain import lanes as engine
from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.memory import aligned_empty
from pgm_suite.core.ragged import Codes, Floats

WIDTH = 8
LANES = (0,) * WIDTH
_PAIR = (0, 0)
_CACHED_STEPS = 128  # So many steps' weights stay in the cache while every column reads them.


def zeros(*shape: int) -> Floats:
    """Aligned: a vector that straddles two cache lines is slow to store and load again."""
    array = aligned_empty(shape)
    array.fill(0.0)
    return array


def by_state(array: Floats) -> Floats:
    """(states, ...) as (..., states padded with zeros to whole vectors)."""
    moved = zeros(*array.shape[1:], simd.padded(len(array), WIDTH))
    moved[..., : len(array)] = array.transpose(*range(1, array.ndim), 0)
    return moved


@inlined
def put(out: Floats, at: int, vector: simd.Vector) -> None:
    # Lanes past a row's end land in the next row, which is written later.
    if at + WIDTH <= out.size:
        simd.store(out, at, vector)
    else:
        simd.store_first(out, at, out.size - at, vector)


@inlined
def add_to(sums: Floats, at: int, vector: simd.Vector) -> None:
    simd.store(sums, at, simd.load(sums, at, LANES) + vector)


def lanes_for(n_states: int) -> simd.Lanes:
    """Narrow vectors for few states, so that one step's store does not overlap the next."""
    return (0,) * (2 if n_states <= 2 else 4 if n_states <= 4 else WIDTH)


@inlined
def _add_square(score: simd.Vector, x: float, centre: simd.Vector, curvature: simd.Vector) -> Any:
    gap = x - centre
    return simd.fma(gap * curvature, gap, score)


@kernel
def complete_quadratic_scores(
    lanes: simd.Lanes,
    values: Floats,
    centres: Floats,
    curvatures: Floats,
    peaks: Floats,
    out: Floats,
) -> bool:
    """As `quadratic_scores`, four steps at a time. False if a missing value spoiled the result."""
    (steps, n_states), (n_columns, row) = out.shape, centres.shape
    spoiled = simd.splat(0.0, lanes)
    for first in range(0, steps, 4):
        second, third = min(first + 1, steps - 1), min(first + 2, steps - 1)
        fourth = min(first + 3, steps - 1)
        for state in range(0, n_states, len(lanes)):
            a = b = c = d = simd.load(peaks, state, lanes)
            for column in range(n_columns):
                centre = simd.load(centres, column * row + state, lanes)
                bend = simd.load(curvatures, column * row + state, lanes)
                a = _add_square(a, simd.element(values, first * n_columns + column), centre, bend)
                b = _add_square(b, simd.element(values, second * n_columns + column), centre, bend)
                c = _add_square(c, simd.element(values, third * n_columns + column), centre, bend)
                d = _add_square(d, simd.element(values, fourth * n_columns + column), centre, bend)
            spoiled += (a + b) + (c + d)
            simd.store_first(out, first * n_states + state, n_states - state, a)
            simd.store_first(out, second * n_states + state, n_states - state, b)
            simd.store_first(out, third * n_states + state, n_states - state, c)
            simd.store_first(out, fourth * n_states + state, n_states - state, d)
    return not math.isnan(simd.total(spoiled))


@kernel
def quadratic_scores_in_lanes(
    values: Floats,
    starts: Codes,
    centres: Floats,
    curvatures: Floats,
    constants: Floats,
    work: Floats,
    out: Floats,
) -> None:
    """As `quadratic_scores`, from flat values into out (rows, states, lanes).

    Each row passes through `work`, which spares a transposed copy of all the values.
    """
    (rows, n_states, _), (n_columns, stride) = out.shape, centres.shape
    lanes, width = engine.LANES, engine.WIDTH
    for row in range(rows):
        engine.interleave_row(values, n_columns, starts, row, work, 0)
        for first in range(0, n_states, len(_PAIR)):
            state = min(first, n_states - len(_PAIR))  # The last pair may overlap.
            scores = simd.fill(0.0, _PAIR, lanes)
            for column in range(n_columns):
                at = column * stride + state
                x = simd.repeated(simd.load(work, column * width, lanes), _PAIR)
                gap = x - simd.load_spread(centres, at, _PAIR, lanes)
                slope = gap * simd.load_spread(curvatures, at, _PAIR, lanes)
                term = simd.fma(gap, slope, simd.load_spread(constants, at, _PAIR, lanes))
                scores = simd.where_above(x, -math.inf, scores + term, scores)
            simd.store(out, (row * n_states + state) * width, scores)


@kernel
def quadratic_scores(
    values: Floats, centres: Floats, curvatures: Floats, constants: Floats, out: Floats
) -> None:
    """out[t, k] = the sum over observed columns of constant + curvature (x - centre)^2."""
    (steps, n_states), (n_columns, row) = out.shape, centres.shape
    for step in range(steps):
        for state in range(0, n_states, WIDTH):
            score = simd.splat(0.0, LANES)
            for column in range(n_columns):
                x = simd.element(values, step * n_columns + column)
                if x == x:
                    at = column * row + state
                    gap = x - simd.load(centres, at, LANES)
                    slope = gap * simd.load(curvatures, at, LANES)
                    score += simd.fma(gap, slope, simd.load(constants, at, LANES))
            put(out, step * n_states + state, score)


@inlined
def _log_factorial(x: float, known: Floats) -> float:
    return simd.element(known, int(x)) if x < len(known) else math.lgamma(x + 1)


@kernel
def count_scores(
    values: Floats,
    log_rates: Floats,
    constants: Floats,
    log_factorials: Floats,
    given_total: bool,
    out: Floats,
) -> None:
    """out[t, k] = the sum over observed columns of constant + x log rate - log x!.

    With `given_total`, the log-factorial of the row's total is added.
    """
    (steps, n_states), (n_columns, row) = out.shape, log_rates.shape
    for step in range(steps):
        shared = total = 0.0
        for column in range(n_columns):
            x = simd.element(values, step * n_columns + column)
            if x == x:
                total += x
                shared -= _log_factorial(x, log_factorials)
        if given_total:
            shared += _log_factorial(total, log_factorials)
        for state in range(0, n_states, WIDTH):
            score = simd.splat(shared, LANES)
            for column in range(n_columns):
                x = simd.element(values, step * n_columns + column)
                at = column * row + state
                if x == x:
                    score += simd.load(constants, at, LANES)
                    score = simd.fma(x, simd.load(log_rates, at, LANES), score)
            put(out, step * n_states + state, score)


@kernel
def column_moments(values: Floats, weights: Floats, centres: Floats, sums: Floats) -> None:
    """sums[p, column, k] = the sum over observed steps of weight (x - centre)^p, for p to 2."""
    (steps, n_states), (n_columns, row) = weights.shape, centres.shape
    for at in range(0, sums.size, WIDTH):
        simd.store(sums, at, simd.splat(0.0, LANES))
    for start in range(0, steps, _CACHED_STEPS):
        for state in range(0, n_states, WIDTH):
            for column in range(n_columns):
                at = column * row + state
                centre = simd.load(centres, at, LANES)
                zeroth = first = second = other = simd.splat(0.0, LANES)
                for step in range(start, min(start + _CACHED_STEPS, steps)):
                    x = simd.element(values, step * n_columns + column)
                    if x == x:
                        weight = simd.load_first(
                            weights, step * n_states + state, n_states - state, 0.0, LANES
                        )
                        gap = x - centre
                        pull = weight * gap
                        zeroth += weight
                        first += pull
                        second, other = other, simd.fma(pull, gap, second)  # Two hide the wait.
                add_to(sums, at, zeroth)
                add_to(sums, centres.size + at, first)
                add_to(sums, 2 * centres.size + at, second + other)


@kernel
def add_rows(rows: Codes, weights: Floats, sums: Floats) -> None:
    """sums[rows[t]] += weights[t], where the rows of `sums` are padded."""
    (steps, n_states), row = weights.shape, sums.shape[1]
    for step in range(steps):
        at = simd.element(rows, step) * row
        for state in range(0, n_states, WIDTH):
            weight = simd.load_first(weights, step * n_states + state, n_states - state, 0.0, LANES)
            add_to(sums, at + state, weight)


@kernel
def mix_components(scores: Floats, log_weights: Floats, totals: Floats, out: Floats) -> None:
    """out = log of the sum over components of weight exp(scores), for scores (components, T, K).

    Afterwards scores / totals is each component's share of the sum.
    """
    (n_components, row), size, n_states = log_weights.shape, out.size, out.shape[1]
    state, stride = 0, WIDTH % n_states
    for at in range(0, size, WIDTH):
        left = size - at
        top = simd.splat(-1e308, LANES)
        for part in range(n_components):
            score = simd.load_first(scores, part * size + at, left, 0.0, LANES)
            top = simd.maximum(top, score + simd.load(log_weights, part * row + state, LANES))
        total = simd.splat(0.0, LANES)
        for part in range(n_components):
            score = simd.load_first(scores, part * size + at, left, 0.0, LANES)
            share = simd.exp(score + simd.load(log_weights, part * row + state, LANES) - top)
            simd.store_first(scores, part * size + at, left, share)
            total += share
        simd.store_first(totals, at, left, simd.maximum(total, 1.0))
        simd.store_first(out, at, left, top + simd.log(total))
        state += stride - n_states * (state + stride >= n_states)
