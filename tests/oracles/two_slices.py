"""Random two-slice networks in pgmpy, and pgmpy's variable elimination on them unrolled."""

import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, DynamicBayesianNetwork


def random_dbn(rng, count=4):
    """Unequal cardinalities, shuffled parents, and other tables in the first slice than later."""
    names = [f"V{number}" for number in range(count)]
    states = {n: [f"{n.lower()}_{s}" for s in range(rng.integers(2, 4))] for n in names}
    dbn = DynamicBayesianNetwork()
    within = {name: [] for name in names}
    across = {name: [] for name in names}
    for number, name in enumerate(names[1:], 1):
        within[name] = [names[n] for n in rng.permutation(number)[: rng.integers(1, 3)]]
        dbn.add_edges_from([((parent, 0), (name, 0)) for parent in within[name]])
    for name in names:
        across[name] = [parent for parent in names if rng.random() < 0.18]
        dbn.add_edges_from([((parent, 0), (name, 1)) for parent in across[name]])
    for name in names:
        for step in (0, 1):
            parents = [(p, step) for p in within[name]] + [(p, 0) for p in across[name] if step]
            parents = [parents[n] for n in rng.permutation(len(parents))]
            sizes = [len(states[parent]) for parent, _ in parents]
            values = rng.dirichlet(np.ones(len(states[name])), int(np.prod(sizes))).T
            named = {node: states[node[0]] for node in [(name, step), *parents]}
            dbn.add_cpds(TabularCPD((name, step), len(values), values, parents, sizes, named))
    return dbn, states


def unrolled(dbn, steps):
    """Nodes are named like "V1@3"."""
    network = DiscreteBayesianNetwork()
    for step in range(steps):
        for cpd in (cpd for cpd in dbn.cpds if cpd.variable[1] == min(step, 1)):
            shift = max(step - 1, 0)
            name, *parents = renamed = [f"{node[0]}@{node[1] + shift}" for node in cpd.variables]
            named = {
                new: cpd.state_names[old] for new, old in zip(renamed, cpd.variables, strict=True)
            }
            network.add_node(name)
            network.add_edges_from([(parent, name) for parent in parents])
            sizes = list(cpd.cardinality[1:])
            network.add_cpds(
                TabularCPD(name, cpd.variable_card, cpd.get_values(), parents, sizes, named)
            )
    return network
