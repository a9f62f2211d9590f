"""Running a compiled tree. Each cell of working memory holds one number for each of a few cases,
so that the index maps are read once for all of them and the arithmetic is in vectors.
"""

from typing import Any

import numpy as np

from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.ragged import Codes, Floats, Offsets
from pgm_suite.core.simd import Lanes, element
from pgm_suite.graph.packed import ANSWER, INDICATOR, ONE, PRODUCT, FactorGraph, TreeArrays

SUM, LOG_SUM, LOG_MAX = range(3)


@kernel
def propagate(
    graph: FactorGraph,
    tree: TreeArrays,
    maps: Offsets,
    work: Floats,
    cases: Codes,
    answers: Floats,
    log_z: Floats,
    mode: int,
    node_range: tuple[int, int, int],
    case_range: tuple[int, int, int],
    lanes: Lanes,
) -> None:
    """Evaluate nodes (start, stop, root) for cases (start, stop, first).

    `cases` and `answers` have a column per case. Nodes that are the same for every case are
    evaluated only at the `first` case to use this `work`.
    """
    width, root = len(lanes), node_range[2]
    for case in range(case_range[0], case_range[1], width):
        present = min(width, case_range[1] - case)
        for number in range(node_range[0], node_range[1]):
            node = tree.nodes[number]
            if node.varies or case == case_range[2]:
                if node.kind == ANSWER:
                    _answer(tree, node, maps, work, answers, case, present, mode, lanes)
                elif node.kind != PRODUCT:
                    _load(graph, tree, node, maps, work, cases, case, present, mode, lanes)
                elif mode == SUM:
                    _multiply(node, maps, work, lanes)
                else:
                    _multiply_logs(node, maps, work, mode, lanes)
            if number == root:
                total = simd.load(work, node.offset * width, lanes)
                simd.store_first(log_z, case, present, simd.log(total) if mode == SUM else total)


@inlined
def _load(
    graph: FactorGraph,
    tree: TreeArrays,
    node: Any,
    maps: Offsets,
    work: Floats,
    cases: Codes,
    case: int,
    present: int,
    mode: int,
    lanes: Lanes,
) -> None:
    width, start, index, cells = len(lanes), node.offset * len(lanes), node.index, node.cells
    tables = graph.tables if mode == SUM else graph.logs
    one, zero = (1.0, 0.0) if mode == SUM else (0.0, -np.inf)
    if not node.varies:
        for cell in range(cells):
            value = one if node.kind == ONE else element(tables, element(maps, index + cell))
            simd.store(work, start + cell * width, simd.splat(value, lanes))
        return

    for lane in range(width):
        column = case + min(lane, present - 1)  # Spare lanes repeat the last case.
        if node.kind == INDICATOR:
            state = cases[node.source, column]
            for cell in range(cells):
                allowed = (state < 0) | (state == element(maps, index + cell))
                work[np.uint64(start + cell * width + lane)] = one if allowed else zero
            continue
        shift = given_shift(graph, tree, node, cases, column)
        for cell in range(cells):
            value = element(tables, shift + element(maps, index + cell))
            work[np.uint64(start + cell * width + lane)] = value


@inlined
def given_shift(graph: FactorGraph, tree: TreeArrays, leaf: Any, cases: Codes, case: int) -> int:
    """How far into its table a leaf is moved by the states that every case gives."""
    factor, shift = graph.factors[leaf.source], 0
    for axis in range(factor.first_axis, factor.end_axis):
        variable = tree.variables[graph.axes[axis].variable]
        if variable.always_given:
            shift += graph.axes[axis].stride * cases[variable.given_in, case]
    return shift


@inlined
def _operands(maps: Offsets, at: int, left: int, right: int) -> tuple[int, int]:
    return left + element(maps, at), right + element(maps, at + 1)


@inlined
def _multiply(node: Any, maps: Offsets, work: Floats, lanes: Lanes) -> None:
    """result[cell] = sum over terms of left * right"""
    width, repeats, block_cells, terms = len(lanes), node.repeats, node.block_cells, node.terms
    middle = node.index + 2 * node.blocks * repeats
    inner = middle + 2 * block_cells
    for block in range(node.blocks):
        start = (node.offset + block * block_cells) * width
        for repeat in range(repeats):
            lefts, rights = _operands(maps, node.index + 2 * (block * repeats + repeat), 0, 0)
            for cell in range(block_cells):
                left, right = _operands(maps, middle + 2 * cell, lefts, rights)
                total = simd.load(work, left * width, lanes) * simd.load(work, right * width, lanes)
                for term in range(1, terms):
                    a, b = _operands(maps, inner + 2 * term, left, right)
                    total = simd.fma(
                        simd.load(work, a * width, lanes), simd.load(work, b * width, lanes), total
                    )
                if repeat:
                    total = total + simd.load(work, start + cell * width, lanes)
                simd.store(work, start + cell * width, total)


@inlined
def _multiply_logs(node: Any, maps: Offsets, work: Floats, mode: int, lanes: Lanes) -> None:
    """result[cell] = max, or log-sum-exp, over terms of left + right"""
    width, repeats, block_cells, terms = len(lanes), node.repeats, node.block_cells, node.terms
    middle = node.index + 2 * node.blocks * repeats
    inner = middle + 2 * block_cells
    passes = 2 if mode == LOG_SUM and repeats * terms > 1 else 1
    for block in range(node.blocks):
        for cell in range(block_cells):
            peak, total = simd.splat(-np.inf, lanes), simd.splat(0.0, lanes)
            lefts, rights = _operands(maps, middle + 2 * cell, 0, 0)
            for summing in range(passes):
                for repeat in range(block * repeats, (block + 1) * repeats):
                    left, right = _operands(maps, node.index + 2 * repeat, lefts, rights)
                    for term in range(terms):
                        a, b = _operands(maps, inner + 2 * term, left, right)
                        value = simd.load(work, a * width, lanes)
                        value = value + simd.load(work, b * width, lanes)
                        if summing:
                            total = total + simd.exp(value - peak)
                        else:
                            peak = simd.maximum(value, peak)
            if passes == 2:
                peak = peak + simd.log(total)
            simd.store(work, (node.offset + block * block_cells + cell) * width, peak)


@inlined
def _answer(
    tree: TreeArrays,
    node: Any,
    maps: Offsets,
    work: Floats,
    answers: Floats,
    case: int,
    present: int,
    mode: int,
    lanes: Lanes,
) -> None:
    """Normalise a node into its rows of the answers."""
    width = len(lanes)
    start = tree.nodes[node.source].offset * width
    peak, total = simd.splat(-np.inf, lanes), simd.splat(0.0, lanes)
    if mode != SUM:
        for cell in range(node.cells):
            peak = simd.maximum(simd.load(work, start + cell * width, lanes), peak)
    for writing in range(2):
        for cell in range(node.cells):
            value = simd.load(work, start + cell * width, lanes)
            if mode != SUM:
                value = simd.exp(value - peak)
            if writing:
                row = element(maps, node.index + cell)
                simd.store_first(answers, row * answers.shape[1] + case, present, value / total)
            else:
                total = total + value
