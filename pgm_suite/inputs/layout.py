"""Where a batch's steps came from, so that results take the data's form and errors name a place."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.ragged import Codes, Floats, Offsets, locate, offsets_of, split
from pgm_suite.errors import (
    ImpossibleEvidenceError,
    ImpossibleSequenceError,
    InputError,
    PgmSuiteError,
    StepError,
)
from pgm_suite.inputs.columns import taken
from pgm_suite.inputs.lists import decode_list, decode_lists
from pgm_suite.inputs.per_sequence import PerSequence
from pgm_suite.inputs.time_order import inverse
from pgm_suite.inputs.vocabulary import Vocabulary

BatchShape: TypeAlias = Literal["single", "joined", "nested", "stacked"]
"""One sequence; several end to end; a list of them; or an array of equally long ones."""
if TYPE_CHECKING:  # Networks use this module too, and should not wait for the chain engine.
    from pgm_suite.chain.queries import Ranking

Source: TypeAlias = Callable[[int, str, Any, type[PgmSuiteError]], PgmSuiteError]
"""source(step, cause, column, kind of error) words an error by a file's line or a Spark row."""


@dataclass(eq=False)
class Layout:
    """A row is an item of the data as it came. A step is the same item in order of time.

    A layout never changes. It is not frozen only because that would slow every small call.
    """

    offsets: Offsets
    shape: BatchShape
    as_lists: bool = False
    index: Any = None
    """The pandas index of the rows; for a nested batch, a list of them."""
    order: NDArray[np.intp] | None = None
    """The row of each step, if they had to be sorted."""
    ids: Any = None
    """A pandas index that names the sequences of a long table."""
    times: Any = None
    """A long table's column of times, by row."""
    outer_index: Any = None
    """The index of a Series that held a sequence in each cell."""
    source: Source | None = None
    as_arrays: bool = False
    """Whether results are arrays although there is an index, as for a dict of Series."""
    has_finer_times: bool = False
    """Whether more columns than `times` went to order the rows, as months do after years."""
    is_real: NDArray[np.bool_] | None = None
    """If rows were made to fill the gaps of a clock, the others. Results are for those alone."""

    @classmethod
    def single(cls, steps: int) -> "Layout":
        return cls(np.array([0, steps]), "single")

    @property
    def steps(self) -> int:
        return self.offsets.item(-1)

    @property
    def lengths(self) -> Offsets:
        return np.diff(self.offsets)

    @property
    def is_long_table(self) -> bool:
        return self.ids is not None or self.times is not None

    @property
    def row_index(self) -> Any:
        """One pandas index for all the rows, or None."""
        return self.index if self.shape != "nested" or self.index is None else self._joined_index

    @cached_property
    def _joined_index(self) -> Any:
        return self.index[0].append(self.index[1:])

    @property
    def step_labels(self) -> Any:
        """A pandas index of each step's time, or else of its row's label; or None."""
        import pandas as pd

        labels = self.row_index if self.times is None or self.has_finer_times else self.times
        return labels if labels is None else taken(pd.Index(labels), self.order)

    @property
    def sequence_names(self) -> Any:
        """A pandas index, or None if the sequences have only their numbers."""
        return self.outer_index if self.ids is None else self.ids

    def part(self, sequence: int) -> "Layout":
        """The layout of one sequence on its own. A long table's rows are then in order of time."""
        start, stop = self.offsets[sequence : sequence + 2].tolist()
        index, order = None, None if self.order is None else self.order[start:stop]
        is_real = None if self.is_real is None else self.is_real[order]
        if self.is_long_table and order is not None:
            index, order = self.index[order], None
        elif self.index is not None:
            index = self.index[sequence if self.shape == "nested" else slice(start, stop)]
        order = None if order is None else order - start
        alone = np.array([0, stop - start])
        part = Layout(alone, "single", self.as_lists, index, order, as_arrays=self.as_arrays)
        return part if is_real is None else replace(part, is_real=is_real)

    def without_gaps(self) -> tuple["Layout", NDArray[np.bool_]]:
        """The layout of a long table before its gaps were filled, and the steps that it had."""
        assert self.is_real is not None
        assert self.order is not None
        kept = self.is_real[self.order]
        offsets, order = offsets_of(kept)[self.offsets], self.order[kept]
        index, times = self.index[self.is_real], self.times[self.is_real]
        return Layout(offsets, self.shape, False, index, order, self.ids, times), kept

    # Results, in the form of the data.

    def labels(self, codes: Codes, names: Vocabulary) -> Any:
        """A name for each step."""
        if not self.as_lists:
            return self._shaped(codes, names, are_labels=True)
        if self.shape == "nested":
            return PerSequence(decode_lists(codes, self.offsets, names))
        return decode_list(codes, names)

    def rows(self, matrix: Floats, names: Vocabulary) -> Any:
        """A number or a row of them for each step. Pandas gets the names as its columns."""
        return self._shaped(matrix, names, are_labels=False)

    def frames(self, frame: Any) -> Any:
        """From a new DataFrame, a row per step: one on the data's index, or a list of them."""
        frame = frame if self.order is None else frame.take(inverse(self.order))
        if self.shape != "nested":
            if self.index is not None:
                frame.index = self.index  # In place: `set_axis` would slow a small call.
            return self._real(frame)
        parts = split(frame.iloc, self.offsets)
        indexes = self.index or map(range, self.lengths)
        return PerSequence(part.set_axis(index) for part, index in zip(parts, indexes, strict=True))

    def each(self, results: list[Any]) -> Any:
        """A result for each sequence, or just the one."""
        return results[0] if self.shape == "single" else results

    def scores(self, numbers: Floats, name: str | None = None) -> Any:
        """A number for each sequence: an array, or a Series by id."""
        if self.ids is None:
            return numbers
        import pandas as pd

        return pd.Series(numbers, self.ids, name=name)

    def ranked(self, ranking: "Ranking", names: Vocabulary) -> Any:
        """For each sequence, its (path, score) pairs."""
        if self.index is None:
            paths = Layout(ranking.offsets, "nested", self.as_lists).labels(ranking.labels, names)
        else:
            parts = map(self.part, np.arange(len(ranking.counts)).repeat(ranking.counts).tolist())
            codes = split(ranking.labels, ranking.offsets)
            paths = [part.labels(path, names) for part, path in zip(parts, codes, strict=True)]
        pairs = list(zip(paths, ranking.scores.tolist(), strict=True))
        return self.each(split(pairs, offsets_of(ranking.counts)))

    def sampled(self, paths: Codes, names: Vocabulary) -> Any:
        """For each sequence, its part of several paths (n, steps)."""
        results: list[Any] = []
        for sequence, own in enumerate(split(paths.T, self.offsets)):
            if self.index is not None:
                part = self.part(sequence)
                drawn = [part.labels(path, names) for path in own.T]
                results.append(np.array(drawn) if self.as_arrays else drawn)
            else:
                named = names.decode(own.T)
                results.append(named.tolist() if self.as_lists else named)
        return self.each(results)

    def on_outer_index(self, results: Any) -> Any:
        """A result for each sequence as a Series, if the sequences came in one."""
        if self.outer_index is None:
            return results
        import pandas as pd

        return pd.Series(results, self.outer_index, object)

    # Errors that know their place.

    def place(self, step: int, column: Any = None, word: str = "position") -> str:
        """Where a step is, for messages. `word` is "row" or "position"."""
        sequence, position = locate(self.offsets, step)
        name = sequence if self.ids is None else self.ids[sequence : sequence + 1].tolist()[0]
        within = "" if self.shape == "single" else f" of sequence {name!r}"
        heading = "" if column is None else f"column {column!r}, "
        row = step if self.order is None else int(self.order[step])
        if self.is_real is not None and not self.is_real[row]:
            heading += "the gap before "
        if self.index is not None:
            row = self.row_index[row : row + 1].tolist()[0]
        elif self.shape != "joined":
            return f"{heading}{word} {position}{within}"
        return f"{heading}row {row} (position {position}{within})"

    def error(self, step: int, cause: str, column: Any = None, word: str = "row") -> PgmSuiteError:
        if self.source is not None:
            return self.source(int(step), cause, column, InputError)
        return StepError(int(step), cause, column, self.place(step, column, word))

    def unknown(self, step: int, value: Any, names: Vocabulary, column: Any) -> PgmSuiteError:
        """The error for a value that is none of the names."""
        if self.source is None:
            return names.unknown(value, f"at {self.place(step, column)}")
        error = names.unknown(value)
        return self.source(step, str(error), column, type(error))

    def impossible(self, sequence: int, position: int) -> PgmSuiteError:
        """The error for a sequence that no path explains as far as `position`."""
        step = int(self.offsets[sequence]) + position
        if self.source is not None:
            cause = "the sequence becomes impossible: the model gives this step probability 0"
            return self.source(step, cause, None, ImpossibleEvidenceError)
        place = None if self.index is None else self.place(step)
        return ImpossibleSequenceError(sequence, position, place)

    def _real(self, by_row: Any) -> Any:
        return by_row if self.is_real is None else by_row[self.is_real]

    def _shaped(self, flat: NDArray[Any], names: Vocabulary, are_labels: bool) -> Any:
        if self.order is not None:
            by_step, flat = flat, np.empty_like(flat)
            flat[self.order] = by_step
        if self.index is not None and not self.as_arrays:
            wrap = _series if are_labels else _frame
            if self.shape != "nested":
                return self._real(wrap(flat, self.index, names))
            parts = zip(split(flat, self.offsets), self.index, strict=True)
            return PerSequence(wrap(part, index, names) for part, index in parts)
        flat = names.decode(flat) if are_labels else flat
        if self.shape == "stacked":
            count = len(self.offsets) - 1
            return flat.reshape(count, self.steps // max(count, 1), *flat.shape[1:])
        return PerSequence(split(flat, self.offsets)) if self.shape == "nested" else flat


def _series(codes: Codes, index: Any, names: Vocabulary) -> Any:
    import pandas as pd

    is_text = names.array.dtype == object  # Whose type pandas would work out again.
    values = names.pandas_index.array.take(codes) if is_text else names.decode(codes)
    return pd.Series(values, index, name="state", copy=False)


def _frame(matrix: Floats, index: Any, names: Vocabulary) -> Any:
    import pandas as pd

    if matrix.ndim == 1:
        return pd.Series(matrix, index, name=names.names[0], copy=False)
    return pd.DataFrame(matrix, index, names.pandas_index.view(), copy=False)
