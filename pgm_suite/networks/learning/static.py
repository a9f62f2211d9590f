"""Learning a Bayesian network from a table of independent rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgm_suite.core.progress import progress_bar
from pgm_suite.errors import InputError, TooLargeError
from pgm_suite.graph.learning.expected_counts import ExpectedCounts
from pgm_suite.graph.learning.limits import Arc
from pgm_suite.graph.learning.sample import Sample
from pgm_suite.graph.learning.scores import Score
from pgm_suite.networks.learning.dataset import Dataset, Hidden
from pgm_suite.networks.learning.report import Learning
from pgm_suite.networks.learning.structures import (
    Knowledge,
    find_arcs,
    require_counts,
    score_for,
    structure_of,
)
from pgm_suite.networks.learning.tables import Estimate, Estimator, Fitting, require_room
from pgm_suite.networks.structure import DirectedModel


def learn_network(
    data: Dataset,
    edges: Any,
    knowledge: Knowledge,
    score_name: str,
    fitting: Fitting,
    rng: np.random.Generator,
) -> tuple[DirectedModel, Learning]:
    """With no `edges`, they are searched for."""
    if edges is None or fitting.prior:
        require_counts(data.sample)
    score, unoriented = score_for(data.sample, score_name, fitting.prior), None
    if edges is None:
        limits = knowledge.limits(data, score)
        with progress_bar("Searching for the graph", None, fitting.verbose) as advance:
            arcs, unoriented = find_arcs(data.sample, score, limits, rng, advance)
    elif given := [name for name, value in knowledge._asdict().items() if value is not None]:
        raise InputError(f"{given[0]} limits a search, and edges are given; leave out one of them")
    else:
        arcs = data.arcs(edges, "edges")
    if idle := set(data.hidden) - {parent for parent, _ in arcs}:
        name = data.names.variables.names[min(idle)]
        raise InputError(f"the hidden {name!r} has no child, so no data bears on it")

    structure = structure_of(data.names, arcs)
    require_room(structure)
    estimate = _estimate(data.sample, list(map(structure.scope, structure.order)), fitting, rng)
    nodes = structure.nodes_with(dict(zip(structure.order, estimate.tables, strict=True)))
    model = DirectedModel(nodes[code] for code in data.shown)
    return model, report(data, estimate, score, unoriented)


def with_latents(
    hidden: Hidden, graph: Any, name_of: Callable[[Any], Any] = lambda node: node
) -> Hidden:
    """The latent variables of a pgmpy graph have two states, unless `hidden` says otherwise."""
    latents = sorted(map(name_of, getattr(graph, "latents", ())), key=repr)
    return dict.fromkeys(latents, 2) | dict(hidden or {}) if latents else hidden


def report(
    data: Dataset, estimate: Estimate, score: Score, unoriented: list[Arc] | None
) -> Learning:
    names = data.names.variables.names
    named = None if unoriented is None else tuple((names[a], names[b]) for a, b in unoriented)
    return Learning(
        estimate.score(score), estimate.log_likelihood, estimate.history, estimate.converged, named
    )


def _estimate(
    sample: Sample, scopes: Sequence[tuple[int, ...]], fitting: Fitting, rng: np.random.Generator
) -> Estimate:
    estimator = Estimator([(sample, scope) for scope in scopes], fitting)
    if not sample.has_gaps():
        return estimator.from_counts(sample.counts(scopes))

    try:
        return estimator.by_em(ExpectedCounts(sample, scopes), sample.total, rng)
    except TooLargeError as error:
        size = str(error).partition(";")[0]
        raise TooLargeError(
            f"to sum over the gaps, {size}; use fewer arcs (max_parents), or drop the emptiest rows"
        ) from None
