"""The answers of `net query`, `net information` and `net sensitivity`."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from pgm_suite.core.terminal import format_table

if TYPE_CHECKING:
    from pgm_suite.core.ragged import Codes
    from pgm_suite.files.tables.table import Table
    from pgm_suite.networks.model import Network

Given: TypeAlias = tuple[dict[Any, Any], dict[Any, Any], dict[Any, Any]]
"""Evidence, interventions and soft evidence."""


class Answer(NamedTuple):
    content: dict[str, Any]
    """For JSON."""
    headings: list[Any]
    rows: Sequence[Sequence[Any]]
    wording: str = "{table}"
    """The text for people, in which the table takes the place of its name."""

    def text(self) -> str:
        return self.wording.format(table=format_table(self.headings, self.rows))

    def columns(self) -> dict[str, Any]:
        import numpy as np

        from pgm_suite.inputs.columns import Coded

        columns: dict[str, Any] = {}
        for place, heading in enumerate(self.headings):
            cells = [row[place] for row in self.rows]
            name = f"{heading}_2" if str(heading) in columns else str(heading)
            is_text = cells and isinstance(cells[0], str)
            columns[name] = Coded.of(cells) if is_text else np.array(cells)
        return columns


class Question(NamedTuple):
    net: "Network"
    variables: list[str]
    given: Given

    def codes(self, known: Iterable[int] = ()) -> list[int]:
        """The variables that were named, or else all that are uncertain, or else all."""
        inference = self.net.inference
        findings = inference.findings(*self.given)
        certain = {*known, *findings.observed, *findings.intervened}
        uncertain = [code for code in inference.everything if code not in certain]
        return (
            self.net.model.variable_codes(self.variables) or uncertain or list(inference.everything)
        )

    def names(self) -> list[Any]:
        return [self.net.model.variables.names[code] for code in self.codes()]


def marginals(question: Question) -> Answer:
    net, codes = question.net, question.codes()
    findings = net.inference.findings(*question.given)
    solve = net.inference.conditional if len(codes) == 1 else net.inference.marginals
    found = net.model.distributions(codes, solve(findings, codes))
    rows = [(str(name), str(state), p) for name in found for state, p in found[name].items()]
    return Answer({"marginals": found}, ["variable", "state", "probability"], rows)


def joint(question: Question) -> Answer:
    names = question.names()
    table = question.net.query(names, *question.given)
    entries = [{"states": states, "probability": p} for states, p in table.items()]
    rows = [(*map(str, states), p) for states, p in table.items()]
    return Answer({"variables": names, "joint": entries}, [*names, "probability"], rows)


def most_probable(question: Question) -> Answer:
    net, (evidence, do, soft) = question.net, question.given
    best = net.most_probable(*question.given, variables=question.names())
    log_p = net.log_probability(evidence | best, do, soft) - net.log_probability(*question.given)
    log_p, what = min(0.0, log_p), "This" if question.variables else "The whole"
    return Answer(
        {"most_probable": best, "log_posterior": log_p},
        ["variable", "state"],
        [(str(name), str(state)) for name, state in best.items()],
        f"{{table}}\n\n{what} explanation has probability {_exp(log_p)}, given the evidence.",
    )


def information(question: Question, variable: str) -> Answer:
    from pgm_suite.networks.influence import mutual_information

    model, inference = question.net.model, question.net.inference
    findings, codes = inference.findings(*question.given), model.variable_codes(question.variables)
    bits = mutual_information(inference, findings, model.variables.code(variable), codes or None)
    rows = [(str(name), value) for name, value in bits.items()]
    return Answer({"information": bits}, ["variable", "bits"], rows)


def sensitivity(question: Question, variable: str, state: str, spread: float, top: int) -> Answer:
    from pgm_suite.networks.influence import Dependence, sensitivities

    inference = question.net.inference
    findings = inference.findings(*question.given)
    posterior, rows = sensitivities(inference, findings, variable, state, spread, top)
    shown = Dependence._fields.index("variable")
    return Answer(
        {"probability": posterior, "parameters": [row._asdict() for row in rows]},
        list(Dependence._fields[:shown]),
        [row[:shown] for row in rows],
        f"{{table}}\n\nThe probability is now {posterior:.6g}.",
    )


def log_probability(question: Question) -> Answer:
    log_p = question.net.log_probability(*question.given)
    wording = f"log-probability {log_p:.6g}, probability {_exp(log_p)}"
    return Answer({"log_probability": log_p}, ["log_probability"], [(log_p,)], wording)


def estimates(question: Question, count: int, seed: int | None) -> Answer:
    (evidence, do, soft), names = question.given, question.names()
    result = question.net.gibbs(evidence, count, do=do, soft_evidence=soft, random_state=seed)
    content: dict[str, Any] = {
        field: {name: getattr(result, field)[name] for name in names}
        for field in ("marginals", "standard_errors", "r_hat", "effective_sample_size")
    }
    rows = [
        (
            str(name),
            str(state),
            result[name][state],
            float(f"{error:.2g}"),
            round(result.r_hat[name], 3),
            round(result.effective_sample_size[name], 0),
        )
        for name in names
        for state, error in result.standard_errors[name].items()
    ]
    headings = ["variable", "state", "probability", "standard error", "R-hat", "effective size"]
    return Answer(content | {"converged": result.converged}, headings, rows)


def for_cases(
    question: Question, path: Path, encoding: str | None, best: bool, score: bool, keeps_going: bool
) -> tuple[dict[str, Any], "Table"]:
    """The columns that answer a file of cases, and the file's table."""
    from pgm_suite.networks.cases import fully_observed, nothing_to_predict
    from pgm_suite.networks.files.cases import read_cases

    def blame(case: int, cause: str) -> Exception | None:
        advice = "--impossible nan keeps the other rows"
        return None if keeps_going else table.error(case, f"{cause}; {advice}")

    net, inference = question.net, question.net.inference
    table, columns = read_cases(path, net.model, encoding)
    findings = inference.with_cases(inference.findings(*question.given), columns, len(table))
    codes = question.codes(findings.always_given)
    if score:
        return {"log_probability": inference.log_probability(findings)}, table
    if question.variables and (known := fully_observed(columns, codes)):
        raise nothing_to_predict(net.model, known[0])
    if best:
        states = inference.most_probable(findings, codes, blame)
        return state_columns(net, states, codes, prefix="predicted_"), table
    headings = [
        f"P({net.model.variables.names[code]}={state})"
        for code in codes
        for state in net.model.states[code]
    ]
    values = inference.marginals(findings, codes, blame)
    return dict(zip(headings, values, strict=True)), table


def state_columns(
    net: "Network", states: "Codes", codes: Iterable[int], prefix: str = ""
) -> dict[str, Any]:
    from pgm_suite.inputs.columns import Coded

    names = net.model.variables.names
    return {
        f"{prefix}{names[code]}": Coded(row, net.model.states[code].names)
        for code, row in zip(codes, states, strict=True)
    }


def _exp(log_p: float) -> str:
    return f"e^{log_p:.6g}" if 700 < abs(log_p) < math.inf else f"{math.exp(log_p):.6g}"
