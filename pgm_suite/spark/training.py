"""Fitting a local HMM to data that stays on the executors.

The source is read once. A census gives the names and the sizes, a sample gives a start if one is
needed, and then the library's own training runs on sums over the encoded cache.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyspark import RDD

from pgm_suite.core.ragged import Codes, Floats, Offsets, offsets_of
from pgm_suite.emissions.categorical import Categorical
from pgm_suite.errors import ImpossibleSequenceError, InputError
from pgm_suite.hmm.learning import fitting
from pgm_suite.hmm.learning.baum_welch import Corpus, Gathering
from pgm_suite.hmm.model import PlainHMM
from pgm_suite.hmm.named import NamedModel
from pgm_suite.hmm.parameters import Batch, Parameters, Statistics
from pgm_suite.inputs.batches import Flat
from pgm_suite.inputs.columns import Coded
from pgm_suite.inputs.layout import Layout
from pgm_suite.spark.blocks import Block, Census, narrowed
from pgm_suite.spark.sample import Sampler
from pgm_suite.spark.tasks import cached, mapped, total
from pgm_suite.spark.units import in_original_units


def fit(hmm: PlainHMM, blocks: "RDD[Block]", census: Census, standardise: bool, depth: int) -> None:
    """Give `hmm` its parameters. `depth` is that of the tree in which sums are added."""
    is_numeric = hmm.emission != "categorical"
    if not census.symbols and not census.moments.width:
        raise InputError("there is nothing to learn from: every step is null")
    # Any other shape of covariance gives the same model in all units.
    rescale = standardise and is_numeric and hmm.covariance == "spherical" and hmm.init is None
    scales = census.moments.scales if rescale else None

    assert isinstance(hmm.random_state, int)
    sampler, labelled = Sampler(census, hmm.random_state), census.labels.total()
    # An initial model with uniform transitions may have states that only a search can part.
    may_search = not isinstance(hmm.init, PlainHMM) or hmm.init.model.parameters.table.is_uniform
    drawn = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int64)
    if is_numeric or (may_search and labelled < census.steps):
        drawn = total(blocks, sampler, depth).sequences()
    values, labels, lengths = drawn
    prepared = _prepare(
        hmm, sampler, values if scales is None else values / scales, labels, lengths
    )
    initial, at_hand = _for_all_steps(prepared, census.steps), prepared.batch
    if len(values):
        at_hand = at_hand.take(slice(len(values)), offsets_of(lengths))

    with mapped(blocks, partial(_encoded, initial, scales)) as batches, cached(batches):

        def gather(function: Gathering, parameters: Parameters) -> Statistics:
            try:
                sums: Statistics = total(batches, partial(_gathered, function, parameters), depth)
            except ImpossibleSequenceError:  # Only the blocks can show which row it is.
                model = replace(initial, parameters=parameters)
                total(blocks, partial(_require_paths, model, scales), depth)
                raise
            if blocks.is_cached:
                blocks.unpersist()  # The encoded cache is now full.
            return sums

        corpus = Corpus(gather, at_hand, census.steps, labelled)
        hmm.with_fit(*fitting.fit_one(hmm, initial, prepared.given, corpus))
    if rescale:
        hmm.with_fit(*in_original_units(hmm.model, hmm.report, census.moments))


def _prepare(
    hmm: PlainHMM, sampler: Sampler, values: NDArray[Any], labels: Codes, lengths: Offsets
) -> fitting.Prepared:
    """The library learns names from data, so those that the sample lacks follow it as one row."""
    other_labels = np.setdiff1d(np.arange(len(sampler.labels)), labels)
    other_symbols = np.setdiff1d(np.arange(len(sampler.symbols)), [] if sampler.width else values)
    extra = max(len(other_labels), len(other_symbols))
    X: Floats | Coded
    if sampler.width:
        X = np.vstack([values, np.full((extra, sampler.width), np.nan)])
    else:
        X = Coded(np.append(values, np.resize(other_symbols, extra)), sampler.symbols.names)
    y = Coded(np.append(labels, np.resize(other_labels, extra)), sampler.labels.names)
    offsets = offsets_of(np.append(lengths, extra))
    # A place in the sample would mean nothing to the user, so errors give only their cause.
    layout = Layout(offsets, "joined", source=lambda step, cause, column, kind: kind(cause))
    return fitting.prepare(hmm, Flat(X, layout), y if y.names else None, is_sample=True)


def _for_all_steps(prepared: fitting.Prepared, steps: int) -> NamedModel:
    """The chance left for new symbols is in inverse proportion to the size of the data."""
    (initial,) = prepared.initial
    emission = initial.parameters.emission
    if prepared.given or not isinstance(emission, Categorical) or emission.unseen is None:
        return initial
    emission = emission.replace(unseen=emission.unseen * len(prepared.batch.values) / steps)
    return replace(initial, parameters=replace(initial.parameters, emission=emission))


def _batch(model: NamedModel, scales: Floats | None, block: Block) -> tuple[Batch, Layout]:
    return model.batch(block.flat(model.parameters.emission.n_columns, scales), pinned=block.labels)


def _encoded(model: NamedModel, scales: Floats | None, block: Block) -> Batch:
    return _with_codes(narrowed, _batch(model, scales, block)[0])


def _gathered(function: Gathering, parameters: Parameters, batch: Batch) -> Statistics:
    return function(parameters, _with_codes(lambda codes: codes.astype(np.int32), batch))


def _require_paths(model: NamedModel, scales: Floats | None, block: Block) -> None:
    batch, layout = _batch(model, scales, block)
    model.parameters.lattice(batch, layout.impossible).best()


def _with_codes(convert: Callable[[NDArray[Any]], NDArray[Any]], batch: Batch) -> Batch:
    values = convert(batch.values) if batch.values.dtype.kind == "i" else batch.values
    labels = None if batch.labels is None else convert(batch.labels)
    return replace(batch, values=values, labels=labels)
