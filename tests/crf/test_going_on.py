"""Training from an earlier model, and from labels that are partly known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from pgm_suite import CRF, load
from pgm_suite.errors import InputError, NotFittedError


def tokens(text):
    return [{"word": word, "bias": 1.0} for word in text.split()]


X, Y = [tokens("the cat naps"), tokens("a dog runs")], [["D", "N", "V"]] * 2
MORE = [tokens("the red fox naps"), tokens("a cat runs")], [["D", "A", "N", "V"], Y[0]]


@pytest.mark.parametrize(
    "settings", [{}, {"c1": 0.05}, {"algorithm": "sgd", "learning_rate": 0.05}]
)
def test_a_saved_model_learns_new_words_and_labels_and_keeps_the_old(tmp_path, settings):
    CRF().fit(X, Y).save(tmp_path / "first.pgm")
    first = load(tmp_path / "first.pgm")
    crf = clone(CRF(init=first, **settings)).fit(MORE[0] * 20, MORE[1] * 20)
    assert crf.classes_ == ["A", "D", "N", "V"]
    assert crf.weights_["word:dog", "N"] == first.weights_["word:dog", "N"]
    crf.save(tmp_path / "second.pgm")
    assert load(tmp_path / "second.pgm").predict([X[1], *MORE[0]]) == [Y[1], *MORE[1]]


def test_the_order_of_labels_and_the_forbidden_pairs_are_kept():
    first = CRF(labels=["V", "N", "D"], forbidden=[("V", "D")]).fit(X, Y)
    crf = CRF(init=first).fit(*MORE)
    assert crf.classes_ == ["V", "N", "D", "A"]
    assert crf.transitions_["V", "D"] == -np.inf
    with pytest.raises(InputError, match="forbidden transition into position 1"):
        CRF(init=first).fit([tokens("naps the")], [["V", "D"]])


def test_new_data_is_matched_to_the_earlier_form():
    frame = pd.DataFrame({"x": [1.0, -1.0], "zone": ["7", "8"]})
    first = CRF().fit(frame, [1, 2])
    names = {name for name, _ in first.weights_}
    for same in (frame.to_numpy(float), frame.astype(str), frame.astype(float)[["zone", "x"]]):
        crf = CRF(init=first).fit(same, ["1", "2"])
        assert ({name for name, _ in crf.weights_}, crf.classes_) == (names, [1, 2])
    assert CRF(init=first).fit(frame.assign(new=1.0), [1, 2]).n_attributes_ == len(names) + 1
    with pytest.raises(InputError, match="no column 'zone'"):
        CRF(init=first).fit(frame[["x"]], [1, 2])


def test_what_cannot_go_on_is_refused():
    first = CRF().fit([[{"v": [1.0, 2.0]}, {"v": [0.0, 1.0]}]], [["a", "b"]])
    with pytest.raises(InputError, match="has 3 numbers, and had 2"):
        CRF(init=first).fit([[{"v": [1.0, 2.0, 3.0]}]], [["a"]])
    with pytest.raises(InputError, match="lacks 'b'"):
        CRF(init=first, labels=["a"]).fit([[{"v": [1.0, 2.0]}]], [["a"]])
    with pytest.raises(InputError, match="feature_function"):
        CRF(init=first, feature_function=lambda *_: {}).fit([["word"]], [["a"]])
    with pytest.raises(InputError, match="load"):
        CRF(init="first.pgm").fit(X, Y)
    with pytest.raises(NotFittedError, match="init"):
        CRF(init=CRF()).fit(X, Y)


def test_a_sentence_with_no_labels_teaches_nothing():
    crf = CRF(tol=1e-9).fit([*X, X[0]], [*Y, None])
    assert crf.weights_ == pytest.approx(CRF(tol=1e-9).fit(X, Y).weights_, abs=1e-3)


def test_known_labels_that_no_path_joins_are_refused():
    crf = CRF(forbidden=[("a", "b"), ("b", "a")])
    with pytest.raises(InputError, match="sequence 1 use a forbidden transition into position 2"):
        crf.fit(X, [["a", None, "a"], ["a", None, "b"]])
