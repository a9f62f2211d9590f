"""Answering many cases: on one tree that they share, or each on a tree of its own.

A shared tree is compiled once, and a small one runs in vectors on all threads. But it must allow
for whatever any case might give, while a case's own evidence may prune nearly all of a large
network. So unless the shared tree is plainly cheap, cases go one by one until their trees show
that it is less work and not much more memory. Work is counted, not timed, so that the choice is
the same on every machine.
"""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from pgm_suite.core.memory import scratch
from pgm_suite.core.parallel import map_ordered, spans
from pgm_suite.core.ragged import Floats, Offsets
from pgm_suite.graph import packed
from pgm_suite.graph.junction_tree.compiler import (
    Budget,
    CompiledTree,
    Compiler,
    OverBudgetError,
    SpareOrder,
)
from pgm_suite.graph.junction_tree.findings import Findings

Span: TypeAlias = tuple[int, int]
Solve: TypeAlias = Callable[[CompiledTree, Span, Floats], None]
"""solve(tree, span, messages) answers a span of the cases, with `messages` as working memory."""

# However little a single case needs, a thread may always take so many cells: 1 MiB for each
# variable that is asked about, from 4 MiB to the 32 that `scratch` keeps.
_FREE_CELLS, _LEAST_FREE, MOST_FREE_CELLS = 2**17, 2**19, 2**22
_MOST_MEMORY = 1.25  # Beyond that, this many times the cells of the largest single case.
_FEWEST_TRIED = 4
_FEW_VARIABLES = 4  # For more, one pass in and one out is much less work than a query for each.
_SHARE_FOR_SEARCH = 1 / 20  # Of the work for few variables, so that a search in vain costs little.
# What a single case costs before any arithmetic, in terms of about a nanosecond.
_CALL_WORK, _FACTOR_WORK, _VARIABLE_WORK = 20_000, 300, 1000
_WORK_WORTH_A_THREAD = 100_000  # A shorter case would spend its time waiting for the GIL.
_WORK_IN_A_JOB = 4_000_000


def work_to_compile(compiler: Compiler) -> float:
    """What a tree for a single case costs before any arithmetic."""
    return _CALL_WORK + _FACTOR_WORK * compiler.n_factors


class _Cost(NamedTuple):
    """Of a case that went alone."""

    work: float = 0
    search_work: float = 0
    terms: float = 0


class Batch:
    """One question about each of the cases. `asked` is the part of it that is not evidence."""

    def __init__(
        self, compiler: Compiler, findings: Findings, asked: list[int], conditional: bool
    ) -> None:
        self._compiler, self.findings = compiler, findings
        self._asked, self._conditional = asked, conditional
        variables = len(asked) // 3
        self.asks_of_few = variables <= _FEW_VARIABLES
        self._overhead = work_to_compile(compiler) + _VARIABLE_WORK * variables
        self._free_cells = min(max(_FREE_CELLS * variables, _LEAST_FREE), MOST_FREE_CELLS)
        self._costs: list[_Cost] = []
        self._spare: SpareOrder | None = None
        self._large_messages: Floats | None = None
        self._large_turn = threading.Lock()

    def is_cheap(self) -> bool:
        """Whether a shared tree costs less than merely compiling one for each case."""
        with suppress(OverBudgetError):
            self._shared_tree()
            return True
        return False

    def run(self, solve: Solve, log_z: Floats) -> None:
        """Solve every case, except that `log_z` gets -inf where pruning shows it impossible."""
        count = self.findings.n_cases
        if count == 1 and not self.findings.given:
            self._run_alone(0, self.findings.question() + self._asked, solve, log_z)
        elif count and not self._run_shared(solve, log_z):
            cases = np.random.default_rng(0).permutation(count)  # So that a few stand for all.
            while True:
                done = len(self._costs)
                self._run_each(cases[done : max(2 * done, _FEWEST_TRIED)].tolist(), solve, log_z)
                if len(self._costs) == count or self._run_shared(solve, log_z):
                    break

    def _shared_tree(self) -> CompiledTree | None:
        """Its budget is what the remaining cases would cost alone, though it redoes the others."""
        count = self.findings.n_cases
        work = (self._overhead + self._usual().work) * (count - len(self._costs))
        largest = 0 if self._large_messages is None else len(self._large_messages)
        cells = max(self._free_cells, _MOST_MEMORY * largest)
        search_work = _SHARE_FOR_SEARCH * work if self.asks_of_few else math.inf
        budget = Budget(count, work, search_work, cells, self._free_cells)
        question, likelihoods = self.findings.question() + self._asked, self.findings.likelihoods
        return self._compiler.compile(question, likelihoods, self._conditional, budget)

    def _usual(self) -> _Cost:
        """The median, so that one costly case does not make a costly shared tree look cheap."""
        return sorted(self._costs)[(len(self._costs) - 1) // 2] if self._costs else _Cost()

    def _run_shared(self, solve: Solve, log_z: Floats) -> bool:
        try:
            tree = self._shared_tree()
        except OverBudgetError as error:
            if error.positions is not None and self._costs:
                # The order can still spare cases a search, if it costs less and needs no more room.
                largest = max(cost.terms for cost in self._costs)
                self._spare = SpareOrder(error.positions, min(largest, self._usual().search_work))
            return False
        if tree is None:
            log_z.fill(-np.inf)
        elif tree.cells > self._free_cells:
            self._solve(tree, (0, len(log_z)), solve)
        else:
            jobs = spans(len(log_z), max(1, int(_WORK_IN_A_JOB / tree.work)) * tree.width)
            map_ordered(lambda span: self._solve(tree, span, solve), jobs)
        return True

    def _run_each(self, cases: list[int], solve: Solve, log_z: Floats) -> None:
        findings = self.findings
        common = np.array(findings._replace(given=()).question() + self._asked, np.int64)
        parts = np.array([(packed.OBSERVED, variable, 0) for variable in findings.given], np.int64)

        def run(case: int) -> _Cost:
            states = findings.cases[:, case]
            own = parts.reshape(-1, 3)[states >= 0]
            own[:, 2] = states[states >= 0]
            return self._run_alone(case, np.concatenate([own.ravel(), common]), solve, log_z)

        # Large trees take turns, so more threads would only hold more index maps.
        on_threads = self._large_messages is None and self._usual().work > _WORK_WORTH_A_THREAD
        self._costs += map_ordered(run, cases) if on_threads else list(map(run, cases))

    def _run_alone(
        self, case: int, question: list[int] | Offsets, solve: Solve, log_z: Floats
    ) -> _Cost:
        likelihoods = self.findings.likelihoods
        tree = self._compiler.compile(question, likelihoods, self._conditional, None, self._spare)
        if tree is None:
            log_z[case] = -np.inf
            return _Cost()
        self._solve(tree, (case, case + 1), solve)
        return _Cost(tree.work + tree.search_work, tree.search_work, tree.terms)

    def _solve(self, tree: CompiledTree, span: Span, solve: Solve) -> None:
        if tree.cells <= self._free_cells:
            solve(tree, span, scratch("tree", (tree.cells * tree.width,)))
            return
        # Large trees take turns in one array, as fresh pages cost more than the sums in them.
        with self._large_turn:
            if self._large_messages is None or tree.cells > len(self._large_messages):
                self._large_messages = None  # Never both at once.
                self._large_messages = scratch("tree", (tree.cells,))
            solve(tree, span, self._large_messages)
