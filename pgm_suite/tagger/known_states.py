"""What training tags say of each token's state: which it is, or which it may be."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.ragged import Codes
from pgm_suite.errors import InputError
from pgm_suite.inputs.columns import MISSING, Coded
from pgm_suite.inputs.forms import Name
from pgm_suite.inputs.layout import Layout
from pgm_suite.tagger.states import States
from pgm_suite.text.spans import (
    INSIDE,
    Scheme,
    beside_unknown,
    open_places,
    spans_of,
    states_of,
)


class KnownStates(NamedTuple):
    states: States
    path: Codes
    """Each token's state or, if negative, it is one of choices[~path]. -1 is any."""
    choices: NDArray[np.bool_] | None
    """None where every tag is known."""

    @classmethod
    def learn(
        cls, tags: Coded, layout: Layout, scheme_name: str, earlier: States | None = None
    ) -> "KnownStates":
        """`tags` are from `as_tags`. `earlier` states keep their numbers and their scheme."""
        if not tags.names:
            raise InputError("there is nothing to train on: every tag is missing")
        is_unknown = tags.codes == MISSING
        is_plain = earlier is not None and not earlier.scheme
        if not (scheme := Scheme.detect(tags, layout, "plain" if is_plain else scheme_name)):
            if earlier and earlier.scheme:
                raise InputError(f"init's tags mark spans, and these do not: {tags.names!r:.80}")
            if earlier:
                tags = tags.renamed(earlier.own_names(tags.names))
            names, numbers = _extended(earlier, list(tags.names))
            choices = np.ones((1, len(names)), bool) if is_unknown.any() else None
            return cls(States(None, names), numbers[tags.codes], choices)

        letters, kinds, types = scheme.letters(tags, layout)
        types, numbers = _extended(earlier, types)
        states, kinds = (
            States(earlier.scheme if earlier and earlier.names else scheme, types),
            numbers[kinds],
        )
        # In IO, spans of one type that touch become one.
        merges = states.scheme and states.scheme.name == "IO"
        places = np.full_like(kinds, INSIDE) if merges else letters
        path = states_of(spans_of(places, kinds, layout.offsets, types), len(kinds))
        if not is_unknown.any():
            return cls(states, path, None)
        if not earlier and (is_unknown | (kinds >= 0)).all():
            warnings.warn(
                "no token is known to be outside spans, so the tagger may put every token in one; "
                f"tag some {scheme.outside!r}, or annotate a few texts in full",
                stacklevel=4,
            )
        before, after = beside_unknown(tags, layout.offsets)
        fits = open_places(scheme, letters, path, before, after)
        loose = np.flatnonzero((before | after) & (kinds >= 0) & fits.any(axis=1))
        sets, which = np.unique(np.c_[kinds[loose], fits[loose]], axis=0, return_inverse=True)
        choices = (sets[:, :1] == states.kinds) & sets[:, 1:].astype(bool)[:, states.places]
        path[is_unknown], path[loose] = -1, ~(1 + which.ravel())
        return cls(states, path, np.vstack([np.ones(len(states), bool), choices]))

    def classes(self) -> Codes:
        """Each token's tag or type of span, from 1. Outside is 0, and unknown is -1."""
        by_state = self.states.kinds + 1
        if self.choices is None:
            return by_state[self.path]
        by_choice = np.append(-1, by_state[self.choices[1:].argmax(axis=1)])
        return np.concatenate([by_state, by_choice[::-1]], dtype=np.int32)[self.path]


def _extended(earlier: States | None, names: list[Name]) -> tuple[list[Name], Codes]:
    """The earlier names and then the new ones; and where each of `names` is now, and -1 for -1."""
    joined = list(dict.fromkeys([*(earlier.names if earlier else ()), *names]))
    numbers = {name: number for number, name in enumerate(joined)}
    return joined, np.array([*map(numbers.__getitem__, names), -1], np.int32)
