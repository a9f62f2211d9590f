"""Emissions by name, as model files hold them."""

from collections.abc import Iterator
from typing import Any

from pgm_suite.emissions.base import Emission
from pgm_suite.emissions.columns import Columns
from pgm_suite.emissions.scipy_forms import name_of
from pgm_suite.emissions.scipy_stats import ScipyEmission
from pgm_suite.errors import ModelError


def to_content(emission: Emission) -> dict[str, Any]:
    content = {"kind": emission.kind, **emission.arguments}
    if isinstance(emission, Columns):
        content["parts"] = [to_content(part) for part in emission.parts]
    if isinstance(emission, ScipyEmission):
        content["distribution"] = name_of(emission.distribution)
    return content


def from_content(content: dict[str, Any]) -> Emission:
    arguments = dict(content)
    kind = class_named(arguments.pop("kind"))
    if kind is Columns:
        arguments["parts"] = [from_content(part) for part in arguments["parts"]]
    return kind(**arguments)


def class_named(name: str) -> type[Emission]:
    """Only classes that the program has already defined are found, so a file can run no code."""
    kinds = {getattr(kind, "kind", None): kind for kind in _subclasses(Emission)}
    if name not in kinds:
        raise ModelError(f"it needs the emission class {name!r}: define or import that first")
    return kinds[name]


def _subclasses(base: Any) -> Iterator[type[Emission]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _subclasses(kind)
