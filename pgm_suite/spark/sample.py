"""A bounded sample of the data, for starting points and variance floors.

Rows are cut into windows, each ranked by a hash of its row's content, and the lowest ranks are
kept. So the sample depends on the data and the seed, and not on partitions or the order of rows.
Windows compete only within a stratum, so that rare labels and missing values are not left out.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.ragged import Codes, Floats, Offsets, offsets_of
from pgm_suite.inputs.columns import Coded
from pgm_suite.inputs.vocabulary import Vocabulary
from pgm_suite.spark.assembly import Assembly
from pgm_suite.spark.blocks import Block, Census

MOST_STEPS = 2**16
_FEWEST_STEPS, _MOST_CELLS = 2**12, 2**19  # Every task sends a sample, so it is kept to 4 MB.
_WINDOW_STEPS = 256  # Long enough to show moves between states, and short enough to draw many.
_WINDOW = np.dtype(
    [("rank", np.uint64), ("row", np.uint64)]
    + [(name, np.int64) for name in ("stratum", "number", "copies", "start", "length")]
)


@dataclass(frozen=True, eq=False)
class Sample:
    windows: NDArray[Any]
    """Equal rows share their windows, which count the copies."""
    values: NDArray[Any]
    labels: Codes
    quota: int
    """The steps that each stratum may fill."""

    def __add__(self, other: Self) -> Self:
        windows = np.concatenate([self.windows, other.windows])
        windows["start"][len(self.windows) :] += len(self.values)
        values = np.concatenate([self.values, other.values])
        labels = np.concatenate([self.labels, other.labels])
        return type(self)(windows, values, labels, self.quota).trimmed()

    def trimmed(self) -> Self:
        windows = self.windows[np.lexsort((self.windows["rank"], self.windows["stratum"]))]
        firsts = np.flatnonzero(np.append(True, windows["rank"][1:] != windows["rank"][:-1]))
        copies, windows = np.add.reduceat(windows["copies"], firsts), windows[firsts]
        windows["copies"] = copies
        filled, strata = offsets_of(windows["length"])[:-1], windows["stratum"]
        windows = windows[filled - filled[strata.searchsorted(strata)] < self.quota]
        steps = _steps_of(windows)
        windows["start"] = offsets_of(windows["length"])[:-1]
        return type(self)(windows, self.values[steps], self.labels[steps], self.quota)

    def sequences(self) -> tuple[NDArray[Any], Codes, Offsets]:
        """Values, labels and lengths. Neighbours are joined, so small data comes back whole."""
        windows = self.windows
        room = self.quota * len(np.unique(windows["stratum"]))
        share = min(room / (windows["copies"] @ windows["length"]), 1)
        copies = np.maximum((windows["copies"] * share).astype(np.int64), 1)
        windows, copy = np.repeat(windows, copies), _positions(copies)
        order = np.lexsort((windows["number"], copy, windows["row"]))
        windows, copy = windows[order], copy[order]
        breaks = np.diff(windows["number"]) != 1
        breaks |= (np.diff(copy) != 0) | (np.diff(windows["row"]) != 0)
        lengths = np.add.reduceat(windows["length"], np.flatnonzero(np.append(True, breaks)))
        steps = _steps_of(windows)
        return self.values[steps], self.labels[steps], lengths


class Sampler:
    """Its codes refer to `symbols` and `labels`, the names found in all the data.

    A sample's values have the features' columns, and then `others`.
    """

    def __init__(self, census: Census, seed: int) -> None:
        self.symbols = {name: Vocabulary.learn(own) for name, own in census.symbols.items()}
        self.others = [name for name in census.symbols | census.extremes if isinstance(name, str)]
        self.labels = Vocabulary(
            sorted(census.labels, key=lambda name: (census.labels[name], name))
        )
        self.width, self.seed = census.moments.width, np.uint64(seed)
        size = min(
            max(_MOST_CELLS // (max(self.width, 1) + len(self.others)), _FEWEST_STEPS), MOST_STEPS
        )
        kinds = len(self.labels) + (census.labels.total() < census.steps)
        self.quota = max(size // (kinds * (1 + census.has_gaps)), 1)

    def __call__(self, block: Block) -> Sample:
        features = self._numbered(0, replace(block, others={}).flat(Assembly(), self.width).steps)
        others = [self._numbered(name, block.others[name]) for name in self.others]
        values = np.column_stack([features, *others]).astype(float) if others else features
        labels = np.full(len(values), -1, np.int32)
        if block.labels is not None:
            labels = _recoded(block.labels, self.labels)

        counts, offsets = -(-block.lengths // _WINDOW_STEPS), offsets_of(block.lengths)
        windows = np.ones(counts.sum(), _WINDOW)
        windows["number"] = _positions(counts)
        windows["start"] = starts = offsets[:-1].repeat(counts) + windows["number"] * _WINDOW_STEPS
        windows["length"] = np.diff(starts, append=len(values))
        windows["row"] = self._row_hashes(values, labels, block.lengths).repeat(counts)
        windows["rank"] = _mixed(windows["row"] + windows["number"].astype(np.uint64))
        # Labels are numbered from the rarest, and -1 becomes the largest number.
        windows["stratum"] = np.minimum.reduceat(labels.view(np.uint32), starts)
        if self.width:
            has_gaps = np.logical_or.reduceat(np.isnan(features), starts).any(axis=1)
            windows["stratum"] = 2 * windows["stratum"] + has_gaps
        return Sample(windows, values, labels, self.quota).trimmed()

    def columns(self, values: NDArray[Any]) -> dict[Any, Coded | Floats]:
        """A sample's values, as `Block.columns` has them."""
        names = [*range(max(self.width, 1)), *self.others]
        columns: dict[Any, Any] = dict(zip(names, values.reshape(-1, len(names)).T, strict=True))
        for name, symbols in self.symbols.items():
            columns[name] = Coded(columns[name].astype(np.int32), symbols.names)
        return columns

    def _numbered(self, name: Any, column: Any) -> NDArray[Any]:
        return _recoded(column, self.symbols[name]) if isinstance(column, Coded) else column

    def _row_hashes(self, values: NDArray[Any], labels: Codes, lengths: Offsets) -> NDArray[Any]:
        hashes = _mixed((_positions(lengths) + (labels.astype(np.int64) << 32)).view(np.uint64))
        for column in values.view(np.uint64).T if values.ndim == 2 else [values.view(np.uint32)]:
            hashes += column
            hashes = _mixed(hashes)
        return _mixed(np.add.reduceat(hashes, offsets_of(lengths)[:-1]) ^ self.seed)


def _recoded(column: Coded, names: Vocabulary) -> Codes:
    return np.append(names.encode(column.names), np.int32(-1)).take(column.codes)


def _positions(lengths: Offsets) -> Offsets:
    """0, 1, ... up to each length, end to end."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) - offsets[:-1].repeat(lengths)


def _steps_of(windows: NDArray[Any]) -> Offsets:
    starts: Offsets = windows["start"].repeat(windows["length"])
    return starts + _positions(windows["length"])


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Scramble in place, with SplitMix64's multipliers."""
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(30)
        bits *= np.uint64(multiplier)
    return bits
