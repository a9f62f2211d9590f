"""Running a query over a batch: on threads, in pieces, and again in logs where precision is lost.

Most chains forget their past within a few hundred steps. So each piece of a long sequence guesses
the messages at its borders by starting a little early and ending a little late, and all pieces
run at once. Every guess is then compared with what the neighbour really computed, and a piece
that guessed wrong runs again from the true message. The result is exact either way. Here a piece
is a span, and a job for a thread; its trellis cuts it again, to fill the lanes.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pgm_suite.chain.scores import Chain, Evidence
from pgm_suite.chain.semirings import Log, Scaled, Semiring
from pgm_suite.chain.spans import Span, cut_batch
from pgm_suite.chain.trellis import Borders, Trellis, agree
from pgm_suite.core.parallel import map_ordered, spans, thread_count
from pgm_suite.core.ragged import Floats, locate
from pgm_suite.errors import ImpossibleSequenceError

Sums = tuple[Any, ...] | None
_JOBS_HELD_PER_THREAD = 16  # Enough to keep threads busy, while each result waits to be added.


@dataclass(frozen=True)
class Query:
    read: Callable[[Trellis], Sums] | None = None
    """Takes a span's trellis after the forward sweep. It stores its results, which a later call
    for the same span replaces, or returns arrays to be summed over the batch."""
    rings: Sequence[type[Semiring]] = (Scaled, Log)
    looks_back: bool = False
    """Whether `read` depends on later steps, through its trellis's borders."""
    keeps_bound: bool = False
    keeps_tiles: bool = False
    """Whether the forward sweep keeps its scores, for the backward sweep and for `read`."""
    has_edges: bool = False
    """Whether `read` holds a table for each step."""
    whole_sequences: bool = False
    in_order: bool = False
    """Whether `read` walks through the messages step by step, so that they must take one lane."""


class _Outcome(NamedTuple):
    log_z: Floats
    precise: bool
    impossible_at: int | None
    sums: Sums


def answer(chain: Chain, evidence: Evidence, query: Query) -> tuple[Floats, Sums]:
    """Each sequence's log total, and what the query summed."""
    log_z = np.empty(evidence.sequences)
    rings = [ring() for ring in query.rings]

    def solve(group: list[Span]) -> Sums:
        for ring in rings:
            outcome = _Attempt(chain, evidence, ring, query).cover(group)
            if outcome.precise:
                break
        if query.read is not None and outcome.impossible_at is not None:
            raise ImpossibleSequenceError(*locate(evidence.offsets, outcome.impossible_at))
        log_z[group[0].sequences] = outcome.log_z
        return outcome.sums

    sweeps_kept = 0 if query.read is None else 2 if query.looks_back and Log in query.rings else 1
    groups = cut_batch(chain, evidence, sweeps_kept, query.whole_sequences, query.has_edges)
    if len(groups) == 1:
        return log_z, solve(groups[0])
    total = _summed(solve, [group for group in groups if len(group) == 1])
    return log_z, _add(total, (solve(group) for group in groups if len(group) > 1))


@dataclass
class _Attempt:
    chain: Chain
    evidence: Evidence
    ring: Semiring
    query: Query

    def cover(self, group: list[Span]) -> _Outcome:
        if len(group) == 1:
            return self._run(group[0], Borders())
        numbers = range(len(group))
        borders = [Borders() for _ in numbers]
        outcomes: dict[int, _Outcome] = {}

        def run(number: int, read: bool = True) -> Sums:
            outcome = self._run(group[number], borders[number], read)
            outcomes[number] = outcome._replace(sums=None)
            return outcome.sums

        sums = _summed(run, numbers)
        # Once something may have underflowed, all that follows must carry the upper bound.
        first = next((number for number in numbers if borders[number].needs_bound), len(group))
        redone = {number for number in numbers[first:] if len(borders[number].to_right) == 1}
        for number in redone:
            borders[number].from_left, borders[number].needs_bound = None, True
        _summed(lambda number: run(number, read=not self.query.looks_back), sorted(redone))
        for number in numbers[1:]:
            if outcomes[number - 1].impossible_at is not None:
                break
            if not self._follows(borders[number].from_left, borders[number - 1].to_right):
                borders[number].from_left = borders[number - 1].to_right
                run(number, read=not self.query.looks_back)
                redone.add(number)

        lost = [at for number in numbers if (at := outcomes[number].impossible_at) is not None]
        if lost:
            return _Outcome(np.array([-np.inf]), False, lost[0], None)
        for number in reversed(numbers if self.query.looks_back else []):
            truth = borders[number + 1].to_left if group[number].after else None
            if truth is not None and not agree(self.ring, borders[number].from_right, truth):
                borders[number].from_right = truth
                redone.add(number)
            if number in redone:
                run(number)
        if redone and sums is not None:
            sums = _summed(run, numbers)

        log_z = np.sum([outcomes[number].log_z for number in numbers], axis=0)
        return _Outcome(log_z, all(outcome.precise for outcome in outcomes.values()), None, sums)

    def _run(self, span: Span, borders: Borders, read: bool = True) -> _Outcome:
        query, reader = self.query, self.query.read if read else None
        trellis = Trellis(
            self.chain, self.evidence, self.ring, span, borders, query.in_order, query.keeps_tiles
        )
        trellis.forward(keep=reader is not None, keep_bound=query.keeps_bound)
        sums = reader(trellis) if reader is not None and trellis.precise else None
        return _Outcome(trellis.log_z, trellis.precise, trellis.impossible_at, sums)

    def _follows(self, guess: Any, truth: Any) -> bool:
        """Whether a span set out from the message that the last ended with, and from its bound."""
        return (
            guess is not None
            and len(guess) >= len(truth)
            and all(agree(self.ring, guess[at], truth[at], at > 0) for at in range(len(truth)))
        )


def _summed(work: Callable[[Any], Sums], jobs: Sequence[Any]) -> Sums:
    """Add the jobs' results in order, holding only a few at a time."""
    total = None
    for start, stop in spans(len(jobs), _JOBS_HELD_PER_THREAD * thread_count()):
        total = _add(total, map_ordered(work, jobs[start:stop]))
    return total


def _add(total: Sums, parts: Iterable[Sums]) -> Sums:
    for part in parts:
        if total is None or part is None:
            total = total or part
            continue
        for so_far, more in zip(total, part, strict=True):
            if so_far is not None:
                so_far += more
    return total
