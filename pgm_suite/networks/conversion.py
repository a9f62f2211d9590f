"""pgmpy's networks to ours and back. Axes and states are matched by name, never by position."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np

from pgm_suite.core.ragged import Floats
from pgm_suite.errors import InputError, ModelError
from pgm_suite.networks.gates import NoisyMax, NoisyOR
from pgm_suite.networks.structure import DirectedModel, Node, UndirectedModel


def model_from_pgmpy(model: Any, gates: Iterable[NoisyMax] = ()) -> DirectedModel | UndirectedModel:
    """From a discrete Bayesian network, Markov network, factor graph or junction tree."""
    if type(model).__name__ == "DynamicBayesianNetwork":
        raise InputError("a dynamic Bayesian network needs DynamicNetwork.from_pgmpy")
    gates = list(gates) if isinstance(gates, Iterable) else [gates]
    if not all(isinstance(gate, NoisyMax) for gate in gates):
        raise InputError("gates must be a list of NoisyOR and NoisyMax")
    if hasattr(model, "cpds"):
        return DirectedModel(_chance_nodes(model, gates))
    if gates:
        raise InputError("gates need a DiscreteBayesianNetwork")
    if not hasattr(model, "factors"):
        raise InputError(
            "expected a pgmpy DiscreteBayesianNetwork, DiscreteMarkovNetwork or FactorGraph, "
            f"not a {type(model).__name__}"
        )
    states = declared_states(model.factors)
    if type(model).__name__ == "DiscreteMarkovNetwork":
        for name in model.nodes():
            if name not in states:
                raise ModelError(f"{name!r} is in no factor, so its states are unknown")
    potentials = [
        (factor.variables, aligned_table(factor, factor.variables, states))
        for factor in model.factors
    ]
    return UndirectedModel(list(states.items()), potentials)


def declared_states(factors: Iterable[Any]) -> dict[Any, list[Any]]:
    """Each variable's states: from its own CPD, or else the first table that names them."""
    factors = list(factors)
    for factor in factors:
        if not hasattr(factor, "state_names") or not hasattr(factor, "values"):
            raise ModelError(f"only discrete tables are supported, not a {type(factor).__name__}")
    states: dict[Any, list[Any]] = {}
    for factor in factors:
        for name in factor.variables:
            if name not in states or _is_numbered(states[name]):
                states[name] = _states_in(factor, name)
    for factor in factors:
        if hasattr(factor, "variable"):
            own = _states_in(factor, factor.variable)
            if not _is_numbered(own) or set(own) == set(states[factor.variable]):
                states[factor.variable] = own
    return states


def aligned_table(factor: Any, axes: Sequence[Any], states: dict[Any, list[Any]]) -> Floats:
    """A pgmpy factor's values with these axes, and the states of each in the declared order."""
    table = np.asarray(factor.values, np.float64)
    table = table.transpose([factor.variables.index(name) for name in axes])
    for axis, name in enumerate(axes):
        own, declared = _states_in(factor, name), states[name]
        if own == declared:
            continue
        if len(own) == len(declared) and set(own) == set(declared):
            position = {state: number for number, state in enumerate(own)}
            table = table.take([position[state] for state in declared], axis)
        elif len(own) != len(declared) or not _is_numbered(own):  # pgmpy numbers unnamed states.
            raise ModelError(
                f"the table over {tuple(factor.variables)} gives {name!r} the states {own[:8]}, "
                f"and another gives it {declared[:8]}"
            )
    return table


def chance_node(cpd: Any, parents: Iterable[Any], states: dict[Any, list[Any]]) -> Node:
    """The node of a TabularCPD, which must be conditioned on exactly the graph's `parents`."""
    name, *given = cpd.variables
    if set(given) != set(parents := list(parents)):
        raise ModelError(f"the table of {name!r} is given {given}, but its parents are {parents}")
    return Node(name, states[name], given, aligned_table(cpd, [*given, name], states))


def model_to_pgmpy(model: DirectedModel | UndirectedModel) -> Any:
    """A DiscreteBayesianNetwork of the chance nodes, or a DiscreteMarkovNetwork."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
        from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

    directed = isinstance(model, DirectedModel)
    network = DiscreteBayesianNetwork() if directed else DiscreteMarkovNetwork()
    network.add_nodes_from(model.variables)
    for scope, table in model.factors.values():
        names = [model.variables.names[code] for code in scope]
        states = {name: list(model.states[code]) for name, code in zip(names, scope, strict=True)}
        if directed:
            *parents, name = names
            *sizes, size = table.shape
            columns = table.reshape(-1, size).T.copy()
            network.add_edges_from([(parent, name) for parent in parents])
            network.add_cpds(TabularCPD(name, size, columns, parents, sizes, state_names=states))
        else:
            network.add_edges_from(list(combinations(names, 2)))
            network.add_factors(DiscreteFactor(names, table.shape, table.copy(), states))
    return network


def _chance_nodes(model: Any, gates: list[NoisyMax]) -> list[Node]:
    states = declared_states(model.cpds) | {gate.variable: gate.states for gate in gates}
    cpds = {cpd.variables[0]: cpd for cpd in model.cpds}
    nodes: dict[Any, Node] = {}
    for gate in gates:
        if (name := gate.variable) in cpds or name in nodes:
            raise ModelError(f"{name!r} has a gate, and also a table or another gate")
        for parent in model.predecessors(name) if name in model else ():
            if parent not in gate.causes:
                raise ModelError(f"{parent!r} is a parent of {name!r}, but not among its causes")
        nodes[name] = Node(name, gate.states, list(gate.causes), gate.gate(states))
    for name in model.nodes():
        if name not in cpds and name not in nodes:
            raise ModelError(f"{name!r} has no table")
    for name in model.nodes():
        if name in cpds:
            node = chance_node(cpds[name], model.predecessors(name), states)
            is_noisy_or = type(cpds[name]).__name__ == "NoisyORCPD"
            nodes[name] = _as_gate(node, cpds[name].prob_values, states) if is_noisy_or else node
    return [nodes[name] for name in dict.fromkeys([*model.nodes(), *nodes])]


def _as_gate(node: Node, chances: Floats, states: dict[Any, list[Any]]) -> Node:
    """The node of a NoisyORCPD, which keeps its table if that was changed after it was made."""
    with suppress(ModelError, ValueError):
        causes = dict(zip(node.parents, chances, strict=True))
        gate = NoisyOR(node.name, causes, states=node.states).gate(states)
        if np.allclose(gate.table(), node.table, rtol=0, atol=1e-14):
            return node._replace(table=gate)
    return node


def _states_in(factor: Any, name: Any) -> list[Any]:
    count = factor.values.shape[factor.variables.index(name)]
    return list(factor.state_names.get(name, range(count)))


def _is_numbered(states: list[Any]) -> bool:
    return all(type(state) is int and state == number for number, state in enumerate(states))
