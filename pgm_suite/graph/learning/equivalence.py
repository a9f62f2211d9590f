"""Which arcs of a graph could point the other way in another that fits any data as well."""

from itertools import combinations

from pgm_suite.graph.learning.limits import Arc


def unoriented_arcs(arcs: list[Arc], known: set[Arc]) -> list[Arc]:
    """Those that no collider orients, nor the `known` ones, nor what follows by Meek's rules."""
    near: dict[int, set[int]] = {variable: set() for arc in arcs for variable in arc}
    parents: dict[int, set[int]] = {variable: set() for variable in near}
    for parent, child in arcs:
        near[parent].add(child)
        near[child].add(parent)
        parents[child].add(parent)
    oriented = {
        child: {p for p in given if (p, child) in known or given - near[p] - {p}}
        for child, given in parents.items()
    }

    def follows(parent: int, child: int) -> bool:
        """Whether the reverse would make a new collider or a cycle, now or later."""
        beside = oriented[child] & near[parent]
        return (
            bool(oriented[parent] - near[child])
            or any(parent in oriented[middle] for middle in beside)
            or any(one not in near[other] for one, other in combinations(beside, 2))
            or any(oriented[middle] & near[parent] - near[child] - {child} for middle in beside)
        )

    while True:
        rest = [(parent, child) for parent, child in arcs if parent not in oriented[child]]
        if not (forced := [arc for arc in rest if follows(*arc)]):
            return rest
        for parent, child in forced:
            oriented[child].add(parent)
