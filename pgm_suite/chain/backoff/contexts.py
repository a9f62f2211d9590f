"""A chain in which each context leans on its suffix: P(x | c) = share(c, x) + rest(c) P(x | c').

Only the contexts with shares of their own are held, as a tree in which c' is the parent of c. A
path is in the longest of them that ends its history. They are numbered depth first, so those that
end alike are adjacent. Let weight(c) be the product of rest(.) from the root down to c. Then
P(x | c) / weight(c), and the context that follows, change only at the edges of the subtree of a
context that has a share for x. So each column of the table is a short list of runs.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.kernels import inlined
from pgm_suite.core.ragged import Codes, Floats, Offsets

_BUCKETS_PER_RUN = 4  # Leaves a look-up about one run to step over.


class Level(NamedTuple):
    """The contexts of one length, in rising order, and their n-grams: a context and a next state.

    The first level has the empty context, with an n-gram for every state, and the second has each
    state as a context. The oldest state of a context may be K, which is the start of a sequence.
    """

    contexts: Offsets
    parents: Offsets
    oldest: Offsets
    rests: Floats
    sources: Offsets
    """Each n-gram's context."""
    states: Offsets
    suffixes: Offsets
    """Where the level before has the same n-gram without its oldest state."""
    shares: Floats


class Runs(NamedTuple):
    """The table, column after column. The cell of context c and state x is x * contexts + c."""

    firsts: Offsets
    """The first cell of each run, and then the number of cells."""
    targets: Codes
    logs: Floats
    """log P(x | c) - log weight(c)."""
    buckets: Codes
    """The run of every cell whose lowest `shift` bits are 0."""
    shift: int


class Grams(NamedTuple):
    """The n-grams of every level, end to end."""

    sources: Offsets
    states: Offsets
    suffixes: Offsets
    targets: Offsets
    shares: Floats
    logs: Floats


class BackOffChain:
    def __init__(self, levels: list[Level]) -> None:
        self.order, self.states = len(levels) - 1, len(levels[0].states)
        self.contexts = sum(len(level.contexts) for level in levels)
        self.singles = levels[1].contexts[: self.states]
        """The context of each state alone. All that end in that state follow it."""
        self.opening = int(levels[1].contexts[self.states])
        firsts = np.searchsorted(self.singles, np.arange(self.contexts), side="right")
        self.last_states = np.maximum(firsts - 1, 0).astype(np.int32)
        """Meaningless for the root and the opening, which no step leads to."""
        self.log_weights = np.zeros(self.contexts)
        for level in levels[1:]:
            self.log_weights[level.contexts] = self.log_weights[level.parents] + np.log(level.rests)
        self.ends = np.arange(1, self.contexts + 1)
        """The context after each one's subtree."""
        for level in reversed(levels[1:]):
            np.maximum.at(self.ends, level.parents, self.ends[level.contexts])
        self._levels = [(level.contexts, level.parents) for level in levels]
        self._first_grams = np.cumsum([0, *(len(level.states) for level in levels)])
        self.grams = self._grams(levels)

    @cached_property
    def runs(self) -> Runs:
        firsts, owners = self.runs_of(np.arange(len(self.grams.states)))
        cells = int(firsts[-1])
        shift = (cells // (_BUCKETS_PER_RUN * len(owners))).bit_length()
        buckets = np.searchsorted(firsts, np.arange(0, cells, 1 << shift), side="right") - 1
        logs = self.grams.logs[owners] - self.log_weights[self.grams.sources[owners]]
        targets = self.grams.targets[owners].astype(np.int32)
        return Runs(firsts, targets, logs, buckets.astype(np.int32), shift)

    def runs_of(self, chosen: Offsets) -> tuple[Offsets, Offsets]:
        """Where each run begins, and the longest of the chosen n-grams that covers it."""
        grams, longest_first = self.grams, chosen[: self.states - 1 : -1]
        begins = grams.states[chosen] * self.contexts + grams.sources[chosen]
        ends = grams.states[longest_first] * self.contexts + self.ends[grams.sources[longest_first]]
        # Of those at one cell, a beginning counts first, and then the end of the shortest n-gram.
        cells = np.concatenate([begins, ends[::-1], [self.states * self.contexts]])
        owners = np.concatenate([chosen, grams.suffixes[longest_first[::-1]]])
        firsts, winners = np.unique(cells, return_index=True)
        return firsts, owners[winners[:-1]]

    def moves(
        self, contexts: NDArray[np.integer], states: NDArray[np.integer]
    ) -> tuple[Floats, Codes]:
        """log P(state | context) and the context that follows, for arrays that broadcast."""
        cells = states.astype(np.int64) * self.contexts + contexts
        runs = np.searchsorted(self.runs.firsts, cells, side="right") - 1
        return self.runs.logs[runs] + self.log_weights[contexts], self.runs.targets[runs]

    @cached_property
    def prospects(self) -> tuple[Floats, Floats]:
        """Bounds on how much better and worse any future scores after each context than the root.

        They are finite, since two paths that take the same states soon share their context.
        """
        grams, gains, losses = self.grams, np.zeros(self.contexts), np.zeros(self.contexts)
        shorter = np.arange(len(grams.states))
        # Each round measures from the suffix of one length, which a step later is one longer.
        for length in reversed(range(self.order)):
            longer = slice(self._first_grams[length + 1], None)
            shorter[longer] = grams.suffixes[shorter[longer]]
            ratios = grams.logs[longer] - grams.logs[shorter[longer]]
            gains = self._bound(np.maximum, gains, ratios, length)
            losses = self._bound(np.minimum, losses, ratios, length)
        return gains, losses

    def _bound(self, extreme: np.ufunc, later: Floats, ratios: Floats, length: int) -> Floats:
        longer, bounds = slice(self._first_grams[length + 1], None), np.zeros(self.contexts)
        extreme.at(bounds, self.grams.sources[longer], ratios + later[self.grams.targets[longer]])
        for contexts, parents in self._levels[length + 1 :]:  # A state with no share backs off.
            backed_off = bounds[parents] + self.log_weights[contexts] - self.log_weights[parents]
            bounds[contexts] = extreme(bounds[contexts], backed_off)
        return bounds

    def _grams(self, levels: list[Level]) -> Grams:
        root, base = levels[0], self.states + 1
        chances, targets = root.shares + root.rests / self.states, self.singles
        parts = [(root.sources, root.states, root.states, targets, root.shares, np.log(chances))]
        for length, level in enumerate(levels[1:], 1):
            own = np.searchsorted(level.contexts, level.sources)
            chances = level.shares + level.rests[own] * chances[level.suffixes]
            targets = targets[level.suffixes]
            # The suffix's target grows by the oldest state, if that makes a context.
            if length < self.order and len(levels[length + 1].contexts):
                longer = levels[length + 1]
                keys = longer.parents * base + longer.oldest
                wanted = targets * base + level.oldest[own]
                found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
                targets = np.where(keys[found] == wanted, longer.contexts[found], targets)
            suffixes = level.suffixes + self._first_grams[length - 1]
            logs = np.log(chances)
            parts.append((level.sources, level.states, suffixes, targets, level.shares, logs))
        return Grams(*map(np.concatenate, zip(*parts, strict=True)))


@inlined
def run_at(runs: Runs, cell: int) -> int:
    run: int = runs.buckets[cell >> runs.shift]
    while runs.firsts[run + 1] <= cell:
        run += 1
    return run
