"""Grouped weights of either kind, from a model file."""

from typing import Any

import numpy as np

from pgm_suite.crf.grouped.base import GroupedWeights, VectorWeights
from pgm_suite.crf.grouped.dense import DenseWeights
from pgm_suite.crf.grouped.sparse import SparseWeights


def weights_from_content(content: dict[str, Any], attributes: int, states: int) -> GroupedWeights:
    numbers = [np.asarray(content["weights"], np.float32)]
    weights: GroupedWeights
    if "pair_states" in content:
        weights = SparseWeights.from_content(content, attributes, states)
    else:
        weights = DenseWeights.of(numbers[0].reshape(attributes, states))
    if "vector_weights" in content:
        numbers += (np.array(content[key], np.float64) for key in ("vector_weights", "vector_bias"))
        rows, bias = numbers[1:]
        if rows.ndim != 2 or not rows.size or not (len(rows),) == bias.shape == (states,):
            raise ValueError("the weights of its vectors do not fit its tags")
        weights.of_vectors = VectorWeights.of(rows, bias)
    if not all(np.isfinite(each).all() for each in numbers):
        raise ValueError("a weight is not finite")
    return weights
