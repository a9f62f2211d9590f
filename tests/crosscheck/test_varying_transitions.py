"""Covariates, continuous time and the stationary start, against enumeration and published fits."""

import numpy as np
import pandas as pd
import pytest
from hmm_checks import assert_gradient_is_right
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.stats import poisson

from oracles import moves
from pgm_suite import HMM, Sequences

KINDS = ["logit", "stationary logit", "rates", "stationary rates", "exact"]


def drawn(kind, count, steps, seed):
    """A model, some visits, and the oracle's start, tables and chances for them."""
    rng = np.random.default_rng(seed)
    intercepts, slopes = rng.normal(-0.5, 1, (2, count, count))
    is_open = (rng.random((count, count)) < 0.6) | np.roll(np.eye(count, dtype=bool), 1, axis=1)
    intercepts[~is_open] = -np.inf
    exact = [count - 1] if kind == "exact" else []
    intercepts[exact] = -np.inf
    start, emission = rng.dirichlet(np.ones(count)), rng.dirichlet(np.ones(3), count)
    times = rng.exponential(1, steps).cumsum()
    X = pd.DataFrame({"y": rng.integers(3, size=steps), "z": rng.normal(size=steps)}, times)
    keywords = {"coefficients": {"intercept": intercepts, "z": slopes}}
    if "logit" in kind:
        tables = [moves.logit_table(intercepts, slopes, z) for z in X.z]
        first = tables[0] - np.eye(count)
    else:
        rates = [moves.generator(intercepts, slopes, z) for z in X.z]
        gaps = np.diff(times, prepend=0)
        tables = [moves.visit_table(*pair, exact) for pair in zip(rates, gaps, strict=True)]
        first = rates[0]
        keywords |= {"rates": first, "exact": exact}
    is_stationary = "stationary" in kind
    hmm = HMM.from_params("stationary" if is_stationary else start, None, emission, **keywords)
    return hmm, X, (moves.stationary(first) if is_stationary else start, tables, emission.T[X.y])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(KINDS), st.integers(2, 4), st.integers(1, 6), st.integers(0, 999))
def test_queries_agree_with_enumeration(kind, count, steps, seed):
    hmm, X, oracle = drawn(kind, count, steps, seed)
    score, smoothed, path = moves.enumerated(*oracle)
    assert hmm.score(X) == pytest.approx(score, rel=1e-10)
    np.testing.assert_allclose(hmm.predict_proba(X), smoothed, atol=1e-10)
    assert hmm.predict(X).tolist() == path.tolist()
    np.testing.assert_allclose(hmm.score_sequences([X, X[:0], X]), [score, 0, score], rtol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_gradients(kind):
    hmm, X, _ = drawn(kind, 3, 60, seed=1)
    X = X.assign(y=X.y.where(np.arange(60) % 5 != 4))
    assert_gradient_is_right(hmm, [X[:20], X[20:21], X[21:47], X[47:]])


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_stationary_table_at_any_order(order):
    rng = np.random.default_rng(0)
    transition, emission = rng.dirichlet(np.ones(3), (3,) * order), rng.dirichlet(np.ones(4), 3)
    hmm = HMM.from_params("stationary", transition, emission)
    X = [rng.integers(4, size=length).tolist() for length in [1, 2, 3, 4, 9] * 4]
    assert hmm.score([None] * 5 + X[3]) == pytest.approx(hmm.score(X[3]))
    assert_gradient_is_right(hmm, X)
    refitted = HMM(init=hmm, fixed="emission").fit(X)
    assert refitted.score(X) > hmm.score(X)
    assert refitted.score([None] * 5 + X[3]) == pytest.approx(refitted.score(X[3]))


@pytest.mark.parametrize("kind", KINDS)
def test_streams_and_forecasts_agree_with_enumeration(kind):
    hmm, X, (start, tables, chances) = drawn(kind, 3, 6, seed=2)
    stream = hmm.stream()
    stream.extend(X[:2])
    for time, row in X[2:].iterrows():
        last = stream.update(row, time)
    score, smoothed, _ = moves.enumerated(start, tables, chances)
    assert stream.log_likelihood == pytest.approx(score)
    np.testing.assert_allclose(last, smoothed[-1])
    if kind != "exact":
        chances[4:] = 1
        ahead = hmm.forecast(X[:4], 2, future=X[4:]).states
        np.testing.assert_allclose(ahead, moves.enumerated(start, tables, chances)[1][4:])


@pytest.mark.parametrize(
    "rates",
    [
        pytest.param([[-1, 1, 0], [0, -1, 1], [0, 0, 0]], id="defective"),
        pytest.param([[-2, 2, 0], [0, -2, 2], [2, 0, -2]], id="complex"),
        pytest.param([[-1e4, 1e4, 0], [1e4, -1e4 - 1e-3, 1e-3], [0, 0.01, -0.01]], id="stiff"),
        pytest.param(np.zeros((3, 3)), id="still"),
    ],
)
def test_any_generator_gives_its_exponential(rates):
    hmm, times = HMM.from_params([1, 0, 0], None, np.eye(3), rates=rates), [0, 1e-9, 0.3, 5, 200]
    expected = [expm(np.multiply(rates, time)) for time in times]
    np.testing.assert_allclose(hmm.transition_at(elapsed=times), expected, rtol=1e-8, atol=1e-13)
    np.testing.assert_allclose(hmm.transition_, expm(np.array(rates, float)), atol=1e-11)
    np.testing.assert_allclose(hmm.transition_at(elapsed=1e30).sum(axis=1), 1)


def test_a_long_chain_of_jumps_in_a_short_time_keeps_its_digits():
    hmm = HMM.from_params(np.eye(20)[0], None, np.eye(20), rates=np.eye(20, k=1))
    found = hmm.transition_at(elapsed=0.01)[0, :-1]
    np.testing.assert_allclose(found, poisson.pmf(np.arange(19), 0.01), rtol=1e-10)


def test_the_federal_funds_rate(real_data):
    rate = pd.read_csv(real_data / "series/fedfunds.csv").fedfunds
    hmm = HMM(2, start="stationary", covariance="tied", random_state=0).fit(rate)
    assert hmm.score(rate) == pytest.approx(-508.63592, abs=1e-3)
    errors = hmm.estimates(rate).standard_error[:3]
    np.testing.assert_allclose(errors, [0.1767, 0.3000, 0.4252], rtol=0.01)


def test_speed_and_accuracy(real_data):
    trials = pd.read_csv(real_data / "series/speed.csv").drop(columns="Pacc")
    X = Sequences.from_frame(trials, by="series")
    hmm = HMM(2, start="free", transition_on="Pacc_before", random_state=0).fit(X)
    assert hmm.score(X) == pytest.approx(-248.9722, abs=1e-4)
    found = hmm.estimates(X).filter(like="log odds", axis=0)
    np.testing.assert_allclose(found.estimate, [-4.22, 9.13, 3.37, -15.8], rtol=0.01)
    np.testing.assert_allclose(found.standard_error, [0.84, 2.62, 0.99, 3.15], rtol=0.01)


def test_heart_transplants(real_data):
    X = Sequences.from_frame(pd.read_csv(real_data / "series/cav.csv"), "PTNUM", "years", "state")
    rates = [[0, 1, 0, 1], [1, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]]
    init, names = {"start": [1, 0, 0, 0], "rates": rates, "emission": np.eye(4)}, [1, 2, 3, 4]
    hmm = HMM(continuous=True, exact=[4], states=names, symbols=names, fixed="start", init=init)
    assert hmm.fit(X).score(X) == pytest.approx(-3968.7979 / 2, abs=1e-3)
    found = hmm.estimates(X)
    published = [0.12787, 0.04250, 0.22512, 0.34261, 0.04021, 0.13062, 0.30648]
    np.testing.assert_allclose(found.estimate, published, atol=1e-4)
    assert found.standard_error["rates[1, 2]"] == pytest.approx(0.00902, rel=0.01)
