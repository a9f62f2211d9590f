"""Rows of attributes times their weights, and the transpose, laid out for many passes.

An attribute with several labels has a row in a dense table, which is added as one vector. A rare
attribute has a weight or two, and each is one entry in a flat list. Neither needs a branch.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pgm_suite import simd
from pgm_suite.crf.design import Rows
from pgm_suite.crf.single import load_single, store_single
from pgm_suite.errors import TooLargeError
from pgm_suite.kernels import kernel
from pgm_suite.parallel import map_ordered
from pgm_suite.ragged import Codes, Floats, Offsets, offsets_of
from pgm_suite.simd import Lanes

Singles: TypeAlias = NDArray[np.float32]
_ITEMS_PER_JOB = 2**17


class Shape(NamedTuple):
    """What the products of one model share."""

    pairs: Rows
    table_rows: Codes
    """Each attribute's row in the dense table, or -1."""
    first_group: int
    """The table row of group 0."""
    table_height: int
    lanes: Lanes


class Product:
    """Gives each of `rows` its label scores, `stride` apart. Slots point to rows of groups."""

    def __init__(self, rows: Rows, slots: Codes, shape: Shape, stride: int) -> None:
        if rows.height * stride >= 2**31:
            raise TooLargeError("a CRF trains on at most 2^31 combinations of token and label")
        self.lanes, self.stride = shape.lanes, stride
        dense_starts, self.entry_starts = np.zeros((2, rows.height + 1), np.int64)
        uses = np.zeros(shape.table_height, np.int64)
        source = *rows, slots, shape.first_group, shape.table_rows, shape.pairs.starts
        valued = _count(*source, dense_starts, self.entry_starts, uses)

        def allocated(starts: Offsets) -> Rows:
            size = starts[-1]
            return Rows(starts, np.empty(size, np.int32), np.empty(size) if valued else None)

        self.dense, self.transposed = allocated(dense_starts), allocated(offsets_of(uses))
        _, self.entry_pairs, self.entry_values = allocated(self.entry_starts)
        self.entry_cells = np.empty_like(self.entry_pairs)
        _split(
            *(*source, shape.pairs.items, stride, *self.dense[1:]),
            *(self.transposed.starts.copy(), *self.transposed[1:]),
            *(self.entry_cells, self.entry_pairs, self.entry_values),
        )
        self.row_jobs = _even_jobs(dense_starts + self.entry_starts + np.arange(rows.height + 1))
        self.table_jobs = _even_jobs(self.transposed.starts)

    def multiply(self, table: Floats, weights: Floats, start: int, stop: int, out: Floats) -> None:
        """Write the scores of rows start to stop."""
        _sum_rows(*self.dense, start, table, out, self.lanes)
        entries = self.entry_starts[start], self.entry_starts[stop]
        _add_weights(
            *(self.entry_cells, self.entry_pairs, self.entry_values, *entries),
            *(weights, start * self.stride, out),
        )

    def add_transposed(
        self, by_row: Singles, by_table_row: Singles, by_pair: Floats, squared: bool
    ) -> None:
        """Pass an amount for each row and label back to the table rows and pairs behind it.

        A whole vector must be readable from any row of `by_row`.
        """
        values, entry_values = self.transposed.values, self.entry_values
        if squared and values is not None and entry_values is not None:
            values, entry_values = values**2, entry_values**2
        # Entries from any row can meet in one pair, so they are one job, which starts first.
        jobs: list[Callable[[], None]] = [
            partial(_add_cells, self.entry_cells, self.entry_pairs, entry_values, by_row, by_pair)
        ]
        for start, stop in self.table_jobs:
            rows = *self.transposed[:2], values, start
            jobs.append(partial(_add_rows, *rows, by_row, by_table_row[start:stop], self.lanes))
        map_ordered(lambda job: job(), jobs)


def _even_jobs(starts: Offsets) -> list[tuple[int, int]]:
    cuts = starts.searchsorted(np.append(np.arange(0, starts[-1], _ITEMS_PER_JOB), starts[-1]))
    return list(pairwise(np.unique(cuts).tolist()))


@kernel
def _count(
    starts: Offsets,
    attributes: Codes,
    values: Floats | None,
    slots: Codes,
    first_group: int,
    table_rows: Codes,
    pair_starts: Offsets,
    dense_starts: Offsets,
    entry_starts: Offsets,
    uses: Offsets,
) -> bool:
    """Size the layout. Returns whether it needs values, once those that are zero are left out."""
    dense = entries = 0
    valued = False
    for row in range(len(starts) - 1):
        for group in slots[row]:
            if group >= 0:
                uses[first_group + group] += 1
                dense += 1
        for at in range(starts[row], starts[row + 1]):
            attribute, value = attributes[at], 1.0 if values is None else values[at]
            if attribute < 0 or value == 0:
                continue
            valued |= value != 1
            if table_rows[attribute] >= 0:
                uses[table_rows[attribute]] += 1
                dense += 1
            else:
                entries += pair_starts[attribute + 1] - pair_starts[attribute]
        dense_starts[row + 1], entry_starts[row + 1] = dense, entries
    return valued


@kernel
def _split(
    starts: Offsets,
    attributes: Codes,
    values: Floats | None,
    slots: Codes,
    first_group: int,
    table_rows: Codes,
    pair_starts: Offsets,
    pair_labels: Codes,
    stride: int,
    dense_items: Codes,
    dense_values: Any,
    next_transposed: Offsets,
    transposed_items: Codes,
    transposed_values: Any,
    entry_cells: Codes,
    entry_pairs: Codes,
    entry_values: Any,
) -> None:
    dense = entries = 0
    for row in range(len(starts) - 1):
        for at in range(starts[row] - slots.shape[1], starts[row + 1]):
            value = 1.0
            if at < starts[row]:
                group = slots[row, at - starts[row]]
                if group < 0:
                    continue
                table_row = first_group + group
            else:
                attribute = attributes[at]
                if values is not None:
                    value = values[at]
                if attribute < 0 or value == 0:
                    continue
                table_row = table_rows[attribute]
            if table_row >= 0:
                place = next_transposed[table_row]
                dense_items[dense], transposed_items[place] = table_row, row
                if dense_values is not None:
                    dense_values[dense] = value
                if transposed_values is not None:
                    transposed_values[place] = value
                next_transposed[table_row] += 1
                dense += 1
                continue
            for pair in range(pair_starts[attribute], pair_starts[attribute + 1]):
                entry_cells[entries], entry_pairs[entries] = row * stride + pair_labels[pair], pair
                if entry_values is not None:
                    entry_values[entries] = value
                entries += 1


@kernel
def _sum_rows(
    starts: Offsets,
    items: Codes,
    values: Floats | None,
    first_row: int,
    table: Floats,
    out: Floats,
    lanes: Lanes,
) -> None:
    width, stride = table.shape[1], out.shape[1]
    for column in range(0, stride, len(lanes)):
        for row in range(len(out)):
            total = simd.splat(0.0, lanes)
            for at in range(starts[first_row + row], starts[first_row + row + 1]):
                part = simd.load(table, simd.element(items, at) * width + column, lanes)
                total += part if values is None else part * simd.element(values, at)
            simd.store_first(out, row * stride + column, stride - column, total)


@kernel
def _add_rows(
    starts: Offsets,
    items: Codes,
    values: Floats | None,
    first_row: int,
    source: Singles,
    out: Singles,
    lanes: Lanes,
) -> None:
    width, stride = out.shape[1], source.shape[1]
    for column in range(0, width, len(lanes)):
        for row in range(len(out)):
            total = load_single(out, row * width + column, lanes)
            for at in range(starts[first_row + row], starts[first_row + row + 1]):
                part = load_single(source, simd.element(items, at) * stride + column, lanes)
                total += part if values is None else part * simd.element(values, at)
            store_single(out, row * width + column, total)


@kernel
def _add_weights(
    cells: Codes,
    pairs: Codes,
    values: Floats | None,
    start: int,
    stop: int,
    weights: Floats,
    first_cell: int,
    out: Floats,
) -> None:
    flat = out.flat
    for at in range(start, stop):
        weight = simd.element(weights, simd.element(pairs, at))
        if values is not None:
            weight *= simd.element(values, at)
        flat[np.uint64(simd.element(cells, at) - first_cell)] += weight


@kernel
def _add_cells(
    cells: Codes, pairs: Codes, values: Floats | None, source: Singles, out: Floats
) -> None:
    for at in range(len(cells)):
        amount = simd.element(source, cells[at])
        out[np.uint32(pairs[at])] += amount if values is None else amount * values[at]
