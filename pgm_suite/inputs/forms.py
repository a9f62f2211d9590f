"""The types of the arguments and results that the public classes share.

They are strings, so that naming pandas here does not import it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

    from pgm_suite.inputs.batches import Flat

Name: TypeAlias = Any
"""A state, symbol, label, variable or column: any hashable value, which keeps its type."""

Data: TypeAlias = "Iterable[Any] | NDArray[Any] | pd.Series | pd.DataFrame | Flat"
"""One sequence or a batch of them, as lists, arrays, pandas, a dict of columns or `Sequences`."""

Lengths: TypeAlias = "Sequence[int] | NDArray[np.integer[Any]] | None"
"""Where to cut data that holds several sequences end to end."""

Pins: TypeAlias = "Data | Mapping[int, Name] | None"
"""Labels shaped like the data, with None where free, or {position: label} for one sequence."""

Seed: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"

Labels: TypeAlias = "list[Any] | NDArray[Any] | pd.Series"
"""A label for each step, in the form of the data."""

Probabilities: TypeAlias = "NDArray[np.float64] | pd.DataFrame | list[Any]"
"""A row for each step, in the form of the data. A list of sequences gives a list of tables."""

ByStep: TypeAlias = "NDArray[np.float64] | pd.Series | pd.DataFrame | list[Any]"
"""A number for each step, or for each of its columns, in the form of the data."""

Scores: TypeAlias = "NDArray[np.float64] | pd.Series"
"""A number for each sequence, by id where the sequences have ids."""

Ranked: TypeAlias = "list[tuple[Labels, float]] | list[list[tuple[Labels, float]]]"
"""(path, score) pairs, best first. A batch gives a list of them for each sequence."""
