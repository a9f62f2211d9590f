"""The messages themselves, and the marginals of edges. These are computed in logs."""

from collections.abc import Callable

import numpy as np

from pgm_suite.chain.driver import Query, answer
from pgm_suite.chain.forward_backward import edge_posteriors
from pgm_suite.chain.scores import Chain, Evidence
from pgm_suite.chain.semirings import Log
from pgm_suite.chain.trellis import Trellis
from pgm_suite.core.memory import require_memory
from pgm_suite.core.ragged import Floats


def forward_messages(chain: Chain, evidence: Evidence) -> Floats:
    """(steps, K^order), each row summing to 1."""
    return _normalised(chain, evidence, chain.order, lambda own: _by_step(own, own.alphas))


def backward_messages(chain: Chain, evidence: Evidence) -> Floats:
    """(steps, K^order), each row summing to 1."""
    return _normalised(chain, evidence, chain.order, lambda own: _by_step(own, own.backward()))


def edge_marginals(chain: Chain, evidence: Evidence) -> Floats:
    """P(previous state, state) at each step, (steps, K, K). A sequence's first step has zeros."""
    return np.ascontiguousarray(edge_posteriors(chain, evidence)[:, 1:])


def _by_step(trellis: Trellis, messages: Floats) -> Floats:
    offsets, rows = trellis.offsets, np.flatnonzero(trellis.schedule.steps >= 0)
    lengths = np.arange(1, len(rows) + 1) - offsets[:-1].repeat(np.diff(offsets))
    return trellis.chain.by_context(trellis.ring, messages[rows, : trellis.chain.contexts], lengths)


def _normalised(
    chain: Chain, evidence: Evidence, power: int, logs_of: Callable[[Trellis], Floats]
) -> Floats:
    require_memory(4 * 8 * evidence.steps * chain.states**power, "a table for every step")
    out = np.empty((evidence.steps, chain.states**power))

    def read(trellis: Trellis) -> None:
        logs = logs_of(trellis)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        out[trellis.span.start : trellis.span.stop] = weights / weights.sum(axis=1, keepdims=True)

    answer(
        chain, evidence, Query(read, [Log], keeps_tiles=True, whole_sequences=True, in_order=True)
    )
    return out
