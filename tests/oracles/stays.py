"""A semi-Markov model's paths, scored one at a time from the lengths of their stays."""

import math
from itertools import groupby, pairwise, product

import numpy as np


def log(chance):
    return math.log(chance) if chance > 0 else -math.inf


def path_scores(start, jumps, chance_of, scores):
    """Every path, and its log joint probability. `chance_of(state, length, is_last)` is the chance
    that a stay has that length or, for the last one, at least that length.
    """
    paths = list(product(range(len(start)), repeat=len(scores)))
    found = []
    for path in paths:
        stays = [(state, len(list(steps))) for state, steps in groupby(path)]
        total = log(start[path[0]]) + sum(
            row[state] for row, state in zip(scores, path, strict=True)
        )
        for (state, length), (following, _) in pairwise(stays):
            total += log(chance_of(state, length, False)) + log(jumps[state][following])
        found.append(total + log(chance_of(*stays[-1], True)))
    return np.array(paths), np.array(found)


def marginals(paths, scores, n_states):
    weights = np.exp(scores - scores.max())
    return np.einsum("p,ptk->tk", weights / weights.sum(), np.eye(n_states)[paths])


def countdown_chain(start, jumps, table):
    """The same model as a plain chain over (state, steps left)."""
    states, longest = table.shape
    moves = np.zeros((states, longest, states, longest))
    moves[:, 0] = np.asarray(jumps)[:, :, np.newaxis] * table
    for state, left in product(range(states), range(1, longest)):
        moves[state, left, state, left - 1] = 1.0
    return (np.asarray(start)[:, np.newaxis] * table).ravel(), moves.reshape(states * longest, -1)
