"""Chains of any order, by listing every path and by a plain recursion in logs."""

import itertools

import numpy as np
from scipy.special import logsumexp


def table_row(history, states, order):
    context = history[-order:] if history else ()
    number = sum(state * states**place for place, state in enumerate(reversed(context)))
    return sum(states**length for length in range(len(context))) + number


def path_score(table, order, scores, path):
    path = tuple(int(state) for state in path)
    return sum(
        table[table_row(path[max(t - order, 0) : t], table.shape[1], order), state]
        + scores[t, state]
        for t, state in enumerate(path)
    )


class Enumeration:
    def __init__(self, table, order, scores):
        self.table, self.order, self.scores = table, order, scores
        self.paths = list(itertools.product(range(table.shape[1]), repeat=len(scores)))
        self.logs = np.array([path_score(table, order, scores, path) for path in self.paths], float)
        self.log_z = logsumexp(self.logs)

    def probabilities(self):
        return dict(zip(self.paths, np.exp(self.logs - self.log_z), strict=True))

    def smoothed(self):
        result = np.zeros(self.scores.shape)
        for path, probability in self.probabilities().items():
            result[range(len(path)), list(path)] += probability
        return result

    def prefix(self, length):
        return Enumeration(self.table, self.order, self.scores[:length])

    def lagged(self, lag):
        rows = [self.prefix(t + lag + 1).smoothed()[t] for t in range(len(self.scores))]
        return np.reshape(rows, self.scores.shape)

    def counts(self):
        result = np.zeros(self.table.shape)
        for path, probability in self.probabilities().items():
            for t, state in enumerate(path):
                result[table_row(path[:t], self.table.shape[1], self.order), state] += probability
        return result


class Recursion:
    """For sequences too long to enumerate. A message has an axis for each remembered state."""

    def __init__(self, table, order, scores):
        states, steps = table.shape[1], len(scores)
        starts = np.cumsum([0, *(states**length for length in range(order + 1))])
        alpha, best, self.log_z, self.best = np.zeros(()), np.zeros(()), 0.0, 0.0
        alphas, factors, self.filtered = [], [], np.zeros(scores.shape)
        for t in range(steps):
            level = min(t, order)
            rows = table[starts[level] : starts[level + 1]].reshape((states,) * (level + 1))
            factors.append(rows + scores[t])
            alphas.append(alpha)
            alpha, best = alpha[..., None] + factors[t], best[..., None] + factors[t]
            if t >= order:
                alpha, best = np.logaddexp.reduce(alpha, axis=0), best.max(axis=0)
            total = np.logaddexp.reduce(alpha, axis=None)
            self.log_z, alpha = self.log_z + total, alpha - total
            self.filtered[t] = np.exp(alpha).reshape(-1, states).sum(axis=0)
        self.best = best.max()

        beta = np.zeros(alpha.shape)
        self.smoothed, self.counts = np.zeros(scores.shape), np.zeros(table.shape)
        for t in reversed(range(steps)):
            joint = alphas[t][..., None] + factors[t] + beta
            joint = np.exp(joint - np.logaddexp.reduce(joint, axis=None)).reshape(-1, states)
            self.smoothed[t] = joint.sum(axis=0)
            self.counts[starts[min(t, order)] : starts[min(t, order) + 1]] += joint
            beta = np.logaddexp.reduce(factors[t] + beta, axis=-1)
            beta = beta - beta.max()
