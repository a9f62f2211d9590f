"""A model's parameters as blocks of numbers, and as one vector that may take any value.

A component says what its blocks are, and gives the log-likelihood's gradient in them. Every change
of variables is made here, for the optimiser and for standard errors alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.ragged import Floats

Range: TypeAlias = Literal["real", "angle", "positive", "chance", "rows", "covariance"]
"""A chance lies between 0 and 1. Rows are distributions along the last axis."""
Axis: TypeAlias = Literal["state", "column", "symbol"] | Sequence[Any]
Mask: TypeAlias = NDArray[np.bool_]

_LARGEST_LOG = 300.0  # So that a positive number never becomes 0 or infinite, nor does its square.


@dataclass(frozen=True, eq=False)
class Block:
    name: str
    values: Floats
    range: Range
    axes: tuple[Axis, ...]
    """What each axis counts, or its labels."""
    free: bool | Mask = True
    """Which entries learning chooses. It broadcasts, and covers whole rows or matrices."""
    unit: float | Floats = 1.0
    """For real values, about the standard error that one observation would give."""
    columns: Sequence[int] | None = None
    """The model's columns that it describes, if not all."""
    basis: Floats | None = None
    """For coefficients of standardised covariates: users are shown `values @ basis`."""
    is_edge: bool = False
    """Whether it places an end of a support, past which the likelihood jumps down."""

    def shown(self, values: Floats) -> Floats:
        return values if self.basis is None else values @ self.basis

    @property
    def size(self) -> int:
        """How many numbers learning chooses: those neither fixed, zero, nor implied by others."""
        return int(np.count_nonzero(self.chosen))

    @property
    def chosen(self) -> Mask:
        """Those numbers. A row's largest entry is the one that the others imply."""
        chosen = np.broadcast_to(self.free, self.values.shape).copy()
        if self.range == "rows":
            chosen &= self.values > 0
            np.put_along_axis(chosen, self.values.argmax(axis=-1, keepdims=True), False, axis=-1)
        return np.tril(chosen) if self.range == "covariance" else chosen


def ratio(counts: Floats, values: Floats) -> Floats:
    """The gradient of sum(counts * log(values)), with 0 where a value is 0."""
    slopes: Floats = np.divide(counts, values, out=np.zeros(values.shape), where=values > 0)
    return slopes


class Chart:
    """Coordinates for the chosen numbers, in which a change of 1 is large but not absurd."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._scales = [_SCALES[block.range](block) for block in blocks]
        self.masks = [scale.chosen for scale in self._scales]
        """For each block, the entries that have a coordinate."""
        ends = np.cumsum([np.count_nonzero(mask) for mask in self.masks]).tolist()
        self._parts = [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]

    def vector(self, values: Sequence[Floats]) -> Floats:
        pairs = zip(self._scales, values, strict=True)
        with np.errstate(divide="ignore", invalid="ignore"):  # In entries that are not chosen.
            return np.concatenate([scale.spread(own)[scale.chosen] for scale, own in pairs])

    def values(self, vector: Floats) -> list[Floats]:
        found = []
        for scale, part in zip(self._scales, self._parts, strict=True):
            point = np.zeros(scale.chosen.shape)
            point[scale.chosen] = vector[part]
            found.append(scale.gathered(point))
        return found

    def gradient(self, values: Sequence[Floats], gradients: Sequence[Floats]) -> Floats:
        """By the chain rule, from the gradient in each block's values."""
        triples = zip(self._scales, values, gradients, strict=True)
        return np.concatenate([scale.chained(*own)[scale.chosen] for scale, *own in triples])


class _Real:
    """Each scale puts the block's present values at 0, and leaves them there unless chosen."""

    def __init__(self, block: Block) -> None:
        self.origin, self.unit, self.chosen = block.values, block.unit, block.chosen

    def spread(self, values: Floats) -> Any:
        """From the range of the values onto the whole line."""
        return (values - self.origin) / self.unit

    def gathered(self, point: Floats) -> Any:
        """The inverse of `spread`."""
        return self.origin + point * self.unit

    def chained(self, values: Floats, gradient: Floats) -> Any:
        return gradient * self.unit


class _Angle(_Real):
    def spread(self, values: Floats) -> Any:
        return ((values - self.origin + np.pi) % (2 * np.pi) - np.pi) / self.unit


class _Positive(_Real):
    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self.chosen &= self.origin > 0

    def spread(self, values: Floats) -> Any:
        return np.log(values / self.origin).clip(-_LARGEST_LOG, _LARGEST_LOG)

    def gathered(self, point: Floats) -> Any:
        return self.origin * np.exp(point.clip(-_LARGEST_LOG, _LARGEST_LOG))

    def chained(self, values: Floats, gradient: Floats) -> Any:
        return gradient * values


class _Chance(_Positive):
    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self.chosen &= self.origin < 1

    def spread(self, values: Floats) -> Any:
        return super().spread(values * (1 - self.origin) / (1 - values))

    def gathered(self, point: Floats) -> Any:
        weight = super().gathered(point)
        return weight / (weight + (1 - self.origin))

    def chained(self, values: Floats, gradient: Floats) -> Any:
        return gradient * values * (1 - values)


class _Rows(_Positive):
    """Log odds against the entry that is largest at the origin."""

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self._largest = self.origin.argmax(axis=-1, keepdims=True)

    def spread(self, values: Floats) -> Any:
        logs = super().spread(values)
        return logs - np.take_along_axis(logs, self._largest, axis=-1)

    def gathered(self, point: Floats) -> Any:
        weights = super().gathered(point)
        return weights / weights.sum(axis=-1, keepdims=True)

    def chained(self, values: Floats, gradient: Floats) -> Any:
        counts = gradient * values
        return counts - values * counts.sum(axis=-1, keepdims=True)


class _Covariance(_Real):
    """The Cholesky factor relative to the origin's, with logarithms on the diagonal."""

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self._root = np.linalg.cholesky(self.origin)
        self._is_diagonal = np.eye(self.origin.shape[-1], dtype=bool)

    def _relative(self, values: Floats) -> Any:
        return np.linalg.solve(self._root, np.linalg.cholesky(values))

    def spread(self, values: Floats) -> Any:
        relative = self._relative(values)
        return np.where(self._is_diagonal, np.log(relative), relative)

    def gathered(self, point: Floats) -> Any:
        root = self._root @ np.where(self._is_diagonal, np.exp(point * self._is_diagonal), point)
        return root @ root.mT

    def chained(self, values: Floats, gradient: Floats) -> Any:
        relative = self._relative(values)
        slopes = 2 * self._root.mT @ gradient @ self._root @ relative
        return np.where(self._is_diagonal, slopes * relative, slopes)


_SCALES: dict[Range, type[_Real]] = {
    "real": _Real,
    "angle": _Angle,
    "positive": _Positive,
    "chance": _Chance,
    "rows": _Rows,
    "covariance": _Covariance,
}
