"""A CRF's weights, and the chain scores that they give to sentences."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pgm_suite.chain.scores import Chain, Evidence
from pgm_suite.crf.design import Design, Rows, last_steps
from pgm_suite.kernels import kernel
from pgm_suite.memory import require_memory
from pgm_suite.parallel import map_ordered, spans
from pgm_suite.ragged import Codes, Floats, Offsets, offsets_of

LARGEST_WEIGHT = 1e100
_ROWS_PER_JOB = 2**13


@dataclass(frozen=True)
class Weights:
    pairs: Rows
    """Row a holds attribute a's labels, with their weights as values."""
    transitions: Floats
    """[previous, next], where the extra last index is the sentence boundary. -inf forbids."""

    @property
    def attribute_count(self) -> int:
        return self.pairs.height

    @property
    def label_count(self) -> int:
        return len(self.transitions) - 1

    @cached_property
    def chain(self) -> Chain:
        return chain_of(self.transitions)

    def evidence(self, design: Design) -> Evidence:
        return Evidence.computed(self._scorer(design), design.offsets)

    def scores(self, design: Design) -> Floats:
        """Each token's score for each label, (steps, K). A last token's includes the end weight."""
        return self._filled(self._scorer(design), design.own.height)

    def pruned(self) -> tuple["Weights", Offsets]:
        """The same model without its zero weights, and the attributes that still have any."""
        starts, labels, weights = self.pairs
        assert weights is not None
        used = weights != 0
        counts = np.diff(offsets_of(used)[starts])
        kept = np.flatnonzero(counts)
        pairs = Rows(offsets_of(counts[kept]), labels[used], weights[used])
        return Weights(pairs, self.transitions), kept

    def to_content(self) -> dict[str, Any]:
        return {
            "label_counts": np.diff(self.pairs.starts).astype(np.int32),
            "labels": self.pairs.items,
            "weights": self.pairs.values,
            "transitions": self.transitions,
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        counts, labels = (np.asarray(content[key], np.int32) for key in ("label_counts", "labels"))
        weights, transitions = (
            np.ascontiguousarray(content[key], np.float64) for key in ("weights", "transitions")
        )
        size = len(transitions)
        if size < 2 or transitions.shape != (size, size):
            raise ValueError("its transitions are not a square table")
        if (
            counts.ndim != 1
            or (counts < 0).any()
            or {labels.shape, weights.shape} != {(counts.sum(),)}
        ):
            raise ValueError("its weights do not match its attributes")
        if ((labels < 0) | (labels >= size - 1)).any():
            raise ValueError("a weight belongs to no label")
        finite = np.concatenate([weights, transitions[transitions != -np.inf]])
        if not (np.abs(finite) <= LARGEST_WEIGHT).all():
            raise ValueError("a weight is NaN or too large")
        return cls(Rows(offsets_of(counts), labels, weights), transitions)

    def _scorer(self, design: Design) -> Callable[[int, int, Floats], None]:
        def sum_groups(start: int, stop: int, out: Floats) -> None:
            sum_attributes(*design.groups, start, *self.pairs, out)

        group_scores = self._filled(sum_groups, design.groups.height)
        end = self.transitions[:-1, -1]
        lasts = last_steps(design.offsets) if end.any() else None

        def fill(start: int, stop: int, out: Floats) -> None:
            sum_attributes(*design.own, start, *self.pairs, out)
            if design.slots.size:
                _add_groups(design.slots[start:stop], group_scores, out)
            if lasts is not None:
                out[lasts[slice(*lasts.searchsorted([start, stop]))] - start] += end

        return fill

    def _filled(self, fill: Callable[[int, int, Floats], None], height: int) -> Floats:
        require_memory(height * self.label_count * 8, f"{height:,} rows of label scores")
        out = np.empty((height, self.label_count))
        map_ordered(lambda span: fill(*span, out[slice(*span)]), spans(height, _ROWS_PER_JOB))
        return out


def chain_of(transitions: Floats) -> Chain:
    """The engine's table, which has the start row first and no end column."""
    return Chain(np.concatenate([transitions[-1:, :-1], transitions[:-1, :-1]]))


@kernel
def sum_attributes(
    starts: Offsets,
    attributes: Codes,
    values: Floats | None,
    first_row: int,
    pair_starts: Offsets,
    pair_labels: Codes,
    weights: Any,
    out: Floats,
) -> None:
    """Write the label scores of len(out) rows of attributes."""
    for row in range(len(out)):
        for label in range(out.shape[1]):
            out[row, label] = 0.0
        for at in range(starts[first_row + row], starts[first_row + row + 1]):
            attribute = attributes[at]
            if attribute >= 0:
                value = 1.0 if values is None else values[at]
                first, last = pair_starts[attribute], pair_starts[attribute + 1]
                # Unsigned indexes spare the test for a negative one.
                for pair in range(np.uint64(first), np.uint64(last)):
                    out[row, np.uint32(pair_labels[pair])] += value * weights[pair]


@kernel
def _add_groups(slots: Codes, group_scores: Floats, out: Floats) -> None:
    for row in range(len(out)):
        for group in slots[row]:
            if group >= 0:
                for label in range(out.shape[1]):
                    out[row, label] += group_scores[group, label]
