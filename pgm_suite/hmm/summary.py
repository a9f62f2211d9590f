"""A fitted HMM described for people and for programs."""

from copy import deepcopy
from typing import Any

import numpy as np

from pgm_suite.emissions import Gaussian
from pgm_suite.emissions.columns import parts_of
from pgm_suite.hmm.learning.report import Report
from pgm_suite.hmm.named import NamedModel

_SYMBOLS_SHOWN = 4
_NUMBERS_SHOWN = 8


class Summary:
    """Print it, or call `to_dict`."""

    def __init__(self, model: NamedModel, report: Report) -> None:
        parameters = model.parameters
        long_run, dwell = parameters.table.long_run()
        shares = report.shares or long_run.tolist()
        # A stay far longer than all the data is one that was never seen to end.
        dwell_times = np.where(dwell > 1e3 * (report.steps or 1e12), np.inf, dwell).tolist()
        self.kind, self.order = parameters.emission.kind, parameters.order
        self.stopped, self.converged = report.ending, report.converged
        self.iterations, self.steps = len(report.history), report.steps
        self.log_likelihood = report.log_likelihood
        self.n_parameters = report.n_parameters
        self.repairs, self.selection = list(report.repairs), list(map(dict, report.selection))
        self.states = [
            {"state": name, "share": shares[code], "dwell": dwell_times[code]}
            | _emission_of(model, code)
            for code, name in enumerate(model.states)
        ]

    def to_dict(self) -> dict[str, Any]:
        return deepcopy(vars(self))

    def __str__(self) -> str:
        from pgm_suite.core.terminal import format_table

        count = len(self.states)
        lines = [
            f"HMM of order {self.order} with {count} state{'s' * (count != 1)}, "
            f"{'per-column' if self.kind == 'columns' else self.kind} emissions "
            f"and {self.n_parameters:,} free parameters",
            f"Fit: {self.stopped}",
        ]
        if self.log_likelihood is not None:
            when = "" if self.converged else ", before the last update"
            lines.append(
                f"Log-likelihood: {self.log_likelihood:,.4f} on {self.steps:,} steps{when}"
            )
        lines += [f"Repaired: {repair}" for repair in self.repairs]
        for rows in filter(None, [self.states, self.selection]):
            cells = [[_cell(name, value) for name, value in row.items()] for row in rows]
            lines += ["", format_table(list(rows[0]), cells)]
        return "\n".join(lines)

    __repr__ = __str__


def _emission_of(model: NamedModel, state: int) -> dict[str, Any]:
    encoding, described = model.encoding, {}
    for part, group in parts_of(model.parameters.emission):
        names = [encoding.names[column] for column in group]
        prefixes = [f"{name} " if len(encoding.fields) > 1 else "" for name in names]
        if (symbols := encoding.fields[group[0]].symbols) is not None:
            row = part.expectations()[state]
            likeliest = np.argsort(-row, kind="stable")[:_SYMBOLS_SHOWN].tolist()
            described[f"{prefixes[0]}likeliest symbols"] = {
                symbols.names[code]: float(row[code]) for code in likeliest
            }
            continue
        tables = part.parameters
        if isinstance(part, Gaussian):
            tables = {"mean": part.means, "sd": np.sqrt(part.variances)}
        for title, table in tables.items():
            own = table[state]
            if part.kind != "mixture" and own.shape == (len(group),):
                title = {"rates": "rate", "probabilities": "probability"}.get(title, title)
                described |= {f"{p}{title}": x for p, x in zip(prefixes, own.tolist(), strict=True)}
            else:
                described[f"{prefixes[0] if len(group) == 1 else ''}{title}"] = own.tolist()
    return described


def _cell(column: str, value: Any) -> Any:
    if column == "state":
        return str(value)
    if isinstance(value, dict):
        return ", ".join(f"{symbol} {chance:.3g}" for symbol, chance in value.items())
    if isinstance(value, list):
        numbers = np.ravel(value)
        more = " ..." if len(numbers) > _NUMBERS_SHOWN else ""
        return " ".join(f"{number:.4g}" for number in numbers[:_NUMBERS_SHOWN]) + more
    if isinstance(value, bool):
        return "yes" if value else "no"
    if column == "dwell" and 100 <= value < np.inf:
        return round(value)
    return float(f"{value:.3g}") if column in ("share", "dwell") else value
