"""Blocked Gibbs sampling over any product of factors."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pgm_suite.core.parallel import map_ordered, spans
from pgm_suite.core.ragged import Codes, Offsets
from pgm_suite.errors import ImpossibleEvidenceError
from pgm_suite.graph.ancestral import draw_descendants, spawn
from pgm_suite.graph.factor import Factor
from pgm_suite.graph.gibbs.blocks import choose_blocks
from pgm_suite.graph.gibbs.copies import Copies
from pgm_suite.graph.gibbs.diagnostics import Chains, diagnose
from pgm_suite.graph.gibbs.modes import ModeFinder
from pgm_suite.graph.gibbs.sweeps import Sweep, compile_sweep, run_sweeps
from pgm_suite.graph.gibbs.traps import seldom_visited, trapped_variables

_WORK_IN_A_ROUND = 2**23
_UNIFORMS_AT_ONCE = 2**15
_SWEEPS_TO_SETTLE = 50
_MOST_STARTS = 20
# One chain in this many starts at a mode. A lone one among many would hardly move R-hat.
_CHAINS_FOR_A_MODE = 4
_NOT_KEPT = np.empty((0, 0), np.int32)
_IMPOSSIBLE = "the evidence is impossible: it has probability 0 under the model"


def usual_burn_in(length: int) -> int:
    """The sweeps in which a chain that keeps `length` draws should forget where it started."""
    return max(100, length // 5)


def sample(
    cardinalities: Sequence[int],
    log_factors: Iterable[Factor],
    evidence: Mapping[int, int],
    descendants: Sequence[Factor],
    blocks: Iterable[Iterable[int]] | None,
    chains: int,
    burn_in: int,
    length: int,
    rng: np.random.Generator,
    regions: Sequence[Sequence[int]] = (),
) -> Chains:
    """Run chains that each make `burn_in` sweeps, and then keep the states of `length` more.

    The factors hold natural logs, which may be -inf. Unless `blocks` lists the groups to draw
    together, they are chosen by how strongly factors couple them; hard ties always count.
    `descendants` are conditional tables, parents first, of variables that no factor mentions.
    `regions` make good blocks, should the ties in them be too entangled to share one.
    """
    factors = [factor.observe(evidence) for factor in log_factors]
    copies = Copies(cardinalities, factors)
    factors = [copies.substituted(factor) for factor in factors]
    not_free = {*evidence, *copies, *(scope[-1] for scope, _ in descendants)}
    free = [variable for variable in range(len(cardinalities)) if variable not in not_free]
    groups = [
        tuple({copies.original(variable)[0] for variable in block if variable not in evidence})
        for block in blocks or ()
    ]
    orders, hold_every_tie = choose_blocks(
        cardinalities, factors, free, None if blocks is None else groups, regions
    )
    sweeps, work = compile_sweep(cardinalities, factors, orders, chains)
    runs = [
        _Run(cardinalities, sweep, own_rng)
        for sweep, own_rng in zip(sweeps, spawn(rng, chains), strict=True)
    ]
    modes = None
    if not (hold_every_tie and _are_independent(orders, factors)):
        modes = ModeFinder(cardinalities, factors)
        mode, possible = modes.find()
        for run in runs[::_CHAINS_FOR_A_MODE]:
            run.state[:] = mode
    _find_allowed_starts(runs, factors, hold_every_tie)

    draws = np.empty((len(cardinalities), chains * length), np.int32)
    _advance(runs, burn_in, work, _NOT_KEPT)
    _advance(runs, length, work, draws)
    for variable, state in evidence.items():
        draws[variable] = state
    for copy in copies:
        original, states = copies.original(copy)
        draws[copy] = states[draws[original]]
    draw_descendants(descendants, draws, rng)
    result = diagnose(draws.reshape(-1, chains, length).transpose(1, 2, 0), cardinalities)

    if modes is None or not result.converged:
        return result
    possible &= np.repeat([v not in not_free for v in range(len(cardinalities))], cardinalities)
    walk, patience = runs[0].path, usual_burn_in(length)
    for seldom in seldom_visited(result.marginals, possible):
        if found := trapped_variables(cardinalities, factors, draws, seldom, modes, walk, patience):
            return result.doubting([*found, *(c for c in copies if copies.original(c)[0] in found)])
    return result


def _are_independent(blocks: list[list[int]], factors: list[Factor]) -> bool:
    """Whether no factor joins two blocks, so that each sweep is an exact draw from scratch."""
    block_of = {variable: number for number, block in enumerate(blocks) for variable in block}
    return all(len({block_of[variable] for variable in scope}) < 2 for scope, _ in factors)


class _Run:
    """One chain's state and random numbers."""

    def __init__(self, cardinalities: Sequence[int], sweep: Sweep, rng: np.random.Generator):
        self._cardinalities, self._sweep, self._rng = cardinalities, sweep, rng
        self.scatter()

    def scatter(self) -> None:
        self.state: Offsets = self._rng.integers(self._cardinalities)

    def walk(self, state: Offsets, sweeps: int, draws: Codes, column: int) -> None:
        width = len(self._sweep.buckets)
        for start, stop in spans(sweeps, 1 + _UNIFORMS_AT_ONCE // (width + 1)):
            uniforms = self._rng.random((stop - start, width))
            run_sweeps(self._sweep, state, uniforms, draws, column + start)

    def path(self, state: Offsets, sweeps: int) -> Codes:
        draws = np.empty((len(state), sweeps), np.int32)
        self.walk(state, sweeps, draws, 0)
        return draws


def _find_allowed_starts(runs: list[_Run], factors: list[Factor], certain: bool) -> None:
    """Let each chain settle in an allowed state. If `certain`, one sweep is sure to do that."""
    hard = [factor for factor in factors if factor.table.min() == -np.inf]
    if any(factor.table.max() == -np.inf for factor in hard):
        raise ImpossibleEvidenceError(_IMPOSSIBLE)
    sweeps = 1 if certain else _SWEEPS_TO_SETTLE
    for _ in range(_MOST_STARTS):
        map_ordered(lambda run: run.walk(run.state, sweeps, _NOT_KEPT, 0), runs)
        states = np.stack([run.state for run in runs], axis=1)
        forbidden = np.zeros(len(runs), bool)
        for scope, table in hard:
            forbidden |= table[tuple(states[variable] for variable in scope)] == -np.inf
        runs = [run for run, stuck in zip(runs, forbidden, strict=True) if stuck]
        if not runs:
            return
        if certain:
            raise ImpossibleEvidenceError(_IMPOSSIBLE)
        for run in runs:
            run.scatter()
    raise ImpossibleEvidenceError(
        "the sampler found no state that the evidence and the tables' zeros allow, in "
        f"{_MOST_STARTS} starts of a chain; the evidence may be impossible"
    )


def _advance(runs: list[_Run], sweeps: int, work: int, draws: Codes) -> None:
    """Move every chain, in rounds short enough for Ctrl-C to be heard."""

    def walk(job: tuple[int, int, int]) -> None:
        chain, start, stop = job
        runs[chain].walk(runs[chain].state, stop - start, draws, chain * sweeps + start)

    for span in spans(sweeps, 1 + _WORK_IN_A_ROUND // (work + 1)):
        map_ordered(walk, [(chain, *span) for chain in range(len(runs))])
