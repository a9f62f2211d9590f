"""Finding a graph on rows with gaps, by structural EM (Friedman) with sampled expectations.

The gaps of several copies of the rows are drawn from the network so far, and the search runs on
those. Drawn values follow only the arcs that are there, so they suggest no others. Each is drawn
given its neighbours, which needs no junction tree, however dense the graphs along the way are.

Drawn values understate an arc that is absent, and overstate one that is present. So the first
rounds boost the counts, to let weak arcs in, and the last discount them, to drop false ones. Of the
graphs on the way, the one that scores best on what was really observed is kept.
"""

import math
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.kernels import kernel
from pgm_suite.core.parallel import map_ordered, spans
from pgm_suite.core.progress import Advance
from pgm_suite.core.ragged import Floats, Offsets, offsets_of, split
from pgm_suite.errors import TooLargeError
from pgm_suite.graph import packed
from pgm_suite.graph.ancestral import spawn
from pgm_suite.graph.factor import Factor
from pgm_suite.graph.learning.annealing import draw_index
from pgm_suite.graph.learning.equivalence import unoriented_arcs
from pgm_suite.graph.learning.expected_counts import ExpectedCounts
from pgm_suite.graph.learning.limits import Arc, Arcs, Limits, arcs_of, scopes_of
from pgm_suite.graph.learning.sample import Sample
from pgm_suite.graph.learning.scores import Score
from pgm_suite.graph.learning.search import ancestry, search

_BOOSTS = (1, 1, 0.6, 0.3, 0, -0.4, -1, 1, 0.5, 0, -0.4)  # The boost's power in each round.
_MOST_BOOST_KEPT = 0.3  # Graphs above this power are too dense to win, and slow to score.
_LEAST_BOOST, _PLAIN_ROUNDS = 1.1, 5  # With so few gaps, rounds go on only until a graph recurs.
_STEPS_OF_EM = 3
_ROWS_WANTED, _MOST_COPIES = 20_000, 16  # Copies average out the luck of the draws.
_MOST_ROWS_FROM_WEIGHTS = 2**20
_SWEEPS = 6
_ROWS_IN_A_JOB = 2**13


def search_with_gaps(
    sample: Sample, score: Score, limits: Limits, rng: np.random.Generator, advance: Advance
) -> Arcs:
    sample = sample.distinct()
    filled, row_weight = _copies(sample)
    copied = score._replace(row_weight=row_weight)
    gaps = [np.flatnonzero(states < 0) for states in filled.codes]
    arcs = np.zeros_like(limits.required)
    _redraw(filled, gaps, arcs, rng)
    # At the most, this makes BIC as lenient as AIC. More would let mere noise add parents.
    seen = 1 - sum(map(len, gaps)) / filled.codes.size
    boost = min(max(seen, 0.5) ** -6, max(math.log(sample.total) / 2, 1))
    tried: dict[frozenset[Arc], tuple[float, Arcs]] = {}
    for power in _BOOSTS if boost > _LEAST_BOOST else [0] * _PLAIN_ROUNDS:
        scaled = copied._replace(row_weight=row_weight * boost**power)
        arcs = search(filled, scaled, limits, rng, advance)
        if boost <= _LEAST_BOOST and _pattern(arcs) in tried:
            break
        for _ in range(_SWEEPS):
            _redraw(filled, gaps, arcs, rng)
        thinned = arcs.copy()
        for child in range(len(arcs) if power == 0 else 0):
            _drop_unsupported(sample, filled, copied, limits, thinned, child)
        for graph in (thinned, arcs) if power <= _MOST_BOOST_KEPT else ():
            if (pattern := _pattern(graph)) not in tried:
                tried[pattern] = _observed_score(sample, filled, score, graph), graph
    return max(reversed(tried.values()), key=itemgetter(0))[1]


def _pattern(graph: Arcs) -> frozenset[Arc]:
    """The same for all graphs that fit any data equally well."""
    arcs = arcs_of(graph)
    return frozenset(arcs + [(child, parent) for parent, child in unoriented_arcs(arcs, set())])


def _observed_score(sample: Sample, filled: Sample, score: Score, arcs: Arcs) -> float:
    """After a few steps of exact EM, which the filled rows start near its end."""
    scopes = scopes_of(arcs)
    scopes = [scopes[child] for child in ancestry(arcs).sum(axis=1).argsort(kind="stable")]
    counts = filled.counts(scopes)
    ends = offsets_of([table.size for table in counts])
    try:
        expect = ExpectedCounts(sample, scopes)
        for _ in range(_STEPS_OF_EM):
            tables = list(map(_smoothed, counts))
            flat, log_likelihood = expect(tables)
            counts = list(map(np.reshape, split(flat, ends), map(np.shape, tables)))
    except TooLargeError:  # A later graph is sparser. If it is still too large, its EM says so.
        return -math.inf
    return score.with_gaps(counts, tables, log_likelihood)


def _smoothed(counts: Floats) -> Floats:
    table = counts + 1 / counts.size
    return np.asarray(table / table.sum(axis=-1, keepdims=True))


def _drop_unsupported(
    sample: Sample, filled: Sample, score: Score, limits: Limits, arcs: Arcs, child: int
) -> None:
    """Keep the parents that gain even if the rows count only as often as both ends were seen."""

    def gain(parent: int) -> float:
        both = (sample.codes[[parent, child]] >= 0).all(axis=0)
        share = np.average(both, weights=sample.weights)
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
    """The weighted rows repeated, and what one copy counts for.

    A row of much weight is split too, or one draw would pass for many that agree.
    """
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
    tables = map(_smoothed, filled.counts(scopes))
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
