"""From answers about a dynamic network's joint state to answers about some of its variables."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from pgm_suite.core.ragged import Codes, Floats, Offsets, first_steps, offsets_of
from pgm_suite.networks.cases import Observed
from pgm_suite.networks.dynamic.joint_chain import JointChain
from pgm_suite.networks.frames import Frames
from pgm_suite.networks.names import Names


class Readout:
    """Each variable has a block of columns, one for each of its states."""

    def __init__(self, names: Names, joint: JointChain, variables: tuple[int, ...]) -> None:
        self._joint, self.variables = joint, variables
        chosen = Names([(names.variables.names[v], names.states[v].names) for v in variables])
        ends = offsets_of(chosen.cardinalities).tolist()
        self._blocks = dict(zip(variables, (slice(*pair) for pair in pairwise(ends)), strict=True))
        self.width: int = ends[-1]
        self.frames = Frames(chosen)

    def posteriors(
        self, query: Callable[[Floats | None], Floats], observed: Observed, offsets: Offsets
    ) -> pd.DataFrame:
        """`query(onto)` gives each step's probabilities of the joint states, times `onto`."""
        onto, differs = self._projection
        rows = query(onto)
        if len(differs):
            firsts = first_steps(offsets)
            rows[np.ix_(firsts, differs)] = rows[firsts, self.width :]

        # The joint state only says what a sensor was likely to read, and it may have been seen.
        for variable, block in self._blocks.items():
            if variable in observed and variable in self._joint.sensors:
                codes = observed[variable][:, None]
                values = np.arange(block.stop - block.start)
                np.copyto(rows[:, block], codes == values, where=codes >= 0)
        return self._table(rows[:, : self.width], None)

    def best(self, path: Codes, observed: Observed, offsets: Offsets) -> pd.DataFrame:
        """What was observed, and elsewhere the likeliest state along a path of joint states."""
        at_first, later = self._likeliest
        states = later.take(path, axis=1)
        for number, variable in enumerate(self.variables):
            if variable not in self._joint.digits:  # Only a sensor has a table for the first step.
                firsts = first_steps(offsets)
                states[number, firsts] = at_first[number].take(path[firsts])
            if variable in observed:
                np.copyto(states[number], observed[variable], where=observed[variable] >= 0)
        return self.frames.decode(states)

    def forecast(self, last: Floats, lengths: Offsets, steps: int, index: Any) -> pd.DataFrame:
        """`last` has the distribution of the joint state at the end of each sequence."""
        table, unstarted = np.exp(self._joint.chain.scores), lengths == 0
        start, transition = table[0], table[1:]
        belief = np.where(unstarted[:, None], start, last @ transition)
        rows = np.empty((len(lengths), steps, self.width))
        for ahead in range(steps):
            rows[:, ahead] = belief @ self._later
            belief = belief @ transition
        rows[unstarted, 0] = start @ self._first
        return self._table(rows.reshape(-1, self.width), index)

    @cached_property
    def _first(self) -> Floats:
        return self._joint.readout(self.variables, first=True)

    @cached_property
    def _later(self) -> Floats:
        return self._joint.readout(self.variables)

    @cached_property
    def _likeliest(self) -> list[Codes]:
        """Each variable's likeliest state in each joint state, at a first step and a later one."""
        return [
            np.array([table[:, own].argmax(axis=1) for own in self._blocks.values()], np.int32)
            for table in (self._first, self._later)
        ]

    @cached_property
    def _projection(self) -> tuple[Floats | None, Offsets]:
        """The table for later steps, and after it those columns in which a first step differs.

        None stands for the joint state itself.
        """
        differs = np.flatnonzero((self._later != self._first).any(axis=0))
        if len(self.variables) == 1 and list(self.variables) == self._joint.state:
            return None, differs
        return np.hstack([self._later, self._first[:, differs]]), differs

    def _table(self, rows: Floats, index: Any) -> pd.DataFrame:
        return self.frames.by_state(range(len(self.variables)), rows.T, index)
