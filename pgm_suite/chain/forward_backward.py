"""Sums over all paths: likelihood, filtering, smoothing and expected counts.

All but `log_likelihood` raise ImpossibleSequenceError for a sequence that no path explains.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pgm_suite.chain.driver import Query, Sums, answer
from pgm_suite.chain.posteriors import (
    add_transition_counts,
    edge_probabilities,
    project,
    state_probabilities,
)
from pgm_suite.chain.scores import Chain, Evidence
from pgm_suite.chain.semirings import Scaled
from pgm_suite.chain.trellis import Trellis
from pgm_suite.core.memory import require_memory, scratch
from pgm_suite.core.ragged import Floats
from pgm_suite.errors import InputError

Collect: TypeAlias = Callable[[int, int, Floats], Any]


class Marginals(NamedTuple):
    probabilities: Floats
    """(steps, K)"""
    log_z: Floats
    """(sequences,)"""


class Counts(NamedTuple):
    transitions: Floats
    """Expected uses of each entry of the chain's table."""
    log_z: Floats
    statistics: Any
    edge_statistics: Any = None


def log_likelihood(chain: Chain, evidence: Evidence) -> Floats:
    """The log of each sequence's total over all paths: -inf if it is impossible, 0 if empty."""
    return answer(chain, evidence, Query())[0]


def filtered(chain: Chain, evidence: Evidence, onto: Floats | None = None) -> Marginals:
    """P(state at t | steps up to t), or its product with `onto` (K, columns)."""

    def compute(trellis: Trellis, out: Floats) -> None:
        no_future = np.full((1, trellis.edges.size), trellis.ring.one)
        _marginalise(trellis, trellis.alphas, no_future, out)
        if trellis.alpha_bounds is not None:  # Lost mass can matter for a while, then not.
            bound = scratch("chain bound", out.shape)
            _marginalise(trellis, trellis.alpha_bounds, no_future, bound)
            bound -= out
            trellis.precise &= bool(bound.max(initial=0) < 1e-11)

    return _per_step(chain, evidence, onto, compute, Query(keeps_bound=True))


def smoothed(chain: Chain, evidence: Evidence, onto: Floats | None = None) -> Marginals:
    """P(state at t | the whole sequence), or its product with `onto` (K, columns)."""

    def compute(trellis: Trellis, out: Floats) -> None:
        betas = trellis.backward()
        _marginalise(trellis, trellis.alphas, betas, out)

    # Shared rows are quicker to fetch again than to keep.
    query = Query(looks_back=True, keeps_tiles=not evidence.shares_rows)
    return _per_step(chain, evidence, onto, compute, query)


def expected_counts(
    chain: Chain, evidence: Evidence, collect: Collect, collect_edges: Collect | None = None
) -> Counts:
    """Expected transition counts, and the sum of `collect(start, stop, posterior)` over blocks.

    `collect` runs on any thread and returns a new array, or None. It must not keep the posterior.
    If it is called twice for the same steps, only the later result counts. `collect_edges` is the
    same for the posterior of each entry of a first-order table, (stop - start, 1 + K, K).
    """
    has_edges = bool(collect_edges or evidence.moves)
    if has_edges and chain.order != 1:
        raise InputError("edge marginals are defined for first-order chains")

    def read(trellis: Trellis) -> Sums:
        betas = trellis.backward()
        posterior = scratch("chain posterior", (trellis.steps, chain.states))
        _marginalise(trellis, trellis.alphas, betas, posterior, trellis.sweep.tiles)
        if not trellis.precise:
            return None
        if evidence.weights is not None:
            _weigh(
                trellis, evidence.weights[trellis.span.start : trellis.span.stop], posterior, betas
            )
        counts, span = np.zeros(chain.scores.shape), trellis.span
        ring, by_edge = trellis.ring, None
        if has_edges:
            edges = scratch("chain edges", (trellis.steps, *counts.shape))
            tables = trellis.moves.tables if trellis.moves else chain.weights(ring).table[None]
            steps = trellis.schedule.steps
            edge_probabilities(ring, tables, steps, trellis.lead, trellis.alphas, betas, edges)
            counts = np.einsum("tij->ij", edges)
            by_edge = collect_edges(span.start, span.stop, edges) if collect_edges else None
        else:
            add_transition_counts(ring, trellis.edges, trellis.alphas, betas, counts)
        return counts, collect(span.start, span.stop, posterior), by_edge

    log_z, sums = answer(
        chain, evidence, Query(read, looks_back=True, keeps_tiles=True, has_edges=has_edges)
    )
    assert sums is not None
    return Counts(sums[0], log_z, *sums[1:])


def edge_posteriors(chain: Chain, evidence: Evidence) -> Floats:
    """The probability that each step takes each entry of a first-order table, (steps, 1 + K, K)."""
    require_memory(8 * evidence.steps * chain.scores.size, "a table for every step")
    result = np.empty((evidence.steps, *chain.scores.shape))

    def keep(start: int, stop: int, edges: Floats) -> None:
        result[start:stop] = edges

    expected_counts(chain, evidence, lambda *_: None, keep)
    return result


def last_context(chain: Chain, evidence: Evidence) -> Floats:
    """The distribution of each sequence's last context, (sequences, K^order).

    A sequence of n < order steps has its K^n contexts first.
    """
    require_memory(evidence.sequences * chain.contexts * 8, "each sequence's last context")
    contexts = np.empty((evidence.sequences, chain.states**chain.order))

    def read(trellis: Trellis) -> None:
        if not trellis.span.after:
            lengths = np.diff(trellis.offsets) + trellis.span.before
            lasts = chain.by_context(trellis.ring, trellis.last_messages(), lengths)
            is_scaled = isinstance(trellis.ring, Scaled)
            contexts[trellis.span.sequences] = lasts if is_scaled else np.exp(lasts)

    answer(chain, evidence, Query(read))
    contexts /= contexts.sum(axis=1, keepdims=True)
    return contexts


def _per_step(
    chain: Chain,
    evidence: Evidence,
    onto: Floats | None,
    compute: Callable[[Trellis, Floats], None],
    query: Query,
) -> Marginals:
    columns = chain.states if onto is None else onto.shape[1]
    what = f"{columns:,} probabilities at each of {evidence.steps:,} steps"
    require_memory(evidence.steps * columns * 8, what)
    result = np.empty((evidence.steps, columns))

    def read(trellis: Trellis) -> None:
        out = result[trellis.span.start : trellis.span.stop]
        posterior = out if onto is None else scratch("chain posterior", (len(out), chain.states))
        compute(trellis, posterior)
        if onto is not None and trellis.precise:
            project(posterior, np.require(onto, np.float64, ["C", "W"]), out)

    return Marginals(result, answer(chain, evidence, replace(query, read=read))[0])


def _marginalise(
    trellis: Trellis, alphas: Floats, betas: Floats, out: Floats, tiles: Floats | None = None
) -> None:
    trellis.precise &= state_probabilities(
        trellis.ring, trellis.edges, trellis.schedule.steps, trellis.lead, alphas, betas, out, tiles
    )


def _weigh(trellis: Trellis, weights: Floats, posterior: Floats, arrivals: Floats) -> None:
    """Every count is a sum of terms with one of these two as a factor."""
    posterior *= weights[:, np.newaxis]
    steps = trellis.schedule.steps
    by_lane = weights.take(steps - trellis.lead, mode="clip")[:, np.newaxis]
    cells = arrivals.reshape(len(arrivals), -1, steps.shape[1])
    with np.errstate(all="ignore"):  # Idle lanes hold anything.
        if isinstance(trellis.ring, Scaled):
            cells *= by_lane
        else:
            cells += np.log(by_lane)
