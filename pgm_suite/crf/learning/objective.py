"""The negative log-likelihood of labelled sentences, with its gradient and its curvature.

    loss = sum over sentences of log Z(x) - score(x, y)
    d loss / d w[a, k] = sum over tokens t of x[t, a] * residual[t, k]

The parameters are the pairs' weights and then the table of transitions.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.kernels import kernel
from pgm_suite.core.ragged import Codes, Floats, Offsets, last_steps, locate
from pgm_suite.crf.features.design import Design, SparseRows, previous_labels
from pgm_suite.crf.lattice import chain_of
from pgm_suite.crf.learning.gradient import Truth, chain_gradient
from pgm_suite.crf.product import Product
from pgm_suite.crf.vectors import Singles
from pgm_suite.crf.weights import Weights
from pgm_suite.errors import InputError


class TransitionParameters:
    """The table at the end of the parameters: which entries are allowed, learned and observed."""

    def __init__(self, labels: Codes, offsets: Offsets, barriers: Floats, boundaries: bool) -> None:
        count, self.lasts = len(barriers) - 1, last_steps(offsets)
        self.truth = Truth.of(labels, offsets, count)
        ends = np.bincount(labels[self.lasts], minlength=count)
        self.observed = _with_ends(self.truth.uses, ends)
        self.barriers, self.learned = barriers, barriers == 0
        if self.observed[~self.learned].any():
            raise self._forbidden(labels, offsets)
        if not boundaries:
            self.learned[-1] = self.learned[:, -1] = False

    def part(self, parameters: Floats) -> Floats:
        return parameters[-self.observed.size :].reshape(self.observed.shape)

    def scores(self, parameters: Floats) -> Floats:
        return self.part(parameters) + self.barriers

    def slope(self, of_chain: Floats, last_residuals: Singles) -> Floats:
        """The table's gradient, from the chain's and the residuals at the sentences' ends."""
        return _with_ends(of_chain, last_residuals.sum(0, np.float64))

    def _forbidden(self, labels: Codes, offsets: Offsets) -> InputError:
        previous = previous_labels(labels, offsets, len(self.barriers) - 1)
        steps, word = np.flatnonzero(self.barriers[previous, labels]), "into"
        if not len(steps):
            steps, word = self.lasts[self.barriers[labels[self.lasts], -1] != 0], "after"
        sequence, position = locate(offsets, steps[0])
        return InputError(
            f"the labels of sequence {sequence} use a forbidden transition "
            f"{word} position {position}"
        )


def _with_ends(of_chain: Floats, ends: NDArray[Any]) -> Floats:
    """From the engine's table, which has the start row first, to one with the boundary last."""
    table = np.zeros((len(of_chain), len(of_chain)))
    table[-1, :-1], table[:-1, :-1], table[:-1, -1] = of_chain[0], of_chain[1:], ends
    return table


class Objective:
    def __init__(
        self, design: Design, pairs: SparseRows, transitions: TransitionParameters
    ) -> None:
        self.offsets = design.offsets
        self.labels = labels = transitions.truth.states
        self.pairs, self.transitions = pairs, transitions
        self.size = len(pairs.items) + transitions.observed.size
        self.label_count = len(transitions.observed) - 1
        self.product = Product(design.rows, pairs, self.label_count)
        spare_rows = len(self.product.lanes)  # Vectors are read whole, even from the last token.
        self.residuals = np.zeros((len(labels) + spare_rows, self.label_count), np.float32)
        self.is_last = np.zeros(len(labels), bool)
        self.is_last[transitions.lasts] = True
        self.attributes_per_token = max(len(design.rows.items) / len(labels), 1.0)
        self.magnitudes: Floats | float = 1.0
        _, items, values = design.rows
        if values is not None and self.product.entry_values is not None:
            largest = np.zeros(pairs.height + 1)  # The last is for items of -1.
            np.maximum.at(largest, items, np.abs(values))
            self.magnitudes = np.ones(self.size)
            self.magnitudes[: len(pairs.items)] = largest[:-1].repeat(np.diff(pairs.starts))

    def loss(self, parameters: Floats, gradient: Floats) -> float:
        """The loss, with its gradient written to `gradient`."""
        self.product.load(parameters)
        transitions = self.transitions.scores(parameters)
        end = transitions[:-1, -1].copy()

        def fill(start: int, stop: int, out: Floats) -> None:
            self.product.multiply(start, stop, out)
            _against_truth(out, self.labels[start:stop], self.is_last[start:stop], end)

        table = self.transitions
        of_chain, _, log_z = chain_gradient(
            chain_of(transitions), fill, table.truth, self.residuals
        )
        self.product.transposed(self.residuals, gradient)
        lasts = table.lasts if table.learned[:, -1].any() else table.lasts[:0]
        slope = table.slope(of_chain, self.residuals[lasts])
        self.expected = table.observed + slope
        table.part(gradient)[:] = slope * table.learned
        return float(log_z - (table.observed * table.part(parameters))[:, :-1].sum())

    def curvature(self) -> Floats:
        """About the Hessian's diagonal at the last loss, taking the tokens as independent."""
        by_label = np.zeros(self.label_count + 1)
        _to_variances(self.residuals, by_label)
        curvature = np.empty(self.size)
        self.product.transposed(self.residuals, curvature, squared=True)
        # A transition has its share of the doubt about the labels at its two ends.
        expected = np.maximum(self.expected, 1e-9)
        shares = by_label / expected.sum(axis=0) + (by_label / expected.sum(axis=1))[:, np.newaxis]
        doubt = expected * shares / 2 + np.minimum(expected, 1.0)
        # The more attributes a token has, the more their steps add up, and the shorter all steps
        # must be. Transitions make up for that. The 4 was found by trial.
        self.transitions.part(curvature)[:] = doubt * 4 / math.sqrt(self.attributes_per_token)
        return curvature

    def model(self, parameters: Floats) -> Weights:
        weights = parameters[: len(self.pairs.items)].copy()
        return Weights(self.pairs._replace(values=weights), self.transitions.scores(parameters))


@kernel
def _against_truth(scores: Floats, labels: Codes, is_last: NDArray[np.bool_], end: Floats) -> None:
    """Measure scores from the true label's, so that log Z is the loss and nothing cancels."""
    for step in range(len(scores)):
        if is_last[step]:
            for label in range(scores.shape[1]):
                scores[step, label] += end[label]
        truth = scores[step, labels[step]]
        for label in range(scores.shape[1]):
            scores[step, label] -= truth


@kernel
def _to_variances(residuals: Singles, totals: Floats) -> None:
    """Turn each residual into p(1 - p), and sum those by label."""
    for step in range(len(residuals)):
        for label in range(residuals.shape[1]):
            size = abs(residuals[step, label])
            residuals[step, label] = size - size * size
            totals[label] += size - size * size
