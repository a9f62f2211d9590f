"""CRFsuite's model files, against CRFsuite's own answers."""

import numpy as np
import pycrfsuite
import pytest

from pgm_suite import CRF, load
from pgm_suite.errors import FormatError

WORDS = ["caf\u00e9", "cafe\u0301", "a:b", "", "7", "\u732b", "the"]


def sentences(count, seed):
    rng = np.random.default_rng(seed)
    codes = [rng.integers(len(WORDS), size=rng.integers(1, 6)) for _ in range(count)]
    X = [
        [
            {"word": WORDS[code], "x": rng.normal() + code, "odd": bool(code % 2)}
            | {"more": {"ends": [WORDS[code][-1:], "z"]}}
            for code in sentence
        ]
        for sentence in codes
    ]
    return X, [["ZAMB"[(code + (rng.random() < 0.2)) % 4] for code in each] for each in codes]


def trained(path, X, y, algorithm="lbfgs", **settings):
    trainer = pycrfsuite.Trainer(algorithm, settings, verbose=False)
    for sentence, labels in zip(X, y, strict=True):
        trainer.append(sentence, labels)
    trainer.train(str(path))
    tagger = pycrfsuite.Tagger()
    tagger.open(str(path))
    return tagger


@pytest.mark.parametrize(
    "settings",
    [{}, {"c1": 2.0}, {"c1": 1e4}, {"algorithm": "ap"}, {"feature.possible_states": True}],
)
def test_a_model_answers_as_crfsuite_does(tmp_path, settings):
    tagger = trained(tmp_path / "model.bin", *sentences(60, 0), **settings)
    load(tmp_path / "model.bin").save(tmp_path / "copy.pgm")
    X, _ = sentences(20, 1)
    X.append([{"x": "3", "word": 7, "odd": "maybe"}, {"new": 1.0}])  # Each is an unknown name.
    for crf in (load(tmp_path / "model.bin"), load(tmp_path / "copy.pgm")):
        assert type(crf) is CRF
        assert crf.classes_ == tagger.labels()
        for sentence in X:
            assert crf.predict(sentence) == (best := tagger.tag(sentence))
            assert np.exp(crf.log_probability(sentence, best)) == pytest.approx(
                tagger.probability(best)
            )
            theirs = [[tagger.marginal(k, t) for k in crf.classes_] for t in range(len(sentence))]
            np.testing.assert_allclose(crf.predict_proba(sentence), theirs, atol=1e-12)


def test_training_goes_on_from_one(tmp_path):
    trained(tmp_path / "model.crfsuite", *sentences(60, 0))
    crf = CRF(init=load(tmp_path / "model.crfsuite")).fit([[{"word": "new"}]] * 9, [["Q"]] * 9)
    assert crf.predict([{"word": "new"}]) == ["Q"]
    assert crf.score(*sentences(60, 1)) > 0.7


def test_names_in_another_encoding(tmp_path):
    trained(tmp_path / "model", [[[b"caf\xe9"], [b"b"]]], [["x", "y"]])
    with pytest.raises(FormatError, match="encoding="):
        load(tmp_path / "model")
    assert load(tmp_path / "model", encoding="cp1252").predict([[["caf\u00e9"]]]) == [["x"]]


def test_damage_is_refused_or_lies_where_nothing_can_show_it(tmp_path):
    path, (X, y) = tmp_path / "model", sentences(9, 0)
    trained(path, X, y)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for size in [4, 12, 47, 48, 60, *rng.integers(12, len(whole), 20), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(FormatError, match="damaged"):
            load(path)
    refused = set()
    for at in [*range(4, 72, 4), *rng.integers(48, len(whole) - 4, 400)]:
        path.write_bytes(whole[:at] + rng.bytes(4) + whole[at + 4 :])
        try:
            assert np.isfinite(load(path).log_partition(X)).all()
        except FormatError:
            refused.add(at)
    assert refused >= set(range(4, 72, 4)) - {16}  # CRFsuite never fills in that count.
