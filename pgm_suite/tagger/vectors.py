"""A vector for each token, from a table of words or from a function of whole sentences."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pgm_suite.core.memory import require_memory
from pgm_suite.core.ragged import first_steps, last_steps, split
from pgm_suite.crf.vectors import Singles
from pgm_suite.errors import InputError
from pgm_suite.files.formats import PathLike
from pgm_suite.text.corpus import Corpus
from pgm_suite.text.word_vectors import WordVectors, read_word_vectors

Encoder: TypeAlias = Callable[[list[list[str]]], Sequence[ArrayLike]]
"""From sentences to an array (tokens, width) for each."""
GivenVectors: TypeAlias = Mapping[str, ArrayLike] | PathLike | Encoder
Source: TypeAlias = WordVectors | Encoder

WINDOW = 3
"""A table knows no context, so a token also gets the vectors of the words before and after it."""
_TOKENS_AT_ONCE = 2**13


def as_source(given: GivenVectors) -> Source:
    if isinstance(given, str | os.PathLike):
        return read_word_vectors(given)
    return given if callable(given) else WordVectors.of(given)


def training_vectors(source: Source, corpus: Corpus, width: int) -> Singles:
    """(tokens, width). A `width` of 0 is whatever the source gives."""
    if isinstance(source, WordVectors) and source.rows_for(corpus.columns[0].names).max() < 0:
        raise InputError(f"the vectors, such as that of {source.words[0]!r}, are for other words")
    whole = np.empty((0, 0), np.float32)
    for tokens, vectors in vector_blocks(source, corpus, width):
        if not whole.size:
            shape = int(corpus.offsets[-1]), vectors.shape[1]
            require_memory(4 * shape[0] * shape[1], f"the vectors of {shape[0]:,} tokens")
            whole = np.empty(shape, np.float32)
        whole[tokens] = vectors
    return whole


def vector_blocks(source: Source, corpus: Corpus, width: int) -> Iterator[tuple[slice, Singles]]:
    """Ranges of tokens, in order, and their vectors. An encoder is called on this thread only."""
    for first, last in corpus.parts(_TOKENS_AT_ONCE):
        tokens = slice(corpus.offsets[first], corpus.offsets[last])
        if tokens.start == tokens.stop:
            continue
        words = corpus.columns[0].take(tokens).without_unused_names()
        offsets = corpus.offsets_within(first, last)
        if isinstance(source, WordVectors):
            own = source.rows_for(words.names)[words.codes]
            rows = np.column_stack([own, np.roll(own, 1), np.roll(own, -1)])
            rows[first_steps(offsets), 1] = rows[last_steps(offsets), 2] = -1
            vectors = source.at(rows).reshape(len(own), -1)
        else:
            vectors = _encoded(source, [each for each in split(words.tolist(), offsets) if each])
        if (width := width or vectors.shape[1]) != vectors.shape[1]:
            share = WINDOW if isinstance(source, WordVectors) else 1
            raise InputError(
                f"the vectors are {vectors.shape[1] // share} wide, and those of training were "
                f"{width // share}; give the same ones"
            )
        yield tokens, vectors


def remembering(encoder: Source | None) -> Source | None:
    """An encoder that runs once for sentences that are tagged often, as a development set is."""
    if not callable(encoder):
        return encoder
    known: dict[Any, list[ArrayLike]] = {}

    def encode(sentences: list[list[str]]) -> list[ArrayLike]:
        if (key := tuple(map(tuple, sentences))) not in known:
            known[key] = list(encoder(sentences))
        return known[key]

    return encode


def _encoded(encoder: Encoder, sentences: list[list[str]]) -> Singles:
    lengths, answer = list(map(len, sentences)), encoder([*map(list, sentences)])
    try:
        arrays = [np.asarray(each, np.float32) for each in answer]
    except (TypeError, ValueError) as error:
        raise InputError(f"the vectors function must give arrays of numbers ({error})") from None
    if len(arrays) != len(sentences):
        raise InputError(
            f"the vectors function got {len(sentences):,} sentences and gave {len(arrays):,} "
            "results; it must give an array (tokens, width) for each sentence"
        )
    for words, length, array in zip(sentences, lengths, arrays, strict=True):
        if array.ndim != 2 or array.shape != (length, arrays[0].shape[1]) or not array.size:
            raise InputError(
                f"the vectors function gave the shape {array.shape} for the {length} words "
                f"{words!r:.60}; it must give a row for each word, and always of one width"
            )
        if not np.isfinite(array).all():
            raise InputError(f"the vectors of {words!r:.60} hold NaN or a value beyond 3e38")
    return np.concatenate(arrays)
