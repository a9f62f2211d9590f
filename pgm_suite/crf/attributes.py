"""Tokens' features, as users write them, to rows of attribute numbers.

Attributes are named as CRFsuite names them: {"word": "a"} and ["word:a"] are the same feature, and
a number is the value of the attribute that its key names. A vector's parts are key[0], key[1], ...
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import cycle, islice
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_suite.crf.design import GrowingRows, Rows
from pgm_suite.crf.names import Attributes
from pgm_suite.crf.plain_tokens import spell
from pgm_suite.ragged import Floats, locate

LARGEST_VALUE = 1e25
_TOKENS_AT_ONCE = 2**9
_DEEPEST = 20
_NUMBER = (float, int, np.bool_, Real)


class BadToken(Exception):
    """Token number `step` cannot be used. The caller knows which sentence that is in."""

    def __init__(self, step: int, cause: str) -> None:
        self.step, self.cause = step, cause


def encode_tokens(tokens: Iterable[Any], attributes: Attributes) -> Rows:
    """A row for each token, which is a dict, a list of strings or a vector."""
    remaining, rows = iter(tokens), GrowingRows()
    while chunk := list(islice(remaining, _TOKENS_AT_ONCE)):
        kinds, part = set(map(type, chunk)), None
        try:
            if kinds <= {dict, list}:
                part = _plain(chunk, attributes)
            elif kinds == {np.ndarray} and len({(row.shape, row.dtype) for row in chunk}) == 1:
                part = encode_vectors(np.array(chunk), attributes)
            rows.extend(part or _anything(chunk, attributes))
        except BadToken as error:
            raise BadToken(rows.height + error.step, error.cause) from None
    return rows.finished()


def encode_vectors(
    matrix: NDArray[Any], attributes: Attributes, names: list[str] | None = None
) -> Rows | None:
    """A row for each row of a matrix, or None if it is not a matrix of numbers."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
        return None
    height, width = matrix.shape
    names = names or [f"[{number}]" for number in range(width)]
    starts, values = np.arange(height + 1) * width, matrix.astype(np.float64).reshape(-1)
    return Rows(
        starts, np.tile(attributes.number(names), height), checked(values, starts, cycle(names))
    )


def checked(values: Floats, starts: NDArray[np.int64], names: Iterable[Any]) -> Floats | None:
    """The values of some rows, or None if they are all 1."""
    if (values == 1).all():
        return None
    for at in np.flatnonzero(~(np.abs(values) <= LARGEST_VALUE))[:1].tolist():
        cause = f"the feature {next(islice(names, at, None))!r:.60} is {values[at]:g}"
        limit = f"and must be a finite number of size at most {LARGEST_VALUE:g}"
        raise BadToken(locate(starts, at)[0], f"{cause}, {limit}")
    return values


def _plain(tokens: list[Any], attributes: Attributes) -> Rows | None:
    """None unless the tokens are plain and sound. `_anything` says what is wrong with others."""
    spelled = spell(tokens, sum(map(len, tokens)))
    if spelled is None:
        return None
    lowest, highest = spelled.values.min(initial=1), spelled.values.max(initial=1)
    if not -LARGEST_VALUE <= lowest <= highest <= LARGEST_VALUE:
        return None
    values = None if lowest == highest else spelled.values.copy()
    return Rows(spelled.starts, attributes.number_spelled(spelled), values)


def as_floats(numbers: list[Any]) -> Floats:
    try:
        return np.fromiter(numbers, np.float64, len(numbers))
    except OverflowError:
        return np.array([number if abs(number) < 1e308 else np.inf for number in numbers], float)


def _anything(tokens: list[Any], attributes: Attributes) -> Rows:
    names: list[str] = []
    values: list[Any] = []
    starts = np.zeros(len(tokens) + 1, np.int64)
    vector_names: dict[tuple[str, int], list[str]] = {}
    for step, token in enumerate(tokens):
        if isinstance(token, str | bytes) or not isinstance(token, Iterable):
            raise BadToken(
                step,
                f"{token!r:.40} is not a token's features, which are a dict, a list of strings or "
                "a vector. X is a list of sentences, each a list of those. For plain words, use "
                "Tagger or give a feature_function",
            )
        for name, value in _leaves(token, "", step, 0):
            if isinstance(value, list):
                if (key := (name, len(value))) not in vector_names:
                    vector_names[key] = [f"{name}[{number}]" for number in range(len(value))]
                names += vector_names[key]
                values += value
            else:
                names.append(name)
                values.append(value)
        starts[step + 1] = len(names)
    return Rows(starts, attributes.number(names), checked(as_floats(values), starts, names))


def _leaves(value: Any, name: str, step: int, depth: int) -> Iterator[tuple[str, Any]]:
    """Each attribute's name with its number, or a vector's name with its list of numbers."""
    if depth > _DEEPEST:
        raise BadToken(step, f"its features are nested more than {_DEEPEST} deep")
    prefix = f"{name}:" if depth else ""
    if isinstance(value, np.ndarray):
        value = value.ravel().tolist()
    if isinstance(value, str | bytes):
        yield prefix + _text(value), 1.0
    elif isinstance(value, _NUMBER):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, prefix + _text(key), step, depth + 1)
    elif isinstance(value, list | tuple | set | frozenset):
        kinds = set(map(type, value))
        if all(issubclass(kind, str | bytes) for kind in kinds):
            texts = list(map(_text, value))
            for text in texts if isinstance(value, list | tuple) else sorted(texts):
                yield prefix + text, 1.0
        elif isinstance(value, list | tuple) and all(issubclass(kind, _NUMBER) for kind in kinds):
            yield name, list(value)
        else:
            raise BadToken(step, f"{value!r:.60} is neither a list of strings nor a vector")
    elif value is not None:
        where = f"the feature {name!r:.60}" if name else "it"
        raise BadToken(step, f"{where} is {value!r:.40}, which is not text, a number or a vector")


def _text(value: Any) -> str:
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else str(value)
