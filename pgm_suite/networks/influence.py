"""What a posterior depends on: the observations that could be made, and the network's numbers."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pgm_suite.core.ragged import Floats, offsets_of
from pgm_suite.errors import InputError
from pgm_suite.graph.junction_tree.findings import Findings
from pgm_suite.networks.gates import effect_derivatives
from pgm_suite.networks.inference import Inference
from pgm_suite.networks.structure import DirectedModel

_ROUNDING = 1e-12  # Numbers that differ by a smaller share of their size are the same.


def mutual_information(
    inference: Inference, findings: Findings, target: int, variables: Sequence[int] | None
) -> dict[Any, float]:
    """The bits that each of these variables, or of all that are open, tells; the most first."""
    model, prior = inference.model, _open_posterior(inference, findings, target)
    closed = {target, *findings.observed, *findings.intervened}
    if variables is None:
        variables = [code for code in inference.everything if code not in closed]
    if not variables:
        return {}
    (states,) = prior.nonzero()
    cases = findings.with_cases([target], states[None].astype(np.int32))
    given, weights = inference.marginals(cases, variables), prior[states]
    overall = (given @ weights)[:, None]
    differs = (abs(given - overall) > _ROUNDING * overall) & (given > 0) & (overall > 0)
    ratios = np.divide(given, overall, out=np.ones_like(given), where=differs)
    starts = offsets_of(model.shape(variables))[:-1]
    bits = np.add.reduceat((given * np.log2(ratios)) @ weights, starts).clip(0)
    return {model.variables.names[variables[at]]: float(bits[at]) for at in _largest_first(bits)}


class Dependence(NamedTuple):
    """A number of the network, lowered and raised, with the posterior at each end."""

    parameter: str
    value: float
    derivative: float
    low: float
    high: float
    at_low: float
    at_high: float
    variable: Any
    state: Any
    given: dict[Any, Any]


class _Table(NamedTuple):
    """Distributions of a variable, with the derivatives of two log-probabilities by each entry."""

    variable: int
    parents: tuple[int, ...]
    values: Floats
    derivatives: Floats


def sensitivities(
    inference: Inference,
    findings: Findings,
    variable: Any,
    state: Any,
    spread: float,
    top: int | None = None,
) -> tuple[float, list[Dependence]]:
    """The posterior of a state, and the `top` numbers that move it most.

    While a number moves and the rest of its row keeps its proportions, the probability of the
    evidence with the state is linear in it, and so is that with any other state. So the slopes of
    those two give the whole curve.
    """
    model = inference.model
    if not isinstance(model, DirectedModel):
        raise InputError("sensitivity needs a Bayesian network; this one is undirected")
    if not isinstance(spread, Real) or not 0 < float(spread) < 1:
        raise InputError(f"spread must be between 0 and 1, not {spread!r}")
    target = model.variables.code(variable)
    posterior = _open_posterior(inference, findings, target)
    is_state = np.arange(len(posterior)) == model.states[target].code(state)
    odds = np.array([posterior[is_state].sum(), posterior[~is_state].sum()])
    if not odds.all():
        return float(odds[0]), []

    likelihood = findings.likelihoods.get(target, np.ones(len(posterior)))
    sides = [
        findings._replace(likelihoods={**findings.likelihoods, target: likelihood * side})
        for side in (is_state, ~is_state)
    ]
    tables = list(_tables(model, [inference.tree.derivatives(side, target) for side in sides]))
    found = [_slopes(table) for table in tables]
    if not found:
        return float(odds[0]), []
    owners = np.repeat(np.arange(len(found)), [len(cells) for cells, _, _ in found])
    cells, values, slopes = (np.concatenate(part, axis=-1) for part in zip(*found, strict=True))
    steps = spread * np.minimum(values, 1 - values)
    ends = [odds[:, None] * (1 + slopes * step) for step in (-steps, steps)]
    at_low, at_high = (end[0] / end.sum(axis=0) for end in ends)
    derivatives = odds.prod() * (slopes[0] - slopes[1])
    # This is at_high - at_low, which would round to 0 for a posterior that is nearly 1.
    swings = 2 * steps * derivatives / (ends[0].sum(axis=0) * ends[1].sum(axis=0))
    numbers = np.array([values, derivatives, values - steps, values + steps, at_low, at_high]).T
    rows = []
    for at in _largest_first(abs(swings))[:top]:
        parameter, *place = _named(model, tables[owners[at]], cells[at])
        rows.append(Dependence._make([parameter, *numbers[at].tolist(), *place]))
    return float(odds[0]), rows


def _open_posterior(inference: Inference, findings: Findings, target: int) -> Floats:
    if target in findings.observed or target in findings.intervened:
        name = inference.model.variables.names[target]
        raise InputError(
            f"{name!r} is given, so nothing can change it; take it out of the evidence"
        )
    return inference.conditional(findings, [target])


def _largest_first(values: Floats) -> list[int]:
    """Values that differ only by rounding keep their order."""
    fractions, exponents = np.frexp(values)
    return list(np.argsort(-np.ldexp(fractions.round(9), exponents), kind="stable").tolist())


def _tables(model: DirectedModel, sides: list[dict[int, Floats]]) -> Iterator[_Table]:
    """The tables that the evidence or the target uses. A gate has its leak and its effects."""
    for code, family in model.families.items():
        gate, axes = model.gates.get(code), {p: n for n, p in enumerate(model.parents[code])}
        for scope, table in family:
            if scope[-1] not in sides[0]:
                continue
            both = [side[scope[-1]].reshape(table.shape) for side in sides]
            if gate is None or len(scope) == 1:
                yield _Table(code, scope[:-1], table, np.array(both))
            else:
                by_effect = np.array([effect_derivatives(side) for side in both])
                yield _Table(code, scope[1:2], gate.effects[axes[scope[1]]], by_effect)


def _slopes(table: _Table) -> tuple[Any, Floats, Floats]:
    """The cells that matter, their values, and the two slopes as each takes from its row."""
    values, own = table.values, table.derivatives
    rest = _sum_of_others(values)
    is_free = (values > 0) & (rest > 0)
    if values.shape[-1] == 2:
        is_free[..., 1] = False
    others = _sum_of_others(values * own) / np.where(is_free, rest, 1)
    slopes = own - others
    cells = np.flatnonzero(
        is_free & (abs(slopes[0] - slopes[1]) > _ROUNDING * (own + others).sum(0))
    )
    return cells, values.ravel()[cells], slopes.reshape(2, -1)[:, cells]


def _sum_of_others(rows: Floats) -> Floats:
    """For each entry, the sum of the rest of its row. Subtracting would lose small ones."""
    sums = np.zeros_like(rows)
    sums[..., 1:] += rows[..., :-1].cumsum(axis=-1)
    sums[..., :-1] += rows[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return sums


def _named(model: DirectedModel, table: _Table, cell: int) -> tuple[str, Any, Any, dict[Any, Any]]:
    *row, own = map(int, np.unravel_index(cell, table.values.shape))
    names, given = model.variables.names, dict(zip(table.parents, row, strict=True))
    parameter = model.describe_probability(table.variable, own, given)
    states = {names[parent]: model.states[parent].names[state] for parent, state in given.items()}
    return parameter, names[table.variable], model.states[table.variable].names[own], states
