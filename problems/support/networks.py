"""What the network problems share: declaring tables in pgmpy, and asking pgmpy for answers."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

with warnings.catch_warnings(action="ignore", category=FutureWarning):
    from pgmpy.inference import VariableElimination

YES_NO = ["yes", "no"]


def table(name: str, states: Sequence[Any], rows: ArrayLike, **parents: Sequence[Any]) -> Any:
    """A row for each combination of the parents' states, the last parent changing fastest."""
    columns = np.reshape(rows, (-1, len(states))).T
    names = {node: list(values) for node, values in {name: states, **parents}.items()}
    sizes = [len(values) for values in parents.values()]
    return TabularCPD(name, len(states), columns, list(parents), sizes, names)


def yes_no(name: str, chances: Sequence[float], **parents: Sequence[Any]) -> Any:
    """The same for a yes-or-no variable, from the probabilities of yes."""
    return table(name, YES_NO, [(chance, 1 - chance) for chance in chances], **parents)


def network_of(*tables: Any) -> Any:
    """The DiscreteBayesianNetwork whose arcs these tables imply."""
    network = DiscreteBayesianNetwork()
    network.add_nodes_from([each.variable for each in tables])
    network.add_edges_from([(p, each.variable) for each in tables for p in each.variables[1:]])
    network.add_cpds(*tables)
    return network


def ask_pgmpy(network: Any, variable: str, evidence: Mapping[str, Any]) -> list[float]:
    """A variable's posterior by pgmpy's variable elimination."""
    factor = VariableElimination(network).query([variable], dict(evidence), show_progress=False)
    return list(factor.values)
