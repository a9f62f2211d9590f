"""Labelled sequences in a training part and a test part, as the robot, typos and topics use."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_suite import HMM
from pgm_suite.errors import FormatError
from pgm_suite.files.formats import TEXT
from pgm_suite.files.outputs import check_output, output_to
from pgm_suite.files.sequences.paired import Part, format_paired, read_paired

if TYPE_CHECKING:
    from pgmpy.models import DynamicBayesianNetwork

Names: TypeAlias = NDArray[np.object_]
"""An array of strings, as objects."""


@dataclass
class Steps:
    """Sequences laid end to end, with the true state of every output."""

    states: Names
    outputs: Names
    lengths: list[int]

    @cached_property
    def positions(self) -> NDArray[np.int64]:
        """Each step's place in its own sequence."""
        return np.concatenate([np.arange(length) for length in self.lengths])

    def cut(self, step: int) -> tuple["Steps", "Steps"]:
        """The steps before this one, and the others."""
        before = np.diff(np.cumsum([0, *self.lengths]).clip(max=step))
        after = self.lengths - before
        return (
            Steps(self.states[:step], self.outputs[:step], before[before > 0].tolist()),
            Steps(self.states[step:], self.outputs[step:], after[after > 0].tolist()),
        )

    def learn(self, declared: "DynamicBayesianNetwork", **settings: object) -> HMM:
        """The declared HMM, with its tables counted in these steps."""
        hmm: HMM = HMM.from_pgmpy(declared).set_params(**settings)
        return hmm.fit(self.outputs, self.states, lengths=self.lengths)


@dataclass
class Corpus:
    train: Steps
    test: Steps

    @classmethod
    def read(cls, path: Path, encoding: str | None = None) -> Self:
        paired = read_paired(path, encoding=encoding)
        if not len(paired.train) or not len(paired.test):
            raise FormatError(path, "it needs training sequences, a '..' line and test sequences")
        return cls(_steps_of(paired.train), _steps_of(paired.test))

    def write(self, output: Path | None, *sources: Path | None) -> None:
        """Write a .data file, but never over one of the files that it was made from."""
        check_output(output, *sources, writes=TEXT)
        with output_to(output) as file:
            file.write(format_paired(_sequences(self.train), _sequences(self.test)))

    @cached_property
    def states(self) -> list[str]:
        """Those of both parts, which is what the assignment's Laplace estimates count."""
        return sorted({*pd.unique(self.train.states), *pd.unique(self.test.states)})

    @cached_property
    def symbols(self) -> list[str]:
        return sorted({*pd.unique(self.train.outputs), *pd.unique(self.test.outputs)})

    def guess_from_output(self) -> Names:
        """A baseline with no memory: each test output's commonest state in training."""
        outputs, known = pd.factorize(self.train.outputs)
        states, state_names = pd.factorize(self.train.states)
        counts = np.zeros((len(known) + 1, len(state_names)), np.int64)
        np.add.at(counts, (outputs, states), 1)
        counts[-1] = counts.sum(axis=0)  # Unseen outputs get the index -1.
        seen = pd.Index(known).get_indexer(self.test.outputs)
        return np.asarray(state_names[counts.argmax(axis=1)[seen]], object)


def _steps_of(part: Part) -> Steps:
    states, outputs = (np.array(c.names, object)[c.codes] for c in (part.states, part.outputs))
    return Steps(states, outputs, np.diff(part.offsets).tolist())


def _sequences(steps: Steps) -> list[tuple[list[str], list[str]]]:
    cuts = np.cumsum(steps.lengths)[:-1]
    pairs = zip(np.split(steps.states, cuts), np.split(steps.outputs, cuts), strict=True)
    return [(states.tolist(), outputs.tolist()) for states, outputs in pairs]
