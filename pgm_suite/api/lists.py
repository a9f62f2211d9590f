"""Python lists to codes and back, through CPython's stable C API.

The quickest loops that Python can write take ten times as long a step as decoding does. These
kernels take the addresses of objects, which their callers keep alive, and hold the GIL.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from pgm_suite.kernels import kernel
from pgm_suite.ragged import Codes, Offsets
from pgm_suite.vocabulary import UNKNOWN, Vocabulary

_RECENT = 512
_word = types.intp

_take_gil = types.ExternalFunction("PyGILState_Ensure", types.intc())
_give_gil = types.ExternalFunction("PyGILState_Release", types.void(types.intc))
_keep = types.ExternalFunction("Py_IncRef", types.void(_word))
_drop = types.ExternalFunction("Py_DecRef", types.void(_word))
_new_list = types.ExternalFunction("PyList_New", _word(_word))
_get_item = types.ExternalFunction("PyList_GetItem", _word(_word, _word))
_set_item = types.ExternalFunction("PyList_SetItem", types.intc(_word, _word, _word))
_look_up = types.ExternalFunction("PyDict_GetItemWithError", _word(_word, _word))
_as_integer = types.ExternalFunction("PyLong_AsSsize_t", _word(_word))
_failed = types.ExternalFunction("PyErr_Occurred", _word())
_forget_failure = types.ExternalFunction("PyErr_Clear", types.void())


def encode_list(values: list[Any], names: Vocabulary) -> Codes:
    """As `Vocabulary.encode`, which is left to explain a value that cannot be looked up."""
    codes, recent = np.empty(len(values), np.int32), np.zeros((_RECENT, 2), np.intp)
    return codes if _encode(id(values), id(names.codes), recent, codes) else names.encode(values)


def decode_lists(codes: Codes, offsets: Offsets, names: Vocabulary) -> list[list[Any]]:
    """A list of names for each sequence."""
    if len(codes) and not 0 <= codes.min() <= codes.max() < len(names):
        raise IndexError("a code has no name")
    lists: list[Any] = [None] * (len(offsets) - 1)
    if not _decode(np.require(codes, np.int32, ["C", "W"]), offsets, id(names.names), id(lists)):
        raise MemoryError("the lists of states do not fit in memory")
    return lists


@kernel
def _encode(values: int, table: int, recent: NDArray[np.intp], codes: Codes) -> bool:
    """`recent` remembers codes by address, as lists often hold the same few objects."""
    held, done = _take_gil(), 0
    while done < len(codes):
        value = _get_item(values, done)
        if not value:
            break
        slot = (value >> 4) & (_RECENT - 1)
        if recent[slot, 0] != value:
            _keep(value)  # Its own __hash__ may run any code.
            found = _look_up(table, value)
            _drop(value)
            if not found and _failed():
                break
            recent[slot, 0], recent[slot, 1] = value, _as_integer(found) if found else UNKNOWN
        codes[done] = recent[slot, 1]
        done += 1
    _forget_failure()
    _give_gil(held)
    return done == len(codes)


@kernel
def _decode(codes: Codes, offsets: Offsets, names: int, lists: int) -> bool:
    held, done = _take_gil(), 0
    while done < len(offsets) - 1:
        own = _new_list(offsets[done + 1] - offsets[done])
        if not own:
            break
        for position, code in enumerate(codes[offsets[done] : offsets[done + 1]]):
            name = _get_item(names, code)
            _keep(name)
            _set_item(own, position, name)
        _set_item(lists, done, own)
        done += 1
    _forget_failure()
    _give_gil(held)
    return done == len(offsets) - 1
