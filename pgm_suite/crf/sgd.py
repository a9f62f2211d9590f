"""Stochastic gradient descent as the course does it: from zero, a step per sentence, in order."""

from collections.abc import Iterator
from itertools import count
from typing import Protocol

import numpy as np

from pgm_suite.ragged import Floats


class BySentence(Protocol):
    size: int
    sentence_count: int

    def loss(self, parameters: Floats, gradient: Floats) -> float: ...
    def descend(self, parameters: Floats, sentence: int, rate: float) -> None: ...


def descend(
    objective: BySentence, c1: float, c2: float, first_rate: float
) -> Iterator[tuple[Floats, float]]:
    """Yield the start and then each epoch's parameters and value. Epoch k steps first_rate / k.

    The penalty is one more term of the sum, and gets its own step at the end of each epoch.
    """
    parameters, unused = np.zeros((2, objective.size))
    for epoch in count(1):
        penalty = c1 * np.abs(parameters).sum() + c2 * np.square(parameters).sum()
        yield parameters, objective.loss(parameters, unused) + float(penalty)
        rate = first_rate / epoch
        for sentence in range(objective.sentence_count):
            objective.descend(parameters, sentence, rate)
        parameters -= parameters.clip(-rate * c1, rate * c1)
        parameters /= 1 + 2 * rate * c2
