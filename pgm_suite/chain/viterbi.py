"""The best path through each sequence."""

from typing import NamedTuple

import numpy as np

from pgm_suite.chain.backtrace import trace_best
from pgm_suite.chain.driver import Query, answer
from pgm_suite.chain.scores import Chain, Evidence
from pgm_suite.chain.semirings import Best
from pgm_suite.chain.spans import Span
from pgm_suite.chain.trellis import Borders, Trellis
from pgm_suite.core.ragged import Codes, Floats


class Paths(NamedTuple):
    states: Codes
    scores: Floats


def best_paths(chain: Chain, evidence: Evidence) -> Paths:
    """The state at each step (steps,), and each path's total score (sequences,)."""
    states = np.empty(evidence.steps, np.int32)

    def read(trellis: Trellis) -> None:
        span, borders = trellis.span, trellis.borders
        if trellis.tail:
            bounds = np.array([span.stop, span.stop + trellis.tail])
            tail = Span(
                span.stop, int(bounds[1]), span.sequences, bounds, span.before + trellis.steps
            )
            ahead = Trellis(chain, evidence, trellis.ring, tail, Borders(borders.to_right), True)
            ahead.forward()
            borders.from_right = np.array(trace_best(ahead, None, np.empty(ahead.steps, np.int32)))
        out = states[span.start : span.stop]
        before = trace_best(trellis, int(borders.from_right) if span.after else None, out)
        borders.to_left = np.array(before)
        if chain.order > 1:
            out %= chain.states

    return Paths(states, answer(chain, evidence, Query(read, [Best], looks_back=True))[0])
