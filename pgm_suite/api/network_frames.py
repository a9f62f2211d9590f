"""A network's cases and results as pandas tables."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pgm_suite.bridge.network_names import Names
from pgm_suite.errors import InputError
from pgm_suite.ragged import Codes
from pgm_suite.vocabulary import UNKNOWN


class Frames:
    def __init__(self, names: Names) -> None:
        self._names = names

    def encode(self, frame: Any) -> dict[int, Codes]:
        """The states in each column. A column that names no variable is likely a misspelling."""
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"the cases must be a pandas DataFrame, not a {type(frame).__name__}")
        variables, columns = self._names.variables, {}
        for name, column in frame.items():
            code = variables.find(name)
            if code == UNKNOWN:
                raise variables.unknown(name, "among the columns (drop it, or make it the index)")
            if code in columns:
                raise InputError(f"two columns are both {variables.names[code]!r}")
            columns[code] = self._names.encode_column(code, column)
        return columns

    def by_state(self, variables: Sequence[int], rows: Any, index: Any) -> pd.DataFrame:
        """From a row for each state of each variable, to columns (variable, state)."""
        is_all = isinstance(variables, range)
        columns = self._every_state.view() if is_all else self.state_index(variables)
        return pd.DataFrame(rows.T, index, columns, copy=False)

    def decode(self, states: Codes, index: Any = None) -> pd.DataFrame:
        """From a row of codes for each variable, to a column of names. Text is categorical."""
        columns = {
            code: names.decode(row)
            if kind is None
            else pd.Categorical.from_codes(row, dtype=kind, validate=False)
            for code, (row, names, kind) in enumerate(
                zip(states, self._names.states, self._categories, strict=True)
            )
        }
        frame = pd.DataFrame(columns, index, copy=False)
        frame.columns = self.variable_index()
        return frame

    def variable_index(self) -> pd.Index:
        return pd.Index(self._names.variables.names, tupleize_cols=False)

    def state_index(self, variables: Sequence[int]) -> pd.MultiIndex:
        names = self._names
        states: dict[Any, int] = {}
        numbers = [
            states.setdefault(state, len(states))
            for code in variables
            for state in names.states[code]
        ]
        levels = [[names.variables.names[code] for code in variables], list(states)]
        return pd.MultiIndex(
            [pd.Index(level, tupleize_cols=False) for level in levels],
            [np.repeat(np.arange(len(variables)), names.shape(variables)), numbers],
            names=["variable", "state"],
        )

    @cached_property
    def _every_state(self) -> pd.MultiIndex:
        return self.state_index(range(len(self._names.variables)))

    @cached_property
    def _categories(self) -> list[pd.CategoricalDtype | None]:
        return [
            pd.CategoricalDtype(states.names) if set(map(type, states)) == {str} else None
            for states in self._names.states
        ]
