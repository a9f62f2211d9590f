"""Keeping a few labels from being outvoted.

Where the model is only roughly true, many unlabelled steps pull the states toward whatever
explains those best, such as the weather in place of a room's use, and the labels cannot hold them.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.ragged import offsets_of
from pgm_suite.emissions.base import Emission
from pgm_suite.emissions.columns import parts_of
from pgm_suite.hmm.learning.baum_welch import Corpus, Gathering, Trainer
from pgm_suite.hmm.learning.training import Trained, train
from pgm_suite.hmm.parameters import Batch, Parameters, Statistics
from pgm_suite.transitions.table import Table

_FEW_LABELS = 32  # Fewer cannot spare half of themselves for a test.
_RULED_OUT = 1e-6  # A probability. A model that is about right gives it to no true label.


def refit_if_outvoted(
    fitted: Parameters, initial: Parameters, corpus: Corpus, trainer: Trainer
) -> Trained | None:
    """A fit with the emissions of the labelled steps alone, if those predict the labels better."""
    if not _are_outvoted(fitted, initial, corpus.at_hand, trainer):
        return None
    labelled = _labelled_part(corpus)
    emission = _learned(initial, labelled, trainer)
    states = np.isin(np.arange(initial.n_states), np.asarray(labelled.at_hand.labels))
    held = {name: states for part, _ in parts_of(emission) for name in part.parameter_names}
    rules = replace(trainer.rules, fixed={**trainer.rules.fixed, **held})
    trainer = replace(trainer, rules=rules, given=trainer.given | {"emission"})
    return train(replace(initial, emission=emission), corpus, trainer)


def _are_outvoted(fitted: Parameters, initial: Parameters, batch: Batch, trainer: Trainer) -> bool:
    labels, unlabelled = batch.labels, replace(batch, labels=None)
    assert labels is not None
    known = np.flatnonzero(labels >= 0)

    def misses(taught: NDArray[np.intp], tested: NDArray[np.intp]) -> NDArray[np.bool_]:
        emission = _learned(initial, Corpus.of(_joined(batch, np.sort(taught))), trainer)
        path = replace(fitted, emission=emission).lattice(unlabelled).best_labels()
        return np.asarray(path[tested] != labels[tested])

    if len(known) < _FEW_LABELS:  # A label that is simply wrong is missed by both.
        ruled_out = np.sum(fitted.lattice(unlabelled).smoothed()[known, labels[known]] < _RULED_OUT)
        return bool(ruled_out and misses(known, known).sum() < ruled_out)

    known = known[np.argsort(labels[known], kind="stable")]  # So that halves share out each state.
    halves = known[::2], known[1::2]
    together = (fitted.lattice(unlabelled).best_labels() != labels)[np.concatenate(halves)]
    if together.sum() < 2:
        return False
    alone = np.concatenate([misses(halves[1], halves[0]), misses(halves[0], halves[1])])
    # McNemar's test, at one standard error.
    return bool(together.sum() - alone.sum() > np.sqrt(np.sum(together != alone)))


def _labelled_part(corpus: Corpus) -> Corpus:
    """All the labelled steps, of which a cluster has only some at hand."""

    def labelled(batch: Batch) -> Batch:
        labels = np.empty(0, np.int32) if batch.labels is None else batch.labels
        return _joined(replace(batch, labels=labels), np.flatnonzero(labels >= 0))

    def gather(function: Gathering, parameters: Parameters) -> Statistics:
        return corpus.gather(lambda given, batch: function(given, labelled(batch)), parameters)

    return Corpus(gather, labelled(corpus.at_hand), corpus.labelled_steps, corpus.labelled_steps)


def _joined(batch: Batch, steps: NDArray[np.intp]) -> Batch:
    return batch.take(steps, offsets_of([len(steps)]))


def _learned(initial: Parameters, corpus: Corpus, trainer: Trainer) -> Emission:
    """The emission of these labelled steps, smoothed so that it rules out none of the others."""
    blank = replace(initial, transitions=Table.uniform(initial.n_states, 1))
    rules = replace(trainer.rules, interpolate=not trainer.rules.pseudo_count, fixed={})
    return train(blank, corpus, replace(trainer, rules=rules)).parameters.emission
