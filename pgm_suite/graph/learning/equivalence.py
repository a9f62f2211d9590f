"""Which arcs of a graph could point the other way in another that fits any data as well."""

from itertools import combinations
from typing import TypeVar

Node = TypeVar("Node")


def unoriented_arcs(
    arcs: list[tuple[Node, Node]], known: set[tuple[Node, Node]]
) -> list[tuple[Node, Node]]:
    """Those that no collider orients, nor the `known` ones, nor what follows by Meek's rules."""
    near: dict[Node, set[Node]] = {variable: set() for arc in arcs for variable in arc}
    parents: dict[Node, set[Node]] = {variable: set() for variable in near}
    for parent, child in arcs:
        near[parent].add(child)
        near[child].add(parent)
        parents[child].add(parent)
    oriented = {
        child: {p for p in given if (p, child) in known or given - near[p] - {p}}
        for child, given in parents.items()
    }

    def follows(parent: Node, child: Node) -> bool:
        """Whether the reverse would make a new collider or a cycle, now or later."""
        beside = oriented[child] & near[parent]
        return (
            bool(oriented[parent] - near[child])
            or any(parent in oriented[middle] for middle in beside)
            or any(a not in near[b] for a, b in combinations(beside - oriented[parent], 2))
            or any(oriented[middle] & near[parent] - near[child] - {child} for middle in beside)
        )

    while True:
        rest = [(parent, child) for parent, child in arcs if parent not in oriented[child]]
        if not (forced := [arc for arc in rest if follows(*arc)]):
            return rest
        for parent, child in forced:
            oriented[child].add(parent)
