"""Walking back through forward messages. Ties go to the lowest state.

Finding each predecessor on the way back costs K a step, so the forward sweep, which costs K
times more for every context, takes maxima only and stores no pointers.
"""

import math

import numpy as np

from pgm_suite.chain.edges import BLOCK, Edges, edges_into, load_step
from pgm_suite.chain.lanes import ENDING, LANE, ROW, STARTING
from pgm_suite.chain.semirings import LANES, WIDTH
from pgm_suite.chain.trellis import Trellis
from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.ragged import Codes, Floats, Offsets

_FEW_STATES = 3  # Up to here, picking a weight from a register beats fetching its column.
_NO_COLUMNS = np.empty((0, 0))


def trace_best(trellis: Trellis, last: int | None, out: Codes) -> int:
    """Write each step's context on the best paths, and give the context before the first.

    `last` is the context in which the span must end, if its sequence goes on.
    """
    columns = (
        trellis.chain.columns if trellis.chain.order == 1 and not trellis.moves else _NO_COLUMNS
    )
    leaving = trellis.sweep.leaving
    return _trace(
        trellis.edges, columns, *trellis.schedule, trellis.joints, trellis.lead, trellis.alphas,
        leaving, -1 if last is None else last,
        np.empty((2, len(leaving)), np.int64), np.zeros(WIDTH, np.int32), out,
    )  # fmt: skip


@kernel
def _trace(
    edges: Edges,
    columns: Floats,
    steps: Codes,
    changes: Offsets,
    joints: Offsets,
    origin: int,
    alphas: Floats,
    leaving: Floats,
    last: int,
    ends: Offsets,
    current: Codes,
    contexts: Codes,
) -> int:
    """`ends` gets the context before each run, and the place in `steps` of its last step."""
    (rows, lanes), size = steps.shape, edges.size
    before, place, change = 0, 1, len(changes) - 1
    for row in range(rows - 1, -1, -1):
        # A lane that idles in this row has just reached the context before its run.
        first = change
        while change >= 0 and simd.element(changes, change * changes.shape[1] + ROW) == row:
            if changes[change, STARTING] >= 0:
                ends[before, changes[change, STARTING]] = current[changes[change, LANE]]
            change -= 1
        for lane in range(lanes):
            step = simd.element(steps, row * lanes + lane)
            if step >= 0:
                context = simd.element(current, lane)
                simd.store(contexts, step - origin, context)
                if not len(columns):
                    load_step(edges, step)
                    source = best_source(edges, alphas, (row - 1) * size + lane, context)
                    simd.store(current, lane, np.int32(source))
        if len(columns) and row:
            _step_back(columns, alphas, (row - 1) * size, lanes, current)
        for done in range(first, change, -1):
            lane, run = changes[done, LANE], changes[done, ENDING]
            if run >= 0:
                ends[place, run] = (row - 1) * lanes + lane
                is_given = last >= 0 and run == len(leaving) - 1
                current[lane] = last if is_given else _best_context(leaving, run)

    # A piece did not know where the next would start. It walks back from there to meet its path.
    for number in range(len(joints) - 1, -1, -1):
        piece = joints[number] - 1
        context, (row, lane) = ends[before, piece + 1], divmod(ends[place, piece], lanes)
        while steps[row, lane] >= 0 and contexts[steps[row, lane] - origin] != context:
            contexts[steps[row, lane] - origin] = context
            row -= 1
            context = best_source(edges, alphas, row * size + lane, context)
        if steps[row, lane] < 0:
            ends[before, piece] = context
    return int(ends[before, 0]) if len(leaving) else 0


@inlined
def _best_context(leaving: Floats, run: int) -> int:
    best, choice = -math.inf, 0.0
    for context in range(leaving.shape[1] - 1):
        score = simd.element(leaving, run * leaving.shape[1] + context)
        choice, best = simd.where_above(score, best, context, choice), simd.maximum(score, best)
    return int(choice)


@inlined
def _step_back(columns: Floats, alphas: Floats, old: int, lanes: int, current: Codes) -> None:
    """`best_source` for every lane of a first-order chain, in vectors."""
    states, width = columns.shape
    if lanes == 1:
        column, peak, choice = simd.element(current, 0) * width, -math.inf, 0
        for first in range(0, states, WIDTH):
            weights = simd.load(columns, column + first, LANES)
            scores = simd.load(alphas, old + first, LANES) + weights
            score = simd.largest(scores)
            if score > peak:
                peak, choice = score, first + simd.first_equal(scores, score)
        simd.store(current, 0, np.int32(choice))
    elif states <= _FEW_STATES:
        _step_few_back(columns, alphas, old, current)
    else:
        _step_lanes_back(columns, alphas, old, current)


@inlined
def _step_few_back(columns: Floats, alphas: Floats, old: int, current: Codes) -> None:
    (states, width), wanted = columns.shape, simd.load_integers(current, 0, LANES)
    best, choices = simd.splat(-math.inf, LANES), simd.splat(0.0, LANES)
    for source in range(states):
        weights = simd.splat(simd.element(columns, source), LANES)
        for state in range(1, _FEW_STATES):
            weight = simd.element(columns, min(state, states - 1) * width + source)
            weights = simd.where_above(wanted, state - 1, weight, weights)
        scores = simd.load(alphas, old + source * WIDTH, LANES) + weights
        choices = simd.where_above(scores, best, source, choices)
        best = simd.maximum(scores, best)
    simd.store_integers(current, 0, choices)


@inlined
def _step_lanes_back(columns: Floats, alphas: Floats, old: int, current: Codes) -> None:
    states, width = columns.shape
    best, choices = simd.splat(-math.inf, LANES), simd.splat(0.0, LANES)
    for first in range(0, states, len(BLOCK)):
        weights = simd.load_columns(columns, current, width, first, BLOCK, LANES)
        for row in range(len(BLOCK)):
            source = min(first + row, states)
            alpha = simd.load(alphas, old + source * WIDTH, LANES)
            scores = alpha + simd.row_of(weights, row, LANES)
            choices = simd.where_above(scores, best, source, choices)
            best = simd.maximum(scores, best)
    simd.store_integers(current, 0, choices)


@inlined
def best_source(edges: Edges, alphas: Floats, old: int, context: int) -> int:
    """The context in the lane's message at `old` from which the best path reaches this one."""
    first, last, column = edges_into(edges, context)
    best, choice = -math.inf, 0.0
    for edge in range(first, last):
        source = simd.element(edges.sources, edge)
        score = simd.element(alphas, old + source * edges.lanes)
        score += simd.element(edges.weights, edge * edges.block + column)
        choice, best = simd.where_above(score, best, source, choice), simd.maximum(score, best)
    return int(choice)
