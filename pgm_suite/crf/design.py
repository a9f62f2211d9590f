"""A batch of sentences as numbers: which attributes each token has, and which labels they meet."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_suite.kernels import kernel
from pgm_suite.ragged import Codes, Floats, Offsets, offsets_of


class Rows(NamedTuple):
    """Row r holds items[starts[r]:starts[r + 1]]. An item of -1 is ignored."""

    starts: Offsets
    items: Codes
    values: Floats | None = None
    """A number for each item. None stands for ones."""

    @property
    def height(self) -> int:
        return len(self.starts) - 1


class Design(NamedTuple):
    offsets: Offsets
    """Where each sentence's tokens start."""
    rows: Rows


def first_steps(offsets: Offsets) -> Offsets:
    """The first step of each sequence that has any."""
    return offsets[:-1][np.diff(offsets) > 0]


def last_steps(offsets: Offsets) -> Offsets:
    return offsets[1:][np.diff(offsets) > 0] - 1


def previous_labels(labels: Codes, offsets: Offsets, at_start: int) -> Codes:
    previous = np.roll(labels, 1)
    previous[first_steps(offsets)] = at_start
    return previous


def all_pairs(attribute_count: int, label_count: int) -> Rows:
    """Every label for each attribute."""
    labels = np.tile(np.arange(label_count, dtype=np.int32), attribute_count)
    return Rows(np.arange(attribute_count + 1) * label_count, labels)


def seen_pairs(tokens: Rows, labels: Codes, attribute_count: int, label_count: int) -> Rows:
    """For each attribute, the labels of the tokens that have it."""
    width = -(-label_count // 8)
    marks = np.zeros((attribute_count, width), np.uint8)
    _mark(tokens.starts, tokens.items, labels, marks)
    places = np.flatnonzero(marks)
    bits = np.flatnonzero(np.unpackbits(marks.reshape(-1)[places], bitorder="little").view(bool))
    seen = (places % width * 8)[bits >> 3] + (bits & 7)
    return Rows(offsets_of(np.bitwise_count(marks).sum(axis=1)), seen.astype(np.int32))


@kernel
def _mark(starts: Offsets, attributes: Codes, labels: Codes, marks: NDArray[np.uint8]) -> None:
    for step, label in enumerate(labels):
        for at in range(starts[step], starts[step + 1]):
            if attributes[at] >= 0:
                marks[attributes[at], label >> 3] |= 1 << (label & 7)
