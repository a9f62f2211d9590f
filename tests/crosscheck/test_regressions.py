"""Regressions, Hamilton's form and lagged symbols, against enumeration and statsmodels' fits."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hmm_checks import assert_gradient_is_right
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from oracles import regressions as oracle
from oracles.hmms import random_matrices, random_rows
from pgm_suite import HMM
from pgm_suite.emissions import CenteredRegression, LaggedCategorical, PoissonRegression, Regression

STEPS, AHEAD = 6, 2
STYLES = ["plain", "centered", "counts"]
REGRESSORS = {"x": None, "day": ["a", "b", "c"]}
quick = settings(max_examples=12, derandomize=True, deadline=None)


def random_case(rng, style, width, lags, shape="full", shared=()):
    """An emission, the oracle's form of it, and a frame with its terms as a matrix."""
    form = {
        "style": style,
        "intercepts": rng.normal(size=(2, width)),
        "slopes": rng.normal(0, 0.5, (2, width, 3)),
        "lags": rng.normal(0, 0.3, (2, lags, width, width)),
        "covariances": random_matrices(rng, 2, width),
    }
    if "x" in shared:
        form["slopes"][1, :, 0] = form["slopes"][0, :, 0]
    for name, key in [("lags", "lags"), ("variance", "covariances")]:
        if name in shared:
            form[key][1] = form[key][0]
    spread = form["covariances"]
    if shape != "full":
        spread = spread[:, 0, 0] if shape == "spherical" else np.einsum("kii->ki", spread)
        form["covariances"] = spread.reshape(2, -1, 1) * np.eye(width)
    terms = {"lags": form["lags"], "slopes": form["slopes"], "regressors": REGRESSORS}
    count = STEPS + AHEAD
    if style == "counts":
        emission = PoissonRegression(form["intercepts"], **terms, shared=set(shared) - {"variance"})
        y = rng.poisson(3, (count, width)).astype(float)
    else:
        kind = CenteredRegression if style == "centered" else Regression
        emission = kind(form["intercepts"], spread, **terms, shared=shared)
        y = rng.normal(size=(count, width))
    frame = pd.DataFrame(y).assign(x=rng.normal(size=count), day=rng.choice(list("abc"), count))
    x = np.column_stack([frame.x, frame.day == "b", frame.day == "c"])
    return {tuple(range(width)): emission}, form, frame, x


def random_chain(rng, emission, frame, varies):
    """A model, its start, and the matrix that leads into each row."""
    start, matrix = random_rows(rng, 2), random_rows(rng, 2, 2)
    if not varies:
        return HMM.from_params(start, matrix, emission), start, [matrix] * len(frame)
    effect = rng.normal(size=(2, 2)) * (1 - np.eye(2))
    matrices = [softmax(np.log(matrix) + effect * x, axis=1) for x in frame.x]
    start = np.array([matrices[0][1, 0], matrices[0][0, 1]])
    hmm = HMM.from_params("stationary", matrix, emission, coefficients={"x": effect})
    return hmm, start / start.sum(), matrices


def assert_agrees(hmm, X, paths, scores):
    assert hmm.score(X) == pytest.approx(logsumexp(scores), abs=1e-9)
    smoothed = np.einsum("p,ptk->tk", softmax(scores), np.eye(2)[paths])
    np.testing.assert_allclose(hmm.predict_proba(X), smoothed, atol=1e-9)
    assert scores[(paths == list(hmm.predict(X))).all(axis=1)] == pytest.approx(scores.max())
    np.testing.assert_allclose([s for _, s in hmm.decode(X, 5)], np.sort(scores)[::-1][:5])
    stream = hmm.stream(lag=STEPS)
    stream.extend(X[:1])
    stream.update(X.iloc[1] if isinstance(X, pd.DataFrame) else X[1])
    stream.extend(X[2:])
    np.testing.assert_allclose(stream.flush(), smoothed, atol=1e-9)
    assert stream.log_likelihood == pytest.approx(logsumexp(scores))
    assert hmm.score([X, X]) == pytest.approx(2 * logsumexp(scores))


@pytest.mark.parametrize("style", STYLES)
@quick
@given(st.integers(0, 2**32 - 1))
def test_queries_match_enumeration(style, seed):
    rng = np.random.default_rng(seed)
    width, lags = rng.integers(1, 4), rng.integers(style == "centered", 3)
    shape = rng.choice(["full", "diag", "spherical"])
    emission, form, frame, x = random_case(rng, style, width, lags, shape)
    X = frame[:STEPS].copy()
    X.iloc[:, :width] = y = np.where(rng.random((STEPS, width)) < 0.12, np.nan, X.iloc[:, :width])
    hmm, start, matrices = random_chain(rng, emission, X, varies=rng.random() < 0.5)
    found = oracle.path_scores(
        start, matrices, lambda *at: oracle.step_score(form, y, x, *at), lags
    )
    assert_agrees(hmm, X, *found)


@pytest.mark.parametrize("style", STYLES[:2])
@quick
@given(st.integers(0, 2**32 - 1))
def test_forecasts_match_enumeration(style, seed):
    rng = np.random.default_rng(seed)
    width, lags = rng.integers(1, 3), rng.integers(style == "centered", 3)
    emission, form, frame, x = random_case(rng, style, width, lags)
    hmm, start, matrices = random_chain(rng, emission, frame, varies=rng.random() < 0.5)
    y = frame.iloc[:STEPS, :width].to_numpy()

    def score(path, step):
        return oracle.step_score(form, y, x, path, step) if step < STEPS else 0.0

    paths, scores = oracle.path_scores(start, matrices, score, lags)
    means = np.tensordot(softmax(scores), [oracle.continued(form, y, x, p) for p in paths], 1)
    forecast = hmm.forecast([frame[:STEPS]] * 2, AHEAD, future=frame[STEPS:][["x", "day"]])[1]
    np.testing.assert_allclose(forecast.observations, means[STEPS:], atol=1e-9)
    np.testing.assert_allclose(forecast.states.iloc[:, 1], softmax(scores) @ paths[:, STEPS:])


def test_forecasts_of_lagged_counts_match_a_sum_over_the_next_count():
    intercepts, lags, matrix = np.array([0.2, 1.0]), np.array([0.6, 0.3]), np.eye(2) * 0.6 + 0.2
    hmm = HMM.from_params([0.5, 0.5], matrix, PoissonRegression(intercepts, lags=lags))
    X, counts = np.array([3, 1, 4, 9]), np.arange(80)
    first = np.exp(intercepts + lags * np.log1p(X[-1]))
    joint = (hmm.filter(X)[-1] @ matrix)[:, None] * oracle.stats.poisson.pmf(counts, first[:, None])
    second = np.exp(intercepts[:, None] + lags[:, None] * np.log1p(counts))
    means = hmm.forecast(X, 2).observations[:, 0]
    assert means[0] == pytest.approx(joint.sum(axis=0) @ counts)
    assert means[1] == pytest.approx((matrix.T @ joint * second).sum(), rel=0.01)


@quick
@given(st.integers(0, 2**32 - 1), st.integers(1, 3))
def test_lagged_symbols_match_enumeration(seed, lags):
    rng = np.random.default_rng(seed)
    table, matrix = random_rows(rng, 2, *[3] * (lags + 1)), random_rows(rng, 2, 2)
    hmm = HMM.from_params([0.3, 0.7], matrix, LaggedCategorical(table))
    symbols = rng.integers(3, size=STEPS).tolist()
    symbols[rng.integers(3)] = None

    def enumerated(own):
        return oracle.path_scores(
            [0.3, 0.7], [matrix] * len(own), lambda *at: oracle.symbol_score(table, own, *at), 0
        )

    assert_agrees(hmm, symbols, *enumerated(symbols))
    assert_gradient_is_right(hmm, symbols)
    pairs = [logsumexp(enumerated([*symbols, *pair])[1]) for pair in product(range(3), repeat=2)]
    joint = softmax(pairs).reshape(3, 3)
    np.testing.assert_allclose(hmm.forecast(symbols, 2).observations, [joint.sum(1), joint.sum(0)])


@pytest.mark.parametrize("style", STYLES)
@quick
@given(st.integers(0, 2**32 - 1), st.sets(st.sampled_from(["x", "lags", "variance"])))
def test_gradients_match_differences(style, seed, shared):
    rng = np.random.default_rng(seed)
    width, shape = rng.integers(1, 3), rng.choice(["full", "diag", "spherical"])
    emission, _, frame, _ = random_case(rng, style, width, rng.integers(1, 3), shape, shared)
    frame.iloc[4, 0] = np.nan
    assert_gradient_is_right(random_chain(rng, emission, frame, rng.random() < 0.5)[0], frame)


PUBLISHED = [
    (
        "fedfunds",
        {"shared": ["variance"]},
        -508.63592,
        {"mean[0]": (3.7088, 0.1767), "mean[1]": (9.5568, 0.3), "variance": (4.4418, 0.4252)},
    ),
    (
        "fedfunds",
        {"lags": 1, "shared": ["variance"]},
        -264.71069,
        {
            "intercept[0]": (0.7245, 0.2887),
            "intercept[1]": (-0.0989, 0.1184),
            "lag[0, 1]": (0.7631, 0.0337),
            "lag[1, 1]": (1.0612, 0.0185),
            "variance": (0.4783, 0.0496),
        },
    ),
    (
        "hamilton_gnp",
        {"lags": 4, "centered": True, "shared": ["variance", "lags"]},
        -181.26339,
        {
            "mean[0]": (-0.3588, 0.2645),
            "mean[1]": (1.1635, 0.0745),
            "transition[0, 0]": (0.7547, 0.0965),
            "transition[1, 1]": (0.9041, 0.0377),
        },
    ),
]


@pytest.mark.parametrize(("name", "options", "score", "published"), PUBLISHED)
def test_fits_match_those_of_statsmodels(name, options, score, published, real_data):
    X = pd.read_csv(real_data / "series" / f"{name}.csv").iloc[:, 1]
    hmm = HMM(2, start="stationary", random_state=0, **options).fit(X)
    assert hmm.score(X) == pytest.approx(score, abs=1e-3)
    found = hmm.estimates(X).loc[list(published), ["estimate", "standard_error"]]
    np.testing.assert_allclose(found, list(published.values()), atol=2e-4, rtol=2e-3)
