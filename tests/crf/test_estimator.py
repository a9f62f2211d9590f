"""The CRF's settings, limits, stopping and storage."""

import math
import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, cross_val_predict

from pgm_suite import CRF, Sequences, load, read_conll
from pgm_suite.errors import (
    ConvergenceWarning,
    FormatError,
    InputError,
    ModelError,
    NotFittedError,
    TooLargeError,
)
from pgm_suite.files.archive import read_archive, write_archive

WORDS = [["the", "cat", "naps"], ["a", "dog", "barks"], ["dogs", "bark"]]
Y = [["D", "N", "V"], ["D", "N", "V"], ["N", "V"]]
X = [[{"word": word, "long": len(word) > 3} for word in words] for words in WORDS]


def words_and_pairs(t, previous, label, words):
    return {(label, words[t]): 1.0, (previous, label): 1.0}


@pytest.fixture(scope="module")
def crf():
    return CRF().fit(X, Y)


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
    with pytest.raises(TooLargeError, match="pair of labels"):
        CRF(feature_function=lambda *_: {}).fit([["a"] * 2000], [list(range(2000))])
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


def test_a_model_unpickled_from_read_only_memory_predicts(crf):
    buffers = []
    pickled = pickle.dumps(crf, protocol=5, buffer_callback=buffers.append)
    assert pickle.loads(pickled, buffers=map(bytes, buffers)).predict(X) == Y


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


def test_a_feature_function_may_refill_one_dict():
    features = {}

    def refills(*arguments):
        features.clear()
        features.update(words_and_pairs(*arguments))
        return features

    found, expected = (CRF(feature_function=f).fit(WORDS, Y) for f in (refills, words_and_pairs))
    assert found.weights_ == expected.weights_


def rare_entities(seed, count):
    """2% of the tokens are entities, and a cue word is one just under half of the time."""
    rng = np.random.default_rng(seed)
    is_cue = rng.random((count, 15)) < 0.04
    words = np.where(
        is_cue, rng.integers(20, size=is_cue.shape), rng.integers(20, 500, is_cue.shape)
    )
    labels = np.where(rng.random(is_cue.shape) < np.where(is_cue, 0.45, 0.002), "B", "O")
    sentences = [
        [{"word": str(word), "cue": word < 20, "bias": 1} for word in row] for row in words.tolist()
    ]
    return sentences, labels


@pytest.mark.parametrize("seed", range(4))
def test_a_development_set_does_not_stop_at_no_entities(seed):
    train, dev, test = (rare_entities(10 * seed + part, 600) for part in range(3))

    def f1(crf):
        return f1_score(test[1].ravel(), np.ravel(crf.predict(test[0])), pos_label="B")

    assert f1(CRF().fit(*train, *dev)) > f1(CRF().fit(*train)) - 0.05 > 0.1


@pytest.mark.parametrize("function", [None, lambda t, _, label, words: {label: words[t][0]}])
def test_sgd_refuses_steps_that_overshoot(function):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=(60, 6))
    features = (2 * y - 1 + rng.normal(size=y.shape) / 3)[..., np.newaxis]
    crf = CRF(algorithm="sgd", feature_function=function)
    assert crf.fit(features, y).score(features, y) > 0.95
    assert crf.fit(features, rng.permuted(y)).n_iter_ == 10  # Nothing to learn is no error.
    with pytest.raises(InputError, match=r"too long.*algorithm='lbfgs', scale the features"):
        crf.fit(features + 10_000, y)


def test_folds_and_routed_metadata():
    assert list(cross_val_predict(CRF(), X * 2, Y * 2, cv=2)) == Y * 2
    search = GridSearchCV(CRF(), {"c1": [100.0, 0.0]}, cv=2, error_score="raise")
    assert search.fit(Sequences(X * 2), Sequences(Y * 2)).best_params_ == {"c1": 0.0}
    steps = []
    with config_context(enable_metadata_routing=True):
        routed = clone(CRF().set_fit_request(callback=True).set_score_request(pinned=True))
        free = [[None] * len(labels) for labels in Y * 2]
        routed_search = GridSearchCV(routed, {"c1": [100.0]}, cv=2, error_score="raise")
        assert routed_search.fit(X * 2, Y * 2, pinned=Y * 2).best_score_ == 1
        assert routed_search.fit(X * 2, Y * 2, pinned=free).best_score_ < 1
        routed_search.set_params(param_grid={"c1": [0.0]}).fit(X * 2, Y * 2, callback=steps.append)
    assert steps


def test_a_search_over_a_corpus(tmp_path):
    lines = [
        "".join(map("{} {}\n".format, words, tags)) for words, tags in zip(WORDS, Y, strict=True)
    ]
    (tmp_path / "tagged").write_text("\n".join(lines * 2))
    corpus = read_conll(tmp_path / "tagged")
    search = GridSearchCV(CRF(feature_function=words_and_pairs), {"c1": [100.0, 0.0]}, cv=2)
    assert search.fit(corpus, corpus.tags).predict(corpus) == Y * 2


def test_nothing_handed_in_or_out_shares_state_with_the_model():
    labels, weights = ["D", "N", "V"], {("word:cat", "N"): 1.0}
    crf = CRF.from_weights(weights, {("N", "V"): 1.0}, labels=labels)
    expected = crf.decode(X, k=3)
    for shared in (labels, weights, crf.classes_, crf.weights_, crf.transitions_):
        shared.clear()
    crf.lattice(X)[0].scores.fill(9.0)
    assert crf.decode(X, k=3) == expected
