"""The negative log-likelihood of labelled sentences, with its gradient and its curvature.

    loss = sum over sentences of log Z(x) - score(x, y)
    d loss / d w[a, k] = sum over tokens t of x[t, a] * (P(y[t] = k | x) - [y[t] = k])

The second factor is the token's residual. The parameters are the pairs' weights and then the
table of transitions.
"""

import math

import numpy as np
from numpy.typing import NDArray

from pgm_suite.chain.forward_backward import expected_counts
from pgm_suite.chain.scores import Evidence
from pgm_suite.crf.design import Design, Rows, last_steps, previous_labels
from pgm_suite.crf.product import Product, Shape, Singles
from pgm_suite.crf.weights import Weights, chain_of
from pgm_suite.errors import InputError
from pgm_suite.kernels import kernel
from pgm_suite.memory import aligned_empty, require_memory
from pgm_suite.parallel import map_ordered
from pgm_suite.ragged import Codes, Floats, Offsets, locate

_MOST_SCATTERED_LABELS = 2
_WIDEST_VECTOR = 32


class Transitions:
    """The table at the end of the parameters: which entries are allowed, learned and observed."""

    def __init__(
        self, labels: Codes, offsets: Offsets, allowed: NDArray[np.bool_], boundaries: bool
    ) -> None:
        size = len(allowed)
        self.lasts = last_steps(offsets)
        previous = np.append(previous_labels(labels, offsets, size - 1), labels[self.lasts])
        following = np.append(labels, np.full(len(self.lasts), size - 1))
        for at in np.flatnonzero(~allowed[previous, following])[:1]:
            step = at if at < len(labels) else self.lasts[at - len(labels)]
            sentence, position = locate(offsets, step)
            raise InputError(
                f"the labels of sentence {sentence} use a forbidden transition "
                f"{'into' if at < len(labels) else 'after'} position {position}"
            )
        self.observed = np.bincount(previous * size + following, minlength=size**2).reshape(
            size, -1
        )
        self.barriers = np.where(allowed, 0.0, -np.inf)
        self.learned = allowed.copy()
        if not boundaries:
            self.learned[-1] = self.learned[:, -1] = False

    def part(self, parameters: Floats) -> Floats:
        return parameters[-self.observed.size :].reshape(self.observed.shape)

    def scores(self, parameters: Floats) -> Floats:
        return self.part(parameters) + self.barriers


class Objective:
    def __init__(
        self, design: Design, labels: Codes, pairs: Rows, transitions: Transitions, margin: float
    ) -> None:
        self.design, self.labels, self.pairs = design, labels, pairs
        self.transitions, self.margin = transitions, margin
        self.size = len(pairs.items) + transitions.observed.size
        label_count = len(transitions.observed) - 1
        vectors = math.ceil(label_count / _WIDEST_VECTOR)
        lanes = (0,) * (4 * math.ceil(label_count / vectors / 4))
        width = vectors * len(lanes)

        counts = np.diff(pairs.starts)
        is_dense = counts > _MOST_SCATTERED_LABELS
        table_rows = np.where(is_dense, is_dense.cumsum() - 1, -1).astype(np.int32)
        self.first_group = int(is_dense.sum())
        height = self.first_group + design.groups.height
        require_memory(
            12 * height * width + 4 * len(labels) * label_count + 24 * len(design.own.items),
            f"training on {len(labels):,} tokens with {label_count:,} labels",
        )
        self.table_pairs = np.flatnonzero(is_dense.repeat(counts))
        rows_of_pairs = np.arange(self.first_group).repeat(counts[is_dense])
        self.table_cells = rows_of_pairs * width + pairs.items[self.table_pairs]
        self.table = aligned_empty((height, width))
        self.table.fill(0.0)
        self.table_gradient = aligned_empty((height, width), np.float32)

        shape = Shape(pairs, table_rows, self.first_group, height, lanes)
        no_slots = np.empty((design.groups.height, 0), np.int32)
        self.groups = Product(design.groups, no_slots, shape, width)
        self.tokens = Product(design.own, design.slots, shape, label_count)
        self.residuals = np.zeros((len(labels) + width, label_count), np.float32)
        self.is_last = np.zeros(len(labels), bool)
        self.is_last[transitions.lasts] = True

    def loss(self, parameters: Floats, gradient: Floats) -> float:
        """The loss, with its gradient written to `gradient`."""
        self.table.reshape(-1)[self.table_cells] = parameters[self.table_pairs]
        group_scores = self.table[self.first_group :]
        map_ordered(
            lambda job: self.groups.multiply(
                self.table, parameters, *job, group_scores[slice(*job)]
            ),
            self.groups.row_jobs,
        )
        transitions = self.transitions.scores(parameters)
        end = transitions[:-1, -1].copy()

        def fill(start: int, stop: int, out: Floats) -> None:
            self.tokens.multiply(self.table, parameters, start, stop, out)
            _against_truth(out, self.labels[start:stop], self.is_last[start:stop], end, self.margin)

        def collect(start: int, stop: int, posterior: Floats) -> None:
            _residuals(posterior, self.labels[start:stop], self.residuals[start:stop])

        counts = expected_counts(
            chain_of(transitions), Evidence.computed(fill, self.design.offsets), collect
        )
        self._pass_back(gradient, squared=False)
        observed = self.transitions.observed
        self.expected = observed.astype(np.float64)
        self.expected[:, :-1] = np.roll(counts.transitions, -1, axis=0)
        if self.transitions.learned[:, -1].any():
            self.expected[:-1, -1] += self.residuals[self.transitions.lasts].sum(0, np.float64)
        self.transitions.part(gradient)[:] = (self.expected - observed) * self.transitions.learned
        true_transitions = (observed * self.transitions.part(parameters))[:, :-1].sum()
        return float(counts.log_z.sum() - true_transitions)

    def curvature(self) -> Floats:
        """About the Hessian's diagonal at the last loss, taking the tokens as independent."""
        by_label = np.zeros(self.residuals.shape[1] + 1)
        _to_variances(self.residuals, by_label)
        curvature = np.empty(self.size)
        self._pass_back(curvature, squared=True)
        # A transition has its share of the doubt about the labels at its two ends.
        expected = np.maximum(self.expected, 1e-9)
        shares = by_label / expected.sum(axis=0) + (by_label / expected.sum(axis=1))[:, np.newaxis]
        self.transitions.part(curvature)[:] = expected * shares / 2 + np.minimum(expected, 1.0)
        return curvature

    def magnitudes(self) -> Floats | float:
        """The size of the feature behind each parameter."""
        if self.tokens.entry_values is None and self.groups.entry_values is None:
            return 1.0
        largest = np.zeros(self.pairs.height + 1)
        for _, items, values in (self.design.own, self.design.groups):
            np.maximum.at(largest, items, 1.0 if values is None else np.abs(values))
        by_pair = largest[:-1].repeat(np.diff(self.pairs.starts))
        return np.append(by_pair, np.ones(self.transitions.observed.size))

    def model(self, parameters: Floats) -> Weights:
        weights = parameters[: len(self.pairs.items)].copy()
        return Weights(self.pairs._replace(values=weights), self.transitions.scores(parameters))

    def _pass_back(self, by_pair: Floats, squared: bool) -> None:
        by_row = self.table_gradient
        by_pair.fill(0.0)
        by_row.fill(0.0)
        self.tokens.add_transposed(self.residuals, by_row, by_pair, squared)
        self.groups.add_transposed(by_row[self.first_group :], by_row, by_pair, squared)
        by_pair[self.table_pairs] = by_row.reshape(-1)[self.table_cells]


@kernel
def _against_truth(
    scores: Floats, labels: Codes, is_last: NDArray[np.bool_], end: Floats, margin: float
) -> None:
    """Measure scores from the true label's, so that log Z is the loss and nothing cancels."""
    for step in range(len(scores)):
        if is_last[step]:
            for label in range(scores.shape[1]):
                scores[step, label] += end[label]
        shift = margin - scores[step, labels[step]]
        for label in range(scores.shape[1]):
            scores[step, label] += shift
        scores[step, labels[step]] = 0.0


@kernel
def _residuals(posterior: Floats, labels: Codes, out: Singles) -> None:
    source, target = posterior.flat, out.flat
    for cell in range(posterior.size):
        target[cell] = source[cell]
    for step in range(len(labels)):
        out[step, labels[step]] = posterior[step, labels[step]] - 1.0


@kernel
def _to_variances(residuals: Singles, totals: Floats) -> None:
    """Turn each residual into p(1 - p), and sum those by label."""
    for step in range(len(residuals)):
        for label in range(residuals.shape[1]):
            size = abs(residuals[step, label])
            residuals[step, label] = size - size * size
            totals[label] += size - size * size
