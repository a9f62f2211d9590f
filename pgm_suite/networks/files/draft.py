"""What the network readers share: the nodes found so far, and the lines that they came from."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgm_suite.core.ragged import Floats
from pgm_suite.errors import FormatError, PgmSuiteError
from pgm_suite.files.formats import PathLike
from pgm_suite.networks.gates import Gate
from pgm_suite.networks.intervals import Intervals, numerals
from pgm_suite.networks.names import NodeError
from pgm_suite.networks.structure import MOST_AXES, MOST_CELLS, DirectedModel, Node, Role


class Draft:
    def __init__(self, path: PathLike) -> None:
        self.path = path
        self.nodes: dict[str, Node] = {}
        self.defined: set[str] = set()
        self._lines: dict[str, int] = {}
        self._cells = 0.0

    def error(self, cause: str, line: int | None) -> FormatError:
        return FormatError(self.path, cause, line)

    def declare(self, name: str, states: Sequence[str], line: int, role: Role = "chance") -> None:
        if not name:
            raise self.error("a variable has no name", line)
        if name in self.nodes:
            raise self.error(f"{name!r} is declared twice", line)
        if role != "utility" and not (states and all(states)):
            raise self.error(f"{name!r} has no states, or a state with no name", line)
        if len(set(states)) < len(states):
            raise self.error(f"{name!r} lists a state twice", line)
        self.nodes[name] = Node(name, states, role=role)
        self._lines[name] = line

    def name_by_numbers(
        self, name: str, labels: Sequence[str], words: Sequence[str], line: int
    ) -> list[str]:
        """Fill in blank labels, from a number for each state or from the ends of its interval."""
        if all(labels) or not words:
            return list(labels)
        numbers = self.numbers(words, name, line)
        are_bounds = len(numbers) == len(labels) + 1
        values = Intervals(numbers).names() if are_bounds else numerals(numbers)
        if len(values) != len(labels):
            raise self.error(f"{name!r} has {len(labels)} states and {len(words)} values", line)
        return [label or value for label, value in zip(labels, values, strict=True)]

    def define(
        self, name: str, parents: Sequence[str], table: Floats | Gate | None, line: int
    ) -> None:
        """Give a declared node its parents and its table. Saying the same twice is harmless."""
        node = self.node(name, line)
        if name in self.defined and not (
            node.parents == parents and np.array_equal(node.table, table)  # type: ignore[arg-type]
        ):
            raise self.error(f"{name!r} has two different tables", line)
        self.nodes[name] = node._replace(parents=parents, table=table)
        self.defined.add(name)
        self._lines[name] = line

    def node(self, name: str, line: int) -> Node:
        if name not in self.nodes:
            raise self.error(f"{shortened(name)} is used but never declared", line)
        return self.nodes[name]

    def reserve(self, names: Sequence[str], line: int) -> tuple[int, ...]:
        """The shape of a table that is about to be built, which a few words can make huge."""
        shape = tuple(len(self.node(name, line).states) or 1 for name in names)
        self.count(names[-1], math.prod(shape) if len(shape) <= MOST_AXES else math.inf, line)
        return shape

    def count(self, name: str, cells: float, line: int) -> None:
        """Note how many numbers a node will take."""
        self._cells += cells
        if self._cells > MOST_CELLS:
            raise self.error(
                f"the table of {name!r} passes the limit of {MOST_AXES - 1} parents, "
                f"or of {MOST_CELLS:,} numbers in a file",
                line,
            )

    def numbers(self, words: Sequence[str], name: str, line: int | None) -> Floats:
        try:
            return np.array(words, np.float64)
        except ValueError as error:
            word = str(error).partition(": ")[2][:40]
            raise self.error(f"the table of {name!r} holds {word}, not a number", line) from None

    def finish(self, weights: bool = False) -> DirectedModel:
        for name, node in self.nodes.items():
            if node.table is None and node.role != "decision":
                raise self.error(
                    f"{name!r} has no table; is the file cut short?", self._lines[name]
                )
        try:
            return DirectedModel(self.nodes.values(), weights)
        except PgmSuiteError as error:
            culprit: Any = error.node if isinstance(error, NodeError) else None
            raise self.error(str(error), self._lines.get(culprit)) from None


def shortened(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:40]}...")
