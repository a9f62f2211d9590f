"""From forward and backward messages to state probabilities and expected transition counts."""

from pgm_suite.chain.edges import BLOCK, LONE, Edges, edges_into
from pgm_suite.chain.lanes import largest_by_lane, steps_in
from pgm_suite.chain.semirings import (
    LANES,
    WIDTH,
    Semiring,
    by_ring,
    from_probability,
    times,
    to_probability,
)
from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.memory import scratch
from pgm_suite.core.ragged import Codes, Floats
from pgm_suite.core.simd import Lanes, Vector

_LEAST_OVERLAP = 1e-110  # Below this, entries that were flushed to 0 could have mattered.
_CACHED_ROWS = 32  # A block's part of so many rows takes half of a small level-1 cache.
_COLUMN_LANES = (0,) * 16


def state_probabilities(
    ring: Semiring,
    edges: Edges,
    steps: Codes,
    origin: int,
    alphas: Floats,
    betas: Floats,
    out: Floats,
    tiles: Floats | None = None,
) -> bool:
    """out[step - origin][state] is proportional to the sum over groups of alpha * beta.

    `betas` may be a single message, for every row. Given the forward sweep's `tiles`, they become
    the arrivals that `add_transition_counts` takes. Returns whether the messages always
    overlapped enough for their product to be precise.
    """
    work = scratch("chain shares", (simd.padded(edges.states, len(BLOCK)) * WIDTH,))
    work[-len(BLOCK) * WIDTH :] = 0.0
    tiles = alphas[:0] if tiles is None else tiles
    return _normalise(ring, edges.groups, steps, origin, alphas, betas, tiles, work, out)


@kernel
def _normalise(
    ring: Semiring,
    groups: int,
    steps: Codes,
    origin: int,
    alphas: Floats,
    betas: Floats,
    tiles: Floats,
    work: Floats,
    out: Floats,
) -> bool:
    (rows, lanes), states, size = steps.shape, out.shape[1], alphas.shape[1]
    group_size, precise = states * lanes, True
    for row in range(rows):
        alpha_at, beta_at = row * size, row * size if len(betas) > 1 else 0
        current = steps_in(steps, row)
        if not simd.any_above(current, -1.0):
            for at in range(0, size if len(tiles) else 0, WIDTH):
                simd.store(betas, beta_at + at, simd.splat(ring.zero, LANES))
            continue

        lift = simd.splat(ring.one, LANES)
        if ring.zero < 0:  # Logarithms must be near 0 before they become probabilities.
            peaks = simd.splat(ring.zero, LANES)
            for at in range(0, groups * group_size, WIDTH):
                alpha = simd.load(alphas, alpha_at + at, LANES)
                peaks = simd.maximum(alpha + simd.load(betas, beta_at + at, LANES), peaks)
            peaks = largest_by_lane(peaks, lanes)
            lift = simd.where_above(peaks, ring.zero, 0.0 - peaks, 0.0)

        totals = simd.splat(0.0, LANES)
        for at in range(0, group_size, WIDTH):
            weights, place = simd.splat(0.0, LANES), at
            while place < groups * group_size:
                alpha = simd.load(alphas, alpha_at + place, LANES)
                if lanes == 1:
                    alpha = simd.load_first(alphas, alpha_at + place, states - at, ring.zero, LANES)
                beta = simd.load(betas, beta_at + place, LANES)
                weights += to_probability(ring, times(ring, times(ring, alpha, beta), lift))
                place += group_size
            simd.store(work, at, weights)
            totals += weights
        totals = totals if lanes > 1 else simd.splat(simd.total(totals), LANES)
        totals = simd.where_above(current, -1.0, totals, 1.0)
        precise &= not simd.any_above(simd.where_above(totals, _LEAST_OVERLAP, 0.0, 1.0), 0.0)
        shares = 1.0 / totals
        _write_by_step(steps, row, origin, work, shares, out)

        if len(tiles):
            tile = row * tiles.shape[1]
            scale = simd.load(tiles, tile + tiles.shape[1] - WIDTH, LANES)
            scale = times(ring, scale, times(ring, lift, from_probability(ring, shares)))
            for first in range(beta_at, beta_at + groups * group_size, group_size):
                for at in range(0, group_size, WIDTH):
                    scores = times(ring, simd.load(tiles, tile + at, LANES), scale)
                    arrivals = times(ring, scores, simd.load(betas, first + at, LANES))
                    simd.store_first(betas, first + at, group_size - at, arrivals)
    return precise


@inlined
def _write_by_step(
    steps: Codes, row: int, origin: int, work: Floats, shares: Vector, out: Floats
) -> None:
    """Write each lane's weights, times its share, in its step's row of `out`."""
    states = out.shape[1]
    if steps.shape[1] == 1:
        first = (simd.element(steps, row) - origin) * states
        for at in range(0, states, WIDTH):
            simd.store_first(out, first + at, states - at, simd.load(work, at, LANES) * shares)
        return
    for at in range(0, states * WIDTH, len(BLOCK) * WIDTH):
        block = simd.load_matrix(work, at, BLOCK, LANES) * simd.repeated(shares, BLOCK)
        simd.store(work, at, simd.transposed(block, BLOCK))
    whole = (states - 1) // len(BLOCK) * len(BLOCK)
    for lane in range(WIDTH if whole else 0):
        step, state = simd.element(steps, row * WIDTH + lane), 0
        while step >= 0 and state < whole:
            part = simd.load(work, state * WIDTH + lane * len(BLOCK), BLOCK)
            simd.store(out, (step - origin) * states + state, part)
            state += len(BLOCK)
    for lane in range(WIDTH):
        step = simd.element(steps, row * WIDTH + lane)
        part = simd.load(work, whole * WIDTH + lane * len(BLOCK), BLOCK)
        count = states - whole if step >= 0 else 0
        simd.store_first(out, max(step - origin, 0) * states + whole, count, part)


@kernel
def add_transition_counts(
    ring: Semiring, edges: Edges, alphas: Floats, arrivals: Floats, counts: Floats
) -> None:
    """counts[context, next] += table * the sum over rows of the last alpha * this row's arrivals.

    Arrivals are scores * beta, scaled so that each step's counts sum to 1.
    """
    rows, states = len(alphas), edges.states
    for first in range(1, rows - 1, _CACHED_ROWS):
        last = min(first + _CACHED_ROWS, rows - 1)
        for group in range(edges.groups):
            for state in range(0, states, len(BLOCK) if edges.lanes > 1 else WIDTH):
                new = group * states + state
                if edges.lanes > 1:
                    _add_uses(ring, edges, alphas, arrivals, first, last, new, counts, BLOCK, LANES)
                else:
                    _add_uses(ring, edges, alphas, arrivals, first, last, new, counts, LANES, LONE)


# In logs, only the whole product is sure to be a probability. Otherwise the weight can wait.
_tally = by_ring(
    lambda ring, so_far, a, b, weight: simd.fma(a, b, so_far),
    lambda ring, so_far, a, b, weight: so_far + simd.exp(a + b + weight),
)


@inlined
def _add_uses(
    ring: Semiring,
    edges: Edges,
    alphas: Floats,
    arrivals: Floats,
    first: int,
    last: int,
    new: int,
    counts: Floats,
    block: Lanes,
    lanes: Lanes,
) -> None:
    """Add the expected uses, over some rows, of the edges into the contexts from `new` on."""
    size, state = alphas.shape[1], new % edges.states
    low, high, column = edges_into(edges, new)
    for edge in range(low, high):
        source, weight_at = simd.element(edges.sources, edge), edge * edges.block + column
        weight = simd.load_spread(edges.weights, weight_at, block, lanes)
        sums = simd.full_like(weight, 0.0)
        for row in range(first, last):
            alpha = simd.load(alphas, (row - 1) * size + source * len(lanes), lanes)
            arrival = simd.load_matrix(arrivals, row * size + new * len(lanes), block, lanes)
            sums = _tally(ring, sums, simd.repeated(alpha, block), arrival, weight)
        uses = simd.row_totals(sums, block)
        if ring.zero == 0:
            uses *= simd.load(edges.weights, weight_at, block)
        at = (source + 1 if source + 1 < len(counts) else 0) * edges.states + state
        uses += simd.load_first(counts, at, edges.states - state, 0.0, block)
        simd.store_first(counts, at, edges.states - state, uses)


@kernel
def edge_probabilities(
    ring: Semiring,
    tables: Floats,
    steps: Codes,
    origin: int,
    alphas: Floats,
    arrivals: Floats,
    out: Floats,
) -> None:
    """The terms of `add_transition_counts` by step, from one first-order table or each step's."""
    (rows, lanes), (_, contexts, states), size = steps.shape, out.shape, alphas.shape[1]
    for row in range(rows):
        for lane in range(lanes):
            step = steps[row, lane]
            for context in range(contexts if step >= 0 else 0):
                source = context - 1 if context else states
                alpha = simd.element(alphas, (row - 1) * size + source * lanes + lane)
                weights = (min(step, len(tables) - 1) * contexts + context) * states
                first = ((step - origin) * contexts + context) * states
                for state in range(states):
                    arrival = simd.element(arrivals, row * size + state * lanes + lane)
                    weight = times(ring, arrival, simd.element(tables, weights + state))
                    simd.store(out, first + state, to_probability(ring, times(ring, alpha, weight)))


@kernel
def project(probabilities: Floats, onto: Floats, out: Floats) -> None:
    """out = probabilities @ onto. A BLAS call would set its own threads against ours."""
    states, columns = onto.shape
    for step in range(len(out)):
        for column in range(0, columns, len(_COLUMN_LANES)):
            sums, count = simd.splat(0.0, _COLUMN_LANES), columns - column
            for state in range(states):
                row = simd.load_first(onto, state * columns + column, count, 0.0, _COLUMN_LANES)
                sums = simd.fma(simd.element(probabilities, step * states + state), row, sums)
            simd.store_first(out, step * columns + column, count, sums)
