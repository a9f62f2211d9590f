"""What the arcs say about time: the order of the decisions, what each sees, and what it affects."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from functools import reduce
from operator import or_

from pgm_suite.errors import InputError, ModelError
from pgm_suite.inputs.forms import Name
from pgm_suite.networks.decision.plan import Stage
from pgm_suite.networks.structure import DirectedModel, Node


def decision_order(model: DirectedModel, names: Sequence[Name] | None) -> list[int]:
    """The decisions as named, checked against the arcs, or else in an order that the arcs allow."""
    decisions = [code for code, role in enumerate(model.roles) if role == "decision"]
    above = _inherited(model, {code: 1 << code for code in decisions})
    if names is None:
        return sorted(decisions, key=lambda code: above[code].bit_count())
    order = [model.variables.code(name) for name in names]
    if sorted(order) != decisions:
        wanted = ", ".join(repr(model.variables.names[code]) for code in decisions)
        raise InputError(f"the order must name each decision once: {wanted}")
    taken = 0
    for code in order:
        taken |= 1 << code
        if skipped := above[code] & ~taken:
            first, second = (model.variables.names[n] for n in (skipped.bit_length() - 1, code))
            raise ModelError(f"{second!r} cannot come before {first!r}: arcs lead the other way")
    return order


def unordered_pair(model: DirectedModel, order: Sequence[int]) -> tuple[Name, Name] | None:
    """Two decisions that the arcs leave in no order, although the order would matter."""
    above = _inherited(model, {code: 1 << code for code in order})
    if all(above[code].bit_count() == number for number, code in enumerate(order, 1)):
        return None
    seen = {
        code: sum(1 << n for n in model.parents[code] if model.roles[n] == "chance")
        for code in order
    }
    known, earlier = _inherited(model, seen), 0
    knowing: defaultdict[int, int] = defaultdict(int)
    for code in order:
        if rivals := earlier & ~above[code] & ~knowing[known[code]]:
            return model.variables.names[rivals.bit_length() - 1], model.variables.names[code]
        earlier |= 1 << code
        knowing[known[code]] |= 1 << code
    return None


def stages_of(
    model: DirectedModel, order: Sequence[int], taken: Iterable[int]
) -> tuple[Stage, ...]:
    """The decisions not yet `taken`. Each remembers all that the earlier ones saw and chose."""
    open_decisions = set(order).difference(taken)
    known = set(order)
    stages = []
    seen: list[int] = []
    for decision in order:
        seen += [parent for parent in model.parents[decision] if parent not in known]
        known.update(seen)
        if decision in open_decisions:
            stages.append(Stage(tuple(seen), decision))
            seen = []
    return tuple(stages)


def draws_every_arc(model: DirectedModel, stages: Iterable[Stage]) -> bool:
    """Whether each decision has an arc from all that it would remember."""
    remembered = 0
    for seen, decision in stages:
        if len(model.parents[decision]) < remembered + len(seen):
            return False
        remembered += len(seen) + 1
    return True


def with_memory_arcs(nodes: Sequence[Node], stages: Iterable[Stage]) -> list[Node]:
    """With an arc into each decision from all that it would remember."""
    nodes = list(nodes)
    known: list[Name] = []
    for seen, decision in stages:
        known += [nodes[code].name for code in seen]
        parents = list(dict.fromkeys([*nodes[decision].parents, *known]))
        nodes[decision] = nodes[decision]._replace(parents=parents)
        known.append(nodes[decision].name)
    return nodes


def influences(model: DirectedModel, decisions: Collection[int]) -> list[int]:
    """For each node, a bit for each decision that acts on it through chance nodes alone."""
    return _inherited(model, {code: 1 << code for code in decisions}, cut=set(decisions))


def _inherited(model: DirectedModel, own: Mapping[int, int], cut: Container[int] = ()) -> list[int]:
    """Each node's own bits and its ancestors', ignoring the arcs into the `cut` ones.

    Sets of codes would make a long process quadratic in time and memory.
    """
    bits = [0] * len(model.roles)
    for code in model.order:
        parents = () if code in cut else model.parents[code]
        bits[code] = reduce(or_, (bits[parent] for parent in parents), own.get(code, 0))
    return bits
