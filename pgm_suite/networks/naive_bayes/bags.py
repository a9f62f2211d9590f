"""Documents in any form as a table of word counts."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pgm_suite.core.ragged import offsets_of
from pgm_suite.errors import InputError
from pgm_suite.inputs.batches import flatten_as_given
from pgm_suite.inputs.columns import Coded, as_column, as_list, is_pandas
from pgm_suite.inputs.frames import as_arrow
from pgm_suite.inputs.layout import Layout
from pgm_suite.inputs.rows import to_columns
from pgm_suite.inputs.vocabulary import composed
from pgm_suite.text.tokens import LETTER

Form: TypeAlias = Literal["texts", "words", "frame", "table"]
"""Documents as text or as words; or counts, in columns that are named or only numbered."""

_WORD = re.compile(f"{LETTER}+")


@dataclass(frozen=True)
class Bags:
    counts: Any
    """(documents, words), dense or sparse."""
    words: list[Any]
    form: Form
    index: Any = None
    is_single: bool = False

    @property
    def layout(self) -> Layout:
        """With a document for each step."""
        return replace(Layout.single(self.counts.shape[0]), index=self.index)

    def shaped(self, results: NDArray[Any], columns: Any = None) -> Any:
        """A result for each document: alone for a single one, and on a pandas input's index."""
        if self.index is None:
            return results[0] if self.is_single else results

        import pandas as pd

        from pgm_suite.networks.naive_bayes.probabilities import ClassProbabilities

        if columns is None:
            return pd.Series(results, self.index)
        return ClassProbabilities(results, self.index, columns)


def as_bags(X: Any, trained_on: Form | None = None) -> Bags:
    """For a model that was trained on lists of words, a flat list is one document."""
    X = as_arrow(X)
    if hasattr(X, "columns") and not isinstance(X, Sequence):  # A corpus is a list of sentences.
        return _from_frame(X)
    if isinstance(X, np.ndarray) or (hasattr(X, "__array__") and not isinstance(X, Iterable)):
        X = as_column(X)
    if sparse.issparse(X) or (getattr(X, "ndim", 1) == 2 and _are_rows(X)):
        counts = _checked(X)
        return Bags(counts, list(range(counts.shape[1])), "table")
    if trained_on and isinstance(X, str | Mapping):
        return replace(as_bags([X], "table" if trained_on == "table" else "texts"), is_single=True)
    if isinstance(X, str | bytes | Mapping) or not isinstance(X, Iterable):
        raise InputError(f"expected a list of documents, not {X!r:.40}")

    index = getattr(X, "index", None) if is_pandas(X) else None
    X = X.to_pylist() if hasattr(X, "to_pylist") and index is None else X
    documents = X.tolist() if hasattr(X, "tolist") else list(X)
    if trained_on == "table" or (trained_on == "frame" and _are_rows(documents)):
        return as_bags(_checked(documents))
    if trained_on == "words" and index is None and documents and all(map(_is_word, documents)):
        return replace(_counted([documents], "words"), is_single=True)
    if all(isinstance(document, str) for document in documents):
        bags = _counted([_WORD.findall(composed(text).lower()) for text in documents], "texts")
    else:
        bags = _counted(documents, "words")
        if trained_on is None and _could_be_counts(documents, bags.words):
            return _unless_whole(documents)
    return replace(bags, index=index)


def _from_frame(frame: Any) -> Bags:
    if is_pandas(frame):
        return Bags(_checked(frame), frame.columns.tolist(), "frame", frame.index)
    words, columns = to_columns(*flatten_as_given(frame))
    return Bags(_checked(list(map(as_list, columns))).T, words or [], "frame")


def _are_rows(rows: Any) -> bool:
    """Whether an array or a list holds rows of numbers."""
    if isinstance(rows, np.ndarray) and rows.dtype != object:
        return rows.dtype.kind in "biufc"
    first = rows[0] if len(rows) else None
    is_row = isinstance(first, list | tuple | np.ndarray) and len(first) > 0
    return is_row and isinstance(rows[0][0], int | float | np.number | None)


def _is_word(item: Any) -> bool:
    return " " not in item if isinstance(item, str) else not isinstance(item, Iterable)


def _counted(documents: list[Any], form: Form) -> Bags:
    kinds = set(map(type, documents))
    try:
        if any(issubclass(kind, str | bytes) for kind in kinds):
            raise TypeError("found a string where a list belongs")
        offsets = offsets_of(list(map(len, documents)))
        words = Coded.of(chain.from_iterable(documents))
    except TypeError as error:
        raise InputError(f"expected a list of words for each document ({error})") from None
    counts = np.ones(len(words))
    if any(issubclass(kind, Mapping) for kind in kinds):
        values = (
            each.values() if isinstance(each, Mapping) else [1] * len(each) for each in documents
        )
        counts = _checked([list(chain.from_iterable(values))])[0]
    if not len(words) == len(counts) == offsets[-1]:
        raise InputError("a document changed its length while it was being read")
    shape = len(documents), len(words.names)
    return Bags(sparse.csr_array((counts, words.codes, offsets), shape), list(words.names), form)


def _checked(table: Any) -> Any:
    """The messages use scikit-learn's words, which its checks of an estimator look for."""
    if getattr(getattr(table, "dtype", None), "kind", "") == "c":
        raise InputError("Complex data not supported: counts must be real")
    is_sparse = sparse.issparse(table)
    try:
        counts: Any = (
            sparse.csr_array(table, dtype=float) if is_sparse else np.asarray(table, float)
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"expected counts, which are numbers ({error})") from None
    if counts.ndim != 2:
        raise InputError("counts need a row for each document. Reshape your data to two axes")
    values = counts.data if is_sparse else counts
    lowest, highest = values.min(initial=0), values.max(initial=0)
    if not np.isfinite([lowest, highest]).all():
        raise InputError("counts must be finite, and X holds NaN or inf; write 0 for no count")
    if lowest < 0:
        raise InputError("Negative values in data: counts are not negative")
    return counts


def _could_be_counts(documents: list[Any], words: list[Any]) -> bool:
    are_numbers = bool(words) and all(isinstance(word, int | float | np.number) for word in words)
    return are_numbers and len(set(map(len, documents))) == 1 and _are_rows(documents)


def _unless_whole(rows: list[Any]) -> Bags:
    """Rows of weights. Whole numbers might number the words instead."""
    table = np.array(rows, float)
    if (table == np.floor(table)).all():
        raise InputError(
            "equally long lists of numbers could be counts or words; pass numpy.array(X) for "
            "counts, or collections.Counter(document) for each document of numbered words"
        )
    return as_bags(table)
