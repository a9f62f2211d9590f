"""Scores by their textbook formulas, every graph on a few variables, and EM by listing."""

import graphlib
import math
from collections import Counter
from functools import cache
from itertools import combinations, permutations, product

import numpy as np
import pandas as pd


def family_score(frame, child, parents, kind="bic", prior=1.0):
    """The columns are categorical, with no gaps."""
    columns = [frame[name].cat.codes.tolist() for name in [*parents, child]]
    cells = Counter(zip(*columns, strict=True))
    rows = Counter()
    for cell, count in cells.items():
        rows[cell[:-1]] += count
    r, q = (
        len(frame[child].cat.categories),
        math.prod(len(frame[p].cat.categories) for p in parents),
    )
    if kind == "bic":
        fit = sum(count * math.log(count / rows[cell[:-1]]) for cell, count in cells.items())
        return fit - q * (r - 1) / 2 * math.log(len(frame))
    row, cell = prior / q, prior / q / r
    gains = sum(math.lgamma(cell + count) - math.lgamma(cell) for count in cells.values())
    return gains - sum(math.lgamma(row + count) - math.lgamma(row) for count in rows.values())


def scorer(frame, kind="bic", prior=1.0):
    """A function from edges to their score, which remembers families."""
    family = cache(lambda child, parents: family_score(frame, child, parents, kind, prior))
    names = list(frame)
    return lambda edges: sum(family(c, frozenset(a for a, b in edges if b == c)) for c in names)


@cache
def every_graph(names):
    graphs = set()
    for order in permutations(names):
        pairs = list(combinations(order, 2))
        for chosen in product([False, True], repeat=len(pairs)):
            graphs.add(frozenset(pair for pair, is_in in zip(pairs, chosen, strict=True) if is_in))
    return graphs


def is_acyclic(edges):
    try:
        graphlib.TopologicalSorter({b: [a for a, c in edges if c == b] for _, b in edges}).prepare()
    except graphlib.CycleError:
        return False
    return True


def equivalents(edges):
    """Every way to point the edges that has the same colliders, and no cycle."""
    joined = set(map(frozenset, edges))

    def colliders(arcs):
        meeting = ((a, b, c) for (a, c), (b, d) in permutations(arcs, 2) if c == d)
        return {(a, b, c) for a, b, c in meeting if frozenset((a, b)) not in joined}

    ways = product(*[(edge, edge[::-1]) for edge in edges])
    return [set(way) for way in ways if colliders(way) == colliders(edges) and is_acyclic(way)]


def em_step(network, frame, weights=None, prior=0.0):
    """For a pgmpy network: the rows' log-likelihood, and each table after a step of EM."""
    states = {cpd.variable: cpd.state_names[cpd.variable] for cpd in network.cpds}
    names = list(states)
    joint = np.einsum(
        *(x for c in network.cpds for x in (c.values, [names.index(n) for n in c.variables])),
        range(len(names)),
    )
    grid = np.indices(joint.shape, sparse=True)
    expected, log_likelihood = np.zeros(joint.shape), 0.0
    for at, row in enumerate(frame.to_dict("records")):
        posterior, weight = joint, 1 if weights is None else weights[at]
        for name, state in row.items():
            if not pd.isna(state):
                posterior = posterior * (grid[names.index(name)] == states[name].index(state))
        log_likelihood += weight * math.log(posterior.sum())
        expected += weight * posterior / posterior.sum()
    tables = {}
    for cpd in network.cpds:
        counts = np.einsum(expected, range(len(names)), [names.index(n) for n in cpd.variables])
        counts = counts + prior / counts.size
        tables[cpd.variable] = counts / counts.sum(axis=0)
    return log_likelihood, tables
