"""Random pgmpy networks, and their answers by listing every joint state."""

from itertools import combinations, product

import numpy as np
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork


def random_states(rng, count, least_states=1, most_states=4):
    """Unequal numbers of states, because square tables hide transposes."""
    return {
        f"v{number}": [f"s{number}_{k}" for k in range(rng.integers(least_states, most_states + 1))]
        for number in rng.permutation(count)
    }


def random_bayesian_network(rng, count, zeros=0.0, most_parents=3, **sizes):
    states = random_states(rng, count, **sizes)
    names = list(states)
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(sorted(names))
    for at, name in enumerate(names):
        chosen = rng.permutation(at)[: rng.integers(0, most_parents + 1)]
        parents = [names[number] for number in chosen]
        shape = [len(states[parent]) for parent in parents]
        table = rng.dirichlet(np.ones(len(states[name])), int(np.prod(shape))).T
        table[(rng.random(table.shape) < zeros) & (table < table.max(axis=0))] = 0
        add_table(network, name, parents, table / table.sum(axis=0), states)
    return network


def add_table(network, name, parents, columns, states):
    network.add_node(name)
    network.add_edges_from([(parent, name) for parent in parents])
    sizes = [len(states[parent]) for parent in parents]
    own = {variable: list(states[variable]) for variable in [name, *parents]}
    network.add_cpds(TabularCPD(name, len(states[name]), columns, parents, sizes, state_names=own))


def bayesian_network(tables, states=("yes", "no")):
    """From {name: (parents, a row for each joint state of the parents)}."""
    network = DiscreteBayesianNetwork()
    for name, (parents, rows) in tables.items():
        add_table(network, name, list(parents), np.array(rows).T, dict.fromkeys(tables, states))
    return network


def random_markov_network(rng, count, zeros=0.0, spread=1.0):
    """The first state of every variable is always allowed, so that some joint state is."""
    states = random_states(rng, count)
    scopes = [[name] for name in states]
    scopes += [rng.permutation(list(states))[: rng.integers(2, 4)].tolist() for _ in range(count)]
    factors = []
    for scope in scopes:
        table = np.exp(spread * rng.normal(size=[len(states[name]) for name in scope]))
        table.reshape(-1)[1:][rng.random(table.size - 1) < zeros] = 0
        factors.append((scope, table))
    return markov_network(states, factors)


def markov_network(states, factors):
    network = DiscreteMarkovNetwork()
    network.add_nodes_from(states)
    for scope, table in factors:
        network.add_edges_from(list(combinations(scope, 2)))
        own = {name: list(states[name]) for name in scope}
        network.add_factors(DiscreteFactor(list(scope), np.shape(table), table, own))
    return network


def states_of(network):
    factors = network.cpds if hasattr(network, "cpds") else network.factors
    return {name: states for factor in factors for name, states in factor.state_names.items()}


def random_findings(rng, network, share):
    states = states_of(network)
    return {
        name: states[name][rng.integers(len(states[name]))]
        for name in states
        if rng.random() < share
    }


class Joint:
    """The log of the joint table, times the evidence."""

    def __init__(self, network, evidence=None, do=None, soft_evidence=None):
        self.states = states_of(network)
        self.names = list(self.states)
        self.logs = np.zeros([len(states) for states in self.states.values()])
        directed = hasattr(network, "cpds")
        for factor in network.cpds if directed else network.factors:
            if not (directed and factor.variable in (do or {})):
                self._multiply(factor.variables, factor.values)
        for name, state in (do or {}).items():
            self._multiply([name], [own == state for own in self.states[name]])
        self.logs -= self.log_probability()
        for name, state in (evidence or {}).items():
            self._multiply([name], [own == state for own in self.states[name]])
        for name, likelihoods in (soft_evidence or {}).items():
            self._multiply([name], likelihoods)

    def log_probability(self):
        return np.logaddexp.reduce(self.logs.ravel())

    def table(self, names):
        weights = np.exp(self.logs - self.log_probability())
        return np.einsum(weights, range(len(self.names)), [self.names.index(n) for n in names])

    def marginal(self, name):
        return dict(zip(self.states[name], self.table([name]), strict=True))

    def log_weight(self, assignment):
        return self.logs[tuple(self.states[name].index(assignment[name]) for name in self.names)]

    def _multiply(self, scope, table):
        grid = np.indices(self.logs.shape, sparse=True)
        with np.errstate(divide="ignore"):
            logs = np.log(np.asarray(table, float))
        self.logs += logs[tuple(grid[self.names.index(name)] for name in scope)]


def grid_network(side, table):
    """Binary variables named (row, column), with the same factor between all neighbours."""
    states = dict.fromkeys(np.ndindex(side, side), (0, 1))
    pairs = [((i, j), near) for i, j in states for near in [(i + 1, j), (i, j + 1)]]
    return markov_network(states, [(pair, table) for pair in pairs if pair[1] in states])


def noisy_max_columns(leak, effects):
    """A gate's table, by listing what the leak and each parent might draw. The earliest wins."""
    columns = []
    for rows in product(*effects):
        column = np.zeros(len(leak))
        for drawn in product(range(len(leak)), repeat=len(rows) + 1):
            column[min(drawn)] += np.prod([p[k] for p, k in zip([leak, *rows], drawn, strict=True)])
        columns.append(column)
    return np.array(columns).T
