"""Emission densities from SciPy, cell by cell, and a two-slice pgmpy network unrolled by hand."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp


def gaussian_density(row, mean, matrix):
    seen = ~np.isnan(row)
    if not seen.any():
        return 0.0
    return stats.multivariate_normal(mean[seen], matrix[np.ix_(seen, seen)]).logpdf(row[seen])


def mixture_density(row, weights, means, matrices):
    parts = [gaussian_density(row, *component) for component in zip(means, matrices, strict=True)]
    return logsumexp(parts, b=weights)


def poisson_density(row, rates):
    seen = ~np.isnan(row)
    return stats.poisson.logpmf(row[seen], rates[seen]).sum()


def multinomial_density(row, probabilities):
    seen = ~np.isnan(row)
    if not row[seen].sum():
        return 0.0
    shares = probabilities[seen] / probabilities[seen].sum()
    return stats.multinomial.logpmf(row[seen], row[seen].sum(), shares)


def random_rows(rng, *shape, zeros=0.0):
    """Distributions along the last axis. Each keeps at least its largest entry."""
    table = rng.dirichlet(np.ones(shape[-1]), shape[:-1])
    table *= (rng.random(shape) >= zeros) | (table == table.max(axis=-1, keepdims=True))
    return table / table.sum(axis=-1, keepdims=True)


def random_matrices(rng, *shape):
    roots = rng.normal(size=(*shape, shape[-1]))
    return roots @ roots.mT + np.eye(shape[-1])


def unrolled(dbn, steps):
    """A DiscreteBayesianNetwork over variables named like "State@3"."""
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    network, cpds = DiscreteBayesianNetwork(), []
    for step in range(steps):
        for cpd in dbn.cpds:
            if cpd.variable[1] != min(step, 1):
                continue
            names = [f"{node[0]}@{step - min(step, 1) + node[1]}" for node in cpd.variables]
            states = dict(zip(names, map(cpd.state_names.get, cpd.variables), strict=True))
            size, *sizes = cpd.cardinality
            network.add_node(names[0])
            network.add_edges_from((parent, names[0]) for parent in names[1:])
            cpds.append(TabularCPD(names[0], size, cpd.get_values(), names[1:], sizes, states))
    network.add_cpds(*cpds)
    return network
