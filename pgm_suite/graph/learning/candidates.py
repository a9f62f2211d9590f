"""The sets of parents that a search has scored for each variable, best first.

Given an order of the variables, each takes its best candidate whose members all come before it.
The lists grow only where the search goes: when a candidate is chosen, its neighbours are scored.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.memory import require_memory, scratch
from pgm_suite.core.parallel import map_ordered, thread_count
from pgm_suite.core.ragged import Codes, Floats, Offsets
from pgm_suite.graph.learning.limits import Arcs, Limits
from pgm_suite.graph.learning.neighbours import WORD, BitRows, Counters, score_neighbours
from pgm_suite.graph.learning.sample import ROWS_IN_A_BLOCK
from pgm_suite.graph.learning.scores import Score

MOST_PARENTS = 16
_USUAL_PARENTS = 3
_CANDIDATE = np.dtype(
    [("score", "f8"), ("count", "i4"), ("is_explored", "i4"), ("parents", "i2", MOST_PARENTS)],
    align=True,
)
_FIRST_ROOM, _FIRST_COUNTERS = 256, 2**16
_MOST_COUNTERS = 2**25  # 350 MB for each thread. A larger family takes no further parents.
_DONE, _LIST_IS_FULL = 0, -1
_WORDS_IN_A_JOB = 2**24  # About 10 ms for each family, so that Ctrl-C is soon heard.


class Candidates(NamedTuple):
    """Each array has a row for each variable."""

    sets: NDArray[Any]
    """Records of a score and its parents, in rising order. Spare slots hold any variable."""
    lengths: Offsets
    holders: Codes
    """The ranks of the sets that hold variable 0, then those that hold variable 1, and so on."""
    first_holder: Codes

    @classmethod
    def of(cls, required: Arcs, room: int = _FIRST_ROOM) -> Self:
        """Just the required parents, whose score is not known yet."""
        count = len(required)
        require_memory(count * (room * 112 + 4 * count), f"a search among {count:,} variables")
        sets = np.empty((count, room), _CANDIDATE)
        sets[:, 0] = 0
        sets["score"][:, 0], sets["count"][:, 0] = -np.inf, required.sum(axis=1)
        sets["parents"][:, 0, :count] = np.argsort(~required, kind="stable")[:, :MOST_PARENTS]
        holders = np.empty((count, room * MOST_PARENTS), np.int32)
        return cls(sets, np.ones(count, np.int64), holders, np.zeros((count, count + 2), np.int32))

    def with_more_room(self) -> Self:
        count, room = self.sets.shape
        larger = self.of(np.zeros((count, count), bool), 2 * room)
        larger.sets[:, :room], larger.holders[:, : self.holders.shape[1]] = self.sets, self.holders
        return larger._replace(lengths=self.lengths, first_holder=self.first_holder)

    def scores(self, ranks: Offsets) -> Floats:
        return np.asarray(self.sets["score"][np.arange(len(ranks)), ranks])

    def arcs(self, ranks: Offsets) -> Arcs:
        """The graph in which each variable has the set of that rank."""
        chosen = self.sets[np.arange(len(ranks)), ranks]
        children, slots = (np.arange(MOST_PARENTS) < chosen["count"][:, None]).nonzero()
        arcs = np.zeros((len(ranks), len(ranks)), bool)
        arcs[children, chosen["parents"][children, slots]] = True
        return arcs

    def explored(self, rows: BitRows, score: Score, limits: Limits, positions: Offsets) -> Self:
        """Climb until each variable's best set has no better neighbour, in each row's order."""
        found, needs, most_counters = self, np.zeros(len(self.sets), np.int64), _FIRST_COUNTERS
        waiting = np.arange(len(needs))

        def explore(children: Offsets) -> None:
            space = Counters(
                scratch("short counts", (most_counters,), np.uint16),
                scratch("counts", (most_counters + 2 * most_counters // WORD,)),
                scratch("cells", (ROWS_IN_A_BLOCK,), np.int32),
                np.empty(len(needs) + 8),
                np.empty(MOST_PARENTS + 1),
            )
            trial = np.zeros(2, _CANDIDATE)
            _explore(found, rows, score, limits, positions, children, space, trial, needs)

        while len(waiting):
            parts = max(thread_count(), len(waiting) * rows.bits.size // _WORDS_IN_A_JOB)
            map_ordered(explore, [waiting[at::parts].copy() for at in range(len(waiting))[:parts]])
            found = found.with_more_room() if needs.min() == _LIST_IS_FULL else found
            most_counters = max(most_counters, int(needs.max()))
            waiting = needs.nonzero()[0]
        return found


@inlined
def first_possible(sets: Any, position: Offsets, limit: int, rank: int) -> int:
    """The best set from this rank on whose members all have positions below the limit."""
    while last_position(sets[rank], position) >= limit:
        rank += 1
    return rank


@inlined
def last_position(candidate: Any, position: Offsets) -> int:
    last = -1
    for slot in range(_USUAL_PARENTS):  # With no branch, which the processor could not foresee.
        place = position[np.uint16(candidate.parents[slot])]
        last = max(last, place | -(slot >= candidate.count))
    for slot in range(_USUAL_PARENTS, candidate.count):
        last = max(last, position[np.uint16(candidate.parents[slot])])
    return last


@kernel
def _explore(
    found: Candidates,
    rows: BitRows,
    score: Score,
    limits: Limits,
    positions: Offsets,
    children: Offsets,
    space: Counters,
    trial: NDArray[Any],
    needs: Offsets,
) -> None:
    """Where memory runs out, `needs` says that a list is full, or how many counters it takes."""
    for child in children:
        sets, order, has_changed = found.sets[child], 0, False
        needs[child] = _DONE
        while order < len(positions):
            rank = first_possible(sets, positions[order], positions[order, child], 0)
            if sets[rank].is_explored:
                order += 1
                continue
            trial[0] = sets[rank]
            parents, cells = trial[0].parents[: trial[0].count], int(rows.sizes[child])
            for parent in parents:
                cells *= int(rows.sizes[parent])
            counters = cells * WORD * rows.bits.shape[1]
            if counters > _MOST_COUNTERS:  # Required parents alone may score anything finite.
                sets[rank].score, sets[rank].is_explored = max(sets[rank].score, -(2.0**40)), 1
                has_changed = True
                continue
            if counters > len(space.short):
                needs[child] = counters
            elif found.lengths[child] + len(needs) > len(sets):
                needs[child] = _LIST_IS_FULL
            if needs[child] != _DONE:
                break
            own = score_neighbours(rows, score, child, parents, cells, space)
            sets[rank].score, sets[rank].is_explored, has_changed = own, 1, True
            most_states = score.most_cells // cells if len(parents) < limits.most_parents else 0
            slot = 0
            for other in range(len(needs)):
                if slot < len(parents) and parents[slot] == other:
                    value, is_wanted = space.removed[slot], not limits.required[child, other]
                    slot += 1
                else:
                    value = space.added[other]
                    is_wanted = value > own and rows.sizes[other] <= most_states
                if is_wanted and limits.allowed[child, other]:
                    _toggle(parents, other, trial[1])
                    trial[1].score, trial[1].is_explored = value, 0
                    found.lengths[child] = _insert(sets, found.lengths[child], trial[1])
        if has_changed:
            _list_holders(found, child)


@inlined
def _toggle(parents: Any, other: int, result: Any) -> None:
    """The parents without the other variable, or with it if it is not among them."""
    result.count, is_placed = 0, False
    for slot in range(len(parents) + 1):
        parent = parents[slot] if slot < len(parents) else 2**15
        if parent > other and not is_placed:
            result.parents[result.count] = other
            result.count += 1
        is_placed |= parent >= other
        if slot < len(parents) and parent != other:
            result.parents[result.count] = parent
            result.count += 1


@inlined
def _insert(sets: Any, length: int, new: Any) -> int:
    """Add a set unless a subset of it is as good, and drop those that it so makes useless."""
    rank = 0
    while rank < length and sets[rank].score >= new.score:
        if _is_subset(sets[rank], new):
            return length
        rank += 1
    while rank and sets[rank - 1].score == new.score:
        rank -= 1
    kept = rank
    for old in range(rank, length):
        if not _is_subset(new, sets[old]):
            sets[kept] = sets[old]
            kept += 1
    for at in range(kept, rank, -1):
        sets[at] = sets[at - 1]
    sets[rank] = new
    return kept + 1


@inlined
def _is_subset(small: Any, large: Any) -> bool:
    matched = 0
    for slot in range(large.count if small.count <= large.count else 0):
        matched += matched < small.count and small.parents[matched] == large.parents[slot]
    return bool(matched == small.count)


@inlined
def _list_holders(found: Candidates, child: int) -> None:
    """A counting sort, by which holders[first[v]:first[v + 1]] are those of variable v."""
    sets, first = found.sets[child], found.first_holder[child]
    first[:] = 0
    for rank in range(found.lengths[child]):
        for slot in range(sets[rank].count):
            first[sets[rank].parents[slot] + 2] += 1
    for variable in range(1, len(first)):
        first[variable] += first[variable - 1]
    for rank in range(found.lengths[child]):
        for slot in range(sets[rank].count):
            parent = sets[rank].parents[slot]
            found.holders[child, first[parent + 1]] = rank
            first[parent + 1] += 1
