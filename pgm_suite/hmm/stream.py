"""Filtering a sequence as it arrives."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pgm_suite.core.ragged import Floats
from pgm_suite.emissions.base import Values
from pgm_suite.errors import InputError
from pgm_suite.hmm.named import NamedModel
from pgm_suite.hmm.parameters import Batch
from pgm_suite.inputs.batches import flatten
from pgm_suite.inputs.columns import is_pandas
from pgm_suite.inputs.forms import Data
from pgm_suite.inputs.layout import Layout

_ONE_STEP = Layout(np.array([0, 1]), "single")


class Stream:
    """Gives P(state at t | observations up to t + lag), in constant memory.

    A call that raises leaves the stream as it was.
    """

    def __init__(self, model: NamedModel, lag: int) -> None:
        self._model = model
        self._filter = model.parameters.engine.stream(lag)
        self._latest = Layout.single(0)
        self._lagged: Values | None = None
        """The rows that the next ones lag."""

    @property
    def steps(self) -> int:
        """How many observations it has taken."""
        return self._filter.steps

    @property
    def log_likelihood(self) -> float:
        """Of everything so far. Its change at a step says how surprising that step was."""
        return self._filter.log_likelihood

    def update(self, observation: Any, time: Any = None) -> Floats | None:
        """Take one step: a value, a row, a dict by column, or None for a gap.

        Gives each state's probability `lag` steps ago, or None until there is such a step. A model
        in continuous time needs the step's `time`, a number or a date.
        """
        model, layout = self._model, _ONE_STEP
        encoding, covariates = model.encoding, model.covariates
        if is_pandas(observation):
            observation = observation.to_dict()
        if encoding.columns is not None and isinstance(observation, Mapping):
            columns = [*encoding.columns, *covariates]
            unknown = set(observation) - set(columns)
            if unknown and not set(observation) >= set(columns):  # Likely a misspelling.
                raise InputError(f"the model's columns are {columns}, not {unknown}")
            observation = dict.fromkeys(columns) | dict(observation)
        if time is not None:
            layout = replace(layout, times=[time])
        if observation is None:
            unknown_covariates: Any = {name: [None] for name in covariates}
            values = encoding.conditioned(encoding.missing(1), unknown_covariates, layout)
            gap = Batch(values, layout.offsets)
            batch = model.with_inputs(gap, unknown_covariates, layout, self._latest)
        else:
            batch = model.encode([observation], layout, after=self._latest)
        due = self._push(batch, layout)
        return due[0] if len(due) else None

    def extend(self, observations: Data) -> Floats:
        """Take several steps, and give a row for each step that is now due."""
        steps, layout = flatten(observations, tuples_are_steps=True)
        if layout.shape != "single":
            raise InputError("a stream is one sequence; pass rows as an array or a DataFrame")
        return self._push(self._model.encode(steps, layout, after=self._latest), layout)

    def flush(self) -> Floats:
        """The rows of the last `lag` steps, given everything so far. The stream can go on."""
        return self._by_state(self._filter.pending())

    def _push(self, batch: Batch, layout: Layout) -> Floats:
        parameters, encoding = self._model.parameters, self._model.encoding
        rows, count = batch.values, len(batch.values)
        if self._lagged is not None:
            rows = np.concatenate([self._lagged, rows])
            encoding.look_back(rows, np.array([0, len(rows)]))
        scores = np.empty((count, parameters.emission.n_histories))
        parameters.emission.fill(rows[len(rows) - count :], scores)
        moves = parameters.engine.moves(batch.offsets, batch.inputs)
        due = self._filter.push(scores, moves) if moves else self._filter.push(scores)
        self._latest = layout if len(scores) else self._latest
        self._lagged = rows[-encoding.lags :].copy() if encoding.lags else None
        return self._by_state(due)

    def _by_state(self, by_history: Floats) -> Floats:
        count = self._model.parameters.n_states
        if by_history.shape[1] == count:
            return by_history
        return np.asarray(by_history.reshape(-1, by_history.shape[1] // count, count).sum(axis=1))
