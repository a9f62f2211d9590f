"""Scoring tokens whose attributes come in shared groups, and which may have vectors too.

Adding up rows waits on memory, so they are kept in single precision and summed in double.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.memory import require_memory, scratch
from pgm_suite.core.parallel import spans
from pgm_suite.core.ragged import Codes, Floats, Offsets
from pgm_suite.crf.vectors import Singles, Vectors, add_vector_scores, zero_weights

_LANES = (0,) * 24
_ROWS_MOVED = 4096
_ITEMS_AHEAD, _TOKENS_AHEAD = 32, 6


class Grouped(NamedTuple):
    """Token t has the attributes own[:, t] and those of the groups slots[t]. -1 is nothing."""

    own: Codes
    slots: Codes
    starts: Offsets
    """Group g is items[starts[g]:starts[g + 1]]."""
    items: Codes


class VectorWeights(NamedTuple):
    """A vector scores rows[:, :width] @ vector + bias."""

    rows: Floats
    bias: Floats
    width: int

    @classmethod
    def of(cls, rows: Floats, bias: Floats) -> Self:
        padded = zero_weights(*rows.shape)
        padded[:, : rows.shape[1]] = rows
        return cls(padded, bias, rows.shape[1])


class GroupedWeights(ABC):
    """The weights of attributes and of vectors, for each of K states."""

    _values: Singles

    def __init__(self, states: int) -> None:
        self.state_count = states
        self.of_vectors: VectorWeights | None = None

    @property
    def vector_width(self) -> int:
        return self.of_vectors.width if self.of_vectors else 0

    @property
    def format_version(self) -> int:
        return 1 if isinstance(self, DenseWeights) and not self.of_vectors else 2

    def scores(self, design: Grouped, vectors: Vectors | None = None) -> Floats:
        """(tokens, K). Each group is summed once, however many tokens point to it."""
        scores = self._attribute_scores(design)
        if vectors is not None:
            self._add_vectors(vectors, scores)
        return scores

    def vector_scores(self, vectors: Vectors) -> Floats:
        """The part of the scores that is due to the vectors."""
        self._add_vectors(vectors, scores := np.zeros((len(vectors), self.state_count)))
        return scores

    def rows_of(self, attributes: ArrayLike) -> Singles:
        """(attributes, K), with zeros for -1."""
        items = np.array(attributes, np.int32).ravel()
        return self.sums(np.arange(len(items) + 1), items).copy()

    def scale(self, factor: float) -> None:
        for numbers in (self._values, *(self.of_vectors or ())[:2]):
            numbers *= factor

    def to_content(self) -> dict[str, Any]:
        content = self._attribute_content()
        if self.of_vectors:
            rows, bias, width = self.of_vectors
            content |= {"vector_weights": rows[:, :width].copy(), "vector_bias": bias}
        return content

    @abstractmethod
    def sums(self, starts: Offsets, items: Codes) -> Singles:
        """The total of each group's rows."""

    @abstractmethod
    def descend(self, starts: Offsets, items: Codes, sizes: Singles, directions: Singles) -> None:
        """Move the row of each item by minus its size times its group's direction."""

    @abstractmethod
    def put(self, attributes: Offsets, states: Offsets, rows: Singles) -> None:
        """Set the weights of these attributes for these states."""

    @abstractmethod
    def prune(self, least: float) -> Offsets:
        """Drop the attributes whose weights differ by no more than `least`, and list the rest."""

    @abstractmethod
    def _attribute_scores(self, design: Grouped) -> Floats: ...
    @abstractmethod
    def _attribute_content(self) -> dict[str, Any]: ...

    def _add_vectors(self, vectors: Vectors, scores: Floats) -> None:
        assert self.of_vectors
        assert vectors.shape == (len(scores), self.vector_width)
        scores += self.of_vectors.bias
        steps = np.arange(len(scores))
        add_vector_scores(np.ascontiguousarray(vectors), steps, self.of_vectors.rows, scores)


class DenseWeights(GroupedWeights):
    """Each attribute has a weight for every state."""

    def __init__(self, attributes: int, states: int) -> None:
        super().__init__(states)
        require_memory(4 * attributes * states, f"{attributes:,} features for {states:,} states")
        # With a row of zeros first, -1 needs no branch. Loads may run on past the last row.
        self._values = np.zeros((attributes + 1) * states + len(_LANES), np.float32)

    @classmethod
    def of(cls, rows: Singles) -> Self:
        weights = cls(*rows.shape)
        weights.rows[:] = rows
        return weights

    @property
    def rows(self) -> Singles:
        return self._values[self.state_count : -len(_LANES)].reshape(-1, self.state_count)

    def sums(self, starts: Offsets, items: Codes) -> Singles:
        return self._padded_sums(starts, items)[1 : len(starts)]

    def descend(self, starts: Offsets, items: Codes, sizes: Singles, directions: Singles) -> None:
        _descend(self.rows, starts, items, sizes, directions)

    def put(self, attributes: Offsets, states: Offsets, rows: Singles) -> None:
        self.rows[np.ix_(attributes, states)] = rows

    def prune(self, least: float) -> Offsets:
        kept = np.flatnonzero(np.ptp(self.rows, axis=1) > least)
        for start, stop in spans(len(kept), _ROWS_MOVED):  # In place: it is training's largest.
            self.rows[start:stop] = self.rows[kept[start:stop]]
        self._values = self._values[: (len(kept) + 1) * self.state_count + len(_LANES)]
        return kept

    def _padded_sums(self, starts: Offsets, items: Codes) -> Singles:
        """After a row of zeros, and with room at the end."""
        out = scratch("group sums", (len(starts) + len(_LANES), self.state_count), np.float32)
        out[0] = 0.0
        _add_groups(self._values, starts, items, out)
        return out

    def _attribute_scores(self, design: Grouped) -> Floats:
        out = scratch("token scores", (len(design.slots) + len(_LANES), self.state_count))
        sums = self._padded_sums(design.starts, design.items)
        _add_tokens(self._values, sums, design.own, design.slots, out)
        return out[: len(design.slots)]

    def _attribute_content(self) -> dict[str, Any]:
        return {"weights": self.rows}


def weights_from_content(content: dict[str, Any], attributes: int, states: int) -> GroupedWeights:
    from pgm_suite.crf.sparse_weights import SparseWeights

    numbers = [np.asarray(content["weights"], np.float32)]
    weights: GroupedWeights
    if "pair_states" in content:
        weights = SparseWeights.from_content(content, attributes, states)
    else:
        weights = DenseWeights.of(numbers[0].reshape(attributes, states))
    if "vector_weights" in content:
        numbers += (np.array(content[key], np.float64) for key in ("vector_weights", "vector_bias"))
        rows, bias = numbers[1:]
        if rows.ndim != 2 or not rows.size or not (len(rows),) == bias.shape == (states,):
            raise ValueError("the weights of its vectors do not fit its tags")
        weights.of_vectors = VectorWeights.of(rows, bias)
    if not all(np.isfinite(each).all() for each in numbers):
        raise ValueError("a weight is not finite")
    return weights


@kernel
def _descend(
    rows: Singles, starts: Offsets, items: Codes, sizes: Singles, directions: Singles
) -> None:
    for group in range(len(directions)):
        direction = directions[group]
        for at in range(starts[group], starts[group + 1]):
            size, target = sizes[at], rows[items[at]]
            for state in range(len(direction)):
                target[state] -= size * direction[state]


# Below, lanes may be stored past the end of a row. The next row overwrites that part.


@kernel
def _add_groups(weights: Singles, starts: Offsets, items: Codes, out: Singles) -> None:
    states = out.shape[1]
    for group in range(len(starts) - 1):
        for first in range(0, states, len(_LANES)):
            total = simd.splat(0.0, _LANES)
            for at in range(starts[group], starts[group + 1]):
                soon = simd.element(items, min(at + _ITEMS_AHEAD, len(items) - 1))
                total += _row(weights, simd.element(items, at), soon, states, first)
            simd.store_single(out, (group + 1) * states + first, total)


@kernel
def _add_tokens(weights: Singles, sums: Singles, own: Codes, slots: Codes, out: Floats) -> None:
    states = out.shape[1]
    for token in range(len(slots)):
        soon = min(token + _TOKENS_AHEAD, len(slots) - 1)
        for first in range(0, states, len(_LANES)):
            total = simd.splat(0.0, _LANES)
            for slot in range(slots.shape[1]):
                total += _row(sums, slots[token, slot], slots[soon, slot], states, first)
            for template in range(len(own)):
                total += _row(weights, own[template, token], own[template, soon], states, first)
            simd.store(out, token * states + first, total)


@inlined
def _row(table: Singles, now: int, soon: int, states: int, first: int) -> simd.Vector:
    """Part of one row, while the two cache lines of a later one are sent for."""
    simd.prefetch(table, (soon + 1) * states + first)
    simd.prefetch(table, (soon + 1) * states + first + 16)
    return simd.load_single(table, (now + 1) * states + first, _LANES)
