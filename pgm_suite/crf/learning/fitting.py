"""Fitting a CRF: labelled sentences to an objective, and the optimiser's run over it."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pgm_suite.core.memory import require_memory
from pgm_suite.core.progress import progress_bar
from pgm_suite.core.ragged import Codes, Floats
from pgm_suite.crf.edges import EdgeObjective, EdgeWeights, encode_edges
from pgm_suite.crf.features.design import Block, all_pairs, seen_pairs
from pgm_suite.crf.features.keys import Keys
from pgm_suite.crf.features.names import Attributes
from pgm_suite.crf.inputs import read_features, read_words
from pgm_suite.crf.lattice import TokenLattice, barriers, chain_of
from pgm_suite.crf.learning import lbfgs, sgd
from pgm_suite.crf.learning.development import DevelopmentSet, Merit
from pgm_suite.crf.learning.gradient import Truth
from pgm_suite.crf.learning.objective import Objective, TransitionParameters
from pgm_suite.crf.learning.stopping import Fit, follow
from pgm_suite.crf.named import NamedWeights, label_names, more_labels
from pgm_suite.crf.vectors import moments
from pgm_suite.errors import ImpossibleSequenceError, InputError
from pgm_suite.inputs.arguments import whole
from pgm_suite.inputs.cells import to_codes
from pgm_suite.inputs.columns import MISSING
from pgm_suite.inputs.forms import Data, Labels, Lengths
from pgm_suite.inputs.labels import accuracy, align
from pgm_suite.inputs.layout import Layout
from pgm_suite.inputs.vocabulary import Vocabulary

if TYPE_CHECKING:
    from pgm_suite.crf.model import PlainCRF

_MOST_ITERATIONS = {"lbfgs": 1000, "sgd": 10}
_BYTES_PER_WEIGHT = 160  # L-BFGS's history and working vectors, and the product's layout.
_USUAL_LENGTHS, _BEST_LENGTH = (0.3, 30.0), 3.0
"""Vectors of these lengths, from unit embeddings to a transformer's, suit the default penalty. It
would crush shorter ones and leave longer ones free, so they count as if they had the best."""


class Iteration(NamedTuple):
    """What a callback is told. The last two are None without a development set."""

    number: int
    loss: float
    dev_accuracy: float | None
    dev_labels: "Labels | None"


class Training(NamedTuple):
    objective: Objective | EdgeObjective
    labels: Vocabulary
    features: Attributes | Keys
    origin: Floats | float = 0.0
    """Where the parameters start. The penalty is on their distance from it."""
    units: Floats | float = 1.0
    """The units in which that distance is measured."""

    def model(self, parameters: Floats) -> NamedWeights:
        return NamedWeights(self.labels, self.features, self.objective.model(parameters))


def check_settings(crf: "PlainCRF") -> None:
    for name in ("c1", "c2", "tol", "learning_rate"):
        value = getattr(crf, name)
        if not isinstance(value, Real) or not 0 <= float(value) <= 1e20:
            raise InputError(f"{name} must be a number from 0 to 1e20, not {value!r:.60}")
    for name in ("max_iter", "patience"):
        if getattr(crf, name) is not None:
            whole(name, getattr(crf, name))
    if crf.algorithm not in ("lbfgs", "sgd"):
        raise InputError(f"algorithm must be 'lbfgs' or 'sgd', not {crf.algorithm!r:.60}")
    if crf.feature_function is not None and not callable(crf.feature_function):
        raise InputError("feature_function must be a function of (t, previous, label, words)")
    if crf.feature_function is not None and crf.boundaries:
        raise InputError("a feature function makes its own features for a sentence's boundaries")


def prepare(
    crf: "PlainCRF", X: Data, y: Data, lengths: Lengths, earlier: NamedWeights | None = None
) -> Training:
    """Read the sentences, and number the labels and features that they and `earlier` hold."""
    function = crf.feature_function
    features = Keys() if function else Attributes()
    if earlier is not None:
        if type(earlier.features) is not type(features):
            remedy = "leave out" if function else "pass the same"
            raise InputError(f"to go on from these weights, {remedy} feature_function")
        features = earlier.features.reopened()
    if isinstance(features, Attributes):
        design, layout = read_features(X, lengths, features)
    else:
        words, layout = read_words(X, lengths)
    labels, codes = _read_labels(crf, y, layout, earlier)
    table, start = barriers(crf.forbidden, labels), None
    if earlier is not None:
        start = earlier.with_labels(labels).weights
        table[start.transitions == -np.inf] = -np.inf
    _require_allowed(codes, table, layout)
    truth = Truth.of(codes, layout.offsets, len(labels))

    if isinstance(features, Keys):
        assert function is not None
        edges = encode_edges(function, words, layout, labels.names, features)
        features.growing = False
        training = Training(EdgeObjective(edges, truth, len(features), table), labels, features)
        if not isinstance(start, EdgeWeights):
            return training
        if start.transitions[table == 0].any():
            raise InputError("a feature function trains no `transitions`; give init them as keys")
        return training._replace(
            origin=np.pad(start.values, (0, len(features) - len(start.values)))
        )

    assert not isinstance(start, EdgeWeights)
    attributes, numbers = features.finished()
    design = design if numbers is None else design.renumbered(numbers)
    if crf.all_possible_states:
        require_memory(_BYTES_PER_WEIGHT * len(attributes) * len(labels), "a weight for every pair")
        pairs = all_pairs(len(attributes), len(labels))
    else:
        also = None if start is None else np.array([start.pairs.owners, start.pairs.items])
        pairs = seen_pairs(design, codes, len(attributes), len(labels), also)
    kind = sgd.SentenceObjective if crf.algorithm == "sgd" else Objective
    objective = kind(design, truth, pairs, TransitionParameters(table, crf.boundaries))
    units = _vector_units(design.blocks, len(attributes))
    return Training(
        objective,
        labels,
        attributes,
        0.0 if start is None else objective.parameters(start),
        1.0 if (units == 1).all() else objective.by_parameter(units),
    )


def _read_labels(
    crf: "PlainCRF", y: Data, layout: Layout, earlier: NamedWeights | None
) -> tuple[Vocabulary, Codes]:
    if not layout.steps:
        raise InputError("there is nothing to learn from: X holds no tokens")
    if y is None:
        raise InputError("a CRF learns from labelled sentences; pass their labels as y")
    column = align(y, layout)
    if earlier is not None and crf.labels is None:
        labels = more_labels(earlier.labels, column)
    else:
        labels = label_names(crf.labels, column)
    codes = to_codes(column, labels, layout)
    if (codes == MISSING).all():
        raise InputError("there is nothing to learn from: every label in y is missing")
    return labels, codes


def _require_allowed(codes: Codes, table: Floats, layout: Layout) -> None:
    """Refuse labels that no path agrees with."""
    if not table.any():
        return
    scores = np.zeros((layout.steps, len(table) - 1))
    lattice = TokenLattice(scores, table, chain_of(table), Layout(layout.offsets, "nested"), codes)
    try:
        lattice.best()
    except ImpossibleSequenceError as error:
        step = layout.offsets[error.sequence] + error.position
        cannot_end = step + 1 == layout.offsets[error.sequence + 1] and table[codes[step], -1]
        raise InputError(
            f"the labels of sequence {error.sequence} use a forbidden transition "
            f"{'after' if cannot_end else 'into'} position {error.position}"
        ) from None


def _vector_units(blocks: Sequence[Block], attribute_count: int) -> Floats:
    """For each attribute, the weight that costs what a weight of 1 usually does."""
    units = np.ones(attribute_count)
    for block in sorted(blocks, key=lambda block: len(block.steps)):  # The commonest decides.
        if block.key:  # A matrix is a table, whose columns are features like any others.
            length = np.sqrt(moments(block.vectors)[1].sum())
            is_usual = not length or _USUAL_LENGTHS[0] <= length <= _USUAL_LENGTHS[1]
            units[block.attributes] = 1.0 if is_usual else _BEST_LENGTH / length
    return units


def optimise(
    crf: "PlainCRF",
    training: Training,
    X_dev: "Data | None",
    y_dev: "Data | None",
    callback: Callable[[Iteration], object] | None,
) -> Fit:
    objective, dev = training.objective, None
    if X_dev is not None and y_dev is not None:
        blank = training.model(np.zeros(objective.size))
        dev = DevelopmentSet(X_dev, y_dev, blank, crf.feature_function)

    def watch(number: int, parameters: Floats, loss: float) -> Merit | None:
        score, labels, merit, status = None, None, None, f"loss {loss:,.2f}"
        if dev is not None:
            lattice = dev.lattice(objective.model(parameters))
            score = accuracy(codes := lattice.best_labels(), dev.truth)
            labels = None if callback is None else dev.layout.labels(codes, training.labels)
            merit = None if crf.patience is None else dev.merit(lattice, codes)
            status += f", development accuracy {score:.2%}"
        advance(status)
        if callback is not None:
            callback(Iteration(number, loss, score, labels))
        return merit

    limit = crf.max_iter or _MOST_ITERATIONS[crf.algorithm]
    tol = crf.tol / 2 if crf.c1 else crf.tol  # Under L1 the last gains come slowly.
    if crf.algorithm == "lbfgs":
        iterates = lbfgs.minimise_change(objective, training.origin, training.units, crf.c1, crf.c2)
        with progress_bar("Training", None, crf.progress) as advance:
            return follow(iterates, watch, limit, tol, crf.patience)
    assert isinstance(objective, sgd.SentenceObjective | EdgeObjective)
    iterates = sgd.descend(objective, training.origin, crf.c1, crf.c2, float(crf.learning_rate))
    with progress_bar("Training", limit, crf.progress) as advance:
        fit = follow(iterates, watch, limit, tol, crf.patience)
    sgd.require_descent(objective, fit)
    return fit
