"""From data to parameters: counting where states are known, and Baum-Welch with restarts where not.

The data is reached only through `Corpus`, so it may be in memory or spread over a cluster.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from pgm_suite.emissions.tables import Rules
from pgm_suite.hmm import starts, transitions
from pgm_suite.hmm.baum_welch import Run
from pgm_suite.hmm.learning import Statistics, counted, expected, free_parameters, update
from pgm_suite.hmm.parameters import Batch, Parameters
from pgm_suite.progress import Advance
from pgm_suite.ragged import Floats

TOL_PER_STEP = 1e-9

_TRIAL_STEPS, _TRIAL_STEPS_PER_PARAMETER = 8192, 30
_LARGEST_TRIAL_TABLE = 256
_COLLAPSE_PENALTY = 12.0


@dataclass(frozen=True)
class Corpus:
    gather: Callable[[Callable[[Parameters, Batch], Statistics], Parameters], Statistics]
    """gather(function, parameters) is the sum of function(parameters, batch) over all the data."""
    at_hand: Batch
    """The data, or a sample of it, in this process. Starts and variance floors come from it."""
    steps: int
    labelled_steps: int

    @classmethod
    def of(cls, batch: Batch) -> Self:
        labelled = 0 if batch.labels is None else int(np.count_nonzero(batch.labels >= 0))
        batch = batch if labelled else replace(batch, labels=None)
        steps = len(batch.values)
        return cls(lambda function, parameters: function(parameters, batch), batch, steps, labelled)


@dataclass(frozen=True)
class Plan:
    rules: Rules
    given: frozenset[str]
    """Which of "start", "transition" and "emission" the initial parameters really hold."""
    n_init: int
    max_iter: int
    tol: float | None
    rng: np.random.Generator
    advance: Advance


class Trained(NamedTuple):
    parameters: Parameters
    occupancy: Floats
    """The number of steps spent in each state."""
    history: list[float]
    """Empty if counting was enough."""
    converged: bool
    n_starts: int


def train(initial: Parameters, corpus: Corpus, plan: Plan) -> Trained:
    """Learn parameters of the same shape as `initial`."""
    if "emission" in plan.given:
        initial = replace(initial, emission=initial.emission.adapted(corpus.at_hand.values))
    if corpus.labelled_steps == corpus.steps:
        return _from_labels(initial, corpus, plan)

    n_starts = 1
    if "emission" in plan.given:
        run = _run(initial, corpus, plan)
    else:
        run, n_starts = _best_start(initial, corpus, plan)
    run.climb_to(plan.max_iter)
    trained = _outcome(run, n_starts)
    if corpus.labelled_steps and plan.rules.interpolate and "emission" not in plan.given:
        # Smoothed as full labels are, so that one missing label does not change the estimator.
        statistics = run.statistics if run.converged else run.expect(run.parameters)
        return trained._replace(parameters=update(run.parameters, statistics, plan.rules))
    return trained if corpus.labelled_steps or plan.given else _in_canonical_order(trained)


def _from_labels(initial: Parameters, corpus: Corpus, plan: Plan) -> Trained:
    values, labels = corpus.at_hand.values, corpus.at_hand.labels
    assert labels is not None
    if "emission" not in plan.given and initial.emission.domain != "symbols":
        initial = replace(initial, emission=initial.emission.started(values, labels, plan.rng))
    rules = plan.rules
    if not rules.interpolate and not rules.pseudo_count:
        rules = replace(rules, floor=0.0)  # Plain frequencies were asked for.
    statistics = corpus.gather(counted, initial)
    parameters = update(initial, statistics, rules)
    if parameters.emission.has_closed_form(values):
        return Trained(parameters, statistics.occupancy, [], True, 0)
    run = replace(_run(parameters, corpus, plan), rules=rules)
    run.climb_to(plan.max_iter)
    return _outcome(run, 1)


def _outcome(run: Run, n_starts: int) -> Trained:
    return Trained(run.parameters, run.statistics.occupancy, run.history, run.converged, n_starts)


def _run(parameters: Parameters, corpus: Corpus, plan: Plan) -> Run:
    # Interpolation maximises nothing, so inside the loop it could make the likelihood fall.
    rules = replace(plan.rules, interpolate=False)
    tol = TOL_PER_STEP * corpus.steps if plan.tol is None else plan.tol
    return Run(parameters, partial(corpus.gather, expected), rules, tol, plan.advance)


def _best_start(initial: Parameters, corpus: Corpus, plan: Plan) -> tuple[Run, int]:
    """The most promising run on all the data, and how many were tried."""
    at_hand = corpus.at_hand
    if at_hand.labels is not None and set(range(initial.n_states)) <= set(
        np.unique(at_hand.labels)
    ):
        from_labels = _with_given(starts.started(initial, at_hand, plan.rng), initial, plan)
        if plan.n_init == 1 or corpus.labelled_steps >= 10 * free_parameters(initial, plan.rules):
            return _run(from_labels, corpus, plan), 1
        candidates = [from_labels]
    else:
        candidates = []

    # Starts compete on an excerpt, and at the first order if theirs is costly.
    blank = initial
    if not plan.given and initial.table.size > _LARGEST_TRIAL_TABLE and not candidates:
        blank = replace(initial, table=initial.table[: initial.n_states + 1], order=1)
    if at_hand.labels is None:
        size = max(_TRIAL_STEPS, _TRIAL_STEPS_PER_PARAMETER * free_parameters(blank, plan.rules))
        at_hand = starts.excerpt(at_hand, size, whole_sequences=bool(plan.given))
    trial = Corpus.of(at_hand)
    for start in starts.starts(blank, at_hand, plan.n_init - len(candidates), plan.rng):
        candidates.append(_with_given(start, initial, plan))
    runs = [_run(start, trial, plan) for start in candidates]

    if trial.steps == corpus.steps and blank.order == initial.order:
        first_round = 20 if corpus.steps < _TRIAL_STEPS else 8
        return _race(runs, first_round, plan.max_iter)[0], plan.n_init
    finalists = [
        _run(_promoted(run, initial), corpus, plan) for run in _race(runs, 6, plan.max_iter)
    ]
    if len(finalists) > 1 and blank.order == initial.order:
        return _ranked(finalists, min(2, plan.max_iter))[0], plan.n_init
    return finalists[0], plan.n_init


def _race(runs: list[Run], iterations: int, most: int) -> list[Run]:
    """Drop the worse half and double the iterations until two are left, the better first."""
    while len(runs) > 1:
        runs = _ranked(runs, min(iterations, most))
        if len(runs) == 2:
            break
        runs, iterations = runs[: math.ceil(len(runs) / 2)], 2 * iterations
    runs[0].climb_to(min(iterations, most))
    return runs


def _ranked(runs: list[Run], iterations: int) -> list[Run]:
    def merit(run: Run) -> float:
        # A state that shrinks onto a point gains likelihood that depends only on the floor.
        emission = run.parameters.emission
        collapsed = emission.floored_states().sum() * emission.n_columns
        return float(run.history[-1] - _COLLAPSE_PENALTY * collapsed)

    for run in runs:
        run.climb_to(iterations)
    return sorted(runs, key=merit, reverse=True)


def _with_given(start: Parameters, initial: Parameters, plan: Plan) -> Parameters:
    table = initial.table.copy() if "transition" in plan.given else start.table
    table[0] = initial.table[0]
    return replace(start, table=table)


def _promoted(run: Run, initial: Parameters) -> Parameters:
    """A trial's result as a start on all the data, where rarer events will turn up."""
    smoothing = replace(run.rules, interpolate=True)
    parameters = update(run.parameters, run.expect(run.parameters), smoothing)
    if parameters.order == initial.order:
        return parameters
    return replace(
        parameters, table=transitions.lifted(parameters.table, initial.order), order=initial.order
    )


def _in_canonical_order(trained: Trained) -> Trained:
    parameters = trained.parameters
    states = np.lexsort(parameters.emission.sort_keys().T[::-1])
    table = transitions.reordered(parameters.table, parameters.order, states)
    return trained._replace(
        parameters=Parameters(table, parameters.order, parameters.emission.reordered(states)),
        occupancy=trained.occupancy[states],
    )
