"""Finding the graph with the best score, on rows with no gaps."""

import math
from typing import NamedTuple

import numpy as np

from pgm_suite.core.kernels import kernel
from pgm_suite.core.parallel import map_ordered
from pgm_suite.core.progress import Advance
from pgm_suite.core.ragged import Floats, Offsets
from pgm_suite.graph.learning.annealing import anneal
from pgm_suite.graph.learning.candidates import Candidates
from pgm_suite.graph.learning.exact import best_graph
from pgm_suite.graph.learning.limits import Arcs, Limits
from pgm_suite.graph.learning.neighbours import BitRows
from pgm_suite.graph.learning.sample import Sample
from pgm_suite.graph.learning.scores import Score

ALWAYS_EXACT, SOMETIMES_EXACT = 12, 16
_MOST_EXACT_WORK = 2**27  # Sets of variables times rows: about a third of a second.

# On samples of 5,000 and 100,000 rows from four standard networks, more of these gained nothing.
_CHAINS, _ROUNDS = 4, 5
# Each cycle's first temperature, for each row. A strong arc gains about 0.1 a row, and a weak 0.01.
_HEAT = (0.04, 0.03, 0.02)
_COOL, _FROZEN = 3.0, 0.01  # About what a parameter costs, and less than any gain that matters.
_MOVES_WORTH_A_THREAD = 400


class _Found(NamedTuple):
    arcs: Arcs
    scores: Floats
    """Of each variable's family."""
    position: Offsets


def search(
    sample: Sample, score: Score, limits: Limits, rng: np.random.Generator, advance: Advance
) -> Arcs:
    """Exact where the variables are few. They come in order of their numbers of states, most first.

    Otherwise a few chains anneal orders, and pause between rounds to explore the sets of parents
    that they have reached. Each cycle starts from the best parts of all the graphs so far.
    """
    count = len(sample.sizes)
    if count <= SOMETIMES_EXACT:
        sample = sample.distinct()
        if count <= ALWAYS_EXACT or 2**count * sample.rows <= _MOST_EXACT_WORK:
            return best_graph(sample, score, limits)

    rows, depths = BitRows.of(sample.repeated()), ancestry(limits.required).sum(axis=1)
    positions = np.array([np.argsort(depths + rng.random(count)).argsort() for _ in range(_CHAINS)])
    ranks, found = np.empty_like(positions), Candidates.of(limits.required)
    # Long orders need more moves, and with many rows counting outweighs them anyway.
    total = sample.total * score.row_weight
    sweeps = int(np.clip(count * math.sqrt(total) / 700, 4, 32))

    def move(temperatures: Floats) -> None:
        uniforms = rng.random((_CHAINS, len(temperatures), count))

        def run(chains: range) -> None:
            space = np.empty((2, count), np.int64), np.empty((2, count))
            for chain in chains:
                state = positions[chain], ranks[chain]
                anneal(found, limits.required, *state, temperatures, uniforms[chain], *space)

        at_once = 1 if uniforms[0].size > _MOVES_WORTH_A_THREAD else _CHAINS
        map_ordered(run, [range(at, at + at_once) for at in range(0, _CHAINS, at_once)])

    best = None
    for heat in _HEAT:
        cooling = np.geomspace(max(heat * total, _COOL), _COOL, _ROUNDS * sweeps)
        cooling[-2:] = _FROZEN
        for temperatures in [*cooling.reshape(_ROUNDS, sweeps), cooling[-1:]]:
            found = found.explored(rows, score, limits, positions)
            move(temperatures)
            advance()
        for position, own in zip(positions, ranks, strict=True):
            new = _Found(found.arcs(own), found.scores(own), position.copy())
            best = new if best is None else _best_of_both(best, new)
        assert best is not None
        positions[:] = best.position

    # Until no neighbour of the result is unexplored, so that no single change of an arc gains.
    reached = -math.inf
    while True:
        found = found.explored(rows, score, limits, positions[:1])
        move(np.array([_FROZEN]))
        if (value := found.scores(ranks[0]).sum()) <= reached:
            return found.arcs(ranks[0])
        reached = value


def ancestry(arcs: Arcs) -> Arcs:
    """[v, u] is whether u is v or lies above it."""
    above = arcs | np.eye(len(arcs), dtype=bool)
    _close(above.view(np.uint8))
    return above


def _best_of_both(one: _Found, other: _Found) -> _Found:
    """The better graph's families, within each part that the arcs of both join in cycles.

    No cycle can run through two such parts, so any choice for each is a graph.
    """
    above = ancestry(one.arcs | other.arcs)
    part = (above & above.T).argmax(axis=1)
    takes = (np.bincount(part, other.scores - one.scores) >= 0)[part]
    order = np.lexsort((np.where(takes, other.position, one.position), part, above.sum(axis=1)))
    return _Found(
        np.where(takes[:, None], other.arcs, one.arcs),
        np.where(takes, other.scores, one.scores),
        order.argsort(),
    )


@kernel
def _close(above: Arcs) -> None:
    for middle in range(len(above)):
        for variable in range(len(above)):
            if above[variable, middle] and variable != middle:
                own, more = above[variable], above[middle]
                for other in range(len(own)):
                    own[other] |= more[other]
