"""The format of the UAI inference competitions, for Markov networks and Bayesian ones.

It numbers variables and states. Other names go in a comment after the last table, where a program
that knows no comments has stopped reading.
"""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pgm_suite.errors import FormatError, InputError, PgmSuiteError
from pgm_suite.files.formats import PathLike
from pgm_suite.networks.files.draft import Draft, shortened
from pgm_suite.networks.files.writing import digits
from pgm_suite.networks.structure import MOST_AXES, DirectedModel, Node, UndirectedModel

COMMENT = r"#[^\n]*+"
KEYWORDS = ("markov", "bayes")
_NAMES = "# names: "
_MOST_STATES = 2**22  # Of all variables. A few digits could ask for any number.


class _Words:
    def __init__(self, text: str, path: PathLike) -> None:
        self._words, self._at, self.path = re.sub(COMMENT, "", text).split(), 0, path

    def take(self, count: int, what: str) -> list[str]:
        if self._at + count > len(self._words):
            raise FormatError(self.path, f"it ends before {what}; is it cut short?")
        self._at += count
        return self._words[self._at - count : self._at]

    def counted(self, what: str) -> list[str]:
        """So many words as the next one says."""
        return self.take(self.whole(self.take(1, what), what)[0], what)

    def whole(self, words: list[str], what: str) -> list[int]:
        for word in words:
            if not re.fullmatch("[0-9]{1,12}", word):
                raise FormatError(self.path, f"{what} holds {shortened(word)}, not a whole number")
        return list(map(int, words))

    def finish(self) -> None:
        if self._at < len(self._words):
            extra = shortened(self._words[self._at])
            raise FormatError(self.path, f"{extra} follows the last table")


def parse_uai(text: str, path: PathLike) -> DirectedModel | UndirectedModel:
    words, draft = _Words(text, path), Draft(path)
    is_directed = words.take(1, "its kind")[0].lower() == "bayes"
    sizes = words.whole(words.counted("the numbers of states"), "the list of sizes")
    if sum(sizes) > _MOST_STATES:
        raise FormatError(path, f"its variables pass the limit of {_MOST_STATES:,} states in all")
    scopes = []
    for number in range(words.whole(words.take(1, "its factors"), "the count of factors")[0]):
        what = f"the scope of factor {number}"
        scopes.append(scope := words.whole(words.counted(what), what))
        if len(scope) > MOST_AXES or max(scope, default=0) >= len(sizes):
            raise FormatError(path, f"{what} must list at most {MOST_AXES} of its variables")
    tables = []
    for number, scope in enumerate(scopes):
        listed = words.counted(f"the end of the table of factor {number}")
        if len(listed) != (needed := math.prod(sizes[code] for code in scope)):
            raise FormatError(
                path, f"factor {number} needs {needed:,} numbers, not {len(listed):,}"
            )
        tables.append(draft.numbers(listed, f"factor {number}", None))
    words.finish()

    named = _stored_names(text, sizes, path) or _numbered(sizes)
    factors = [
        ([named[code][0] for code in scope], table)
        for scope, table in zip(scopes, tables, strict=True)
    ]
    children = {scope[-1]: number for number, scope in enumerate(scopes) if scope}
    if is_directed and not len(children) == len(scopes) == len(sizes):
        raise FormatError(path, "in a BAYES file, each variable must come last in one scope")
    try:
        if not is_directed:
            return UndirectedModel(named, factors)
        families = [factors[children[code]] for code in range(len(sizes))]
        return DirectedModel(
            Node(name, states, family[:-1], table)
            for (name, states), (family, table) in zip(named, families, strict=True)
        )
    except PgmSuiteError as error:
        raise FormatError(path, str(error)) from None


def uai_text(model: DirectedModel | UndirectedModel) -> str:
    factors, sizes = model.factors.values(), model.cardinalities
    lines = ["BAYES" if isinstance(model, DirectedModel) else "MARKOV", str(len(sizes))]
    lines += [digits(sizes), str(len(factors))]
    lines += [digits([len(scope), *scope]) for scope, _ in factors]
    for _, table in factors:
        # Some readers take no exponents.
        plain = (np.format_float_positional(number, trim="0") for number in table.ravel())
        lines += ["", str(table.size), " ".join(plain)]
    named = list(model.states_by_name().items())
    for name in (name for variable, states in named for name in [variable, *states]):
        if not isinstance(name, str | int | float):
            raise InputError(f"UAI cannot hold the name {name!r}; rename it, or save as .pgm")
    if json.dumps(named) != json.dumps(_numbered(sizes)):
        lines += ["", _NAMES + json.dumps(named)]
    return "\n".join(lines)


def _numbered(sizes: Sequence[int]) -> list[tuple[Any, list[Any]]]:
    return [(code, list(range(size))) for code, size in enumerate(sizes)]


def _stored_names(text: str, sizes: list[int], path: PathLike) -> list[tuple[Any, list[Any]]]:
    if not (found := re.search(f"^{_NAMES}(\\[.*)", text, re.MULTILINE)):
        return []
    with suppress(ValueError, TypeError, RecursionError):
        named = [(name, list(states)) for name, states in json.loads(found[1])]
        are_values = all(isinstance(n, str | int | float) for v, own in named for n in [v, *own])
        if are_values and [len(states) for _, states in named] == sizes:
            return named
    raise FormatError(path, "its comment of names does not fit its variables; mend or delete it")
