"""The names of a network's variables and states, and evidence given by those names."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pgm_suite.core.ragged import Floats
from pgm_suite.errors import ImpossibleEvidenceError, InputError, ModelError, UnknownNameError
from pgm_suite.inputs.columns import MISSING
from pgm_suite.inputs.forms import Name
from pgm_suite.inputs.vocabulary import UNKNOWN, Vocabulary
from pgm_suite.networks.intervals import Intervals

Evidence: TypeAlias = Mapping[Name, Name] | None
"""Variables and their states."""
SoftEvidence: TypeAlias = Mapping[Name, Mapping[Name, float] | ArrayLike] | None
"""Variables and a likelihood for each of their states: by name, or in the states' order."""

_FINDINGS_SHOWN = 8


class NodeError(ModelError):
    """A fault in one node, which a file's reader can trace to a line."""

    def __init__(self, message: str, node: Any = None) -> None:
        super().__init__(message)
        self.node = node


class States(Vocabulary):
    """The states of one variable, which messages name. A utility has None."""

    def __init__(self, variable: Any, names: Sequence[Any] | None) -> None:
        if names is not None and len(names) == 0:
            raise NodeError(f"{variable!r} has no states", variable)
        try:
            super().__init__(() if names is None else names, "state", ignores_case=True)
        except InputError as error:
            raise NodeError(f"in {variable!r}, {error}", variable) from None
        self.variable = variable

    @cached_property
    def intervals(self) -> Intervals | None:
        """The ranges of numbers that the states stand for, if their names say so."""
        return Intervals.from_names(self.names)

    def find(self, value: Any, missing: int = UNKNOWN, unknown: int = UNKNOWN) -> int:
        """As for any names, except that a number also finds the interval that holds it."""
        code = super().find(value, missing, len(self))
        if code == len(self) and self.intervals is not None:
            with suppress(TypeError, ValueError, OverflowError):
                code = int(self.intervals.locate(np.array([float(value)]))[0])
                code = missing if code == MISSING else code
        return unknown if code == len(self) else code

    def unknown(self, name: Any, place: str = "") -> UnknownNameError:
        if not self.names:
            return UnknownNameError(f"{self.variable!r} is a utility, so it has no state {name!r}")
        return super().unknown(name, f"of {self.variable!r} {place}".rstrip())


class Names:
    """Variables and their states. A variable's code is its place in `variables`."""

    def __init__(self, states: Sequence[tuple[Any, Sequence[Any] | None]]) -> None:
        if not states:
            raise ModelError("the network has no variables")
        self.variables = Vocabulary((name for name, _ in states), "variable", ignores_case=True)
        self.states = [States(name, names) for name, names in states]
        self.cardinalities = [len(names) for names in self.states]

    def shape(self, scope: Iterable[int]) -> tuple[int, ...]:
        return tuple(self.cardinalities[code] for code in scope)

    def states_by_name(self) -> dict[Any, list[Any]]:
        pairs = zip(self.variables, self.states, strict=True)
        return {name: list(states) for name, states in pairs if len(states)}

    def variable_codes(self, names: Iterable[Any], place: str = "") -> list[int]:
        """The codes of different variables. `place` says where an unknown name was found."""
        codes: dict[int, None] = {}
        for name in names:
            if (code := self.variables.find(name)) == UNKNOWN:
                raise self.variables.unknown(name, place)
            if code in codes:
                raise InputError(f"{self.variables.names[code]!r} is given twice")
            codes[code] = None
        return list(codes)

    def state_code(self, variable: int, state: Any, place: str = "") -> int:
        """The code of a state, or MISSING for a gap."""
        states = self.states[variable]
        if (code := states.find(state, MISSING, unknown=len(states))) == len(states):
            raise states.unknown(state, place)
        return code

    def encode(self, evidence: Evidence) -> dict[int, int]:
        """Variables and their states, as codes. Missing states are left out."""
        if evidence is None:
            return {}
        variables, states = self.variables.codes, self.states
        try:
            return {
                (code := variables[name]): states[code].codes[state]
                for name, state in evidence.items()
            }
        except (KeyError, TypeError, AttributeError):
            found = {
                code: self.state_code(code, state)
                for code, state in self._by_code(evidence).items()
            }
            return {code: state for code, state in found.items() if state != MISSING}

    def encode_soft(self, evidence: SoftEvidence) -> dict[int, Floats]:
        """Likelihoods, each given as a mapping from every state or as a list in their order."""
        if evidence is None:
            return {}
        return {
            code: self._likelihoods(code, given) for code, given in self._by_code(evidence).items()
        }

    def parse_findings(self, findings: Iterable[str]) -> dict[Any, Any]:
        """Read texts such as "Smoker=yes". Names and states may hold equals signs themselves."""
        evidence: dict[Any, Any] = {}
        for finding in findings:
            cuts = [at for at, letter in enumerate(finding) if letter == "="]
            if not cuts or not finding[cuts[0] + 1 :].strip():
                raise InputError(f"write VARIABLE=STATE, not {finding!r}")
            known = (at for at in cuts if self.variables.find(finding[:at]) != UNKNOWN)
            cut = next(known, cuts[0])
            states = self.states[self.variables.code(finding[:cut])]
            name, state = states.variable, states.names[states.code(finding[cut + 1 :])]
            if evidence.setdefault(name, state) != state:
                raise InputError(f"{name!r} is given two different states")
        return evidence

    def distributions(
        self, variables: Iterable[int], values: Floats
    ) -> dict[Any, dict[Any, float]]:
        """Name a flat array that has a number for each state of each of these variables."""
        numbers = iter(values.ravel().tolist())
        return {
            self.variables.names[code]: dict(zip(self.states[code].names, numbers, strict=False))
            for code in variables
        }

    def describe(self, evidence: Mapping[int, int]) -> str:
        findings = [
            f"{self.variables.names[code]}={self.states[code].names[state]}"
            for code, state in evidence.items()
        ]
        more = len(findings) - _FINDINGS_SHOWN
        return ", ".join(findings[:_FINDINGS_SHOWN]) + (f" and {more:,} more" if more > 0 else "")

    def impossible(self, evidence: Mapping[int, int], place: str = "") -> ImpossibleEvidenceError:
        """The error for evidence of probability 0. `place` reads like " in row 3"."""
        findings = f" ({self.describe(evidence)})" if evidence else ""
        return ImpossibleEvidenceError(
            f"the evidence{place} is impossible: it has probability 0 under the model{findings}"
        )

    def _by_code(self, evidence: Any) -> dict[int, Any]:
        if not hasattr(evidence, "items"):
            raise InputError(
                f"evidence must be a mapping from variables, not a {type(evidence).__name__}"
            )
        given = list(evidence.items())
        codes = self.variable_codes(name for name, _ in given)
        return {code: value for code, (_, value) in zip(codes, given, strict=True)}

    def _likelihoods(self, code: int, given: Any) -> Floats:
        count = self.cardinalities[code]
        if hasattr(given, "items"):
            by_state = {self.states[code].code(state): value for state, value in given.items()}
            given = [by_state.get(state, np.nan) for state in range(count)]
        try:
            values = np.array(given, np.float64)
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.shape != (count,) or not (np.isfinite(values) & (values >= 0)).all():
            raise InputError(
                f"soft evidence on {self.variables.names[code]!r} needs a finite, non-negative "
                f"likelihood for each of its {count} states"
            )
        return values
