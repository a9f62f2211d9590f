"""The E-step of a Bayesian network, with each row and family done in the cheapest exact way."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from pgm_suite.core.ragged import Floats
from pgm_suite.graph.junction_tree.expectation import Expectation
from pgm_suite.graph.learning.enumeration import MOST_TERMS, Enumeration
from pgm_suite.graph.learning.sample import Sample
from pgm_suite.graph.learning.scores import sum_of_logs

_ROWS_TRIED = 512
_WORK_PER_TERM = 20  # A term of a listing, measured in those of a junction tree.


class ExpectedCounts:
    """What has no gap is counted once. Rows with few gaps are listed, and the rest use a tree."""

    def __init__(self, sample: Sample, scopes: Sequence[tuple[int, ...]]) -> None:
        """Each scope ends in its child, and follows its parents'."""
        has_gaps = sample.codes.min(axis=1) < 0
        self._is_open = [bool(has_gaps[list(scope)].any()) for scope in scopes]

        # Rows that differ only far from any gap are the same here, so a hidden variable is cheap.
        kept = sorted({variable for scope in compress(scopes, self._is_open) for variable in scope})
        near = Sample(
            sample.codes[kept], [sample.sizes[v] for v in kept], sample.weights
        ).distinct()
        numbers = {variable: number for number, variable in enumerate(kept)}
        own = [tuple(map(numbers.__getitem__, s)) for s in compress(scopes, self._is_open)]

        def on_tree(rows: Sample) -> Expectation:
            return Expectation(rows.sizes, own, rows.codes.astype(np.int32), rows.weights)

        terms = Enumeration(near, own).terms()
        (open_rows,) = terms.nonzero()
        work = on_tree(near.take(open_rows[:: len(open_rows) // _ROWS_TRIED + 1])).work
        is_listed = terms <= min(work / _WORK_PER_TERM, MOST_TERMS)
        self._parts: list[Enumeration | Expectation] = []
        if len(rows := (is_listed & (terms > 0)).nonzero()[0]):
            self._parts.append(Enumeration(near.take(rows), own))
        if len(rows := (~is_listed).nonzero()[0]):
            self._parts.append(on_tree(near.take(rows)))

        seen = iter(near.take(is_listed.nonzero()[0]).counts(own))
        counted = [
            next(seen) if is_open else sample.counts([scope])[0]
            for scope, is_open in zip(scopes, self._is_open, strict=True)
        ]
        self._counted = np.concatenate(counted, axis=None)
        self._open_cells = np.repeat(self._is_open, [table.size for table in counted])

    def __call__(self, tables: Sequence[Floats]) -> tuple[Floats, float]:
        """The counts of all the tables, end to end, and the log-likelihood."""
        counts = self._counted.copy()
        log_likelihood = sum_of_logs(counts, np.concatenate(tables, axis=None))
        for part in self._parts:
            expected, own = part.counts(list(compress(tables, self._is_open)))
            counts[self._open_cells] += expected
            log_likelihood += own
        return counts, log_likelihood
