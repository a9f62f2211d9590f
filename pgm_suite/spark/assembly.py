"""From the features and the array columns beside them to the table that a local HMM reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pgm_suite.inputs.batches import Flat, Steps
from pgm_suite.inputs.columns import Column
from pgm_suite.inputs.forms import Name
from pgm_suite.inputs.layout import Layout
from pgm_suite.inputs.rows import to_columns


@dataclass(frozen=True)
class Assembly:
    names: Sequence[Name] = ()
    """Of the features' own columns. Without them, those go by position."""
    time: str | None = None
    """The column that holds each step's time."""
    has_dates: bool = False
    """Whether times are microseconds since 1970, and not numbers in the user's unit."""

    def flat(self, features: Steps, others: Mapping[str, Column], layout: Layout) -> Flat:
        others = dict(others)
        if self.time is not None:
            times = np.asarray(others.pop(self.time))
            layout = replace(layout, times=times.astype("M8[us]") if self.has_dates else times)
        if not (others or self.names):
            return Flat(features, layout)
        _, own = to_columns(features, layout)
        return Flat(dict(zip(self.names or range(len(own)), own, strict=True)) | others, layout)
