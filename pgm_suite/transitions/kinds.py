"""Transitions by name, as model files hold them."""

from typing import Any

from pgm_suite.errors import ModelError
from pgm_suite.transitions.base import Transitions
from pgm_suite.transitions.interpolated import Interpolated
from pgm_suite.transitions.logistic import Logistic
from pgm_suite.transitions.rates import Rates
from pgm_suite.transitions.semi_markov import SemiMarkov
from pgm_suite.transitions.stationary import Stationary
from pgm_suite.transitions.table import Table

_CLASSES: list[type[Transitions]] = [Table, Interpolated, Stationary, Logistic, Rates, SemiMarkov]
_KINDS = {kind.kind: kind for kind in _CLASSES}


def to_content(transitions: Transitions) -> dict[str, Any]:
    """A table's entries lie among the model's own, as in format version 1."""
    if type(transitions) is Table:
        return transitions.to_content()
    return {"transitions": {"kind": transitions.kind, **transitions.to_content()}}


def from_content(content: dict[str, Any]) -> Transitions:
    if "transitions" not in content:
        return Table.from_content(content)
    own = content["transitions"]
    if own["kind"] not in _KINDS:
        raise ModelError(f"it has transitions of an unknown kind, {own['kind']!r}")
    return _KINDS[own["kind"]].from_content(own)
