import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgm_suite.core import cpython
from pgm_suite.core.ragged import offsets_of
from pgm_suite.errors import InputError
from pgm_suite.inputs.lists import decode_lists, encode_list
from pgm_suite.inputs.vocabulary import Vocabulary

NAMES = st.text(max_size=2) | st.integers(-3, 999) | st.tuples(st.booleans()) | st.none()


@pytest.fixture(autouse=True, params=["C API", "Python"], scope="module")
def both_paths(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpython, "USABLE", cpython.USABLE and request.param == "C API")
        patch.setattr("pgm_suite.inputs.lists._SHORT", -1)
        yield


@given(st.lists(NAMES, unique=True), st.lists(NAMES), st.integers(1, 50))
def test_codes_are_places_in_the_list_of_names(names, strangers, copies):
    values = (names + strangers) * copies
    expected = [names.index(value) if value in names else -1 for value in values]
    assert encode_list(values, Vocabulary(names)).tolist() == expected


def test_more_objects_than_are_remembered():
    words = " ".join(f"w{number % 700}" for number in range(5000)).split()
    codes = encode_list(words * 2, Vocabulary(words[:700]))
    assert codes.tolist() == [number % 700 for number in range(5000)] * 2


def test_a_value_that_cannot_be_looked_up():
    with pytest.raises(InputError, match="single value"):
        encode_list(["a", ["b"]], Vocabulary(["a"]))


def test_lists_hold_the_names_and_release_them():
    name = ("own", object())
    names = Vocabulary([name, 7])
    before = sys.getrefcount(name)
    lists = decode_lists(np.array([0, 1, 0, 0], np.int32), offsets_of([3, 0, 1]), names)
    assert lists == [[name, 7, name], [], [name]]
    assert encode_list(lists[0], names).tolist() == [0, 1, 0]
    del lists
    after = sys.getrefcount(name)
    assert after == before


class Meddler:
    """A value whose lookup runs any code."""

    def __init__(self, act):
        self.act = act

    def __hash__(self):
        self.act()
        return 0


@pytest.mark.parametrize("change", [list.clear, list.pop, lambda values: values.append("a")])
def test_a_list_that_changes_length_meanwhile_is_refused(change):
    values = ["a", Meddler(lambda: change(values)), "a", "a"]
    with pytest.raises(InputError, match="changed its length"):
        encode_list(values, Vocabulary(["a"]))


def test_a_value_that_takes_a_freed_ones_address_does_not_take_its_code():
    class Word(str):
        pass

    def replace():
        values[0] = None
        values[2] = Word("b")

    values = [Word("a"), Meddler(replace), "b"]
    assert encode_list(values, Vocabulary(["a", "b"])).tolist() == [0, -1, 1]


@pytest.mark.parametrize(("codes", "length"), [([0, 2], 2), ([0, -1], 2), ([0, 1], 3)])
def test_codes_that_do_not_fit_are_refused(codes, length):
    with pytest.raises(IndexError):
        decode_lists(np.array(codes, np.int32), offsets_of([length]), Vocabulary("ab"))
