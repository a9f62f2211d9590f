"""A typist who hits neighbouring keys, and a text to type."""

import re
import unicodedata
from pydoc_data.topics import topics

import numpy as np

from pgm_suite.errors import InputError
from pgm_suite.problems.support.corpus import Corpus, Steps, names

SPACE = "_"

# Each row of a QWERTY keyboard, and how far to the right it starts.
_ROWS = {"qwertyuiop": 0.0, "asdfghjkl": 0.25, "zxcvbnm": 0.75}
_PLACES = {
    key: (start + column, row)
    for row, (keys, start) in enumerate(_ROWS.items())
    for column, key in enumerate(keys)
}
NEIGHBOURS = {
    key: [
        other
        for other, (other_x, other_y) in _PLACES.items()
        if other != key and abs(other_x - x) <= 1 and abs(other_y - y) <= 1
    ]
    for key, (x, y) in _PLACES.items()
}


def python_manual() -> str:
    """The prose of Python's built-in help. Repeated paragraphs would leak into the test part."""
    paragraphs = (part for name in sorted(topics) for part in topics[name].split("\n\n"))
    prose = (part for part in paragraphs if part[:1].isalpha() and part.endswith("."))
    return " ".join(dict.fromkeys(" ".join(part.split()) for part in prose))


def simulate(text: str, rate: float, test_length: int, seed: int = 0) -> Corpus:
    """Mistype a share of the letters, but no spaces. The text's opening is the test part."""
    unaccented = unicodedata.normalize("NFKD", text.lower())
    letters = SPACE.join(re.findall("[a-z]+", re.sub("[\u0300-\u036f]", "", unaccented)))
    if len(letters) <= test_length:
        raise InputError(
            f"the text has {len(letters):,} letters and spaces, which leaves none for training "
            f"after the {test_length:,} for testing"
        )
    rng = np.random.default_rng(seed)
    meant = names(letters)
    typed = meant.copy()
    slips = np.flatnonzero((rng.random(len(meant)) < rate) & (meant != SPACE))
    choices = [NEIGHBOURS[key] for key in meant[slips]]
    picks = rng.integers([len(keys) for keys in choices])
    typed[slips] = [keys[pick] for keys, pick in zip(choices, picks, strict=True)]
    return Corpus(
        Steps(meant[test_length:], typed[test_length:], [len(meant) - test_length]),
        Steps(meant[:test_length], typed[:test_length], [test_length]),
    )
