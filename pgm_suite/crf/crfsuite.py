"""Reading the model files of CRFsuite, and so of python-crfsuite and sklearn-crfsuite.

A header gives the places of five chunks. Each opens with four letters and its size, and every
number is little-endian.

    FEAT        the features: a kind, a source, a label and a weight
    CQDB, CQDB  the names of the labels, and of the attributes
    LFRF, AFRF  for each label and each attribute, the features whose source it is

There is no checksum, so all that can be is checked against the rest.
"""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.ragged import offsets_of
from pgm_suite.crf.features.design import SparseRows
from pgm_suite.crf.features.names import Attributes
from pgm_suite.crf.named import MOST_LABELS, NamedWeights
from pgm_suite.crf.weights import LARGEST_WEIGHT, Weights
from pgm_suite.errors import FormatError, InputError, TooLargeError
from pgm_suite.files.formats import PathLike
from pgm_suite.inputs.vocabulary import Vocabulary

_HEADER = struct.Struct("<4sI4sI3I5I")
_VERSION, _BYTE_ORDER = 100, 0x62445371
_FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
_STATE, _TRANSITION = 0, 1
_CHUNK_HEADER = 12


def read_model(path: PathLike, encoding: str | None) -> NamedWeights:
    try:
        return _model(Path(path).read_bytes(), encoding or "utf-8")
    except (InputError, TooLargeError) as error:
        raise FormatError(path, str(error)) from None
    except UnicodeDecodeError as error:
        cause = f"the name {error.object!r:.60} in it is not {error.encoding}"
        raise FormatError(path, f"{cause}; pass its encoding, such as encoding='cp1252'") from None
    except (ValueError, IndexError, struct.error) as error:
        raise FormatError(path, f"it is a damaged CRFsuite model ({error})") from None
    except LookupError:
        raise InputError(f"there is no text encoding named {encoding!r}") from None


def _model(data: bytes, encoding: str) -> NamedWeights:
    mark, size, kind, version, _, label_count, attribute_count, *places = _HEADER.unpack_from(data)
    if (mark, kind, version) != (b"lCRF", b"FOMC", _VERSION):
        raise InputError(f"it is not a first-order CRFsuite model of version {_VERSION}")
    if size != len(data):
        raise ValueError(f"it should have {size:,} bytes, and has {len(data):,}")
    if not 0 < label_count <= MOST_LABELS:
        raise InputError(f"it has {label_count:,} labels, and a CRF takes 1 to {MOST_LABELS:,}")
    features_at, labels_at, attributes_at, by_label_at, by_attribute_at = places
    chunk = _chunk(data, features_at, b"FEAT")
    features = np.frombuffer(chunk, _FEATURE, offset=_CHUNK_HEADER)
    if (
        len(features) != struct.unpack_from("<I", chunk, 8)[0]
        or (features["kind"] > _TRANSITION).any()
        or (features["label"] >= label_count).any()
        or not (np.abs(features["weight"]) <= LARGEST_WEIGHT).all()
    ):
        raise ValueError("its features cannot be read")
    labels = _names(_chunk(data, labels_at, b"CQDB"), label_count, encoding)
    names = _names(_chunk(data, attributes_at, b"CQDB"), attribute_count, encoding)

    moves = _by_source(features, _TRANSITION, label_count, data, by_label_at)
    transitions = np.zeros((label_count + 1, label_count + 1))
    transitions[moves.owners, moves.items] = moves.values
    weights = Weights(_by_source(features, _STATE, len(names), data, by_attribute_at), transitions)
    return NamedWeights(Vocabulary(labels, "label"), Attributes.of(names, is_literal=True), weights)


def _chunk(data: bytes, start: int, mark: bytes) -> bytes:
    found, size = struct.unpack_from("<4sI", data, start)
    if found != mark or not _CHUNK_HEADER <= size <= len(data) - start:
        raise ValueError(f"its {mark.decode()} chunk is not where its header says")
    return data[start : start + size]


def _names(chunk: bytes, count: int, encoding: str) -> list[str]:
    """A record is a name's number, its size and its bytes, with a zero last. An array finds it."""
    byte_order, _, array_at = struct.unpack_from("<3I", chunk, 12)
    if byte_order != _BYTE_ORDER or (count and array_at + 4 * count != len(chunk)):
        raise ValueError("a table of its names cannot be read")
    names, end = [], 0
    for number, start in enumerate(np.frombuffer(chunk, "<u4", count, array_at).tolist()):
        stored_number, size = struct.unpack_from("<2I", chunk, start)
        if stored_number != number or start < end or chunk.find(0, start + 8) != start + 7 + size:
            raise ValueError(f"its name {number:,} cannot be read")
        end = start + 8 + size
        names.append(chunk[start + 8 : end - 1].decode(encoding))
    if len(set(names)) < count:
        raise ValueError("it has a name twice")
    return names


def _by_source(
    features: NDArray[Any], kind: int, count: int, data: bytes, start: int
) -> SparseRows:
    """The labels and weights of each source's features, which its list in the file must name."""
    numbers = np.flatnonzero(features["kind"] == kind)
    numbers = numbers[features["source"][numbers].argsort(kind="stable")]
    _, sources, labels, weights = (features[field][numbers] for field in features.dtype.names or ())
    if (sources >= count).any():
        raise ValueError("a feature belongs to no name")
    words = np.frombuffer(_chunk(data, start, b"AFRF" if kind == _STATE else b"LFRF"), "<u4")
    lists = (words[_CHUNK_HEADER // 4 :][:count].astype(np.int64) - start) // 4
    starts = offsets_of(sizes := np.bincount(sources, minlength=count))
    places = (lists + 1 - starts[:-1]).repeat(sizes) + np.arange(len(numbers))
    if (words[lists] != sizes).any() or (words[places] != numbers).any():
        raise ValueError("its features and its lists of them disagree")
    return SparseRows(starts, labels.astype(np.int32), weights.astype(np.float64))
