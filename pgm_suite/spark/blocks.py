"""Training data as executors cache it, and the figures about all of it that a fit starts from."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.ragged import Floats, Offsets, offsets_of, up_to_last
from pgm_suite.errors import InputError
from pgm_suite.inputs.batches import Flat
from pgm_suite.inputs.cells import check_numbers
from pgm_suite.inputs.columns import Coded, Column, taken
from pgm_suite.inputs.forms import Name
from pgm_suite.inputs.layout import Layout
from pgm_suite.spark import sequences
from pgm_suite.spark.assembly import Assembly
from pgm_suite.spark.sequences import ArrowSequences, Reader


@dataclass(frozen=True, eq=False)
class Block:
    """One Arrow batch, without its empty rows. Its codes refer to its own lists of names."""

    values: Coded | Floats
    """Symbols, or a matrix of numbers."""
    lengths: Offsets
    labels: Coded | None
    name: str
    """Of the features' column."""
    others: dict[str, Coded | Floats]
    """The columns that run beside the features."""

    @classmethod
    def of(
        cls, read: Reader, features: ArrowSequences, labels: ArrowSequences | None = None
    ) -> Self:
        layout = features.layout
        values = read(features.steps(), layout)
        assert not isinstance(values, dict)
        if isinstance(values, np.ndarray) and values.ndim == 2:
            check_numbers(values, False, layout, [None] * values.shape[1])
        else:
            values = _narrowed_column(sequences.coded(values, layout))
        known = None if labels is None else features.aligned(labels)
        known = _narrowed_column(known) if known and known.names else None
        others = {name: _compact(own, layout) for name, own in features.beside().items()}
        return cls(values, features.lengths[features.lengths > 0], known, features.name, others)

    @property
    def columns(self) -> dict[Any, Coded | Floats]:
        """The features' own by their positions, and then the others."""
        own = [self.values] if isinstance(self.values, Coded) else self.values.T
        return dict(enumerate(own)) | self.others

    def without_padding(self, unemitted: Collection[Name] = ()) -> Self:
        """Without the steps that end a row and have no value or label, as a local fit is."""
        values, used = self.values, np.zeros(len(self.values), bool)
        for name, column in self.columns.items():
            if name not in unemitted and not used.all():
                used |= column.codes >= 0 if isinstance(column, Coded) else ~np.isnan(column)
        if self.labels is not None:
            used |= self.labels.codes >= 0
        if used.all():
            return self
        kept, offsets = up_to_last(used, offsets_of(self.lengths))
        steps, lengths = np.flatnonzero(kept), np.diff(offsets)
        labels = self.labels and self.labels.take(steps)
        others = {name: taken(column, steps) for name, column in self.others.items()}
        return type(self)(taken(values, steps), lengths[lengths > 0], labels, self.name, others)

    def flat(self, assembly: Assembly, width: int, scales: Floats | None = None) -> Flat:
        """The steps for a model that reads `width` values a step, in units of `scales`."""
        offsets = offsets_of(self.lengths)

        def describe(row: int) -> str:
            start, stop = offsets[row : row + 2]
            opening = np.arange(start, min(stop, start + sequences.STEPS_SHOWN + 1))
            return sequences.describe(self.name, taken(self.values, opening).tolist())

        layout = sequences.layout_of_rows(offsets, describe)
        if isinstance(self.values, Coded):
            return assembly.flat(self.values, self.others, layout)
        numbers = sequences.read_numbers(self.values, layout, width)
        return assembly.flat(numbers if scales is None else numbers / scales, self.others, layout)


def block_of(
    read: Reader,
    names: list[str],
    label_name: str | None,
    unemitted: Collection[Name] | None,
    arrays: list[Any],
) -> Block:
    """From the arrays of `names`, then of any labels. Padding stays if `unemitted` is None."""
    labels = None if label_name is None else ArrowSequences(arrays[-1], label_name)
    block = Block.of(read, ArrowSequences.of(arrays[: len(names)], names), labels)
    return block if unemitted is None else block.without_padding(unemitted)


def _compact(column: Column, layout: Layout) -> Coded | Floats:
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        return column
    return _narrowed_column(sequences.coded(column, layout))


def _narrowed_column(column: Coded) -> Coded:
    return replace(column, codes=narrowed(column.codes))


def narrowed(codes: NDArray[Any]) -> NDArray[Any]:
    """Codes from -1 up in the smallest type that leaves room to add 1: the cache is read often."""
    return codes.astype(np.min_scalar_type(-2 - int(codes.max(initial=0))))


@dataclass(frozen=True, eq=False)
class Moments:
    """Of each column's observed cells. `squares` are taken about the means."""

    counts: Floats
    means: Floats
    squares: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        columns = np.ascontiguousarray(values.T)
        counts = np.count_nonzero(columns == columns, axis=1).astype(np.float64)
        means = np.nansum(columns, axis=1) / np.maximum(counts, 1)
        return cls(counts, means, np.nansum((columns - means[:, np.newaxis]) ** 2, axis=1))

    @property
    def width(self) -> int:
        return len(self.counts)

    @property
    def scales(self) -> Floats:
        """Standard deviations, and 1 for a column that varies only by rounding."""
        deviations = np.sqrt(self.squares / np.maximum(self.counts, 1))
        return np.where(deviations > 1e-14 * np.abs(self.means), deviations, 1.0)

    def __add__(self, other: Self) -> Self:
        if not self.width or not other.width:
            return self if self.width else other
        if self.width != other.width:
            cause = f"some steps have {self.width} values, and others {other.width}"
            raise InputError(f"{cause}; {sequences.ORIENTATION}")
        counts, gap = self.counts + other.counts, other.means - self.means
        share = other.counts / np.maximum(counts, 1)
        squares = self.squares + other.squares + gap**2 * self.counts * share
        return type(self)(counts, self.means + gap * share, squares)


@dataclass(frozen=True, eq=False)
class Census:
    """What all the blocks hold. Those of several blocks add up."""

    steps: int
    labels: Counter[Name]
    moments: Moments
    symbols: dict[Any, frozenset[Name]]
    """Of each column that holds symbols or categories, keyed as in `Block.columns`."""
    extremes: dict[Any, Floats]
    """The least and the greatest of each column that holds numbers."""

    @classmethod
    def of(cls, block: Block) -> Self:
        labels: Counter[Name] = Counter()
        if block.labels is not None:
            counts = np.bincount(block.labels.codes + 1)[1:].tolist()
            labels.update(dict(zip(block.labels.names, counts, strict=True)))
        symbols, extremes = {}, {}
        for name, column in block.columns.items():
            if isinstance(column, Coded):
                symbols[name] = frozenset(column.names)
            else:
                extremes[name] = _extremes(column)
        numbers = np.empty((0, 0)) if isinstance(block.values, Coded) else block.values
        return cls(len(block.values), labels, Moments.of(numbers), symbols, extremes)

    @property
    def has_gaps(self) -> bool:
        """Whether a number is missing."""
        return bool((self.moments.counts < self.steps).any())

    def __add__(self, other: Self) -> Self:
        extremes = self.extremes | {
            name: _extremes(np.append(ends, self.extremes.get(name, [])))
            for name, ends in other.extremes.items()
        }
        return type(self)(
            self.steps + other.steps,
            self.labels + other.labels,
            self.moments + other.moments,
            {name: own | other.symbols[name] for name, own in self.symbols.items()},
            extremes,
        )


def _extremes(numbers: Floats) -> Floats:
    return np.array([end.reduce(numbers, initial=np.nan) for end in (np.fmin, np.fmax)])
