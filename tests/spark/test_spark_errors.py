"""Bad columns, rows and params."""

import math

import numpy as np
import pytest

from pgm_suite import CRF, HMM
from pgm_suite import spark as ml
from pgm_suite.errors import ImpossibleEvidenceError, InputError, UnknownNameError

LABELLED = "features array<string>, label array<string>"
UNKNOWN_E = "unknown symbol 'e'; the"
TAILS_FIRST = r"position 0 of the row whose 'features' is \['t', 't'\]: .* impossible"
GAUSSIAN = {"emissionType": "gaussian", "numStates": 2}


def coin(states=None):
    return HMM.from_params([1, 0], [[0, 1], [0, 1]], [[1, 0], [0.5, 0.5]], states, ["h", "t"])


@pytest.mark.parametrize(
    ("schema", "params", "message"),
    [
        ("features string, label string", {}, "is string, .* gatherSequences"),
        ("features array<double>", {"numStates": 2}, "emissionType is 'gaussian'"),
        ("features array<string>", GAUSSIAN, "must be an array of numbers"),
        ("features array<int>, label array<double>", {}, "'label' is array<double>"),
        ("words array<int>", {"numStates": 2}, r"no single column 'features' among \['words'\]"),
        ("features array<int>", {"labelCol": "tags"}, "no single column 'tags'"),
        ("features array<int>", {}, "set numStates or initialModel"),
        ("features array<int>", {"initialModel": coin()}, "symbols are such as 'h'"),
        (LABELLED, {"initialModel": coin(), "numStates": 3}, "that of initialModel is 2"),
        (LABELLED, {"numMixtures": 2}, "numMixtures is for"),
        (LABELLED, {"smoothing": -1}, "smoothing must be a number that is not negative"),
        (LABELLED, {"threshold": math.nan}, "threshold must be a number from 0 to 1"),
        (LABELLED, {"maxIter": 0}, "maxIter must be a whole number"),
        (LABELLED, {"emissionType": "normal"}, "one of multinomial, poisson"),
        (LABELLED, {"start": "uniform"}, "start must be one of auto, free"),
        (LABELLED, {"n_states": 2}, "no param 'n_states'"),
    ],
)
def test_refused_before_any_job(frame, schema, params, message):
    with pytest.raises(InputError, match=message):
        ml.HiddenMarkovModel(**params).fit(frame([], schema))


@pytest.mark.parametrize(
    ("rows", "params", "error", "message"),
    [
        ([(["h", "t"], ["a"])], {}, InputError, r"\['h', 't'\] has 2 steps, and 1 labels"),
        ([(None, None), ([], [])], {}, InputError, "nothing to learn from"),
        ([([None], ["a"])], {}, InputError, "every step is null"),
        ([(["h"], None)], {}, InputError, "holds no labels"),
        ([(["h", "e"], None)], {"initialModel": coin()}, UnknownNameError, UNKNOWN_E),
        ([(["t", "t"], None)], {"initialModel": coin()}, ImpossibleEvidenceError, TAILS_FIRST),
        ([(["h", "e"], ["a", "a"])], {"symbols": ["h"]}, UnknownNameError, "^unknown symbol 'e'"),
        (
            [(["h"], ["a"]), (["t", "h"], ["a", "z"])],
            {"labelCol": "label", "initialModel": coin(["a", "b"])},
            UnknownNameError,
            "unknown state 'z'",
        ),
    ],
)
def test_refused_rows(frame, rows, params, error, message):
    with pytest.raises(error, match=message):
        ml.HiddenMarkovModel(**params).fit(frame(rows, LABELLED))


def test_steps_must_agree_across_partitions(frame):
    data = frame([([[1.0, 2.0]],), ([[1.0]],)], "features array<array<double>>", 2)
    with pytest.raises(InputError, match="some steps have 2 values, and others 1"):
        ml.HiddenMarkovModel(**GAUSSIAN).fit(data)


def test_unlabelled_states_need_names_of_the_same_type(frame):
    data = frame([(["h", "t", "t"], [7, None, 9])], "features array<string>, label array<int>")
    estimator = ml.HiddenMarkovModel(labelCol="label", numStates=3)
    with pytest.raises(InputError, match="labels name only 2"):
        estimator.fit(data)
    assert estimator.setStates([9, 8, 7]).fit(data).labels == [9, 8, 7]


def test_null_and_empty_rows_add_nothing(frame, assert_same):
    rows = [(None, None), ([], []), (["h", "t"], ["a", "b"]), ([], None), (None, [])]
    model = ml.HiddenMarkovModel().fit(frame(rows, LABELLED, 2))
    assert_same(model, HMM().fit([["h", "t"]], [["a", "b"]]))
    assert ml.HiddenMarkovModel().trainSupervised(frame([(["h"], [None])], LABELLED)) is None


def test_transform(frame):
    model = ml.HMMModel.fromLocal(coin())
    with pytest.raises(InputError, match="already a column 'prediction'"):
        model.transform(frame([], "features array<string>, Prediction int"))
    with pytest.raises(InputError, match="symbols are such as 'h'"):
        model.transform(frame([], "features array<int>"))
    with pytest.raises(Exception, match=r"position 1 of the row .*'edge'\]: unknown symbol 'edge'"):
        model.transform(frame([(["h"],), (["h", "edge"],)], "features array<string>")).collect()


def test_an_error_about_a_token_or_a_width_shows_its_row(frame):
    crf = ml.CRFModel.fromLocal(CRF().fit([[{"size": 1.0}, {"size": 2.0}]], [["a", "b"]]))
    data = frame([([{"size": 1.0}, {"size": math.inf}],)], "features array<map<string,double>>")
    with pytest.raises(Exception, match=r"position 1 of the row whose 'features' is .*inf"):
        crf.transform(data).collect()
    hmm = ml.HMMModel.fromLocal(HMM(emission="gaussian").fit([np.eye(2)], [["a", "b"]]))
    with pytest.raises(Exception, match=r"is \[0.5\]: a step has 1 value.*, and the model reads 2"):
        hmm.transform(frame([([0.5],)], "features array<double>")).collect()
