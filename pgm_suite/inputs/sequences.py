"""A batch of sequences that is read once, and above all a long table."""

import operator
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.ragged import Offsets
from pgm_suite.inputs.batches import Flat, Steps, flatten, take_steps
from pgm_suite.inputs.columns import Coded, Column, taken
from pgm_suite.inputs.forms import Data, Lengths, Name
from pgm_suite.inputs.long_table import read_frame
from pgm_suite.inputs.regular import with_gaps_filled

if TYPE_CHECKING:
    import pandas as pd


class Sequences(Flat):
    """A batch of sequences, which every sequence model takes as `X` or as `y`.

    `data` is anything that a model takes, and `lengths` cuts it if it is one array. A list of
    lists is always a batch here. The values are copied, and results for the batch come back in
    the form of the data that it was made from. Indexing gives one sequence, so scikit-learn can
    split a batch into folds.

    >>> import pandas as pd
    >>> log = pd.DataFrame({"who": ["b", "a", "b"], "day": [2, 1, 1], "load": [0.5, 3.0, 0.25]})
    >>> batch = Sequences.from_frame(log, by="who", time="day")
    >>> batch.ids.tolist(), batch.lengths.tolist()
    (['a', 'b'], [1, 2])
    >>> batch[1]["load"].tolist()
    [0.25, 0.5]
    """

    def __init__(self, data: Data, *, lengths: Lengths = None) -> None:
        steps, layout = flatten(data, lengths)
        super().__init__(_copied(steps), layout)

    @classmethod
    def from_frame(
        cls,
        frame: "pd.DataFrame",
        by: Name | list[Name] = None,
        time: Name | list[Name] = None,
        values: Name | list[Name] = None,
        *,
        step: "float | str | timedelta | np.timedelta64 | pd.DateOffset | None" = None,
    ) -> Self:
        """Group rows `by` one or more columns and sort each group by `time`.

        Without `by` there is one sequence. Without `time`, an index of dates gives the order, and
        otherwise rows keep theirs. `values` is the observed column or columns: by default, all the
        others. `by` and `time` may also name levels of the index.

        `step` is the tick of a regular clock: a number or, for dates, a length such as "15min",
        "D", "B" or "MS". A tick that has no row then becomes a missing step. Labels and results
        still go with the frame's own rows, and indexing gives a sequence with its gaps, by time.
        """
        read = read_frame(frame, by, time, values)
        return cls(Flat(*(read if step is None else with_gaps_filled(*read, step))))

    @property
    def ids(self) -> "pd.Index | None":
        """What `by` holds for each sequence, sorted."""
        return copy(self.layout.ids)

    @property
    def lengths(self) -> Offsets:
        return self.layout.lengths

    def __len__(self) -> int:
        return len(self.layout.offsets) - 1

    def __getitem__(self, number: int | slice) -> "list[Any] | NDArray[Any] | pd.DataFrame":
        """One sequence in order of time, as a list, an array or pandas. A slice lists several."""
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        number = range(len(self))[operator.index(number)]
        own = np.arange(*self.layout.offsets[number : number + 2])
        steps = take_steps(self.steps, own)
        part = self.layout.part(number)
        index = part.index if part.order is None else part.index[part.order]
        if self.layout.is_real is not None:
            index = self.layout.times[taken(self.layout.order, own)]
        if index is None and not isinstance(steps, dict):
            return _values(steps)
        import pandas as pd

        if not isinstance(steps, dict):
            return pd.Series(_values(steps), index)
        return pd.DataFrame({name: _values(column) for name, column in steps.items()}, index)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        columns = f", columns {list(self.steps)}" if isinstance(self.steps, dict) else ""
        return f"<Sequences: {len(self):,} sequences, {self.layout.steps:,} steps{columns}>"


def _copied(steps: Steps) -> Any:
    if isinstance(steps, dict):
        return {name: _copied(column) for name, column in steps.items()}
    if isinstance(steps, Coded):
        return replace(steps, codes=steps.codes.copy())
    if isinstance(steps, list) and steps and isinstance(steps[0], list | dict | np.ndarray):
        return list(map(copy, steps))
    return steps.copy()


def _values(column: Column) -> Any:
    if not isinstance(column, Coded):
        return column
    if not column.is_declared:
        return column.tolist()
    import pandas as pd

    return pd.Categorical(column.tolist())
