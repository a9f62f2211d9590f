"""The CRF's input forms, errors, stopping and storage."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from pgm_suite import CRF, Sequences, load
from pgm_suite.errors import (
    ConvergenceWarning,
    FormatError,
    InputError,
    ModelError,
    NotFittedError,
    TooLargeError,
)
from pgm_suite.formats.archive import read_archive, write_archive

WORDS = [["the", "cat", "naps"], ["a", "dog", "barks"], ["dogs", "bark"]]
Y = [["D", "N", "V"], ["D", "N", "V"], ["N", "V"]]
X = [[{"word": word, "long": len(word) > 3} for word in words] for words in WORDS]


def words_and_pairs(t, previous, label, words):
    return {(label, words[t]): 1.0, (previous, label): 1.0}


@pytest.fixture(scope="module")
def crf():
    return CRF().fit(X, Y)


def test_every_form_of_the_same_features_gives_the_same_model(crf):
    flat, labels = [token for s in X for token in s], [label for s in Y for label in s]
    frame = pd.DataFrame(flat).assign(id=[0, 0, 0, 1, 1, 1, 2, 2])
    named = [[{f"word:{t['word']}": 1, "long": float(t["long"])} for t in s] for s in X]
    nested = [[{"word": {t["word"]: True}, "long": np.bool_(t["long"])} for t in s] for s in X]
    fits = [
        CRF().fit(named, Y),
        CRF().fit(nested, Y),
        CRF().fit(iter(X), iter(Y)),
        CRF().fit(flat, labels, lengths=[3, 3, 2]),
        CRF().fit(list(map(pd.DataFrame, X)), Y),
        CRF().fit(pd.Series(X), pd.Series(Y)),
        CRF().fit(Sequences.from_frame(frame, by="id"), labels),
    ]
    for other in fits:
        assert other.weights_ == pytest.approx(crf.weights_, abs=1e-5)
    strings = [[[f"word:{t['word']}", *["long"] * t["long"]] for t in s] for s in X]
    np.testing.assert_allclose(crf.predict_proba(strings)[1], crf.predict_proba(X[1]))


values = st.one_of(
    st.sampled_from(["a", "b", "", "1", 0, 1, True, False, None, 1.0, ["a", "c"], {"b": 2}]),
    st.floats(-3, 3),
)


@given(st.lists(st.dictionaries(st.sampled_from("kmn"), values), min_size=1, max_size=6))
def test_remembered_features_score_as_fresh_ones_do(tokens):
    names = [key + ending for key in "kmn" for ending in ("", ":a", ":b", ":", ":1", ":c")]
    weights = {(name, "yes"): number / 7 for number, name in enumerate(names, 1)}
    crf = CRF.from_weights(weights, labels=["no", "yes"])

    def total(key, value):
        if isinstance(value, dict):
            return sum(total(f"{key}:{inner}", item) for inner, item in value.items())
        if isinstance(value, list):
            return sum(total(key, item) for item in value)
        if isinstance(value, str):
            return weights[f"{key}:{value}", "yes"]
        return weights[key, "yes"] * (value or 0)

    expected = [sum(total(*item) for item in token.items()) for token in tokens]
    no, yes = crf.predict_proba(tokens * 1100)[-len(tokens) :].T
    np.testing.assert_allclose(np.log(yes / no), expected, atol=1e-9)


def test_results_take_the_shape_of_the_input(crf):
    assert crf.predict(X) == Y
    assert crf.predict(X[0]) == Y[0]
    assert crf.predict([[], X[2]]) == [[], Y[2]]
    assert crf.predict([]) == []
    assert crf.predict(X[0] + X[2], lengths=[3, 2]) == Y[0] + Y[2]
    assert crf.predict_marginals(X)[0][1]["N"] == crf.predict_proba(X)[0][1, 1]
    frame = pd.DataFrame(X[0], index=list("xyz"))
    assert crf.predict(frame).to_dict() == {"x": "D", "y": "N", "z": "V"}
    assert list(crf.predict_proba(frame[["long", "word"]]).columns) == crf.classes_
    assert crf.predict(X[0], pinned={-1: "N"})[-1] == "N"
    assert crf.score(X, [["D", "N", "other"], ["D", None, "V"], Y[2]]) == 6 / 7


@pytest.mark.parametrize(
    ("low", "high"),
    [
        ({"x": -1.0}, {"x": 0.0}),
        ({"x": 5000}, {"x": 0}),
        ({"x": 5000, "bias": 1}, {"x": 5100, "bias": 1}),
        ({"x": 1e20}, {"x": -1e20}),
        ({"v": [0.5, -1.0]}, {"v": [0.5, 1.0]}),
        ({"v": np.array([0.5, -1.0])}, {"v": np.array([0.5, 1.0])}),
        (np.array([0.5, -1.0]), np.array([0.5, 1.0])),
        ([0.5, -1.0], [0.5, 1.0]),
    ],
)
def test_negative_large_and_vector_features_are_learned_from(low, high):
    bits = np.random.default_rng(0).integers(2, size=(60, 4))
    sentences = [[(low, high)[bit] for bit in row] for row in bits]
    labels = [[("B-Städte", "O")[bit] for bit in row] for row in bits]
    crf = CRF(c2=1e-3, boundaries=True).fit(sentences, labels)
    assert crf.predict(sentences) == labels
    assert np.isfinite(crf.predict_proba(sentences)).all()


@pytest.mark.parametrize(
    ("sentences", "labels", "message"),
    [
        ([], [], "nothing to learn from"),
        ([[], []], [[], []], "nothing to learn from"),
        (WORDS, Y, "position 0 of sequence 0: 'the' is not a token's features"),
        ([X[0], [{}, {"x": math.nan}]], Y[::2], "position 1 of sequence 1: the feature 'x' is nan"),
        (iter([X[0], [{}, {"x": math.inf}]]), Y[::2], "position 1 of sequence 1: .* is inf"),
        ([[{"x": 10**400}]], [["a"]], "'x' is inf"),
        ([[{"v": [1.0, math.nan]}]], [["a"]], r"'v\[1\]' is nan"),
        (np.array([[1.0], [math.nan]]), ["a", "b"], r"position 1: the feature '\[0\]' is nan"),
        (pd.DataFrame({"x": [1.0, math.nan]}), ["a", "b"], "row 1 .* 'x' is nan"),
        ([[{"x": ["a", 1]}]], [["a"]], "neither a list of strings nor a vector"),
        ([[{"x": object()}]], [["a"]], "not text, a number or a vector"),
        (X, Y[:2], "X has 3 sequences and y 2"),
        (X, Y[::-1], "sequence 0 has 3 steps in X and 2 in y"),
        (X[:1], [["D", None, "V"]], "the label at position 1 of sequence 0 is missing"),
    ],
)
def test_bad_data_is_refused_with_its_place(sentences, labels, message):
    with pytest.raises(InputError, match=message):
        CRF().fit(sentences, labels)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"c1": -1}, "c1 must be"),
        ({"c2": math.nan}, "c2 must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"algorithm": "newton"}, "algorithm must be"),
        ({"labels": ["D", "N"]}, "unknown label 'V' at position 2 of sequence 0"),
        ({"forbidden": [("D", "Q")]}, "unknown label 'Q'"),
        ({"forbidden": ["DN"]}, "a transition is a pair"),
        ({"forbidden": [(None, "N")]}, "sequence 2 use a forbidden transition into position 0"),
        ({"forbidden": [("V", None)]}, "sequence 0 use a forbidden transition after position 2"),
        ({"feature_function": lambda *_: None}, "gave None, not a dict"),
        ({"feature_function": lambda *_: {"x": "text"}}, "values must be numbers"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        CRF(**settings).fit(X, Y)


def test_limits_and_bad_weights():
    with pytest.raises(NotFittedError):
        CRF().predict(X)
    with pytest.raises(TooLargeError, match="labels"):
        CRF().fit([[{}] * 3000], [list(range(3000))])
    with pytest.raises(TooLargeError, match="at most 40 labels"):
        CRF(feature_function=words_and_pairs).fit([["a"] * 50], [list(range(50))])
    with pytest.raises(ModelError, match="not a finite number"):
        CRF.from_weights({("x", "a"): math.nan})
    with pytest.raises(ModelError, match="neither"):
        CRF.from_weights({"x": 1.0})


def test_a_failed_fit_leaves_the_model_as_it_was():
    crf = CRF().fit(X, Y)
    with pytest.raises(InputError):
        crf.fit(WORDS, Y)
    assert crf.predict(X) == Y


def test_degenerate_data_still_fits():
    assert CRF().fit([[{}, {}]], [["a", "a"]]).predict([{"new": 1}]) == ["a"]
    assert CRF(c1=100).fit(X, Y).weights_ == {}
    assert CRF(c2=0).fit(X, Y).predict(X) == Y
    assert CRF(feature_function=lambda *_: {}).fit(WORDS, Y).loss_ == pytest.approx(8 * math.log(3))


@pytest.mark.parametrize("algorithm", ["lbfgs", "sgd"])
def test_forbidden_transitions_never_occur(algorithm):
    crf = CRF(algorithm=algorithm, forbidden=[("N", "D"), (None, "V"), ("D", None)]).fit(X, Y)
    assert crf.transitions_["N", "D"] == -math.inf
    paths = [path for path, _ in crf.decode(X[0][::-1], k=27)]
    assert len(paths) == 10
    assert all(path[0] != "V" and path[-1] != "D" and "ND" not in "".join(path) for path in paths)


def test_stopping_at_the_limit_warns():
    with pytest.warns(ConvergenceWarning, match="after 2 iterations"):
        crf = CRF(max_iter=2).fit(X, Y)
    assert (crf.converged_, crf.n_iter_) == (False, 2)


def test_early_stopping_keeps_the_best_weights_on_the_development_set():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=(80, 5))
    features = rng.normal(size=(80, 5, 150))
    features[:, :, 0] += 2 * y - 1
    steps = []
    crf = CRF(c2=1e-4, patience=4)
    crf.fit(features[:40], y[:40], features[40:], y[40:], callback=steps.append)
    scores = [step.dev_accuracy for step in steps]
    assert len(scores) == np.argmax(scores) + 1 + 4
    assert crf.score(features[40:], y[40:]) == max(scores) > scores[-1]
    assert np.mean(steps[0].dev_labels == y[40:]) == scores[0]
    assert crf.loss_ > crf.history_[-1]


def test_progress_is_shown_only_when_asked_for(capsys):
    CRF().fit(X, Y)
    assert capsys.readouterr() == ("", "")
    CRF(progress=True).fit(X, Y)
    assert "loss" in capsys.readouterr().err


def test_it_is_a_scikit_learn_estimator(crf):
    assert clone(crf).get_params() == crf.get_params()
    assert pickle.loads(pickle.dumps(crf)).decode(X, k=3) == crf.decode(X, k=3)
    search = GridSearchCV(CRF(), {"c1": [100.0, 0.0]}, cv=2).fit(X * 2, Y * 2)
    assert search.best_params_ == {"c1": 0.0}


def test_a_saved_model_keeps_its_answers_and_the_types_of_its_labels(tmp_path):
    names = {"D": 7, "N": ("n", 1), "V": "B-Städte"}
    y = [[names[label] for label in labels] for labels in Y]
    crf = CRF(c1=0.01, forbidden={(7, 7)}, boundaries=True).fit(X, y)
    crf.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert isinstance(loaded, CRF)
    assert loaded.predict(X) == y
    assert (loaded.decode(X, k=4), loaded.loss_, loaded.c1) == (crf.decode(X, k=4), crf.loss_, 0.01)


def test_a_saved_feature_function_must_be_given_again(tmp_path):
    crf = CRF(feature_function=words_and_pairs).fit(WORDS, Y)
    crf.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    with pytest.raises(InputError, match=r"set crf\.feature_function"):
        loaded.predict(WORDS)
    loaded.feature_function = words_and_pairs
    assert loaded.decode(WORDS, k=2) == crf.decode(WORDS, k=2)


@pytest.mark.parametrize(
    ("key", "damage"),
    [
        ("pair_labels", lambda labels: labels + 3),
        ("pair_counts", lambda counts: counts + 1),
        ("pair_counts", lambda counts: counts[np.newaxis]),
        ("weights", lambda weights: weights * math.nan),
        ("transitions", lambda table: table[1:]),
        ("features", lambda names: [*names, "extra"]),
        ("labels", lambda names: names[1:]),
        ("form", lambda _: "function"),
        ("settings", lambda _: {"feature_function": "print"}),
    ],
)
def test_a_damaged_model_is_refused(crf, tmp_path, key, damage):
    crf.save(tmp_path / "model")
    kind, content = read_archive(tmp_path / "model")
    write_archive(tmp_path / "model", kind, content | {key: damage(content[key])})
    with pytest.raises(FormatError, match="damaged"):
        load(tmp_path / "model")
