"""Filtering a sequence as it arrives."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pgm_suite.core.ragged import Floats
from pgm_suite.emissions.base import Values
from pgm_suite.errors import InputError
from pgm_suite.hmm.named import NamedModel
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
        self._filter = model.parameters.transitions.stream(lag)

    @property
    def steps(self) -> int:
        """How many observations it has taken."""
        return self._filter.steps

    @property
    def log_likelihood(self) -> float:
        """Of everything so far. Its change at a step says how surprising that step was."""
        return self._filter.log_likelihood

    def update(self, observation: Any) -> Floats | None:
        """Take one step: a value, a row, a dict by column, or None for a gap.

        Gives each state's probability `lag` steps ago, or None until there is such a step.
        """
        encoding = self._model.encoding
        if is_pandas(observation):
            observation = observation.to_dict()
        if isinstance(observation, Mapping) and encoding.columns is not None:
            unknown = set(observation) - set(encoding.columns)
            if unknown and not set(observation) >= set(encoding.columns):  # Likely a misspelling.
                raise InputError(f"the model's columns are {encoding.columns}, not {unknown}")
            observation = dict.fromkeys(encoding.columns) | dict(observation)
        is_gap = observation is None
        due = self._push(
            encoding.missing(1) if is_gap else encoding.encode([observation], _ONE_STEP)
        )
        return due[0] if len(due) else None

    def extend(self, observations: Data) -> Floats:
        """Take several steps, and give a row for each step that is now due."""
        steps, layout = flatten(observations, tuples_are_steps=True)
        if layout.shape != "single":
            raise InputError("a stream is one sequence; pass rows as an array or a DataFrame")
        return self._push(self._model.encoding.encode(steps, layout))

    def flush(self) -> Floats:
        """The rows of the last `lag` steps, given everything so far. The stream can go on."""
        return self._filter.pending()

    def _push(self, values: Values) -> Floats:
        scores = np.empty((len(values), self._model.parameters.n_states))
        self._model.parameters.emission.fill(values, scores)
        return self._filter.push(scores)
