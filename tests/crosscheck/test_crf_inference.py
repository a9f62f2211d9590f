"""Every query against enumeration and pgmpy, for both forms of model."""

import math
import warnings
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oracles import crf as oracle
from pgm_suite import CRF
from pgm_suite.errors import ImpossibleEvidenceError

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    from pgmpy.inference import VariableElimination

LABELS = ["b", "a", "c"]
FORMS = ["attributes", "function"]


def by_step(t, previous, label, words):
    """A pair of labels scores differently at each word, and one key serves several pairs."""
    return {(previous, label, words[t]): 1.0, "repeats": float(previous == label), label: t / 2}


def random_case(form, seed, length):
    """A model, a sentence, and the score of each path."""
    rng = np.random.default_rng(seed)
    if form == "function":
        words = rng.choice(["x", "y"], length).tolist()
        keys = [*product([oracle.BEGIN, *LABELS], LABELS, "xy"), "repeats", *LABELS]
        weights = {key: rng.normal() for key in keys}
        crf = CRF.from_weights(weights, labels=LABELS, feature_function=by_step)
        return crf, words, oracle.scores(by_step, weights, LABELS, words)
    tokens = [{name: rng.normal() for name in "uvwz" if rng.random() < 0.7} for _ in range(length)]
    state = {key: rng.normal() for key in product("uvw", LABELS) if rng.random() < 0.8}
    moves = {key: rng.normal() for key in product([None, *LABELS], repeat=2)}
    weights = oracle.attribute_weights(state, moves)
    crf = CRF.from_weights(state, moves, labels=LABELS)
    return crf, tokens, oracle.scores(oracle.attribute_function, weights, LABELS, tokens)


def table(distribution, *steps):
    marginal = oracle.marginal(distribution, *steps)
    cells = [marginal[key] for key in product(LABELS, repeat=len(steps))]
    return np.reshape(cells, [len(LABELS)] * len(steps))


pairs = st.tuples(*[st.sampled_from([None, *LABELS])] * 2)


@pytest.mark.parametrize("form", FORMS)
@given(
    seed=st.integers(0, 10**6),
    pinned=st.lists(st.sampled_from([None, None, None, *LABELS]), min_size=1, max_size=4),
    forbidden=st.lists(pairs, max_size=3),
)
def test_queries_match_enumeration(form, seed, pinned, forbidden):
    length, options = len(pinned), {"pinned": pinned, "forbidden": forbidden}
    crf, sentence, scores = random_case(form, seed, length)
    scores = {
        path: score
        for path, score in scores.items()
        if all(pin in (None, label) for pin, label in zip(pinned, path, strict=True))
        and not set(zip([None, *path], [*path, None], strict=True)) & set(forbidden)
    }
    if not scores:
        assert crf.log_partition(sentence, **options) == -math.inf
        with pytest.raises(ImpossibleEvidenceError):
            crf.predict(sentence, **options)
        return
    log_z, distribution = oracle.normalised(scores)
    assert crf.log_partition(sentence, **options) == pytest.approx(log_z)
    assert distribution[tuple(crf.predict(sentence, **options))] == pytest.approx(
        max(distribution.values())
    )
    ranked = crf.decode(sentence, k=100, **options)
    assert {tuple(path): math.exp(log) for path, log in ranked} == pytest.approx(distribution)
    assert [log for _, log in ranked] == sorted((log for _, log in ranked), reverse=True)
    path, log = ranked[-1]
    assert crf.log_probability(sentence, path, **options) == pytest.approx(log, abs=1e-9)

    nodes = np.array([table(distribution, t) for t in range(length)])
    np.testing.assert_allclose(crf.predict_proba(sentence, **options), nodes, atol=1e-12)
    edges = np.reshape([table(distribution, t, t + 1) for t in range(length - 1)], (-1, 3, 3))
    np.testing.assert_allclose(crf.edge_marginals(sentence, **options), edges, atol=1e-12)
    forward = crf.forward_messages(sentence, **options)
    backward = crf.backward_messages(sentence, **options)
    np.testing.assert_allclose([forward.sum(axis=1), backward.sum(axis=1)], 1)
    np.testing.assert_allclose(backward[-1], 1 / 3)
    joined = forward * backward
    np.testing.assert_allclose(joined / joined.sum(axis=1, keepdims=True), nodes, atol=1e-12)


@pytest.mark.parametrize("form", FORMS)
def test_a_batch_is_its_sentences_one_at_a_time(form):
    crf = random_case(form, 0, 1)[0]
    batch = [random_case(form, length, length)[1] if length else [] for length in (3, 0, 1, 5, 0)]
    for query in (crf.predict_proba, crf.edge_marginals, crf.backward_messages, crf.log_partition):
        for sentence, result in zip(batch, query(batch), strict=True):
            np.testing.assert_allclose(result, query(sentence))
    assert crf.predict(batch) == [crf.predict(sentence) for sentence in batch]
    best = [ranked[0][1] for ranked in crf.decode(batch)]
    np.testing.assert_allclose(crf.log_probability(batch, crf.predict(batch)), best, atol=1e-12)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("length", [1, 2, 5])
def test_the_markov_network_gives_the_same_marginals_and_z(form, length):
    crf, sentence, _ = random_case(form, 1, length)
    network = crf.to_pgmpy(sentence)
    assert network.check_model()
    for t, row in enumerate(crf.predict_proba(sentence)):
        factor = VariableElimination(network).query([f"y{t}"], show_progress=False)
        assert factor.state_names[f"y{t}"] == LABELS
        assert np.log(factor.values.sum()) == pytest.approx(crf.log_partition(sentence))
        np.testing.assert_allclose(factor.values / factor.values.sum(), row)


def test_huge_scores_give_a_finite_markov_network():
    crf = CRF.from_weights({("x", "a"): 1.0, ("x", "b"): 0.9998})
    sentence = [{"x": 5000.0}] * 2
    values = VariableElimination(crf.to_pgmpy(sentence)).query(["y1"], show_progress=False).values
    np.testing.assert_allclose(values / values.sum(), crf.predict_proba(sentence)[1])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("blocked", [False, True])
@pytest.mark.parametrize("strength", [0.0, 1.5, math.inf])
def test_gibbs_with_ties_matches_exact_inference(form, blocked, strength):
    crf, sentence, scores = random_case(form, 2, 5)
    keys = ["p", None, "p", None, "p"]
    options = {"tie": keys, "strength": strength}
    log_z, distribution = oracle.normalised(oracle.tied(scores, keys, strength))
    samples = crf.gibbs(sentence, 60_000, blocked=blocked, random_state=0, **options)
    assert samples.converged
    assert set(samples.distribution) <= set(distribution)
    estimates = {path: samples.distribution.get(path, 0) for path in distribution}
    assert estimates == pytest.approx(distribution, abs=0.015)
    assert distribution[tuple(samples.best)] > max(distribution.values()) - 0.015
    np.testing.assert_allclose(samples.marginals[2], table(distribution, 2), atol=0.02)

    factor = VariableElimination(crf.to_pgmpy(sentence, **options)).query(
        ["y2"], show_progress=False
    )
    np.testing.assert_allclose(factor.values / math.exp(log_z), table(distribution, 2))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("position", range(4))
def test_the_blanket_conditional_is_the_full_conditional(form, position):
    crf, sentence, scores = random_case(form, 3, 4)
    keys, labels = [1, 2, 3, 1], ["a", "c", "b", "b"]
    scores = oracle.tied(scores, keys, 0.7)
    line = {k: scores[(*labels[:position], k, *labels[position + 1 :])] for k in LABELS}
    found = crf.gibbs_conditional(sentence, labels, position, tie=keys, strength=0.7)
    assert found == pytest.approx(oracle.normalised(line)[1])


@pytest.mark.parametrize("form", FORMS)
def test_sampled_paths_have_their_exact_probabilities(form):
    crf, sentence, scores = random_case(form, 4, 3)
    paths = list(map(tuple, crf.sample_paths(sentence, 20_000, random_state=0)))
    shares = {path: paths.count(path) / len(paths) for path in scores}
    assert shares == pytest.approx(oracle.normalised(scores)[1], abs=0.015)
