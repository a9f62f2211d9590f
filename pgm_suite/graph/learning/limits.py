"""Graphs as arrays, and what a search may and must put in one."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Arc: TypeAlias = tuple[int, int]
"""(parent, child)"""
Arcs: TypeAlias = NDArray[np.bool_]
"""A graph, as [child, parent]."""


class Limits(NamedTuple):
    allowed: Arcs
    required: Arcs
    """These are allowed too, and form no cycle."""
    most_parents: int


def arcs_of(graph: Arcs) -> list[Arc]:
    return [(parent, child) for child, parent in np.argwhere(graph).tolist()]


def scopes_of(arcs: Arcs) -> list[tuple[int, ...]]:
    """Each variable's parents, and then itself."""
    return [(*row.nonzero()[0].tolist(), child) for child, row in enumerate(arcs)]
