"""The best graph of all, by dynamic programming over sets of variables (Silander and Myllymäki).

A set is a number with one bit for each variable.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.kernels import kernel
from pgm_suite.core.memory import scratch
from pgm_suite.core.parallel import map_ordered, spans
from pgm_suite.core.ragged import Floats, Offsets
from pgm_suite.graph.learning.limits import Arcs, Limits
from pgm_suite.graph.learning.sample import Sample
from pgm_suite.graph.learning.scores import Score, empty_term, term

_SETS_IN_A_JOB = 256


def best_graph(sample: Sample, score: Score, limits: Limits) -> Arcs:
    """`sample` has weights and no gaps."""
    count = len(sample.sizes)
    sets, bits = np.arange(2**count), 1 << np.arange(count)
    values = _set_values(sample, score, limits.most_parents + 1)

    # families[child, parents], and the best of those within each set.
    forbidden, required = (~limits.allowed @ bits)[:, None], (limits.required @ bits)[:, None]
    with np.errstate(invalid="ignore"):
        families = values[sets | bits[:, None]] - values
    families[(sets & forbidden > 0) | (sets & required != required) | np.isnan(families)] = -np.inf
    within = families.copy()
    for bit in bits:
        halves = within.reshape(count, -1, 2, bit)
        np.maximum(halves[:, :, 1], halves[:, :, 0], out=halves[:, :, 1])

    # The best graph on a set is that on the set less its last variable, which takes any parents.
    best, last = np.full(len(sets), -np.inf), np.zeros(len(sets), np.int64)
    best[0], members = 0, np.bitwise_count(sets)
    for size in range(1, count + 1):
        layer = sets[members == size]
        rest = layer ^ bits[:, None]  # Or a larger set, whose best is still -inf.
        totals = best[rest] + np.take_along_axis(within, rest, axis=1)
        best[layer], last[layer] = totals.max(axis=0), totals.argmax(axis=0)

    arcs, rest = np.zeros((count, count), bool), sets[-1]
    while rest:
        child = last[rest]
        rest = rest ^ bits[child]
        # Of equal scores the first wins, so no parent is idle.
        arcs[child] = np.where(sets & ~rest, -np.inf, families[child]).argmax() & bits
    return arcs


def _set_values(sample: Sample, score: Score, most_members: int) -> Floats:
    sizes = np.array(sample.sizes)
    values = np.empty(2 ** len(sizes))

    def fill(job: tuple[int, int]) -> None:
        cells = scratch("cells", (len(sizes) + 1, sample.rows), np.int32)
        counts = np.zeros(int(min(score.most_cells, sizes.prod(dtype=float))))
        _fill(sample.codes, sample.weights, sizes, score, most_members, job, cells, counts, values)

    map_ordered(fill, spans(len(values), _SETS_IN_A_JOB))
    return values


@kernel
def _fill(
    codes: NDArray[Any],
    weights: Floats,
    sizes: Offsets,
    score: Score,
    most_members: int,
    job: tuple[int, int],
    cells: NDArray[np.int32],
    counts: Floats,
    values: Floats,
) -> None:
    """cells[k] has each row's cell among a set's k highest members, which the next set shares."""
    cells[0] = 0
    for number in range(job[0], job[1]):
        size, depth = 1, 0
        for variable in range(len(sizes) - 1, -1, -1):
            if number >> variable & 1 and size <= len(counts):
                size, depth = size * sizes[variable], depth + 1
                is_new = number == job[0] or number & ((1 << variable) - 1) == 0
                if is_new and size <= len(counts) and depth <= most_members:
                    old, new, states = cells[depth - 1], cells[depth], codes[variable]
                    step = np.int32(sizes[variable])
                    for row in range(len(weights)):
                        new[row] = old[row] * step + states[row]
        if size > len(counts) or depth > most_members:
            values[number] = -np.inf
            continue

        own, share = cells[depth], score.prior / size
        empty, value = empty_term(score, share), -score.penalty * size
        for row in range(len(weights)):
            counts[np.uint32(own[row])] += weights[row]
        for at in range(min(size, len(weights))):
            cell = np.uint32(at if size <= len(weights) else own[at])
            if counts[cell]:
                value += term(score, counts[cell], share, empty)
                counts[cell] = 0
        values[number] = value
