"""A fitted mixture described: its summary, and its table of estimates."""

from copy import deepcopy
from typing import TYPE_CHECKING, Any

from pgm_suite.core import information
from pgm_suite.core.estimation import Rules
from pgm_suite.core.unknowns import Chart
from pgm_suite.hmm.estimates import gradient_in, names_of, untangler
from pgm_suite.hmm.learning.selection import penalised
from pgm_suite.hmm.mixture.fitting import Fitted
from pgm_suite.hmm.mixture.parameters import Grouped

if TYPE_CHECKING:
    import pandas as pd


class MixtureSummary:
    """Print it, or call `to_dict`."""

    def __init__(self, fitted: Fitted) -> None:
        report, score = fitted.report, fitted.report.log_likelihood
        self.stopped, self.converged = report.ending, report.converged
        self.log_likelihood, self.n_parameters, self.steps = (
            score,
            report.n_parameters,
            report.steps,
        )
        found = (
            {} if score is None else penalised(score, self.n_parameters, report.scored_steps or 0)
        )
        self.aic, self.bic = found.get("aic"), found.get("bic")
        self.groups: list[dict[str, Any]] = [
            {"group": name, "weight": weight, "hmm": member.summary()}
            for name, weight, member in zip(
                fitted.groups, fitted.weights.tolist(), fitted.members, strict=True
            )
        ]

    def to_dict(self) -> dict[str, Any]:
        groups = [group | {"hmm": group["hmm"].to_dict()} for group in self.groups]
        return deepcopy(vars(self) | {"groups": groups})

    def __str__(self) -> str:
        lines = [
            f"Mixture of {len(self.groups)} HMMs with {self.n_parameters:,} free parameters",
            f"Fit: {self.stopped}",
        ]
        if self.log_likelihood is not None:
            lines.append(f"Log-likelihood: {self.log_likelihood:,.4f} on {self.steps:,} steps")
            lines.append(f"AIC: {self.aic:,.2f}  BIC: {self.bic:,.2f}")
        for group in self.groups:
            title, _, *rest = str(group["hmm"]).splitlines()  # Its fit is the mixture's.
            lines += ["", f"Group {group['group']}, weight {group['weight']:.4f}: {title}", *rest]
        return "\n".join(lines)

    __repr__ = __str__


def estimates(fitted: Fitted, data: Grouped, level: float) -> "pd.DataFrame":
    import pandas as pd

    mixture = fitted.mixture
    blocks = mixture.blocks(Rules())
    chart = Chart(blocks)
    gradient_at = gradient_in(
        chart, mixture, lambda own: own.score(data), lambda own: own.expected(data)
    )
    untangled = untangler(chart, mixture.members, data.batches, first=1)
    found = information.errors(blocks, chart, gradient_at, level, untangled)
    has_row = information.estimated_entries(blocks[0])
    names = [
        (group, "weight") for group, shown in zip(fitted.groups, has_row, strict=True) if shown
    ]
    for group, member, rules in zip(fitted.groups, fitted.members, mixture.rules, strict=True):
        own = names_of(member.model, member.model.parameters.blocks(rules))
        names += [(group, name) for name in own]
    index = pd.MultiIndex.from_tuples(names, names=["group", "parameter"])
    ranks = [fitted.groups.code(group) for group, _ in names]
    return pd.DataFrame(found._asdict(), index).iloc[
        sorted(range(len(ranks)), key=ranks.__getitem__)
    ]
