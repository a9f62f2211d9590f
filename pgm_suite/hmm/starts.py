"""Places to start learning: each clusters the steps in another way and takes clusters as states."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from pgm_suite.hmm import transitions
from pgm_suite.hmm.parameters import Batch, Parameters
from pgm_suite.ragged import Codes, Floats, offsets_of

_WINDOW = 64
_POINTS_PER_CLUSTER, _FEWEST_POINTS = 60, 1500
_LLOYD_STEPS = 6
_SEED_CANDIDATES = 4

# What is clustered, and over how many steps it is averaged. Averages reveal states that overlap
# but last, sizes reveal states that differ in spread, and pairs those that differ in what follows.
_VIEWS = [
    ("values", 1),
    ("values", 5),
    ("sizes", 9),
    ("pairs", 1),
    ("values", 1),
    ("values", 15),
    ("ranks", 1),
    ("values", 3),
    ("sizes", 25),
    ("random", 1),
]


def starts(
    blank: Parameters, batch: Batch, count: int, rng: np.random.Generator
) -> Iterator[Parameters]:
    n_states = blank.n_states
    features = blank.emission.features(batch.values, rng)
    for view, width in islice(cycle(_VIEWS), count):
        width = min(width, len(features) // (4 * n_states) + 1)
        points = _averaged(_viewed(features, view, n_states, rng), width)
        states = _clusters(points, n_states, batch.labels, rng)
        if batch.labels is None:
            states = _in_order_of_time(states, batch, n_states)
        yield started(blank, replace(batch, labels=states), rng)


def started(blank: Parameters, batch: Batch, rng: np.random.Generator) -> Parameters:
    """Cautious estimates from the batch's labels."""
    assert batch.labels is not None
    counts = transitions.count_transitions(batch.labels, batch.offsets, blank.n_states, blank.order)
    table = 0.9 * transitions.interpolated(counts, blank.order) + 0.1 / blank.n_states
    table[0] = 1 / blank.n_states
    return Parameters(table, blank.order, blank.emission.started(batch.values, batch.labels, rng))


def excerpt(batch: Batch, size: int, whole_sequences: bool) -> Batch:
    """About `size` steps spread evenly over an unlabelled batch, or the batch if it is no larger."""
    total, lengths = len(batch.values), np.diff(batch.offsets)
    if total < 1.5 * size:
        return batch
    if whole_sequences:
        stride = max(total // size, 1)
        chosen = np.flatnonzero(lengths)[::stride]
        steps = np.flatnonzero(np.repeat(np.isin(np.arange(len(lengths)), chosen), lengths))
        return Batch(batch.values[steps], offsets_of(lengths[chosen]))
    firsts = np.linspace(0, total - _WINDOW, size // _WINDOW).astype(np.int64)
    steps = (firsts[:, np.newaxis] + np.arange(_WINDOW)).ravel()
    cuts = np.union1d(np.searchsorted(steps, batch.offsets), np.arange(0, len(steps), _WINDOW))
    return Batch(batch.values[steps], cuts)


def _viewed(features: Floats, view: str, n_states: int, rng: np.random.Generator) -> Floats:
    match view:
        case "sizes":
            return np.hstack([features, 2 * np.sqrt(np.abs(features))])
        case "pairs":
            return np.hstack([features, 0.8 * np.roll(features, -1, axis=0)])
        case "ranks":  # Outliers cannot claim clusters of their own.
            order = np.argsort(features.round(3), axis=0, kind="stable")
            return np.argsort(order, axis=0) / len(features)
        case "random":
            return np.sin(
                features @ rng.standard_normal((features.shape[1], 2)) + rng.random(2) * 6
            )
    return features


def _averaged(points: Floats, width: int) -> Floats:
    if width == 1:
        return points
    sums = np.cumsum(np.pad(points, [(width // 2 + 1, (width - 1) // 2), (0, 0)], "edge"), axis=0)
    return (sums[width:] - sums[:-width]) / width


def _clusters(points: Floats, count: int, labels: Codes | None, rng: np.random.Generator) -> Codes:
    """k-means on a sample. Labelled steps keep their labels, and place those clusters."""
    size = max(_POINTS_PER_CLUSTER * count, _FEWEST_POINTS)
    sample = points if len(points) <= size else points[rng.integers(len(points), size=size)]
    centres = np.full((count, points.shape[1]), np.nan)
    if labels is not None:
        centres = _centroids(points[labels >= 0], labels[labels >= 0], centres)
    placed = ~np.isnan(centres[:, :1])
    _seed(centres, sample, rng)
    for _ in range(_LLOYD_STEPS):
        centres = np.where(placed, centres, _centroids(sample, _nearest(sample, centres), centres))
    nearest = _nearest(points, centres)
    return nearest if labels is None else np.where(labels >= 0, labels, nearest)


def _seed(centres: Floats, points: Floats, rng: np.random.Generator) -> None:
    """Greedy k-means++: fill each row of NaN with the best of a few points far from the rest."""
    norms = (points**2).sum(axis=1)

    def distances(others: Floats) -> Floats:
        return np.abs(norms - 2 * others @ points.T + (others**2).sum(axis=1, keepdims=True))

    empty = np.isnan(centres[:, 0])
    if empty.all():
        centres[0], empty[0] = points[rng.integers(len(points))], False
    closest = distances(centres[~empty]).min(axis=0)
    for number in np.flatnonzero(empty):
        reach = np.cumsum(closest + 1e-9)
        candidates = points[np.searchsorted(reach, rng.random(_SEED_CANDIDATES) * reach[-1])]
        outcomes = np.minimum(distances(candidates), closest)
        best = outcomes.sum(axis=1).argmin()
        centres[number], closest = candidates[best], outcomes[best]


def _nearest(points: Floats, centres: Floats) -> Codes:
    nearest = np.empty(len(points), np.int32)
    norms, block = (centres**2).sum(axis=1) / 2, 2**16 // len(centres) + 1
    for start in range(0, len(points), block):
        closeness = points[start : start + block] @ centres.T - norms
        nearest[start : start + block] = closeness.argmax(axis=1)
    return nearest


def _centroids(points: Floats, clusters: Codes, old: Floats) -> Floats:
    sizes = np.bincount(clusters, minlength=len(old))[:, np.newaxis]
    sums = np.column_stack([np.bincount(clusters, column, len(old)) for column in points.T])
    return np.divide(sums, sizes, out=old.copy(), where=sizes > 0)


def _in_order_of_time(states: Codes, batch: Batch, n_states: int) -> Codes:
    """Number clusters by when they tend to occur, as a left-to-right model needs them."""
    positions = np.arange(len(states)) - np.repeat(batch.offsets[:-1], np.diff(batch.offsets))
    times = _centroids(positions[:, np.newaxis] * 1.0, states, np.full((n_states, 1), np.inf))
    ranks = np.argsort(np.argsort(times[:, 0], kind="stable")).astype(np.int32)
    return ranks[states]
