"""Finding the start that Baum-Welch should finish from.

Starts are tried on an excerpt of the data, with a plain table of transitions, and at the first
order if theirs is costly. The best is then challenged: by split-and-merge moves on itself, until
none does better; by a second search that includes the stretches of the whole data that it explains
worst; and, if it explains little, by starts that look for long, faint regimes.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from pgm_suite.core import em
from pgm_suite.emissions.columns import parts_of
from pgm_suite.hmm.learning import twins
from pgm_suite.hmm.learning.baum_welch import Corpus, Run, Trainer
from pgm_suite.hmm.learning.excerpts import WINDOW, excerpt, surprises
from pgm_suite.hmm.learning.split_merge import rearranged
from pgm_suite.hmm.learning.starts import Starts
from pgm_suite.hmm.learning.statistics import collapse_gain, free_parameters, update
from pgm_suite.hmm.parameters import Batch, Parameters
from pgm_suite.transitions.table import Table

# An excerpt has enough steps to estimate each parameter roughly. Below the least, an iteration is
# mostly overhead; above the most, the search would cost more than the fit.
_STEPS_PER_PARAMETER, _FEWEST_STEPS, _MOST_STEPS = 30, 2**13, 2**17
_LARGEST_TABLE = 1024  # Past this many entries, the first order is far quicker to search at.
_LABELS_PER_PARAMETER = 10  # So many settle the states, and other starts would add nothing.
# Iterations before the worse half is dropped. Short data is cheap, and its ranking is noisier.
_FIRST_ROUND, _FIRST_ROUND_IF_SHORT = 6, 15
_FINAL_ROUND = 3  # On all the data, where the finalists start close to their optima.
_FRESH_STARTS = 3  # In the second search, which already has the best so far.
# In nats: an excerpt's optimum need only be rough; two so close are the same one; and a smaller
# gain than the last is not worth another round of moves.
_ROUGH_TOL, _SAME_OPTIMUM, _CLEAR_GAIN = 0.01, 0.05, 1.0
_FAINT_GAIN_PER_STEP = 0.2  # Over having no states. Regimes that show in single steps gain more.
_LONG_WINDOW = 4096  # Holds several of the longest blocks that slow starts cluster.


def best_start(initial: Parameters, corpus: Corpus, trainer: Trainer) -> tuple[Run, int]:
    """The most promising run on all the data, and how many starts were tried."""
    if "emission" in trainer.given:
        return _with_given_emission(initial, corpus, trainer)
    plain = replace(initial, transitions=initial.table)
    batch, starts = corpus.at_hand, Starts(plain, trainer.given, trainer.rng)
    candidates = []
    if batch.labels is not None:
        if np.bincount(batch.labels + 1, minlength=initial.n_states + 1)[1:].all():
            candidates.append(starts.from_states(batch, batch.labels))
            enough = _LABELS_PER_PARAMETER * free_parameters(initial, trainer.rules)
            if corpus.labelled_steps >= enough:
                return trainer.run(_shaped(candidates[0], initial), corpus), 1
    elif not trainer.given and initial.table.size > _LARGEST_TABLE:
        first_order = replace(initial, transitions=Table.uniform(initial.n_states, 1))
        starts = replace(starts, blank=first_order)

    trial = _trial(starts.blank, batch, trainer)
    candidates += starts.varied(trial.at_hand, trainer.n_init - len(candidates))
    terms = [part.terms for part, _ in parts_of(initial.emission)]
    has_regressors = any(own and own.n_regressors for own in terms)
    if has_regressors and batch.labels is None and trainer.n_init > 1:
        candidates += starts.for_regressors(trial.at_hand, 3 * trainer.n_init // 2)
    if trial.steps == corpus.steps and starts.blank.transitions is initial.transitions:
        search = _Search(starts, trainer)
        best = search.contest(candidates, trial)[0]
        slow = search.slow_regimes(best, trial, batch)
        finalists = [best, *(trainer.run(run.parameters, corpus) for run in slow)]
        return _ranked(finalists, 1, trainer)[0], trainer.n_init

    search = _Search(starts, replace(trainer, tol=_ROUGH_TOL))
    if starts.blank.order != initial.order:
        # The first order rewards states that stand in for memory, which the true order does not
        # need. So the plain clustering goes on too, and the true order decides.
        runs = [search.trainer.run(start, trial) for start in candidates]
        runs = list(dict.fromkeys([_best_two(runs, trial, trainer)[0], runs[0]]))
    else:
        runs = _distinct(search.contest(candidates, trial))
        if trial.steps < len(batch.values):
            runs += search.rare_regimes(runs[0], batch)
    runs += search.slow_regimes(runs[0], trial, batch)
    return _finished(runs, initial, corpus, trainer), trainer.n_init


def _with_given_emission(initial: Parameters, corpus: Corpus, trainer: Trainer) -> tuple[Run, int]:
    """One start is enough, unless some states emit alike and only transitions can part them."""
    is_plain = initial.transitions is initial.table
    if trainer.n_init > 1 and is_plain and twins.are_left_open(initial, trainer):
        trial = _trial(initial, corpus.at_hand, trainer, window=_LONG_WINDOW // 4)
        starts = list(twins.starts(initial, trial.at_hand, trainer))
        if starts:
            rough = replace(trainer, tol=_ROUGH_TOL)
            runs = _best_two([rough.run(start, trial) for start in starts], trial, trainer)
            return _finished(_distinct(runs), initial, corpus, trainer), len(starts)
    return trainer.run(initial, corpus), 1


@dataclass(frozen=True)
class _Search:
    starts: Starts
    trainer: Trainer

    def contest(self, candidates: list[Parameters], trial: Corpus) -> list[Run]:
        """The best two runs, the better one after its split-and-merge moves."""
        trainer, runs = self.trainer, self._best_two(candidates, trial)
        if "transition" in trainer.given and self.starts.blank.table.has_zeros:
            cuts = trainer.run(self.starts.from_equal_parts(trial.at_hand), trial)
            runs = _ranked([*runs, cuts], trainer.max_iter, trainer)[:2]
        if self._may_rearrange(trial):
            runs[0] = self._improved(runs[0], trial)
        return runs

    def rare_regimes(self, best: Run, batch: Batch) -> list[Run]:
        """One more finalist, if all the data has stretches that the best so far cannot explain."""
        blank = self.starts.blank
        if not self._may_rearrange(Corpus.of(batch)) or blank.table.has_zeros:
            return []
        start = _promoted(best, blank, self.trainer)
        if not (places := surprises(start, batch)):
            return []
        trial = _trial(blank, batch, self.trainer, also=places)
        return self.contest([start, *self.starts.varied(trial.at_hand, _FRESH_STARTS)], trial)[:1]

    def slow_regimes(self, best: Run, trial: Corpus, batch: Batch) -> list[Run]:
        """One more finalist, if the best so far gains little and long regimes do better."""
        blank, trainer = self.starts.blank, self.trainer
        if (
            not self._may_rearrange(trial)
            or blank.n_states == 1
            or blank.emission.has_moving_support
        ):
            return []
        values = trial.at_hand.values
        sums = blank.emission.statistics(values, np.ones((len(values), blank.n_states)))
        stateless = replace(blank, emission=blank.emission.updated(sums, trainer.rules))
        if best.history[-1] - stateless.score(trial.at_hand) > _FAINT_GAIN_PER_STEP * trial.steps:
            return []
        whole = blank.table.has_zeros
        wide = Corpus.of(excerpt(batch, _MOST_STEPS, whole, window=_LONG_WINDOW))
        runs = [trainer.run(start, wide) for start in self.starts.slow(wide.at_hand)]
        holder = trainer.run(_promoted(best, blank, trainer), wide)
        if not runs or _ranked([holder, *runs], _FINAL_ROUND, trainer)[0] is holder:
            return []
        return [self._improved(_best_two(runs, wide, trainer)[0], wide)]

    def _may_rearrange(self, trial: Corpus) -> bool:
        """Labels give states their meanings, and a single start means no search."""
        return not trial.labelled_steps and self.trainer.n_init > 1

    def _improved(self, best: Run, trial: Corpus) -> Run:
        for _ in range(min(self.starts.blank.n_states - 2, self.trainer.n_init)):
            leaders = self._best_two(rearranged(self.starts, best.parameters, trial.at_hand), trial)
            if not leaders or _merit(leaders[0]) < _merit(best) + _CLEAR_GAIN:
                break
            best = leaders[0]
        return best

    def _best_two(self, starts: Iterable[Parameters], trial: Corpus) -> list[Run]:
        return _best_two([self.trainer.run(start, trial) for start in starts], trial, self.trainer)


def _trial(
    blank: Parameters,
    batch: Batch,
    trainer: Trainer,
    also: Iterable[int] = (),
    window: int = WINDOW,
) -> Corpus:
    if blank.emission.has_moving_support:
        return Corpus.of(batch)
    size = _STEPS_PER_PARAMETER * free_parameters(blank, trainer.rules)
    size = min(max(size, _FEWEST_STEPS), _MOST_STEPS)
    # Where transitions have zeros, the middle of a sequence may be impossible as a beginning.
    return Corpus.of(excerpt(batch, size, blank.table.has_zeros, list(also), window))


def _best_two(runs: list[Run], trial: Corpus, trainer: Trainer) -> list[Run]:
    iterations = _FIRST_ROUND_IF_SHORT if trial.steps < _FEWEST_STEPS else _FIRST_ROUND
    return em.successive_halving(runs, iterations, trainer.max_iter, _merit)


def _ranked(runs: list[Run], iterations: int, trainer: Trainer) -> list[Run]:
    return em.ranked(runs, min(iterations, trainer.max_iter), _merit)


def _distinct(runs: list[Run]) -> list[Run]:
    return runs[:1] if _merit(runs[0]) - _merit(runs[-1]) < _SAME_OPTIMUM else runs


def _merit(run: Run) -> float:
    occupancy = run.parameters.transitions.occupancy(run.statistics.transitions)
    return run.history[-1] - collapse_gain(run.parameters, occupancy)


def _finished(runs: list[Run], initial: Parameters, corpus: Corpus, trainer: Trainer) -> Run:
    """The best of some runs on excerpts, once they have moved to all the data."""
    finalists = [trainer.run(_promoted(run, initial, trainer), corpus) for run in runs]
    return _ranked(finalists, _FINAL_ROUND, trainer)[0]


def _promoted(run: Run, initial: Parameters, trainer: Trainer) -> Parameters:
    """A result on an excerpt as a start on all the data, where rarer events will turn up."""
    # Learning would never take back the share that smoothing gives to unseen symbols.
    fixed = {**trainer.rules.fixed, "unseen": np.ones(initial.n_states, bool)}
    smoothing = replace(trainer.rules, interpolate=True, fixed=fixed)
    return _shaped(update(run.parameters, run.expect(run.parameters), smoothing), initial)


def _shaped(found: Parameters, initial: Parameters) -> Parameters:
    """What the search found with a plain table, in the form that is to be learned."""
    return replace(found, transitions=initial.transitions.started_from(found.table))
