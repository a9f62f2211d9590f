"""The scores of all the families that differ from one by a parent, in one pass over the rows.

A row is a string of bits, one for each state of each variable. Adding it to the counters of its
cell in the family, 32 at an instruction, counts the family with every other variable at once.

Variables come in order of their numbers of states, most first. Bit 0 is always set, and so counts
the cell. Then come state 1 of every variable, state 2 of those that have one, and so on: state 0 is
what is left over. So each state's counters lie side by side, and are scored in vectors too.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.memory import require_memory
from pgm_suite.core.parallel import map_ordered, spans
from pgm_suite.core.ragged import Floats, Offsets, offsets_of
from pgm_suite.graph.learning.sample import ROWS_IN_A_BLOCK, Sample
from pgm_suite.graph.learning.scores import Score, empty_term, table_value, term

WORD = 32
_LANES = (0,) * 8
_ROWS_IN_A_SHORT_COUNT = 2**16 - ROWS_IN_A_BLOCK
_ROWS_IN_A_JOB = 2**13


class BitRows(NamedTuple):
    codes: NDArray[Any]
    weights: Floats
    sizes: Floats
    starts: Offsets
    """The first bit of state 1, of state 2 and so on, and then the end."""
    bits: NDArray[np.uint32]
    """(rows, words)"""

    @classmethod
    def of(cls, sample: Sample) -> Self:
        sizes = np.array(sample.sizes, np.float64)
        starts = 1 + offsets_of((sizes > np.arange(1, sizes[0])[:, None]).sum(axis=1))
        words = -(-starts[-1] // WORD)
        require_memory(4 * words * sample.rows, f"a search among {starts[-1]:,} states")
        bits = np.zeros((sample.rows, words), np.uint32)
        jobs = spans(sample.rows, _ROWS_IN_A_JOB)
        map_ordered(lambda job: _set_bits(sample.codes, starts, job, bits), jobs)
        return cls(sample.codes, sample.weights, sizes, starts, bits)


class Counters(NamedTuple):
    """Working memory. The first two have a counter for each bit in each cell of the family."""

    short: NDArray[np.uint16]
    totals: Floats
    places: NDArray[np.int32]
    """Where the counters of each row of a block begin."""
    added: Floats
    """The score with each variable as one more parent, padded to whole vectors."""
    removed: Floats
    """The score without each of the parents."""


@kernel
def _set_bits(
    codes: NDArray[Any], starts: Offsets, job: tuple[int, int], bits: NDArray[np.uint32]
) -> None:
    bits[job[0] : job[1], 0] = 1
    for variable in range(len(codes)):
        for row in range(job[0], job[1]):
            state = codes[variable, row]
            bit = np.uint64(starts[max(state - 1, 0)] + variable if state else 0)
            bits[row, bit >> np.uint64(5)] |= np.uint32(1) << np.uint32(bit & np.uint64(31))


@inlined
def score_neighbours(
    rows: BitRows, score: Score, child: int, parents: Any, cells: int, space: Counters
) -> float:
    """Fill `added` and `removed`, and give the family's own score. It has so many `cells`."""
    width, states, totals = WORD * rows.bits.shape[1], int(rows.sizes[child]), space.totals
    _count(rows, child, parents, cells * width, space)
    for cell in range(cells):
        totals[cells * width + cell] = totals[cell * width]
    table, spare = totals[cells * width :][:cells], totals[cells * (width + 1) :]

    space.added[:] = 0
    _add_values(rows, score, totals, cells, 1.0, space.added)
    _sum_axis(totals, cells * width, states, width, totals)
    _add_values(rows, score, totals, cells // states, -1.0, space.added)

    own, stride = 0.0, cells
    for number in range(len(parents) + 1):
        size = int(rows.sizes[parents[number]]) if number < len(parents) else 1
        stride //= size
        _sum_axis(table, cells, size, stride, spare)
        own = table_value(score, spare[: cells // size])
        _sum_axis(spare, cells // size, states, 1, spare)
        own -= table_value(score, spare[: cells // size // states])
        space.removed[number] = own
    return own


@inlined
def _count(rows: BitRows, child: int, parents: Any, size: int, space: Counters) -> None:
    count, words = rows.bits.shape
    bits, short, totals, weights = rows.bits, space.short[:size], space.totals[:size], rows.weights
    short[:] = 0
    totals[:] = 0
    for start in range(0, count, ROWS_IN_A_BLOCK):
        places = space.places[: min(ROWS_IN_A_BLOCK, count - start)]
        places[:] = 0
        stride = size
        for number in range(len(parents) + 1):
            variable = parents[number] if number < len(parents) else child
            stride //= int(rows.sizes[variable])
            states, step = rows.codes[variable][start:], np.int32(stride)
            for row in range(len(places)):
                places[row] += step * states[row]

        if len(weights):
            for row in range(len(places)):
                for word in range(words):
                    flags = simd.element(bits, (start + row) * words + word)
                    _add_where(totals, places[row] + WORD * word, flags, weights[start + row])
            continue
        for row in range(len(places)):
            place, first = places[row], (start + row) * words
            for word in range(words):
                _add_where(short, place + WORD * word, simd.element(bits, first + word), 1)
        stop = start + len(places)
        if stop == count or stop % _ROWS_IN_A_SHORT_COUNT == 0:
            for at in range(size):
                totals[at] += short[at]
                short[at] = 0


@inlined
def _add_values(
    rows: BitRows, score: Score, totals: Floats, cells: int, sign: float, values: Floats
) -> None:
    """Add the value of the set that `totals` counts, joined by each variable in turn."""
    width, starts, count = WORD * rows.bits.shape[1], rows.starts, len(rows.sizes)
    for first in range(0, count, len(_LANES)):
        joined = simd.load_first(rows.sizes, first, count - first, 1.0, _LANES) * cells
        share = score.prior / joined
        empty, value = empty_term(score, share), joined * -score.penalty
        for cell in range(0, cells * width, width):
            if totals[cell]:
                rest = simd.splat(totals[cell], _LANES)
                for state in range(int(rows.sizes[first]) - 1):
                    at = starts[state] + first
                    own = simd.load_first(totals, cell + at, starts[state + 1] - at, 0.0, _LANES)
                    rest, value = rest - own, value + term(score, own, share, empty)
                value = value + term(score, rest, share, empty)
        simd.store(values, first, simd.load(values, first, _LANES) + value * sign)


@kernel
def _sum_axis(table: Floats, length: int, size: int, stride: int, sums: Floats) -> None:
    """Sum a flat table over its axis of that size and stride. `sums` may be the table itself."""
    for block in range(length // (size * stride)):
        target = sums[block * stride :][:stride]
        for state in range(size):
            source = table[(block * size + state) * stride :]
            for at in range(stride):
                target[at] = source[at] + (target[at] if state else 0.0)


@intrinsic  # type: ignore[untyped-decorator]
def _add_where(typing_context: Any, counters: Any, at: Any, flags: Any, amount: Any) -> Any:
    """counters[at + i] += amount, for each bit i that is set in a word of flags."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array = context.make_array(counters)(context, builder, values[0])
        for lane in (0, WORD - 1) if context.enable_boundscheck else ():
            index = builder.add(values[1], values[1].type(lane))
            cgutils.do_boundscheck(context, builder, index, array.nitems)
        vector = ir.VectorType(context.get_value_type(counters.dtype), WORD)
        address = builder.bitcast(builder.gep(array.data, [values[1]]), vector.as_pointer())
        one = builder.insert_element(vector(None), values[3], ir.IntType(32)(0))
        amounts = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), WORD)(None))
        mask = builder.bitcast(values[2], ir.VectorType(ir.IntType(1), WORD))
        add = builder.fadd if isinstance(counters.dtype, types.Float) else builder.add
        total = add(builder.load(address, align=2), builder.select(mask, amounts, vector(None)))
        builder.store(total, address, align=2)

    return types.none(counters, types.int64, types.uint32, counters.dtype), generate
