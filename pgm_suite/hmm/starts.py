"""Places to start learning: each clusters the steps in another way and takes clusters as states."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from pgm_suite.emissions.tables import steps_by_state
from pgm_suite.hmm import transitions
from pgm_suite.hmm.clustering import centroids, clusters
from pgm_suite.hmm.parameters import Batch, Parameters
from pgm_suite.memory import require_memory
from pgm_suite.ragged import Codes, Floats

_WINDOW = 64
_LABELS_KEPT = 50
_BYTES_PER_STEP = 500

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
    needed = len(batch.values) * _BYTES_PER_STEP + 10 * batch.values.nbytes
    require_memory(needed, "looking for starts", "give the emission in init too")
    features = blank.emission.features(batch.values, rng)
    for view, width in islice(cycle(_VIEWS), count):
        width = min(width, len(features) // (4 * n_states) + 1)
        points = averaged(_viewed(features, view, n_states, rng), width)
        states = clusters(points, n_states, batch.labels, rng)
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
    """About `size` steps spread evenly over a batch, and some around each state's labels."""
    total, lengths = len(batch.values), np.diff(batch.offsets)
    if total < 1.5 * size:
        return batch
    anchors = [np.linspace(0, total - 1, size // _WINDOW).astype(np.int64)]
    if batch.labels is not None:
        known = steps_by_state(batch.labels + 1, 1)[1:]
        anchors += [steps[:: len(steps) // _LABELS_KEPT + 1] for steps in known]
    centres = np.concatenate(anchors)
    if whole_sequences:
        chosen = np.unique(np.searchsorted(batch.offsets, centres, side="right") - 1)
        if batch.labels is None:
            chosen = chosen[:: max(int(lengths[chosen].sum()) // size, 1)]
        steps = np.flatnonzero(np.repeat(np.isin(np.arange(len(lengths)), chosen), lengths))
    else:
        windows = centres[:, np.newaxis] + np.arange(-_WINDOW // 2, _WINDOW // 2)
        steps = np.unique(windows.clip(0, total - 1))
    jumps = np.flatnonzero(np.diff(steps) > 1) + 1
    offsets = np.union1d(np.searchsorted(steps, batch.offsets), jumps)
    labels = None if batch.labels is None else batch.labels[steps]
    return Batch(batch.values[steps], offsets, labels)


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


def averaged(points: Floats, width: int) -> Floats:
    if width == 1:
        return points
    sums = np.cumsum(np.pad(points, [(width // 2 + 1, (width - 1) // 2), (0, 0)], "edge"), axis=0)
    return (sums[width:] - sums[:-width]) / width


def _in_order_of_time(states: Codes, batch: Batch, n_states: int) -> Codes:
    """Number clusters by when they tend to occur, as a left-to-right model needs them."""
    positions = np.arange(len(states)) - np.repeat(batch.offsets[:-1], np.diff(batch.offsets))
    times = centroids(
        positions[:, np.newaxis].astype(np.float64), states, np.full((n_states, 1), np.inf)
    )
    ranks = np.argsort(np.argsort(times[:, 0], kind="stable")).astype(np.int32)
    return ranks[states]
