"""The messages of one span, in one ring."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pgm_suite.chain import sweeps
from pgm_suite.chain.scores import Chain, Evidence
from pgm_suite.chain.semirings import Ring, Scaled
from pgm_suite.chain.spans import Span
from pgm_suite.memory import scratch
from pgm_suite.ragged import Floats, Offsets

_LEAK = 1e-200
_FEWEST_WARM_UP_STEPS, _MOST_WARM_UP_STEPS = 32, 2048


@dataclass
class Borders:
    """What a piece takes from its neighbours and gives to them. What it lacks, it guesses."""

    from_left: Floats | None = None
    to_right: Floats | None = None
    from_right: Any = None
    to_left: Any = None


class Trellis:
    """Sweeps over a span. Its arrays are valid until this thread makes another."""

    def __init__(
        self, chain: Chain, evidence: Evidence, ring: Ring, span: Span, borders: Borders
    ) -> None:
        self.ring, self.span, self.borders = ring, span, borders
        self.layout = chain.layout
        self.transitions = chain.transitions(ring)
        self.steps = span.stop - span.start
        self.bounded = isinstance(ring, Scaled) and not chain.mixes
        """Whether underflow could matter, so that results are checked against an upper bound."""
        self.precise = True
        self.impossible_at: int | None = None

        margin = min(max(self.steps // 16, _FEWEST_WARM_UP_STEPS), _MOST_WARM_UP_STEPS)
        self.lead = min(margin, span.before) if borders.from_left is None else 0
        self.tail = min(margin, span.after) if borders.from_right is None else 0
        self.rows = evidence.rows(ring, chain.states, span.start - self.lead, span.stop + self.tail)
        self.offsets: Offsets = span.offsets - (span.start - self.lead)
        self.ages = np.zeros(len(self.offsets) - 1, np.int64)
        self.ages[:1] = span.before
        self.scales = scratch("chain scales", (max(self.steps, self.lead, self.tail, 2),))
        self.uniform = np.full(self.layout.size, ring.one)
        self.uniform.reshape(-1, self.layout.width)[:, chain.states :] = ring.zero

    def forward(self, keep: bool = True, keep_bound: bool = False) -> None:
        """Set `log_z`, each sequence's or this piece's part of it, and if asked keep `alphas`."""
        # Underflow only loses mass. A second sweep leaks in more than can have been lost, so if
        # both give one total, nothing that was lost mattered.
        leaks = [_LEAK, 0.0] if self.bounded else [0.0]
        borders = self.borders
        if borders.from_left is None:
            borders.from_left = np.array([self._warm_up(leak) for leak in leaks])

        lasts, logs = [], []
        for leak, entering in zip(leaks, borders.from_left, strict=True):
            name, kept = ("chain bounds", keep_bound) if leak else ("chain alphas", keep)
            messages, last, totals = self.sweep(self.offsets, self.ages, entering, name, kept, leak)
            if leak:
                self.alpha_bounds = messages
            lasts.append(last.copy())
            at_end = 0.0 if self.span.after else totals[:, sweeps.LOG_MASS]
            logs.append(totals[:, sweeps.LOG_SCALE] + at_end)
        self.alphas, self.log_z = messages, logs[-1] + totals[:, sweeps.SHIFT]
        borders.to_right = np.array(lasts)

        lost_at = totals[:, sweeps.LOST_AT]
        if lost_at.max(initial=-1) >= 0:
            self.impossible_at = self.span.start + int(lost_at[lost_at >= 0][0])
            self.precise = False
        elif self.bounded:
            self.precise = bool((np.abs(logs[0] - logs[1]) < 1e-10).all())

    def backward(self) -> Floats:
        """The backward messages, laid out as `alphas` are."""
        borders = self.borders
        if borders.from_right is None:
            borders.from_right = self.uniform
            if self.tail:
                borders.from_right = self._sweep_back(*self.tail_steps(), self.uniform)[0].copy()
        betas = self._sweep_back(self.offsets, self.ages, borders.from_right)
        if self.span.before:
            borders.to_left = betas[0].copy()
        return betas

    def tail_steps(self) -> tuple[Offsets, Offsets]:
        """The offsets and age of the steps past a piece from which it guesses its right border."""
        return self.offsets[-1] + np.array([0, self.tail]), self.ages + self.steps

    def sweep(
        self,
        offsets: Offsets,
        ages: Offsets,
        entering: Floats,
        name: str,
        keep: bool = True,
        leak: float = 0.0,
    ) -> tuple[Floats, Floats, Floats]:
        """Run forward into the named scratch array: the messages, the last of them, the totals."""
        steps = int(offsets[-1] - offsets[0])
        messages = scratch(name, (steps + 1 if keep else 3, self.layout.size))
        messages[0] = entering
        totals = np.empty((len(ages), 4))
        model = self.ring, self.layout, self.transitions, self.rows
        sweeps.forward(*model, offsets, ages, leak, messages, self.scales, totals)
        return messages, messages[steps if keep else 2 - steps % 2], totals

    def _warm_up(self, leak: float) -> Floats:
        if not self.lead:
            return self.uniform
        steps = np.array([0, self.lead]), self.ages - self.lead
        return self.sweep(*steps, self.uniform, "chain alphas", False, leak)[1].copy()

    def _sweep_back(self, offsets: Offsets, ages: Offsets, leaving: Floats) -> Floats:
        betas = scratch("chain betas", (int(offsets[-1] - offsets[0]) + 1, self.layout.size))
        spare = scratch("chain spare", (2 * self.layout.width,))
        model = self.ring, self.layout, self.transitions, self.rows
        self.precise &= sweeps.backward(*model, offsets, ages, leaving, betas, spare)
        return betas
