"""Training: running an optimiser until the loss settles, or until a judge sees no more gain."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from pgm_suite.crf.design import Design, seen_pairs
from pgm_suite.crf.lbfgs import minimise
from pgm_suite.crf.objective import Objective, Transitions
from pgm_suite.crf.weights import Weights
from pgm_suite.ragged import Codes, Floats

Model = TypeVar("Model")
_SHORTEST_WINDOW = 5


@dataclass(frozen=True)
class Settings:
    c1: float = 0.0
    c2: float = 0.1
    max_iter: int = 1000
    tol: float = 1e-3
    """Stop once the loss seems to be within this fraction of its minimum."""
    boundaries: bool = False
    """Whether the first and last labels of a sentence have weights."""
    all_labels_from: int | None = None
    """An attribute on this many tokens has a weight for every label, and not only those seen."""
    margin: float = 0.0
    """What a wrong label scores extra in training (softmax-margin)."""
    patience: float = 10
    """The iterations allowed without a better score from the judge."""


@dataclass
class Fit(Generic[Model]):
    weights: Model
    loss: float
    history: list[float]
    converged: bool


def build_objective(
    design: Design,
    labels: Codes,
    attribute_count: int,
    label_count: int,
    settings: Settings,
    allowed: NDArray[np.bool_] | None = None,
) -> Objective:
    if allowed is None:
        allowed = np.ones((label_count + 1, label_count + 1), bool)
    transitions = Transitions(labels, design.offsets, allowed, settings.boundaries)
    pairs = seen_pairs(design, labels, attribute_count, label_count, settings.all_labels_from)
    return Objective(design, labels, pairs, transitions, float(settings.margin))


def train(
    design: Design,
    labels: Codes,
    attribute_count: int,
    label_count: int,
    settings: Settings,
    allowed: NDArray[np.bool_] | None = None,
    judge: Callable[[Weights], float] | None = None,
    report: Callable[[int, float, Callable[[], Weights]], None] | None = None,
) -> Fit[Weights]:
    """Fit by L-BFGS. `allowed` is laid out like the weights' transitions."""
    objective = build_objective(design, labels, attribute_count, label_count, settings, allowed)
    iterates = minimise(objective, settings.c1, settings.c2)
    return follow(iterates, objective.model, settings, judge, report)


def follow(
    iterates: Iterator[tuple[Floats, float]],
    model_of: Callable[[Floats], Model],
    settings: Settings,
    judge: Callable[[Model], float] | None,
    report: Callable[[int, float, Callable[[], Model]], None] | None,
) -> Fit[Model]:
    """Take iterates, of which the first is the start. With a judge, keep its favourite."""
    history: list[float] = []
    best: tuple[Model, float] | None = None
    best_score, last_gain, converged = -math.inf, 0, True
    for iteration, (parameters, loss) in enumerate(iterates):
        model = cache(partial(model_of, parameters))
        if iteration:
            history.append(loss)
            if judge is not None and (score := judge(model())) >= best_score:
                last_gain = iteration if score > best_score else last_gain
                best, best_score = (model(), loss), score
            if report is not None:
                report(iteration, loss, model)
        if _settled(history, settings.tol) or (best and iteration - last_gain >= settings.patience):
            break
        if iteration >= settings.max_iter:
            converged = False
            break
    return Fit(*(best or (model(), loss)), history, converged)


def _settled(history: list[float], tol: float) -> bool:
    """Whether the last quarter of the iterations gained less than the fraction `tol`.

    Less than that is then left to gain, so long as the gap closes as fast as iterations^-2.5.
    """
    window = max(len(history) // 4, _SHORTEST_WINDOW)
    if len(history) <= window:
        return False
    return abs(history[-1 - window] - history[-1]) < tol * max(history[-1], 1.0)
