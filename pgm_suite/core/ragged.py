"""Ragged batches: sequences laid end to end, where sequence i is offsets[i]:offsets[i + 1]."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int32]
Offsets: TypeAlias = NDArray[np.int64]


def offsets_of(lengths: ArrayLike) -> Offsets:
    lengths = np.asarray(lengths, np.int64)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def for_kernels(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """Contiguous and writable, so that it has the one type that kernels are compiled for."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()


def split(flat: Sequence[Any] | NDArray[Any], offsets: Offsets) -> list[Any]:
    """One slice of `flat` per sequence."""
    return [flat[start:stop] for start, stop in pairwise(offsets.tolist())]


def first_steps(offsets: Offsets) -> Offsets:
    """The first step of each sequence that has any."""
    if len(offsets) == 2 and offsets[1] > offsets[0]:  # The mask would slow a small call.
        return offsets[:1].copy()
    return offsets[:-1][offsets[1:] > offsets[:-1]]


def last_steps(offsets: Offsets) -> Offsets:
    return offsets[1:][offsets[1:] > offsets[:-1]] - 1


def up_to_last(marked: NDArray[np.bool_], offsets: Offsets) -> tuple[NDArray[np.bool_], Offsets]:
    """Which steps are not past their sequence's last marked one, and the offsets of just those."""
    marked_before = offsets_of(marked)
    kept = marked_before[:-1] < marked_before[offsets[1:]].repeat(np.diff(offsets))
    return kept, offsets_of(kept)[offsets]


def total(by_sequence: Floats) -> float:
    return by_sequence.item() if len(by_sequence) == 1 else float(by_sequence.sum())


def locate(offsets: Offsets, step: int) -> tuple[int, int]:
    """The sequence that holds a step of the batch, and the step's position in it."""
    sequence = int(np.searchsorted(offsets, step, side="right")) - 1
    return sequence, int(step - offsets[sequence])
