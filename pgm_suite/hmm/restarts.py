"""Finding the start that Baum-Welch should finish from.

Starts race on an excerpt of the data, and at the first order if theirs is costly. The winner is
then challenged by rearrangements of itself, until none does better.
"""

import math
from dataclasses import replace

import numpy as np

from pgm_suite.hmm import starts, transitions
from pgm_suite.hmm.baum_welch import Corpus, Plan, Run
from pgm_suite.hmm.learning import free_parameters, update
from pgm_suite.hmm.parameters import Parameters
from pgm_suite.hmm.split_merge import rearranged

_TRIAL_STEPS, _MOST_TRIAL_STEPS, _TRIAL_STEPS_PER_PARAMETER = 2**13, 2**17, 30
_LARGEST_TRIAL_TABLE = 1024
_LABELS_PER_PARAMETER = 10
_FIRST_ROUND, _FIRST_ROUND_IF_SHORT = 6, 15
_CLEAR_GAIN = 1.0
_COLLAPSE_PENALTY = 12.0


def best_start(initial: Parameters, corpus: Corpus, plan: Plan) -> tuple[Run, int]:
    """The most promising run on all the data, and how many starts were tried."""
    batch, blank, candidates = corpus.at_hand, initial, []
    if batch.labels is not None:
        if np.bincount(batch.labels + 1, minlength=initial.n_states + 1)[1:].all():
            candidates.append(starts.started(initial, batch, plan.rng))
            if corpus.labelled_steps >= _LABELS_PER_PARAMETER * free_parameters(blank, plan.rules):
                return plan.run(_with_given(candidates[0], initial, plan), corpus), 1
    elif not plan.given and initial.table.size > _LARGEST_TRIAL_TABLE:
        blank = replace(initial, table=initial.table[: initial.n_states + 1], order=1)

    size = max(_TRIAL_STEPS, _TRIAL_STEPS_PER_PARAMETER * free_parameters(blank, plan.rules))
    # Where transitions have zeros, the middle of a sequence may be impossible as a beginning.
    batch = starts.excerpt(batch, min(size, _MOST_TRIAL_STEPS), not initial.table.all())
    trial = Corpus.of(batch)
    candidates += starts.starts(blank, batch, plan.n_init - len(candidates), plan.rng)
    runs = [plan.run(_with_given(start, initial, plan), trial) for start in candidates]
    plainest, runs = runs[0], _race(runs, trial, plan)
    if blank.order != initial.order:
        # The first order rewards states that stand in for memory, which the true order does not
        # need. So the plain clustering goes on too, and the true order decides.
        runs = list(dict.fromkeys([runs[0], plainest]))
    elif batch.labels is None and not plan.given and plan.n_init > 1:
        runs[0] = _improved(runs[0], blank, trial, plan)
    if trial.steps == corpus.steps and blank.order == initial.order:
        return runs[0], plan.n_init
    finalists = [plan.run(_promoted(run, initial), corpus) for run in runs]
    return _ranked(finalists, min(3, plan.max_iter))[0], plan.n_init


def _race(runs: list[Run], trial: Corpus, plan: Plan) -> list[Run]:
    """Drop the worse half and double the iterations until two are left, the better first."""
    iterations = _FIRST_ROUND_IF_SHORT if trial.steps < _TRIAL_STEPS else _FIRST_ROUND
    while len(runs := _ranked(runs, min(iterations, plan.max_iter))) > 2:
        runs, iterations = runs[: math.ceil(len(runs) / 2)], 2 * iterations
    return runs


def _improved(best: Run, blank: Parameters, trial: Corpus, plan: Plan) -> Run:
    for _ in range(min(blank.n_states - 2, plan.n_init)):
        challenges = rearranged(blank, best.parameters, trial.at_hand, plan.rng)
        leaders = _race([plan.run(start, trial) for start in challenges], trial, plan)
        if not leaders or _merit(leaders[0]) < _merit(best) + _CLEAR_GAIN:
            break
        best = leaders[0]
    return best


def _ranked(runs: list[Run], iterations: int) -> list[Run]:
    for run in runs:
        run.climb_to(iterations)
    return sorted(runs, key=_merit, reverse=True)


def _merit(run: Run) -> float:
    # A state that shrinks onto a point gains likelihood that depends only on the floor.
    emission = run.parameters.emission
    collapsed = emission.floored_states().sum() * emission.n_columns
    return float(run.history[-1] - _COLLAPSE_PENALTY * collapsed)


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
    table = transitions.lifted(parameters.table, initial.order)
    return Parameters(table, initial.order, parameters.emission)
