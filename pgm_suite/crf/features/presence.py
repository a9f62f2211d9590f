"""The attribute that says that a token has a vector, such as "v[all 300]".

Training gives a model one when it centres the vectors. Its weights take their mean out of the
scores, so the others apply to the vectors as they are given, and a token may still lack one.
"""

import re

import numpy as np

from pgm_suite.crf.features.design import Block, Design
from pgm_suite.crf.features.names import Attributes

is_presence = re.compile(r"\[all \d+\]$").search


def presence_name(key: str, width: int) -> str:
    return f"{key}[all {width}]"


def with_presence(design: Design, known: Attributes) -> Design:
    """The same, with those of these attributes that the model has. Blocks keep double precision."""
    if known.columns:  # A matrix may come back as a table, and may since have gained columns.
        steps = np.arange(design.rows.height)
        owners = [(presence_name("", n + 1), steps) for n in range(len(known.columns))]
    elif design.blocks:
        owners = [(presence_name(b.key, len(b.attributes)), b.steps) for b in design.blocks]
    else:
        return design
    codes = known.number([name for name, _ in owners])
    more = [
        Block(name, np.array([code], np.int32), steps, np.ones((len(steps), 1), np.float32))
        for code, (name, steps) in zip(codes.tolist(), owners, strict=True)
        if code >= 0
    ]
    return Design(design.rows, [*design.blocks, *more])
