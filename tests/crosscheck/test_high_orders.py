"""A chain held as n-grams gives the answers of the whole table, and of the sum over every path."""

import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgm_suite import HMM, load
from pgm_suite.chain.backoff import queries
from pgm_suite.emissions import Gaussian
from pgm_suite.errors import FormatError, ImpossibleSequenceError, TooLargeError
from pgm_suite.files.archive import read_archive, write_archive
from pgm_suite.transitions import interpolated
from pgm_suite.transitions.interpolated import Interpolated
from tests.oracles.ngrams import WittenBell


def fitted(as_ngrams, X, y, **keywords):
    """As n-grams or as a whole table, whatever its size."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interpolated, "_SMALL_TABLE", 0 if as_ngrams else np.inf)
        patch.setattr(interpolated, "_ENTRIES_PER_NGRAM", 0)
        hmm = HMM(**keywords).fit(X, y)
    assert isinstance(hmm.model.parameters.transitions, Interpolated) == as_ngrams
    return hmm


def both(X, y, **keywords):
    return fitted(True, X, y, **keywords), fitted(False, X, y, **keywords)


def text(rng, n_states, words, noise=0.2):
    """States that spell words from a small dictionary, and a noisy copy of them."""
    own = np.random.default_rng(n_states)
    dictionary = [own.integers(n_states, size=own.integers(2, 8)) for _ in range(30)]
    states = np.concatenate([dictionary[word] for word in rng.integers(30, size=words)])
    slips = rng.random(len(states)) < noise
    return np.where(slips, rng.integers(n_states, size=len(states)), states), states


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 5), st.integers(2, 4), st.integers(0, 2**32))
def test_every_query_matches_the_whole_table(n_states, order, seed):
    rng = np.random.default_rng(seed)
    lengths = [1, *rng.integers(0, rng.choice([4, 60]), size=rng.integers(5))]
    y = [rng.choice(n_states, n, p=rng.dirichlet([0.5] * n_states)).tolist() for n in lengths]
    emission = Gaussian(np.arange(n_states)[:, None], np.full((n_states, 1), rng.choice([1e-4, 1])))
    sparse, dense = both(
        [rng.normal(own).tolist() for own in y], y,
        order=order, states=range(n_states), init={"emission": emission}, fixed="emission",
    )  # fmt: skip
    X = [rng.uniform(0, n_states - 1, n).tolist() for n in (40, 0, 1, order, 9)]
    X[0][7] = None

    def same(ask):
        for ours, theirs in zip(ask(sparse), ask(dense), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)

    same(lambda hmm: [hmm.start_, *hmm.opening_, hmm.transition_, hmm.n_parameters_])
    same(lambda hmm: hmm.score_sequences(X))
    same(lambda hmm: hmm.predict_proba(X))
    same(lambda hmm: hmm.filter(X))
    same(lambda hmm: [ahead.states for ahead in hmm.forecast(X, 6)])
    same(lambda hmm: [[score for _, score in own] for own in hmm.decode(X, 5)])
    same(lambda hmm: [*hmm.model.parameters.table.long_run(), hmm.model.parameters.table.stays])
    same(lambda hmm: hmm.predict(X))
    same(lambda hmm: hmm.predict_proba(X[0], pinned={3: 0}))

    def streamed(hmm):
        stream = hmm.stream(lag=seed % 4)
        early = stream.flush(), stream.extend(X[0][:2]), stream.extend(X[0][2:])
        return [*early, stream.update(0.0), stream.flush(), stream.log_likelihood]

    same(streamed)


@pytest.mark.parametrize("order", [2, 5, 12])
def test_paths_and_sums_match_the_oracle(order):
    rng = np.random.default_rng(order)
    X, y = zip(*(map(np.ndarray.tolist, text(rng, 3, words)) for words in (40, 1, 9)), strict=True)
    hmm = fitted(True, list(X), list(y), order=order, symbols=range(3))
    seen = X[0][:7]
    joint = WittenBell(y, 3, order).joint(hmm.emission_.T[seen])
    total, ranked = sum(joint.values()), sorted(joint.items(), key=lambda item: -item[1])

    assert hmm.score(seen) == pytest.approx(np.log(total), rel=1e-12)
    found = hmm.decode(seen, 20)
    assert [score for _, score in found] == pytest.approx([np.log(p) for _, p in ranked[:20]])
    assert [np.log(joint[tuple(path)]) for path, _ in found] == pytest.approx([s for _, s in found])
    assert len({tuple(path) for path, _ in found}) == 20
    marginals = np.zeros((7, 3))
    for path, chance in joint.items():
        marginals[range(7), path] += chance / total
    np.testing.assert_allclose(hmm.predict_proba(seen), marginals, rtol=1e-10)

    drawn = Counter(map(tuple, hmm.sample_paths(seen, 20_000, random_state=0)))
    for path, chance in ranked[:5]:
        assert drawn[path] / 20_000 == pytest.approx(chance / total, abs=0.012)
    prior = WittenBell(y, 3, order).joint(np.ones((4, 3)))
    drawn = Counter(tuple(own) for own in hmm.sample([4] * 5000, random_state=0).states)
    assert [drawn[path] / 5000 for path in prior] == pytest.approx(list(prior.values()), abs=0.025)


@pytest.mark.parametrize("order", [2, 3, 4])
def test_ties_fall_to_the_lowest_states(order):
    """Of the last `order` steps, oldest first, and then of the others, latest first."""
    cycles = [[(first + step) % 3 for step in range(12)] for first in range(3)]
    hmm, oracle = fitted(True, [["a"] * 12] * 3, cycles, order=order), WittenBell(cycles, 3, order)
    for length in range(1, 7):
        joint = oracle.joint(np.ones((length, 3)))
        tied = [list(path) for path in joint if joint[path] > max(joint.values()) * (1 - 1e-9)]
        assert len(tied) == 3
        lowest = min(tied, key=lambda path: path[-order:] + path[::-1])
        assert hmm.predict(["a"] * length) == lowest

    # With two states, rounding cannot part the whole table's mirrored entries.
    mirrored = [[0, 0, 1, 0, 1, 1, 1] * 2, [1, 1, 0, 1, 0, 0, 0] * 2]
    sparse, dense = both([["a"] * 14] * 2, mirrored, order=order)
    for length in range(1, 8):
        assert sparse.predict(["a"] * length) == dense.predict(["a"] * length)


@pytest.mark.parametrize("order", [2, 3])
def test_observations_that_say_little_leave_most_paths_alive(order):
    rng = np.random.default_rng(order)
    y = rng.integers(30, size=900)
    sparse, dense = both(rng.normal(y, 30), y, order=order, emission="gaussian")
    X = rng.normal(15, 30, size=(20, 15, 1))
    np.testing.assert_array_equal(sparse.predict(X), dense.predict(X))

    cycles = [[(first + step) % 30 for step in range(60)] for first in range(30)]
    hmm = fitted(True, [["a"] * 60] * 30, cycles, order=order)
    assert hmm.predict(["a"] * 8) == [step % 30 for step in range(order - 8, order)]


def test_a_long_sequence_is_the_same_in_blocks(monkeypatch):
    rng = np.random.default_rng(0)
    sparse, dense = both(*text(rng, 6, 300), order=3, emission="categorical")
    X = text(rng, 6, 2000, noise=0.5)[0]
    monkeypatch.setattr(queries, "_NUMBERS_AT_ONCE", 5000)
    assert sparse.decode(X)[0][1] == pytest.approx(dense.decode(X)[0][1], rel=1e-12)
    assert np.mean(sparse.predict(X) == dense.predict(X)) > 0.999
    np.testing.assert_allclose(sparse.predict_proba(X), dense.predict_proba(X), atol=1e-11)
    ours, theirs = ([score for _, score in hmm.decode(X, 3)] for hmm in (sparse, dense))
    assert ours == pytest.approx(theirs, rel=1e-12)


def test_emissions_that_need_iterations_are_learned_as_with_the_whole_table():
    rng = np.random.default_rng(0)
    y = text(rng, 3, 100)[1]
    X = rng.normal(10 * y + 4 * rng.integers(2, size=len(y)))
    sparse, dense = both(X, y, order=3, emission="mixture", random_state=0, tol=1e-9)
    assert sparse.history_[-1] == pytest.approx(dense.history_[-1])
    assert sparse.score(X) == pytest.approx(dense.score(X))


@pytest.fixture(scope="module")
def far_past_any_table():
    X, y = text(np.random.default_rng(0), 40, 400)
    return HMM(order=12, emission="categorical").fit(X, y), X[:60], y


def test_an_order_whose_table_cannot_be_held(far_past_any_table, tmp_path):
    hmm, X, y = far_past_any_table
    path, score = hmm.decode(X)[0]
    oracle = WittenBell([np.searchsorted(hmm.states_, y).tolist()], len(hmm.states_), 12)
    codes = np.searchsorted(hmm.states_, path).tolist()
    emitted = hmm.emission_[codes, np.searchsorted(hmm.symbols_, X)] * (1 - hmm.unseen_[codes])
    assert score == pytest.approx(oracle.log_chance(codes) + np.log(emitted).sum())
    assert np.mean(path == y[:60]) > 0.95
    assert "order 12" in str(hmm.summary())
    assert hmm.start_.sum() == pytest.approx(1)

    hmm.save(tmp_path / "model.pgm")
    for copy in (load(tmp_path / "model.pgm"), pickle.loads(pickle.dumps(hmm))):
        assert copy.score(X) == hmm.score(X)
    for ask in (lambda: hmm.transition_, hmm.to_pgmpy, hmm.plot_transitions):
        with pytest.raises(TooLargeError, match="the whole table of order 12"):
            ask()
    with pytest.raises(TooLargeError, match="leave smoothing"):
        HMM(order=12, smoothing="laplace").fit(y, y)


def test_a_step_that_no_state_explains_is_named():
    table = [[1, 0, 0], [0, 1, 0]]
    hmm = both([0, 1, 1], [0, 1, 1], order=2, init={"emission": table}, fixed="emission")[0]
    X = [[0, 1], [1, 1, 2]]
    assert np.isneginf(hmm.score_sequences(X)).tolist() == [False, True]
    for ask in (hmm.predict, hmm.predict_proba, hmm.filter):
        with pytest.raises(ImpossibleSequenceError, match=r"sequence 1 .* position 2"):
            ask(X)
    stream = hmm.stream()
    with pytest.raises(ImpossibleSequenceError):
        stream.extend(X[1])
    assert stream.steps == 0


def test_damaged_ngrams_are_refused(far_past_any_table, tmp_path):
    far_past_any_table[0].save(path := tmp_path / "model.pgm")
    kind, content = read_archive(path)
    content["transitions"]["ngrams"] = content["transitions"]["ngrams"] + 1
    write_archive(path, kind, content, 2)
    with pytest.raises(FormatError, match="n-grams"):
        load(path)
