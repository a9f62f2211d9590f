"""Lists of known names, and where they occur in a corpus.

A name is matched by its pieces, so that neither letter case nor the way that the text was cut into
tokens matters: "St. John's" is found in `ST . JOHN 's`.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, Self, TypeAlias

import numpy as np

from pgm_suite.errors import InputError, TooLargeError
from pgm_suite.files.formats import PathLike
from pgm_suite.files.text import read_text
from pgm_suite.inputs.vocabulary import composed, is_missing
from pgm_suite.text.corpus import Corpus
from pgm_suite.text.keys import Hashes
from pgm_suite.text.spans import BEGIN, END, INSIDE, SINGLE

GivenLexicons: TypeAlias = Mapping[str, Iterable[str | Sequence[str]] | PathLike]

NO_MATCH, FIRST_PLACE = 1, 2
"""A token's view of a lexicon is NO_MATCH, or FIRST_PLACE + its place in a name."""
_MOST_LEXICONS, _MOST_PIECES = 100, 100
# A run of an alphabet's letters, a run of digits, or any other character, such as a Chinese one.
_PIECE = re.compile(r"[^\W\d_\u0e00-\U0010ffff]+|\d+|\S")


class Lexicons:
    def __init__(self, entries: dict[str, list[str]]) -> None:
        if len(entries) > _MOST_LEXICONS:
            raise TooLargeError(f"a tagger takes at most {_MOST_LEXICONS} lexicons")
        self.entries = entries
        self._beginnings: dict[str, int] = {}
        """Each beginning of a name, with a bit for each lexicon in which it is a whole name."""
        for number, names in enumerate(entries.values()):
            for name in names:
                if len(pieces := _pieces(name)) > _MOST_PIECES:
                    raise InputError(f"{name!r:.60} is too long for a name; give one to a line")
                for key in accumulate(pieces):
                    self._beginnings.setdefault(key, 0)
                self._beginnings["".join(pieces)] |= 1 << number

    @classmethod
    def of(cls, given: GivenLexicons | None, earlier: "Lexicons | None" = None) -> Self:
        """The `earlier` ones keep their places, and one that is given again is replaced."""
        if given is not None and not isinstance(given, Mapping):
            raise InputError("lexicons must be a dict of lists, such as {'drug': ['aspirin']}")
        entries = {str(name): _entries(name, each) for name, each in (given or {}).items()}
        return cls((earlier.entries if earlier else {}) | entries)

    def __len__(self) -> int:
        return len(self.entries)

    def mark(self, corpus: Corpus, out: Hashes) -> None:
        """Fill a row for each lexicon. Of names that overlap, the first and longest counts."""
        out[:] = NO_MATCH
        words, beginnings = corpus.columns[0], self._beginnings
        keys = ["".join(_pieces(word)) for word in words.names]
        may_begin = np.fromiter(map(beginnings.__contains__, keys), bool, len(keys))
        starts = np.flatnonzero(may_begin[words.codes])
        ends = corpus.offsets[corpus.offsets.searchsorted(starts, "right")]
        codes, free_from = words.codes.tolist(), [0] * len(self)
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            key, matches = "", []
            for token in range(start, end):
                key += keys[codes[token]]
                if (bits := beginnings.get(key)) is None:
                    break
                if bits:
                    matches.append((token + 1, bits))
            for stop, bits in reversed(matches):
                for number in range(bits.bit_length()):
                    if bits >> number & 1 and free_from[number] <= start:
                        free_from[number] = stop
                        out[number, start:stop] = _places(stop - start)


def _places(length: int) -> list[int]:
    places = [BEGIN, *[INSIDE] * (length - 2), END] if length > 1 else [SINGLE]
    return [FIRST_PLACE + place for place in places]


def _pieces(text: str) -> list[str]:
    plain = composed(text.casefold()).replace("’", "'")
    return [f"{piece} " for piece in _PIECE.findall(plain)]


def _entries(lexicon: str, given: Any) -> list[str]:
    if isinstance(given, str | os.PathLike):
        if not os.path.exists(given):
            raise InputError(
                f"the lexicon {lexicon!r} must be a list of names or a file of them, and there is "
                f"no file {os.fspath(given)!r:.80}"
            )
        given = read_text(given).split("\n")
    if not isinstance(given, Iterable) or getattr(given, "ndim", 1) != 1:
        raise InputError(f"the lexicon {lexicon!r} must be a list of names, not {given!r:.40}")
    names = set()
    for entry in given:
        words = entry if isinstance(entry, tuple | list) else [] if is_missing(entry) else [entry]
        if not all(isinstance(word, str) for word in words):
            raise InputError(f"the lexicon {lexicon!r} holds {entry!r:.40}, which is not text")
        names.add(" ".join(words).strip())
    if not (names := names - {""}):
        raise InputError(f"the lexicon {lexicon!r} is empty")
    return sorted(names)
