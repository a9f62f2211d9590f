"""A batch of sentences as numbers: which attributes each token has."""

from dataclasses import dataclass
from typing import NamedTuple, Self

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

    @classmethod
    def of_matrix(cls, matrix: Codes) -> Self:
        height, width = matrix.shape
        return cls(np.arange(height + 1, dtype=np.int64) * width, matrix.reshape(-1))

    @classmethod
    def empty(cls, height: int) -> Self:
        return cls(np.zeros(height + 1, np.int64), np.empty(0, np.int32))

    @property
    def height(self) -> int:
        return len(self.starts) - 1


@dataclass(init=False)
class Design:
    """Token t has the attributes in row t of `own`, and those of each group in slots[t].

    A group, such as "word type 17 at offset -1", is summed once however many tokens point to it.
    """

    offsets: Offsets
    own: Rows
    slots: Codes
    groups: Rows

    def __init__(
        self,
        offsets: Offsets,
        own: Rows | None = None,
        slots: Codes | None = None,
        groups: Rows | None = None,
    ) -> None:
        steps = int(offsets[-1])
        self.offsets = offsets
        self.own = own or Rows.empty(steps)
        self.slots = np.empty((steps, 0), np.int32) if slots is None else slots
        self.groups = groups or Rows.empty(0)


def last_steps(offsets: Offsets) -> Offsets:
    """The last step of each sequence that has any."""
    return offsets[1:][np.diff(offsets) > 0] - 1


def previous_labels(labels: Codes, offsets: Offsets, boundary: int) -> Codes:
    """The label before each step, which is `boundary` at the start of a sequence."""
    previous = np.roll(labels, 1)
    previous[offsets[offsets < len(labels)]] = boundary
    return previous


def seen_pairs(
    design: Design, labels: Codes, attribute_count: int, label_count: int, all_from: int | None
) -> Rows:
    """For each attribute, the labels it occurs with: all of them, if on `all_from` tokens."""
    bit_of_label = np.packbits(np.eye(label_count, dtype=bool), axis=1, bitorder="little")
    width = bit_of_label.shape[1]
    tokens = _Tally(bit_of_label[labels], np.ones(len(labels), np.int64))
    groups, attributes = (
        _Tally(np.zeros((count, width), np.uint8), np.zeros(count, np.int64))
        for count in (design.groups.height, attribute_count)
    )
    _pass_on(*Rows.of_matrix(design.slots)[:2], tokens, groups)
    _pass_on(*design.groups[:2], groups, attributes)
    _pass_on(*design.own[:2], tokens, attributes)
    if all_from is not None:
        attributes.label_bits[attributes.uses >= all_from] = bit_of_label.sum(axis=0)

    places = np.flatnonzero(attributes.label_bits)
    bits = np.flatnonzero(np.unpackbits(attributes.label_bits.flat[places], bitorder="little"))
    seen = (places % width * 8)[bits >> 3] + (bits & 7)
    counts = np.bitwise_count(attributes.label_bits).sum(axis=1)
    return Rows(offsets_of(counts), seen.astype(np.int32))


class _Tally(NamedTuple):
    label_bits: NDArray[np.uint8]
    uses: Offsets


@kernel
def _pass_on(starts: Offsets, items: Codes, of_rows: _Tally, of_items: _Tally) -> None:
    for row in range(len(starts) - 1):
        for item in items[starts[row] : starts[row + 1]]:
            if item >= 0:
                of_items.uses[item] += of_rows.uses[row]
                for byte in range(of_rows.label_bits.shape[1]):
                    of_items.label_bits[item, byte] |= of_rows.label_bits[row, byte]
