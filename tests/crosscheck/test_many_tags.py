"""What is done to make many tags quick, against the exact engine and plain arithmetic."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgm_suite import CRF, Tagger, load, use_threads
from pgm_suite.chain import viterbi
from pgm_suite.chain.scores import Chain, Evidence
from pgm_suite.core.ragged import offsets_of
from pgm_suite.crf.learning.online_transitions import BeamTransitions, ExactTransitions
from pgm_suite.crf.viterbi import best_paths
from pgm_suite.errors import ImpossibleSequenceError


@settings(max_examples=60, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([1, 3, 17, 131]), st.sampled_from([0, 0.3, 0.9]))
def test_skipping_rows_changes_no_path(seed, count, barred):
    """Whole numbers make ties, which must go the same way."""
    rng = np.random.default_rng(seed)
    table = rng.integers(-2, 3, (count + 1, count)).astype(float)
    table[rng.random(table.shape) < barred] = -np.inf
    table[rng.random(count + 1) < barred, count // 3 + 1 :] = -np.inf
    offsets = offsets_of(rng.integers(0, 9, 5))
    scores = rng.integers(0, rng.choice([2, 40]), (offsets[-1], count)).astype(float)
    scores[rng.random(scores.shape) < barred] = -np.inf
    chain, evidence = Chain(table), Evidence.dense(scores, offsets)
    try:
        expected = viterbi.best_paths(chain, evidence)
    except ImpossibleSequenceError:
        with pytest.raises(ImpossibleSequenceError):
            best_paths(chain, evidence)
        return
    for _ in range(2):  # The second time, the leads are known.
        found = best_paths(chain, evidence)
        np.testing.assert_array_equal(found.states, expected.states)
        np.testing.assert_allclose(found.scores, expected.scores)


def test_a_crf_with_many_labels_decodes_a_large_batch_as_the_engine_does():
    rng, labels = np.random.default_rng(0), range(120)
    weights = {(f"[{part}]", label): 3 * rng.normal() for part in range(5) for label in labels}
    crf = CRF.from_weights(weights, {(a, b): rng.normal() for a in labels for b in labels})
    X = [rng.normal(size=(length, 5)) for length in rng.integers(1, 40, 150)]
    for path, ranked in zip(crf.predict(X), crf.decode(X, k=2), strict=True):
        assert list(path) == list(ranked[0][0])


def test_the_beam_gives_the_exact_gradient_where_it_drops_next_to_nothing():
    rng, count = np.random.default_rng(0), 21
    table, offsets = rng.normal(size=(count + 1, count)) / 3, np.array([0, 1, 7, 12])
    scores = rng.normal(size=(12, count)) / 3 - 20 * (rng.random((12, count)) < 0.5)
    states = scores.argmax(axis=1).astype(np.int32)
    states[[2, 3, 11]], states[8] = -1, -2
    choices = np.array([np.ones(count, bool), np.arange(count) < 9])
    exact, beam = (
        kind(table.copy(), np.ones_like(table), choices)
        for kind in (ExactTransitions, BeamTransitions)
    )
    for _ in range(2):
        expected = exact.learn(scores, states, offsets, 0.1)
        np.testing.assert_allclose(
            beam.learn(scores.copy(), states, offsets, 0.1), expected, atol=1e-4
        )
    np.testing.assert_allclose(beam.table, exact.table, atol=2e-4)
    assert np.abs(beam.table - table).max() > 0.05


def inflected(count, seed, cases=40, spans=False):
    """A noun's ending gives its number, and only the word before it gives its case."""
    rng, X, y = np.random.default_rng(seed), [], []
    for _ in range(count):
        words, tags = [], []
        for case, number, stem in rng.integers([cases, 3, 50], size=(3, 3)):
            words += [f"p{case}q", f"w{stem}{'aeo'[number]}"]
            kind = f"{case}/{number}"
            tags += [f"B-{kind}", f"I-{kind}"] if spans else [f"P{case}", f"N{kind}"]
        X.append([*words, "."])
        y.append([*tags, "O"])
    return X, y


@cache
def tagger(spans):
    return Tagger(epochs=4).fit(*inflected(500, 0, spans=spans))


@pytest.mark.parametrize("spans", [False, True])
def test_a_tagger_learns_many_tags_and_its_answers_agree(tmp_path, spans):
    tagger(spans).save(tmp_path / "many.pgm")
    model, (X, y) = load(tmp_path / "many.pgm"), inflected(40, 1, spans=spans)
    assert len(model.classes_) > 150
    assert model.score(X, y) > 0.95
    assert model.predict(X) == tagger(spans).predict(X) == [r[0][0] for r in model.decode(X, k=2)]
    tag, column = y[0][3], model.classes_.index(y[0][3])
    free, pinned = (model.lattice(X[0], pinned=pins)[0].log_totals() for pins in (None, {3: tag}))
    assert model.predict_proba(X[0])[3, column] == pytest.approx(np.exp(pinned - free)[0])


def test_many_tags_may_be_partly_known_or_come_later():
    X, y = inflected(600, 2)
    partial = [
        [None if (t + n) % 4 == 0 else tag for t, tag in enumerate(s)] for n, s in enumerate(y)
    ]
    test = inflected(40, 1)
    assert Tagger(epochs=4).fit(X, partial).score(*test) > 0.9
    few = Tagger(epochs=4).fit(*inflected(200, 0, cases=20))
    assert len(few.classes_) < 100
    more = Tagger(epochs=4, init=few).fit(X, y)
    assert more.score(*test) > 0.95
    assert Tagger(epochs=1, init=more).fit(X[:5], y[:5]).score(*test) > 0.95


def test_the_thread_count_changes_no_weight():
    with use_threads(3):
        other = Tagger(epochs=4).fit(*inflected(500, 0))
    X, _ = inflected(3, 1)
    np.testing.assert_array_equal(other.predict_proba(X), tagger(False).predict_proba(X))
