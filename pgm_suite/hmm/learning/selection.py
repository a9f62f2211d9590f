"""Choosing among fits with different numbers of states."""

import math
from dataclasses import replace

import numpy as np

from pgm_suite.hmm.learning.report import Report
from pgm_suite.hmm.learning.statistics import collapse_gain
from pgm_suite.hmm.named import NamedModel
from pgm_suite.hmm.parameters import Batch


def criteria(model: NamedModel, n_parameters: int, batch: Batch) -> dict[str, float]:
    score, steps = model.parameters.score(batch), model.observed_lengths(batch).sum()
    found = {"log_likelihood": score, "n_parameters": n_parameters}
    return found | penalised(score, n_parameters, steps)


def penalised(log_likelihood: float, n_parameters: int, steps: int) -> dict[str, float]:
    return {
        "aic": 2 * n_parameters - 2 * log_likelihood,
        "bic": n_parameters * math.log(max(steps, 1)) - 2 * log_likelihood,
    }


def best_fit(
    fits: list[tuple[NamedModel, Report]], batch: Batch, held_out: Batch | None
) -> tuple[NamedModel, Report]:
    """The best by BIC or on held-out data, less what collapsed states gain, with a table of all."""
    rows = [
        {
            "n_states": len(model.states),
            **criteria(model, report.n_parameters, batch),
            **({} if held_out is None else {"held_out": model.parameters.score(held_out)}),
            "converged": report.converged,
        }
        for model, report in fits
    ]
    steps = fits[0][0].observed_lengths(batch if held_out is None else held_out).sum()
    gains = [collapse_gain(model.parameters, steps * np.array(fit.shares)) for model, fit in fits]
    scores = [-row["bic"] / 2 if held_out is None else row["held_out"] for row in rows]
    best = int(np.argmax(np.subtract(scores, gains)))
    for number, row in enumerate(rows):
        if any(gains):
            row["collapsed"] = gains[number] > 0
        row["chosen"] = number == best
    return fits[best][0], replace(fits[best][1], selection=rows)
