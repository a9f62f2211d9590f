import numpy as np
import pandas as pd
import pytest

from pgm_suite.errors import InputError
from pgm_suite.inputs.batches import flatten
from pgm_suite.inputs.covariates import Covariates

FRAME = pd.DataFrame(
    {"age": [30, 41, 52], "site": ["b", "a", "c"], "wet": [True, False, True]}, index=[7, 8, 9]
)


def learned(X, names):
    return Covariates.learn(names, *flatten(X))


@pytest.mark.parametrize("X", [FRAME, FRAME.to_dict("list"), FRAME.convert_dtypes()])
def test_numbers_stay_and_categories_become_indicators(X):
    covariates = Covariates.from_content(learned(X, ["site", "age", "wet"]).to_content())
    assert covariates.terms == ["site[b]", "site[c]", "age", "wet"]
    assert covariates.sources == ["site", "site", "age", "wet"]
    assert covariates.matrix(*flatten(X)).tolist() == [[1, 0, 30, 1], [0, 0, 41, 0], [0, 1, 52, 1]]


def test_the_first_category_of_a_categorical_is_the_reference():
    dose = pd.Categorical([10, 0, 5], categories=[5, 99, 10, 0])
    assert learned(pd.DataFrame({"dose": dose}), ["dose"]).terms == ["dose[10]", "dose[0]"]


def test_an_array_has_numbered_columns():
    X = np.arange(6.0).reshape(3, 2)
    assert learned(X, [1]).matrix(*flatten(X)).tolist() == [[1], [3], [5]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": [30, None, 52]}, r"column 'age', row 8 .*is missing"),
        ({"age": [30, 41, np.inf]}, r"column 'age', row 9 .*is infinite"),
        ({"site": ["a", "a", None]}, r"column 'site', row 9 .*is missing"),
        ({"site": ["a", "z", "a"]}, r"unknown level 'z' at column 'site', row 8"),
    ],
)
def test_a_bad_value_names_its_row(change, message):
    with pytest.raises(InputError, match=message):
        learned(FRAME, ["age", "site"]).matrix(*flatten(FRAME.assign(**change)))


def test_stray_text_does_not_turn_measurements_into_categories():
    X = {"age": [*map(str, range(20, 50)), "n/a"]}
    with pytest.raises(InputError, match=r"row 30.*'n/a' is not a number"):
        learned(X, ["age"]).matrix(*flatten(X))


def test_ids_are_refused():
    with pytest.raises(InputError, match="300 categories"):
        learned({"who": [f"p{number}" for number in range(300)]}, ["who"])
