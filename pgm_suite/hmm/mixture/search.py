"""Finding the groups: EM from several ways of sorting the sequences, each learned by its member.

One model of all the data describes each sequence by the states that it visits and the moves that it
makes, and clusters of those are the starts. The best is then challenged by searching afresh for
each member's states, in the sequences that it has won.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import TypeAlias

import numpy as np

from pgm_suite.core import em
from pgm_suite.core.ragged import Codes, Floats
from pgm_suite.emissions.base import standardised
from pgm_suite.hmm.learning.baum_welch import Corpus, Trainer
from pgm_suite.hmm.learning.clustering import clusters
from pgm_suite.hmm.learning.statistics import collapse_gain
from pgm_suite.hmm.learning.training import train
from pgm_suite.hmm.mixture.parameters import Grouped, GroupStatistics, Mixture, sequences
from pgm_suite.hmm.parameters import Batch, Parameters

Run: TypeAlias = em.Run[Mixture, GroupStatistics]

# The search takes about so many steps, unless that leaves a group too few sequences.
_MOST_STEPS, _FEWEST_SEQUENCES = 2**16, 30
_MEMBER_STARTS, _MEMBER_ITERATIONS = 2, 10  # For each start of the mixture, which EM goes on from.
_FIRST_ROUND = 6  # Iterations before the worse half of the starts is dropped.
# In nats: an optimum in the search need only be rough, and a smaller gain is the same optimum.
_ROUGH_TOL, _CLEAR_GAIN = 0.01, 0.5
_MOST_STATES_PAIRED = 16  # With more, each sequence shows too few of the moves between them.


@dataclass(frozen=True)
class Search:
    blank: Mixture
    """Of the form to learn, and holding whatever each member's `init` gave."""
    trainers: list[Trainer]
    """The members'."""
    trainer: Trainer
    """The mixture's own starts, limits and generator."""

    def run(self, start: Mixture, data: Grouped, tol: float | None = None) -> Run:
        trainer = replace(self.trainer, tol=tol) if tol else self.trainer
        expect = partial(Mixture.expected, data=data)
        return trainer.run_of(start, expect, Mixture.updated, data.steps, start.free_parameters)

    def best(self, data: Grouped) -> Mixture:
        """A start that is close to the best optimum found."""
        trial, limit = self._trial(data), self.trainer.max_iter
        runs = [self.run(start, trial, _ROUGH_TOL) for start in self._starts(trial)]
        best = em.successive_halving(runs, _FIRST_ROUND, limit, _merit)[0]
        best.iterate_to(limit)
        count, unchanged = len(self.trainers), 0
        for group in islice(cycle(range(count)), count * (self.trainer.n_init - 1)):
            rival = self.run(self._refitted(best, group, trial), trial, _ROUGH_TOL)
            rival.iterate_to(limit)
            if _merit(rival) > _merit(best) + _CLEAR_GAIN:
                best, unchanged = rival, 0
            elif (unchanged := unchanged + 1) == count:
                break
        if trial is data:
            return best.parameters
        # What the excerpt never showed, such as a short stay or a rare symbol, must be possible.
        groups = best.parameters.log_joint(data).argmax(axis=1).astype(np.int32)
        finalists = [self.run(best.parameters, data), self.run(self._from(groups, data), data)]
        finalists = [run for run in finalists if run.parameters.score(data) > -np.inf]
        return em.ranked(finalists, min(_FIRST_ROUND, limit), _merit)[0].parameters

    def _trial(self, data: Grouped) -> Grouped:
        count = len(data.groups)
        wanted = max(count * _MOST_STEPS // data.steps, _FEWEST_SEQUENCES * len(self.trainers))
        if 2 * wanted > count:
            return data
        chosen = self.trainer.rng.permutation(count) < wanted
        for group in range(len(self.trainers)):
            chosen[np.flatnonzero(data.groups == group)[:_FEWEST_SEQUENCES]] = True
        return data.take(chosen)

    def _starts(self, data: Grouped) -> Iterator[Mixture]:
        rng, count = self.trainer.rng, len(self.trainers)
        largest = int(np.argmax([member.n_states for member in self.blank.members]))
        batch = data.batches[largest]
        views = _descriptions(self._learned(largest, batch, is_quick=True), batch, rng)
        known = data.groups if (data.groups >= 0).any() else None
        for number, view in enumerate(islice(cycle(views), self.trainer.n_init)):
            if number >= len(views):  # Stress other features, to reach other clusters.
                view = view * rng.exponential(size=view.shape[1])
            groups = clusters(view, count, known, rng)
            yield self._from(rng.permutation(count)[groups] if known is None else groups, data)

    def _from(self, groups: Codes, data: Grouped) -> Mixture:
        """Each member as learned from its group's sequences, or from one at random if it has none."""
        members, lengths = [], np.diff(data.batches[0].offsets)
        for group, batch in enumerate(data.batches):
            chosen = (groups == group) & (lengths > 0)
            if not chosen.any():
                chosen[self.trainer.rng.choice(np.flatnonzero(lengths))] = True
            members.append(self._learned(group, sequences(batch, chosen), is_quick=True))
        sizes = np.bincount(groups, minlength=len(members)) + 1.0
        return replace(self.blank, weights=sizes / sizes.sum(), members=members)

    def _refitted(self, run: Run, group: int, data: Grouped) -> Mixture:
        members = list(run.parameters.members)
        own = sequences(data.batches[group], run.statistics.shares.argmax(axis=1) == group)
        if len(own.values):
            members[group] = self._learned(group, own, is_quick=False)
        return replace(run.parameters, members=members)

    def _learned(self, group: int, batch: Batch, is_quick: bool) -> Parameters:
        # A start that leans on the states' shares leaves room for sequences that join later.
        trainer = replace(self.trainers[group], tol=_ROUGH_TOL, leans_start=True)
        if is_quick:
            trainer = replace(trainer, n_init=_MEMBER_STARTS, max_iter=_MEMBER_ITERATIONS)
        return train(self.blank.members[group], Corpus.of(batch), trainer).parameters


def _descriptions(pooled: Parameters, batch: Batch, rng: np.random.Generator) -> list[Floats]:
    """Rows that are close for like sequences: in their states, their moves, or their values."""
    lengths, n_states = np.diff(batch.offsets), pooled.n_states
    owners, sizes = np.arange(len(lengths)).repeat(lengths), lengths[:, np.newaxis] + 1e-9

    def tallied(codes: Codes, count: int) -> Floats:
        tally = np.bincount(owners * count + codes, minlength=len(lengths) * count)
        return tally.reshape(-1, count).astype(float)

    path = pooled.lattice(batch).best_labels()
    features = pooled.emission.features(batch.values, rng)
    moments = [np.bincount(owners, own, len(lengths)) for own in (*features.T, *abs(features.T))]
    # Square roots give a rare state or move about as much noise as a common one.
    views = [
        np.sqrt(tallied(path, n_states) / sizes),
        standardised(np.column_stack(moments) / sizes),
    ]
    if n_states <= _MOST_STATES_PAIRED:
        moves = tallied(np.roll(path, 1) * n_states + path, n_states**2)
        moves = moves.reshape(-1, n_states, n_states) + pooled.table.matrix[:n_states]
        views.insert(0, np.sqrt(moves / moves.sum(axis=2, keepdims=True)).reshape(len(lengths), -1))
    return views


def _merit(run: Run) -> float:
    pairs = zip(run.parameters.members, run.statistics.members, strict=True)
    gains = [collapse_gain(own, own.transitions.occupancy(sums.transitions)) for own, sums in pairs]
    return run.history[-1] - sum(gains)
