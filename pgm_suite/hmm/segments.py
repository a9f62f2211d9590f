"""A path of states as a row for each stay."""

from typing import TYPE_CHECKING

import numpy as np

from pgm_suite.core.ragged import Codes, Offsets
from pgm_suite.inputs.layout import Layout
from pgm_suite.inputs.vocabulary import Vocabulary

if TYPE_CHECKING:
    import pandas as pd


def stay_offsets(states: Codes, offsets: Offsets) -> Offsets:
    """The first step of each stay, and then the number of steps. None spans two sequences."""
    is_cut = np.zeros(len(states) + 1, bool)
    is_cut[1:-1] = states[1:] != states[:-1]
    is_cut[offsets] = True
    return np.flatnonzero(is_cut)


def segments(states: Codes, names: Vocabulary, layout: Layout) -> "pd.DataFrame":
    import pandas as pd

    cuts = stay_offsets(states, layout.offsets)
    firsts, lasts = cuts[:-1], cuts[1:] - 1
    sequences = layout.offsets.searchsorted(firsts, "right") - 1
    ids, labels = layout.sequence_names, layout.step_labels
    start, end = (
        steps - layout.offsets[sequences] if labels is None else labels[steps].to_flat_index()
        for steps in (firsts, lasts)
    )
    return pd.DataFrame(
        {
            "sequence": sequences if ids is None else ids[sequences].to_flat_index(),
            "start": start,
            "end": end,
            "state": names.decode(states[firsts]),
            "length": np.diff(cuts),
        }
    )
