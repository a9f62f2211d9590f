"""How often each entry of a Bayesian network's tables is expected to be used, given some cases.

A table's leaf times its outward message is the joint probability of its family and the evidence,
so one pass in and one pass out give the counts of every table.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.memory import scratch
from pgm_suite.core.parallel import map_ordered, spans
from pgm_suite.core.ragged import Codes, Floats, Offsets
from pgm_suite.core.simd import Lanes, element
from pgm_suite.graph import packed
from pgm_suite.graph.factor import Factor
from pgm_suite.graph.junction_tree.batches import MOST_FREE_CELLS, Span, work_to_compile
from pgm_suite.graph.junction_tree.compiler import (
    LANES,
    VECTOR_COST,
    Budget,
    CompiledTree,
    Compiler,
    OverBudgetError,
)
from pgm_suite.graph.junction_tree.findings import Findings
from pgm_suite.graph.junction_tree.propagation import LOG_SUM, SUM, given_shift, propagate
from pgm_suite.graph.junction_tree.tree import LOG_FLOOR
from pgm_suite.graph.packed import TABLE, FactorGraph, TreeArrays

_CASES_TRIED = 8
_WORK_IN_A_JOB = 1_000_000
_JOBS_AT_ONCE = 64  # Each holds a copy of the counts until they are summed.
_MOST_SHARED_CELLS = 2**25  # For each thread.
_NO_ANSWERS = np.empty((0, 0))


def summed(count: Callable[[Span], Floats], jobs: Sequence[Span]) -> Floats:
    """The sum of the jobs' counts, in order."""
    total: Any = 0.0
    for start, stop in spans(len(jobs), _JOBS_AT_ONCE):
        total = sum(map_ordered(count, jobs[start:stop]), total)
    return np.asarray(total)


class Expectation:
    """The cases share one tree, compiled once, unless trees of their own are less work.

    That happens in a large network with few gaps, where each case's evidence prunes nearly all.
    """

    def __init__(
        self,
        cardinalities: Sequence[int],
        scopes: Sequence[tuple[int, ...]],
        cases: Codes,
        weights: Floats,
    ) -> None:
        """Each scope ends in its child, and follows its parents'. `cases` is (variables, rows)."""
        factors = [Factor(scope, np.ones([cardinalities[v] for v in scope])) for scope in scopes]
        self._compiler = Compiler(cardinalities, factors, [scope[-1] for scope in scopes])
        self._cases, self._weights, self._size = cases, weights, sum(f.table.size for f in factors)
        count = len(weights)
        tried = range(0, count, -(-count // _CASES_TRIED))
        work = work_to_compile(self._compiler) + float(
            np.mean([self._own_tree(self._compiler, case).work for case in tried])
        )
        question = Findings({}, {}, {}).with_cases(range(len(cases)), cases).question()
        budget = Budget(count, work * count, math.inf, _MOST_SHARED_CELLS, MOST_FREE_CELLS)
        self._shared = None
        with suppress(OverBudgetError):
            tree = self._compiler.compile([*question, packed.DERIVATIVES, 0, 0], {}, False, budget)
            assert tree is not None
            self._shared = tree.with_tables([factor.table for factor in factors])
            work = tree.work * (1 if tree.width == 1 else VECTOR_COST / tree.width)
        self.work = work
        """About what a case costs, in terms."""
        self._jobs = spans(count, LANES * math.ceil(max(_WORK_IN_A_JOB, self._size) / work / LANES))

    def counts(self, tables: Sequence[Floats]) -> tuple[Floats, float]:
        """The expected counts of all the tables, end to end, and the cases' log-likelihood."""
        shared = self._shared and self._shared.with_tables(tables)
        compiler = self._compiler if shared else self._compiler.with_tables(tables)
        log_z = np.empty(len(self._weights))

        def count(job: Span) -> Floats:
            counts = np.zeros(self._size)
            if shared:
                self._add(shared, job, counts, log_z)
            else:
                for case in range(*job):
                    self._add(self._own_tree(compiler, case), (case, case + 1), counts, log_z)
            return counts

        return summed(count, self._jobs), float((log_z * self._weights).sum())

    def _own_tree(self, compiler: Compiler, case: int) -> CompiledTree:
        (given,) = (self._cases[:, case] >= 0).nonzero()
        question = np.full((len(given) + 1, 3), packed.OBSERVED)
        question[:-1, 1], question[:-1, 2] = given, self._cases[given, case]
        question[-1] = packed.DERIVATIVES, 0, 0
        tree = compiler.compile(question.ravel(), {})
        assert tree is not None  # EM never makes one of its own cases impossible.
        return tree

    def _add(self, tree: CompiledTree, span: Span, counts: Floats, log_z: Floats) -> None:
        messages = scratch("tree", (2, tree.cells * tree.width))
        _add_counts(
            tree.graph,
            tree.arrays,
            tree.maps,
            messages[0],
            messages[1],
            self._cases,
            self._weights,
            _NO_ANSWERS,
            log_z,
            counts,
            (0, tree.nodes, tree.root),
            span,
            (0,) * tree.width,
        )


@kernel
def _add_counts(
    graph: FactorGraph,
    tree: TreeArrays,
    maps: Offsets,
    work: Floats,
    sums: Floats,
    cases: Codes,
    weights: Floats,
    answers: Floats,
    log_z: Floats,
    counts: Floats,
    nodes: tuple[int, int, int],
    span: Span,
    lanes: Lanes,
) -> None:
    """A leaf that is the same in every case gathers its counts in `sums`, still in vectors."""
    width, leaves = len(lanes), 1
    while tree.nodes[leaves].kind == TABLE:
        leaves += 1
    sums[: tree.nodes[leaves].offset * width] = 0

    mode: Any = np.int64(SUM)  # Not a literal, for which Numba would compile `propagate` again.
    first = span[0]
    for case in range(span[0], span[1], width):
        stop = min(case + width, span[1])
        while True:
            block = case, stop, first
            propagate(graph, tree, maps, work, cases, answers, log_z, mode, nodes, block, lanes)
            totals = simd.load_first(log_z, case, stop - case, 0.0, lanes)
            if mode == LOG_SUM or not simd.any_above(0.0 - totals, -LOG_FLOOR):
                break
            mode, first = np.int64(LOG_SUM), case  # The cases after an improbable one are like it.

        scale = simd.load_first(weights, case, stop - case, 0.0, lanes)
        root = simd.load(work, tree.nodes[nodes[2]].offset * width, lanes)
        if mode == SUM:
            scale = scale / root
        for number in range(1, leaves):
            leaf = tree.nodes[number]
            start, outward = leaf.offset * width, tree.nodes[leaf.outward].offset * width
            for at in range(0, leaf.cells * width, width):
                own = simd.load(work, start + at, lanes)
                rest = simd.load(work, outward + at, lanes)
                joint = own * rest if mode == SUM else simd.exp(own + rest - root)
                before = simd.load(sums, start + at, lanes)
                simd.store(sums, start + at, simd.fma(joint, scale, before))
            if leaf.varies:
                for column in range(case, stop):
                    shift = given_shift(graph, tree, leaf, cases, column)
                    _move(leaf, maps, sums, column - case, width, counts, shift)

    for number in range(1, leaves):
        for lane in range(0 if tree.nodes[number].varies else width):
            _move(tree.nodes[number], maps, sums, lane, width, counts, 0)


@inlined
def _move(
    leaf: Any, maps: Offsets, sums: Floats, lane: int, width: int, counts: Floats, shift: int
) -> None:
    for cell in range(leaf.cells):
        at = np.uint64((leaf.offset + cell) * width + lane)
        counts[np.uint64(shift + element(maps, leaf.index + cell))] += sums[at]
        sums[at] = 0
