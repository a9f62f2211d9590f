"""The steps that solve an influence diagram, worked out once from its structure.

Every table keeps its axes in the order of elimination. The variable to remove is then always the
first axis, after that of a utility's parts, and lining tables up is only a reshape.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from pgm_suite.core.memory import require_memory
from pgm_suite.graph.ordering import elimination_order

Scope: TypeAlias = tuple[int, ...]
Shape: TypeAlias = tuple[int, ...]
Operand: TypeAlias = tuple[int, Shape]
"""A table's slot, and the shape that lines it up with the others of its step."""

_PARTS = (-1,)


class Stage(NamedTuple):
    """A decision, and the chance variables that become known just before it."""

    seen: Scope
    decision: int


class Structure(NamedTuple):
    """A chance scope ends with its own variable. Slots number the chance tables, then utilities."""

    cardinalities: tuple[int, ...]
    chances: tuple[Scope, ...]
    utilities: tuple[Scope, ...]
    stages: tuple[Stage, ...]
    observed: frozenset[int]
    kept: Scope
    parts: int
    """How many parts each utility has."""
    is_linear: bool
    """Whether the average of a sum of utilities is the sum of their averages."""


class Source(NamedTuple):
    """How to prepare a given table: put its axes in order, with the `observed` ones first."""

    slot: int
    axes: tuple[int, ...]
    observed: Scope


class Average(NamedTuple):
    """The removal of a chance variable. Each result takes the slot of its first operand."""

    probabilities: list[Operand]
    utilities: list[tuple[Shape, list[Operand]]]
    """Terms to add up and average, with the shape that lines the probabilities up with them."""
    sums_to_one: bool


class Choice(NamedTuple):
    """The removal of a decision, which is the first variable of `scope`."""

    scope: Scope
    probabilities: list[Operand]
    utilities: list[Operand]


class EliminationPlan(NamedTuple):
    """The tables that the steps leave are over the kept variables."""

    sources: list[Source]
    steps: list[Average | Choice]
    probabilities: list[Operand]
    utilities: list[Operand]


class _Table(NamedTuple):
    """`heads` are the variables that it is a distribution over, the observed ones included."""

    slot: int
    scope: frozenset[int]
    heads: frozenset[int] = frozenset()


@lru_cache(maxsize=256)
def plan_for(structure: Structure) -> EliminationPlan:
    given = relevant_scopes(structure)
    scopes = {slot: frozenset(scope) - structure.observed for slot, scope in given.items()}
    order = _order(structure, scopes.values())
    planner = _Planner(structure, order)

    sources = []
    for slot, scope in given.items():
        axes = sorted(range(len(scope)), key=lambda axis: planner.rank.get(scope[axis], -1))
        observed = tuple(variable for variable in scope if variable in structure.observed)
        if slot < len(structure.chances):
            planner.file(planner.probabilities, _Table(slot, scopes[slot], frozenset(scope[-1:])))
        else:
            planner.file(planner.utilities, _Table(slot, scopes[slot]))
            axes = [axis + 1 for axis in axes]
            axes.insert(len(observed), 0)
        sources.append(Source(slot, tuple(axes), observed))

    decisions = {stage.decision for stage in structure.stages}
    steps = [(planner.maximise if v in decisions else planner.average)(v) for v in order]
    planner.measure(structure.kept)
    require_memory(
        32 * planner.largest * structure.parts,
        "the largest table of this diagram",
        "with perfect recall it grows with everything that a decision has to remember",
    )
    return EliminationPlan(
        sources,
        steps,
        planner.operands(planner.probabilities[len(order)], structure.kept),
        planner.operands(planner.utilities[len(order)], structure.kept, _PARTS),
    )


def relevant_scopes(structure: Structure) -> dict[int, Scope]:
    """The scopes by slot, but for variables that lead to nothing seen, valued or asked for."""
    slots = {scope[-1]: slot for slot, scope in enumerate(structure.chances)}
    found = dict(enumerate(structure.utilities, len(structure.chances)))
    waiting = [*structure.observed, *structure.kept]
    for scope in (*structure.utilities, *(stage.seen for stage in structure.stages)):
        waiting += scope
    while waiting:
        if (slot := slots.pop(waiting.pop(), None)) is not None:
            found[slot] = structure.chances[slot]
            waiting += found[slot]
    return dict(sorted(found.items()))


def _order(structure: Structure, scopes: Iterable[frozenset[int]]) -> list[int]:
    """Backwards in time: what is never seen, the last decision, what it newly sees, and so on."""
    tables = [tuple(scope) for scope in scopes]
    groups = [
        set(group).difference(structure.observed, structure.kept)
        for stage in reversed(structure.stages)
        for group in ([stage.decision], stage.seen)
    ]
    unseen = set().union(*tables).difference(structure.kept, *groups)
    return elimination_order(structure.cardinalities, tables, [unseen, *groups]).variables


class _Planner:
    """Bucket elimination on scopes alone. A table waits in the bucket of its first variable."""

    def __init__(self, structure: Structure, order: list[int]) -> None:
        self.sizes, self.is_linear = structure.cardinalities, structure.is_linear
        self.rank = {variable: rank for rank, variable in enumerate([*order, *structure.kept])}
        self.end = len(order)
        self.probabilities: defaultdict[int, list[_Table]] = defaultdict(list)
        self.utilities: defaultdict[int, list[_Table]] = defaultdict(list)
        self.largest = 1

    def file(self, buckets: defaultdict[int, list[_Table]], table: _Table) -> None:
        buckets[min([self.end, *map(self.rank.__getitem__, table.scope)])].append(table)

    def average(self, variable: int) -> Average:
        probabilities = self.probabilities[self.rank[variable]]
        joint = frozenset().union(*(table.scope for table in probabilities))
        heads = frozenset().union(*(table.heads for table in probabilities)) - {variable}
        if heads:
            self.file(self.probabilities, _Table(probabilities[0].slot, joint - {variable}, heads))
        self.measure(joint)

        # If averages are linear, utilities are added up only where that widens no table.
        waiting = self.utilities[self.rank[variable]]
        groups: dict[frozenset[int], list[_Table]] = {}
        if waiting and not self.is_linear:
            groups[joint.union(*(table.scope for table in waiting))] = []
        for table in sorted(waiting, key=lambda table: -len(table.scope - joint)):
            wider = next((scope for scope in groups if table.scope <= scope), table.scope | joint)
            groups.setdefault(wider, []).append(table)
        utilities = []
        for wider, tables in groups.items():
            self.file(self.utilities, _Table(tables[0].slot, wider - {variable}))
            self.measure(wider)
            scope = self._in_order(wider)
            utilities.append((self._shape(joint, scope), self.operands(tables, scope, _PARTS)))
        return Average(self.operands(probabilities, self._in_order(joint)), utilities, not heads)

    def maximise(self, decision: int) -> Choice:
        probabilities = []
        for table in self.probabilities[self.rank[decision]]:
            probabilities += self.operands([table], self._in_order(table.scope))
            self.file(self.probabilities, table._replace(scope=table.scope - {decision}))
        tables = self.utilities[self.rank[decision]]
        scope = self._in_order(frozenset([decision]).union(*(table.scope for table in tables)))
        self.measure(scope)
        if tables:
            self.file(self.utilities, _Table(tables[0].slot, frozenset(scope[1:])))
        return Choice(scope, probabilities, self.operands(tables, scope, _PARTS))

    def operands(self, tables: list[_Table], scope: Scope, leading: Shape = ()) -> list[Operand]:
        return [(table.slot, leading + self._shape(table.scope, scope)) for table in tables]

    def measure(self, scope: Iterable[int]) -> None:
        self.largest = max(self.largest, math.prod(map(self.sizes.__getitem__, scope)))

    def _shape(self, own: frozenset[int], scope: Scope) -> Shape:
        return tuple(self.sizes[variable] if variable in own else 1 for variable in scope)

    def _in_order(self, scope: Iterable[int]) -> Scope:
        return tuple(sorted(scope, key=self.rank.__getitem__))
