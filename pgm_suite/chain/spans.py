"""Cutting a batch into jobs that fit in cache. The cuts do not depend on the thread count."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgm_suite.chain.scores import Chain, Evidence
from pgm_suite.chain.semirings import WIDTH
from pgm_suite.core.memory import require_memory
from pgm_suite.core.parallel import thread_count
from pgm_suite.core.ragged import Offsets
from pgm_suite.core.simd import padded

_NUMBERS_PER_SPAN = 2**19  # 4 MB of messages, a core's share of the cache.
_MOST_STEPS, _FEWEST_STEPS = 2**16, 2**8
_FILLS_THE_LANES = 2**12  # Steps: a sequence of a few hundred in every lane.
_MOST_NUMBERS_PER_SPAN = 3 * 2**20  # 24 MB, which with its idle rows stays in scratch memory.
_LONGEST_WHOLE = 4  # In spans.
_WORKING_ARRAYS = 4  # Scores, alphas, betas, and posteriors or bounds.


class Span(NamedTuple):
    """Consecutive steps: some whole sequences, or one piece of a long one."""

    start: int
    stop: int
    sequences: slice
    offsets: Offsets
    """The bounds of its sequences in the batch."""
    before: int = 0
    """A piece's position in its sequence."""
    after: int = 0
    """The steps of its sequence that follow a piece."""


def cut_batch(
    chain: Chain, evidence: Evidence, sweeps_kept: int, whole: bool, has_edges: bool
) -> list[list[Span]]:
    """Groups of spans: one span of whole sequences, or all the pieces of one long sequence."""
    offsets, count, total = evidence.offsets, evidence.sequences, evidence.steps
    usual = _usual_steps(chain, evidence, sweeps_kept, has_edges)
    if total <= usual:
        groups = [[Span(0, total, slice(0, count), offsets)]]
        if (total + count) * chain.contexts <= _NUMBERS_PER_SPAN:
            return groups
    else:
        # Pieces cost a little extra, so a sequence stays whole if others can fill the threads.
        longest = total if whole else min(max(usual, total // 8), _LONGEST_WHOLE * usual)
        long_ones = np.flatnonzero(np.diff(offsets) > longest)
        near_even_cuts = np.searchsorted(offsets, _even_cuts(0, total, usual)[1:-1])
        if count >= WIDTH * len(near_even_cuts):  # Equally long sequences then leave no lane idle.
            near_even_cuts = np.minimum((near_even_cuts + WIDTH // 2) // WIDTH * WIDTH, count)
        cuts = np.unique(np.concatenate([[0, count], near_even_cuts, long_ones, long_ones + 1]))
        groups = []
        for first, last in pairwise(cuts.tolist()):
            bounds = offsets[first : last + 1]
            span = Span(int(bounds[0]), int(bounds[-1]), slice(first, last), bounds)
            is_long = last == first + 1 and span.stop - span.start > longest
            groups.append(
                _pieces(span, _usual_steps(chain, evidence, sweeps_kept, has_edges, 2))
                if is_long
                else [span]
            )

    spans = [span for group in groups for span in group]
    held = max(span.stop - span.start + len(span.offsets) for span in spans)
    held *= min(thread_count(), len(spans))
    tables = bool(evidence.moves) + has_edges
    require_memory(
        (held + len(spans))
        * 8
        * (padded(chain.contexts, WIDTH) * _WORKING_ARRAYS + tables * chain.scores.size),
        f"{total:,} steps at order {chain.order} over {chain.states:,} states",
        "use a lower order or shorter sequences",
    )
    return groups


def _usual_steps(
    chain: Chain, evidence: Evidence, sweeps_kept: int, has_edges: bool, fills: int = 1
) -> int:
    """Long enough that threads seldom wait for the interpreter, and short enough for the cache.

    The pieces of a long sequence ask for 2 `fills`, since each of their lanes must warm up.
    """
    # Each step's own scores compete for the cache as two sweeps' messages do.
    steps = _NUMBERS_PER_SPAN // chain.contexts
    steps = (2 * steps, steps, steps // 2)[sweeps_kept if evidence.shares_rows else 2]
    steps = max(steps, min(fills * _FILLS_THE_LANES, _MOST_NUMBERS_PER_SPAN // chain.contexts))
    if evidence.moves or has_edges:
        return min(max(_NUMBERS_PER_SPAN // chain.scores.size, _FEWEST_STEPS), _MOST_STEPS)
    return min(max(steps, _FEWEST_STEPS), _MOST_STEPS)


def _pieces(sequence: Span, usual: int) -> list[Span]:
    # With the square root, the messages kept between pieces take no more room than one piece.
    size = max(usual, math.isqrt(sequence.stop - sequence.start))
    return [
        Span(
            start,
            stop,
            sequence.sequences,
            np.array([start, stop]),
            before=start - sequence.start,
            after=sequence.stop - stop,
        )
        for start, stop in pairwise(_even_cuts(sequence.start, sequence.stop, size))
    ]


def _even_cuts(start: int, stop: int, size: int) -> list[int]:
    """The bounds of an even number of nearly equal parts of at most `size`."""
    parts = 2 * math.ceil((stop - start) / (2 * size))
    return [start + (stop - start) * part // parts for part in range(parts + 1)]
