"""Every query of the public class against a list of all paths."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from oracles import hmms
from oracles.chains import Enumeration, path_score
from pgm_suite import HMM
from pgm_suite.emissions import Gaussian, GaussianMixture, Multinomial, Poisson

KINDS = ["categorical", "poisson", "multinomial", "spherical", "diag", "full", "tied", "mixture"]
WIDTH = 3


def random_emission(kind, states, rng):
    """An emission, and the oracle's density(row, state)."""
    means, matrices = rng.normal(size=(states, WIDTH)), hmms.random_matrices(rng, states, WIDTH)
    table, sizes = hmms.random_rows(rng, states, WIDTH), rng.uniform(0.5, 4, (states, WIDTH))
    if kind == "categorical":
        return table, lambda x, k: 0.0 if np.isnan(x[0]) else np.log(table[k, int(x[0])])
    if kind == "poisson":
        return Poisson(sizes), lambda x, k: hmms.poisson_density(x, sizes[k])
    if kind == "multinomial":
        return Multinomial(table, 6), lambda x, k: hmms.multinomial_density(x, table[k])
    if kind == "mixture":
        parts = table, rng.normal(size=(states, WIDTH, WIDTH))
        parts += (hmms.random_matrices(rng, states, WIDTH, WIDTH),)
        return GaussianMixture(*parts), lambda x, k: hmms.mixture_density(x, *(p[k] for p in parts))
    covariances, matrices = {
        "spherical": (sizes[:, 0], sizes[:, :1, None] * np.eye(WIDTH)),
        "diag": (sizes, sizes[:, :, None] * np.eye(WIDTH)),
        "full": (matrices, matrices),
        "tied": (matrices[0], [matrices[0]] * states),
    }[kind]
    emission = Gaussian(means, covariances, kind)
    return emission, lambda x, k: hmms.gaussian_density(x, means[k], matrices[k])


class Case:
    def __init__(self, kind, states, order, length, seed):
        rng = np.random.default_rng(seed)
        tables = [hmms.random_rows(rng, *[states] * (n + 1), zeros=0.25) for n in range(order + 1)]
        emission, density = random_emission(kind, states, rng)
        self.hmm = HMM.from_params(tables[0], tables[-1], emission, opening=tables[1:-1])
        values, self.truth = self.hmm.sample(length, random_state=seed)
        self.X = values.reshape(length, -1).astype(float)
        self.X[rng.random(self.X.shape) < 0.25] = np.nan
        with np.errstate(divide="ignore"):
            self.table = np.log(np.concatenate([table.reshape(-1, states) for table in tables]))
        self.scores = np.array([[density(row, k) for k in range(states)] for row in self.X])
        self.order, self.oracle = order, Enumeration(self.table, order, self.scores)


cases = st.builds(
    Case,
    st.sampled_from(KINDS),
    st.integers(1, 3),
    st.integers(1, 3),
    st.integers(1, 5),
    st.integers(0, 10**6),
)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-10)


@given(cases)
def test_likelihood_and_marginals(case):
    assert_close(case.hmm.score(case.X), case.oracle.log_z)
    assert_close(case.hmm.predict_proba(case.X), case.oracle.smoothed())
    assert_close(case.hmm.filter(case.X), case.oracle.lagged(0))


@given(cases)
def test_best_paths(case):
    best = np.sort(case.oracle.logs[case.oracle.logs > -np.inf])[::-1]
    for k in (1, 4):
        paths, scores = zip(*case.hmm.decode(case.X, k), strict=True)
        assert_close(scores, best[:k])
        assert_close([path_score(case.table, case.order, case.scores, p) for p in paths], scores)
    path = case.hmm.predict(case.X)
    assert_close(path_score(case.table, case.order, case.scores, path), best[0])


@given(cases, st.integers(0, 3))
def test_a_stream_is_a_lagged_smoother(case, lag):
    stream = case.hmm.stream(lag)
    rows = [row for x in case.X if (row := stream.update(x)) is not None]
    assert_close([*rows, *stream.flush()], case.oracle.lagged(lag))
    assert_close(stream.log_likelihood, case.oracle.log_z)


@given(cases)
def test_a_forecast_smooths_steps_that_are_not_observed(case):
    longer = np.vstack([case.scores, np.zeros((2, case.scores.shape[1]))])
    expected = Enumeration(case.table, case.order, longer).smoothed()[-2:]
    assert_close(case.hmm.forecast(case.X, 2).states, expected)


@given(cases)
def test_pinned_states_condition_the_paths(case):
    last, state = len(case.X) - 1, case.truth[-1]
    scores = case.scores.copy()
    scores[last, np.arange(scores.shape[1]) != state] = -np.inf
    oracle = Enumeration(case.table, case.order, scores)
    assert_close(case.hmm.predict_proba(case.X, pinned={last: state}), oracle.smoothed())
    ((path, score),) = case.hmm.decode(case.X, pinned=[None] * last + [state])
    assert path[-1] == state
    assert_close(score, oracle.logs.max())


@given(cases)
def test_one_update_gives_the_expected_transition_frequencies(case):
    counts = case.oracle.counts()
    with pytest.warns(UserWarning, match="not converged"):
        fitted = HMM(init=case.hmm, max_iter=1, tol=0).fit(case.X)
    states = counts.shape[1]
    tables = [fitted.start_, *fitted.opening_, fitted.transition_]
    table = np.concatenate([part.reshape(-1, states) for part in tables])
    totals = counts.sum(axis=1, keepdims=True)
    used = totals[:, 0] > 0
    assert_close(table[used], counts[used] / totals[used])
    assert_close(table[~used], np.exp(case.table[~used]))


def test_posterior_samples_have_the_posterior_frequencies():
    case = Case("diag", 2, 2, 3, seed=5)
    paths = [tuple(path) for path in case.hmm.sample_paths(case.X, 20_000, random_state=0).tolist()]
    for path, probability in case.oracle.probabilities().items():
        assert paths.count(path) / len(paths) == pytest.approx(probability, abs=0.015)


@pytest.mark.parametrize("states", [1, 7, 8, 9, 19])
@pytest.mark.parametrize("kind", KINDS)
def test_densities_at_every_width_of_vector(kind, states):
    rng = np.random.default_rng(states)
    emission, density = random_emission(kind, states, rng)
    uniform = np.full(states, 1 / states)
    hmm = HMM.from_params(uniform, [uniform] * states, emission)
    X = hmm.sample(5, random_state=0).observations.reshape(5, -1).astype(float)
    X[rng.random(X.shape) < 0.2] = np.nan
    scores = np.array([[density(row, state) for state in range(states)] for row in X])
    assert_close(hmm.score_sequences(X, lengths=[1] * 5), logsumexp(scores, axis=1, b=uniform))
    assert_close(hmm.filter(X), np.exp(scores - logsumexp(scores, axis=1, keepdims=True)))


def test_columns_of_different_kinds_multiply():
    rng = np.random.default_rng(0)
    (table, symbol), (rates, count), (normal, number) = (
        random_emission(kind, 2, rng) for kind in ("categorical", "poisson", "full")
    )
    emission = {"s": table, ("a", "b", "c"): rates, ("x", "y", "z"): normal}
    hmm = HMM.from_params([0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], emission)
    frame = hmm.sample(5, random_state=0).observations.astype(float).mask(rng.random((5, 7)) < 0.2)
    rows = frame.to_numpy()
    scores = [[symbol(x, k) + count(x[1:4], k) + number(x[4:], k) for k in (0, 1)] for x in rows]
    oracle = Enumeration(np.log([[0.5, 0.5], [0.9, 0.1], [0.3, 0.7]]), 1, np.array(scores))
    assert_close(hmm.score(frame[frame.columns[::-1]]), oracle.log_z)
    assert_close(hmm.predict_proba(rows), oracle.smoothed())
