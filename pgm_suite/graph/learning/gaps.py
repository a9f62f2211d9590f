"""Finding a graph on rows with gaps, by structural EM (Friedman) with sampled expectations.

The gaps of several copies of the rows are drawn from the network so far, and the search runs on
those. Drawn values follow only the arcs that are there, so they suggest no others. Each is drawn
given its neighbours, which needs no junction tree, however dense the graphs along the way are.

Drawn values understate an arc that is absent, and overstate one that is present. So the first
rounds boost the counts, to let weak arcs in, and the last step discounts them, to drop false ones.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.kernels import kernel
from pgm_suite.core.parallel import map_ordered, spans
from pgm_suite.core.progress import Advance
from pgm_suite.core.ragged import Floats, Offsets
from pgm_suite.graph import packed
from pgm_suite.graph.ancestral import spawn
from pgm_suite.graph.factor import Factor
from pgm_suite.graph.learning.annealing import draw_index
from pgm_suite.graph.learning.limits import Arcs, Limits, scopes_of
from pgm_suite.graph.learning.sample import Sample
from pgm_suite.graph.learning.scores import Score
from pgm_suite.graph.learning.search import search

_BOOSTS = (1, 1, 2 / 3, 1 / 3, 0, 0)  # The power of the boost in each round.
_ROWS_WANTED, _MOST_COPIES = 20_000, 16  # Copies average out the luck of the draws.
_MOST_ROWS_FROM_WEIGHTS = 2**20
_SWEEPS = 6
_ROWS_IN_A_JOB = 2**13


def search_with_gaps(
    sample: Sample, score: Score, limits: Limits, rng: np.random.Generator, advance: Advance
) -> Arcs:
    filled, row_weight = _copies(sample)
    score = score._replace(row_weight=row_weight)
    gaps = [np.flatnonzero(states < 0) for states in filled.codes]
    arcs = np.zeros_like(limits.required)
    _redraw(filled, gaps, arcs, rng)
    # At the most, this makes BIC as lenient as AIC. More would let mere noise add parents.
    seen = 1 - sum(map(len, gaps)) / filled.codes.size
    boost = min(max(seen, 0.5) ** -6, max(math.log(sample.total) / 2, 1))
    for power in _BOOSTS:
        lenient = score._replace(row_weight=row_weight * boost**power)
        arcs = search(filled, lenient, limits, rng, advance)
        for _ in range(_SWEEPS):
            _redraw(filled, gaps, arcs, rng)
    for child in range(len(arcs)):
        _drop_unsupported(sample, filled, score, limits, arcs, child)
    return arcs


def _drop_unsupported(
    sample: Sample, filled: Sample, score: Score, limits: Limits, arcs: Arcs, child: int
) -> None:
    """Keep the parents that gain even if the rows count only as often as both ends were seen."""

    def gain(parent: int) -> float:
        both = (sample.codes[[parent, child]] >= 0).all(axis=0)
        share = np.average(both, weights=sample.weights if len(sample.weights) else None)
        strict = score._replace(row_weight=score.row_weight * float(share))
        family = Factor(scope, filled.counts([scope])[0])
        return strict.family(family.table) - strict.family(family.without(parent).table)

    while free := (arcs[child] & ~limits.required[child]).nonzero()[0].tolist():
        scope = (*arcs[child].nonzero()[0].tolist(), child)
        least, weakest = min((gain(parent), parent) for parent in free)
        if least > 0:
            return
        arcs[child, weakest] = False


def _copies(sample: Sample) -> tuple[Sample, float]:
    """The rows in a fixed order, repeated, and what one copy counts for.

    A row of much weight is split too, or one draw would pass for many that agree.
    """
    sample = sample.distinct()
    scale: float = min(math.ceil(_ROWS_WANTED / sample.total), _MOST_COPIES)
    scale = min(scale, max(_MOST_ROWS_FROM_WEIGHTS, 4 * sample.rows) / sample.total)
    repeats = np.ceil(sample.weights * scale).astype(np.int64)
    weights = sample.weights * scale / repeats
    copies = sample._replace(weights=weights[:0] if (weights == 1).all() else weights)
    return copies.take(np.arange(sample.rows).repeat(repeats)), 1 / max(scale, 1)


def _redraw(
    filled: Sample, gaps: list[NDArray[np.intp]], arcs: Arcs, rng: np.random.Generator
) -> None:
    """Estimate the tables, and then draw each gap anew given the rest of its row."""
    scopes = scopes_of(arcs)
    smoothed = [counts + 1 / counts.size for counts in filled.counts(scopes)]
    tables = [table / table.sum(axis=-1, keepdims=True) for table in smoothed]
    graph = packed.pack(filled.sizes, list(map(Factor, scopes, tables)), range(len(scopes)))
    families = [np.append(column.nonzero(), v) for v, column in enumerate(arcs.T)]

    def draw(job: tuple[tuple[int, int], np.random.Generator]) -> None:
        span, own_rng = job
        for variable, rows in enumerate(gaps):
            own = rows[slice(*rows.searchsorted(span))]
            logs, uniforms = np.empty(filled.sizes[variable]), own_rng.random(len(own))
            _draw(graph, families[variable], filled.codes, own, uniforms, logs)

    jobs = spans(filled.rows, _ROWS_IN_A_JOB)
    map_ordered(draw, list(zip(jobs, spawn(rng, len(jobs)), strict=True)))


@kernel
def _draw(
    graph: packed.FactorGraph,
    families: Offsets,
    codes: NDArray[Any],
    rows: Offsets,
    uniforms: Floats,
    logs: Floats,
) -> None:
    """`families` are those that hold the variable, with its own last."""
    for at in range(len(rows)):
        row = rows[at]
        logs[:] = 0
        for family in families:
            factor = graph.factors[family]
            cell, stride = factor.table, 0
            for axis in graph.axes[factor.first_axis : factor.end_axis]:
                if axis.variable == families[-1]:
                    stride = axis.stride
                else:
                    cell += axis.stride * codes[axis.variable, row]
            for state in range(len(logs)):
                logs[state] += graph.logs[cell + stride * state]
        codes[families[-1], row] = draw_index(logs, 1.0, uniforms[at])
