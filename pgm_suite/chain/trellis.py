"""The messages of one span, in one ring.

Sequences too few to fill the lanes are cut into pieces, which guess the messages at their borders
as the spans of a long sequence do. If the pieces do not join, they start much earlier, and if that
fails too, the sequences stay whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pgm_suite.chain import lanes, sweeps
from pgm_suite.chain.edges import Edges, varying
from pgm_suite.chain.scores import Chain, Evidence
from pgm_suite.chain.semirings import WIDTH, Best, Scaled, Semiring
from pgm_suite.chain.spans import Span
from pgm_suite.chain.sweeps import Sweep
from pgm_suite.core.ragged import Floats, Offsets

_EPSILON = 1e-150
"""Far above what a step can lose to underflow, and far below what it takes to change a total."""
# An eighth of a piece is spent on guessing its border, within these bounds, or else 8 times that.
_FEWEST_WARM_UP_STEPS, _MOST_WARM_UP_STEPS = 64, 256
_MOST_FAILURES = 2


@dataclass
class Borders:
    """What a span takes from its neighbours and gives to them. What it lacks, it guesses."""

    from_left: list[Floats] | None = None
    """A message, and then an upper bound on it if anything before it may have underflowed."""
    to_right: list[Floats] = field(default_factory=list)
    from_right: Any = None
    to_left: Any = None
    needs_bound: bool = False
    failures: int = 0
    """How often its own pieces have failed to join."""


def agree(ring: Semiring, guess: Any, truth: Any, is_bound: bool = False) -> bool:
    """Whether messages with a total of one, or arrays of contexts, are the same."""
    if guess is None:
        return False
    if truth.dtype.kind == "i":
        return bool(np.array_equal(guess, truth))
    if isinstance(ring, Scaled):
        # An upper bound's smallest entries are sums of epsilons, which vary with the rescaling.
        floor = _EPSILON * 1e25 if is_bound else 1e-215
        return bool((np.abs(guess - truth) <= 1e-12 * truth + floor).all())
    with np.errstate(invalid="ignore"):
        gap = np.abs(guess - truth)
    allowed = 1e-10 if isinstance(ring, Best) else 1e-12
    return not (gap > allowed + 1e-14 * np.abs(np.maximum(guess, truth))).any()


class Trellis:
    """Sweeps over a span. With `in_order`, step t of its sequence s is in row t + s + 1."""

    def __init__(
        self,
        chain: Chain,
        evidence: Evidence,
        ring: Semiring,
        span: Span,
        borders: Borders,
        in_order: bool = False,
        keeps_tiles: bool = False,
    ) -> None:
        self.chain, self.ring, self.span, self.borders = chain, ring, span, borders
        self.steps = span.stop - span.start
        self.precise = True
        self.impossible_at: int | None = None
        self._may_underflow = isinstance(ring, Scaled) and bool(evidence.moves or not chain.mixes)
        self._evidence, self._in_order, self._keeps_tiles = evidence, in_order, keeps_tiles
        self._arrange()

    def forward(self, keep: bool = True, keep_bound: bool = False) -> None:
        """Set `log_z`, each sequence's or this span's part of it, and if asked keep `alphas`."""
        borders = self.borders
        given: Sequence[Floats | None] = borders.from_left or (None,)
        lower = self._joined(given[0], "chain alphas" if keep else None)
        results = [lower]
        # Underflow only loses mass. A second sweep adds an epsilon to every entry, more than can
        # have been lost, so if both give one total, nothing that was lost mattered.
        if lower and self._may_underflow:
            borders.needs_bound |= len(given) > 1 or lower[0].is_faint or self.chain.is_faint
            borders.needs_bound |= self.moves is not None and self.moves.is_faint
            if borders.needs_bound:
                name = "chain bounds" if keep_bound else None
                results.append(self._joined(given[-1], name, epsilon=_EPSILON))
        joined = [result for result in results if result]
        if len(joined) < len(results):
            borders.failures += 1
            has_guessed = self.span.before > 0 and borders.from_left is None
            if has_guessed and borders.failures == _MOST_FAILURES:
                # The guess at this span's own border is no better, so wait for the true message.
                self.log_z, self.precise = np.zeros(1), False
                return None
            self._arrange()
            return self.forward(keep, keep_bound)

        self.sweep, bound = joined[0][0], joined[-1][0]
        self.alphas = self.sweep.kept
        self.alpha_bounds = bound.kept if len(joined) > 1 else None
        if self.span.before or self.span.after:
            borders.from_left = [entering for _, entering in joined]
            borders.to_right = [sweep.leaving[-1].copy() for sweep, _ in joined]
        logs = self._by_sequence(self.sweep)
        self.log_z = logs[0] + logs[1]
        if self.sweep.lost_at is not None:
            self.impossible_at = self.span.start - self.lead + self.sweep.lost_at
            self.precise = False
        elif len(joined) > 1:
            self.precise = bool((np.abs(self._by_sequence(bound)[0] - logs[0]) < 1e-10).all())
        return None

    def backward(self) -> Floats:
        """The backward messages. They are laid out as `alphas` then are, which may have changed."""
        result = self._joined(self.borders.from_right, "chain betas", backward=True)
        if result is None:
            self.borders.failures += 1
            self._arrange()
            self.forward()
            return self.backward()
        sweep, entered = result
        if self.span.before or self.span.after:
            self.borders.from_right, self.borders.to_left = entered, sweep.leaving[0].copy()
        self.precise &= sweep.lost_at is None
        return sweep.kept

    def last_messages(self) -> Floats:
        """Each sequence's last forward message, (sequences, contexts)."""
        if not len(self.joints):
            return self.sweep.leaving
        return np.delete(self.sweep.leaving, self.joints - 1, axis=0)

    def _arrange(self) -> None:
        span, borders = self.span, self.borders
        margin = min(max(self.steps // (8 * WIDTH), _FEWEST_WARM_UP_STEPS), _MOST_WARM_UP_STEPS)
        if borders.failures:
            margin *= 8
        elif isinstance(self.ring, Best):  # Maxima take longer to forget than sums.
            margin = max(margin, 2 * _FEWEST_WARM_UP_STEPS)
        self.margin = margin
        self.lead = min(self.margin, span.before) if borders.from_left is None else 0
        self.tail = min(self.margin, span.after) if borders.from_right is None else 0
        first, states = span.start - self.lead, self.chain.states
        self.scores = self._evidence.rows(self.ring, states, first, span.stop + self.tail)
        self.offsets: Offsets = span.offsets - first if first else span.offsets
        self.lanes, cuts = 1, lanes.NO_CUTS
        self.moves = None
        if moves := self._evidence.moves:  # Going back, a step takes the next one's table.
            last = min(span.stop + self.tail + 1, self._evidence.steps)
            self.moves = moves.tables(
                self.ring, self.chain.scores, first, last, self._evidence.offsets
            )
        elif not self._in_order:
            cut_with = self.margin if borders.failures < _MOST_FAILURES else None
            self.lanes, cuts = lanes.arrange(self.chain, self.offsets, cut_with)
        self.bounds, self.joints = self.offsets, cuts
        """The bounds of the runs, and the numbers of those that go on from the one before."""
        if len(cuts):
            self.bounds = np.sort(np.concatenate([self.offsets, cuts]))
            self.joints = self.bounds.searchsorted(cuts)
        self.edges = self._edges(self.lanes)
        self.schedule = lanes.deal_bounds(self.bounds, self.lanes)

    def _edges(self, lanes: int, backward: bool = False) -> Edges:
        if self.moves is None:
            return self.chain.edges(self.ring, lanes, backward)
        return varying(self.chain.possible.edges(self.ring, lanes, backward), self.moves, backward)

    def _by_sequence(self, sweep: Sweep) -> Floats:
        if not len(self.joints):
            return sweep.logs
        firsts = np.delete(np.arange(len(sweep.leaving)), self.joints)
        return np.add.reduceat(sweep.logs, firsts, axis=1)

    def _joined(
        self,
        border: Floats | None,
        keep_as: str | None,
        backward: bool = False,
        epsilon: float = 0.0,
    ) -> tuple[Sweep, Floats] | None:
        """A sweep whose pieces all join, and the message with which it entered the span."""
        ring, edges = self.ring, self._edges(self.lanes, backward)
        tiles = self.sweep.tiles if backward and self._keeps_tiles else None
        has_neighbour, outer = (self.span.after, -1) if backward else (self.span.before, 0)
        takers = givers = self.joints
        entering = self.chain.opening(ring)
        if has_neighbour or len(self.joints):
            takers, givers = (takers - 1, givers) if backward else (takers, givers - 1)
            entering = entering.repeat(len(self.bounds) - 1, axis=0)
            guessers = np.append(takers, outer) if has_neighbour and border is None else takers
            if len(guessers):
                entering[guessers] = self._guesses(guessers, backward, epsilon)
            if border is not None:
                entering[outer] = border
        watches = self._may_underflow and not (backward or epsilon)
        sweep = sweeps.run(
            ring, edges, self.scores, self.schedule, entering,
            keep_as, backward, tiles, epsilon, watches, self._keeps_tiles and not epsilon,
        )  # fmt: skip
        if len(takers) and not agree(ring, entering[takers], sweep.leaving[givers], epsilon > 0):
            return None
        return sweep, entering[outer].copy()

    def _guesses(self, runs: Offsets, backward: bool, epsilon: float) -> Floats:
        """The messages that enter some runs, from sweeps that start a little way before them."""
        ring, entering = self.ring, self.chain.opening(self.ring).repeat(len(runs), axis=0)
        if backward:
            starts = self.bounds[1:][runs]
            stops = np.minimum(starts + self.margin, self.bounds[-1] + self.tail)
        else:
            stops = self.bounds[runs]
            starts = np.maximum(stops - self.margin, 0)
            entering[starts + self.span.before > self.lead] = ring.one
        schedule = lanes.deal(starts, stops, self.lanes if len(runs) > 1 else 1)
        edges = self._edges(schedule.steps.shape[1], backward)
        sweep = sweeps.run(
            ring, edges, self.scores, schedule, entering, None, backward, None, epsilon
        )
        return sweep.leaving
