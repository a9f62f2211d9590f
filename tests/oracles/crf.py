"""A CRF by its definition: list every path, and add up its features."""

import math
from collections import Counter, defaultdict
from itertools import product

BEGIN = "-BEGIN-"


def attribute_function(t, previous, label, tokens):
    """The features of a model with (attribute, label) and (previous, next) weights."""
    features = {("state", name, label): value for name, value in tokens[t].items()}
    features["move", None if t == 0 else previous, label] = 1.0
    if t == len(tokens) - 1:
        features["move", label, None] = 1.0
    return features


def attribute_weights(state, transitions):
    return {("state", *key): w for key, w in state.items()} | {
        ("move", *key): w for key, w in transitions.items()
    }


def counts(function, words, path):
    total = Counter()
    for t, (previous, label) in enumerate(zip([BEGIN, *path], path, strict=False)):
        for key, value in function(t, previous, label, words).items():
            total[key] += value
    return total


def scores(function, weights, labels, words):
    return {
        path: sum(weights.get(key, 0) * n for key, n in counts(function, words, path).items() if n)
        for path in product(labels, repeat=len(words))
    }


def normalised(path_scores):
    """log Z, and each possible path's probability."""
    peak = max(path_scores.values())
    log_z = peak + math.log(sum(math.exp(score - peak) for score in path_scores.values()))
    return log_z, {path: math.exp(s - log_z) for path, s in path_scores.items() if s > -math.inf}


def marginal(distribution, *steps):
    total = defaultdict(float)
    for path, probability in distribution.items():
        total[tuple(path[step] for step in steps)] += probability
    return total


def loss_and_gradient(function, weights, labels, sentences, paths):
    loss, gradient = 0.0, defaultdict(float)
    for words, truth in zip(sentences, paths, strict=True):
        _, distribution = normalised(scores(function, weights, labels, words))
        agreeing = {
            path: probability
            for path, probability in distribution.items()
            if all(known in (None, label) for known, label in zip(truth, path, strict=True))
        }
        total = sum(agreeing.values())
        loss -= math.log(total)
        for path, probability in distribution.items():
            for key, value in counts(function, words, path).items():
                gradient[key] += value * (probability - agreeing.get(path, 0) / total)
    return loss, gradient


def sgd(function, labels, sentences, paths, epochs):
    weights = defaultdict(float)
    for epoch in range(1, epochs + 1):
        for words, truth in zip(sentences, paths, strict=True):
            _, gradient = loss_and_gradient(function, weights, labels, [words], [truth])
            for key, slope in gradient.items():
                weights[key] -= 0.9 / epoch * slope
    return weights


def tied(path_scores, keys, strength):
    """Charge `strength` wherever a token's label differs from that of the last with its key."""
    links = [
        (max(s for s in range(t) if keys[s] == key), t)
        for t, key in enumerate(keys)
        if key is not None and key in keys[:t]
    ]
    return {
        path: score - sum(strength for s, t in links if path[s] != path[t])
        for path, score in path_scores.items()
    }
