"""Centring and scaling vectors for L-BFGS, so that their origin and units do not matter."""

from typing import NamedTuple

import numpy as np

from pgm_suite.core.ragged import Codes, Floats
from pgm_suite.crf.features.design import Design, SparseRows
from pgm_suite.crf.features.names import Attributes
from pgm_suite.crf.features.presence import presence_name
from pgm_suite.crf.vectors import centre_and_spread
from pgm_suite.crf.weights import block_weights
from pgm_suite.inputs.vocabulary import composed

_BEST_LENGTH = 2.0
"""The default penalty would crush much shorter vectors, and leave much longer ones free."""
_TOLERANCE = 10.0
"""Vectors that are within this factor of standard ones keep the plain objective."""


class Standard(NamedTuple):
    centres: Floats
    """For each attribute, what training subtracts from its values."""
    units: Floats
    """For each attribute, the weight that costs what a weight of 1 usually does."""
    parts: dict[int, Codes]
    """The attributes of each centred vector, by its attribute of presence."""

    def shifted(self, parameters: Floats, pairs: SparseRows, sign: int) -> Floats:
        """From the weights of vectors as given to those of centred ones (1), or back (-1)."""
        shifted, weights = parameters.copy(), pairs._replace(values=parameters)
        for presence, parts in self.parts.items():
            of_presence = shifted[pairs.starts[presence] : pairs.starts[presence + 1]]
            rows = block_weights(parts, weights, len(of_presence))[:, : len(parts)]
            of_presence += sign * (rows * self.centres[parts]).sum(axis=1)
        return shifted

    def pairs(self, label_count: int) -> Codes:
        """A row of attributes and a row of labels, as `shifted` needs a weight for every label."""
        presences = np.array(list(self.parts), np.int32)
        return np.reshape(np.meshgrid(presences, np.arange(label_count, dtype=np.int32)), (2, -1))


def standardised(design: Design, known: Attributes) -> tuple[Design, Attributes, Standard | None]:
    """The design with centred vectors, and the attributes with those of their presence."""
    centres, units, is_standard = np.zeros(len(known)), np.ones(len(known)), {}
    for key, parts, _, vectors in sorted(design.blocks, key=lambda block: len(block.steps)):
        centre, spread = centre_and_spread(vectors)  # Where widths differ, the commonest decides.
        sizes = np.where(spread > 0, spread * np.sqrt(len(parts)) / _BEST_LENGTH, 1.0)
        offsets = np.abs(centre) / np.where(spread > 0, spread, 1.0)
        is_standard[key] = np.max([sizes, 1 / sizes, offsets]) <= _TOLERANCE
        centres[parts], units[parts] = centre, 1 / sizes
    if all(is_standard.values()):
        return design, known, None

    known, blocks, by_presence = known.reopened(), [], {}
    for block in design.blocks:
        key, parts, _, vectors = block
        if is_standard[key]:
            units[parts] = 1.0
        else:
            by_presence[int(known.number([presence_name(composed(key), len(parts))])[0])] = parts
            vectors = np.subtract(vectors, centres[parts], out=np.empty_like(vectors, np.float32))
        blocks.append(block._replace(vectors=vectors))
    units = np.append(units, np.ones(len(known) - len(units)))
    return Design(design.rows, blocks), known.finished()[0], Standard(centres, units, by_presence)
