"""Switching regressions, from one start to the same optimum, beside statsmodels and dynamax.

Both sides take a DataFrame and the same start. dynamax is compiled beforehand, and runs just the
iterations that it needs to come within 0.01 of the optimum.
"""

import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd

from benchmarks.timing import Row, timed, timed_ours
from pgm_suite import HMM
from pgm_suite.emissions import CenteredRegression, Regression

MOVES = [[0.95, 0.05], [0.1, 0.9]]
FIRST_MOVES = [[0.8, 0.2], [0.2, 0.8]]
SAME_OPTIMUM = 0.01


def simulated(emission, steps):
    regressors = list(emission.regressors)
    frame = pd.DataFrame(
        {name: np.random.default_rng(n).normal(size=steps) for n, name in enumerate(regressors, 1)}
    )
    hmm = HMM.from_params([0.5, 0.5], MOVES, emission)
    drawn = hmm.sample(steps, covariates=frame if regressors else None, random_state=0)
    return frame.assign(y=drawn.observations)


def our_fit(frame, emission, start):
    init = {"transition": FIRST_MOVES, "emission": emission}
    return HMM(2, start=start, init=init).fit(frame)


def hamilton(steps):
    from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression

    shared = ["lags", "variance"]
    frame = simulated(
        CenteredRegression([0, 3], [1, 1], lags=[[0.5, -0.2]] * 2, shared=shared), steps
    )
    first = CenteredRegression([0.5, 2], [2, 2], lags=np.zeros((2, 2)), shared=shared)
    ours, found = partial(our_fit, frame, first, "stationary"), []

    def theirs():
        model = MarkovAutoregression(frame.y, 2, order=2, switching_ar=False)
        with warnings.catch_warnings(action="ignore"):
            found.append(model.fit([0.8, 0.2, 0.5, 2, 2, 0, 0], em_iter=0, cov_type="none").llf)

    peer = timed(theirs, warm=steps < 10_000)
    assert abs(ours().score(frame) - found[-1]) < SAME_OPTIMUM
    return Row("Hamilton's AR(2)", f"{steps:,} steps", "statsmodels", peer, *timed_ours(ours))


def regression(steps, has_lags):
    import jax
    from dynamax.hidden_markov_model import LinearRegressionHMM

    jax.config.update("jax_enable_x64", True)

    def emission(intercepts, weights):
        terms = {"lags": weights} if has_lags else {"slopes": weights, "regressors": ["a", "b"]}
        return partial(Regression, intercepts, **terms)

    frame = simulated(emission([0, 1.5], [[0.7, -0.2], [-0.3, 0.3]])([1, 2]), steps)
    ours = partial(our_fit, frame, emission([0, 1], np.zeros((2, 2)))([2, 2]), "free")
    optimum = ours().score(frame)

    model = LinearRegressionHMM(2, 2, 1, initial_probs_concentration=1 + 1e-9)
    first, properties = model.initialize(
        initial_probs=np.full(2, 0.5),
        transition_matrix=np.array(FIRST_MOVES),
        emission_weights=np.zeros((2, 1, 2)),
        emission_biases=np.array([[0.0], [1.0]]),
        emission_covariances=np.full((2, 1, 1), 2.0),
    )

    @partial(jax.jit, static_argnums=2)
    def run(y, terms, iterations):
        return model.fit_em(first, properties, y, terms, iterations, verbose=False)

    def columns():
        y = frame[["y"]].to_numpy()
        return (
            (y[2:], np.hstack([y[1:-1], y[:-2]])) if has_lags else (y, frame[["a", "b"]].to_numpy())
        )

    history = np.asarray(run(*columns(), 60)[1])
    needed = int(np.argmax(history > history[-1] - SAME_OPTIMUM))
    # With lags, dynamax's start falls on the third row, and ours two moves before it.
    score = model.marginal_log_prob(run(*columns(), needed)[0], *columns())
    assert abs(score - optimum) < (0.5 if has_lags else 2 * SAME_OPTIMUM), (score, optimum)
    peer = timed(lambda: jax.block_until_ready(run(*columns(), needed)))
    job = "AR(2)" if has_lags else "Regression"
    return Row(
        job, f"{steps:,} steps", "dynamax", peer, *timed_ours(ours), note=f"{needed} iterations"
    )


def measure():
    if find_spec("statsmodels"):
        yield from map(hamilton, [1000, 100_000])
    if find_spec("dynamax"):
        yield from (regression(100_000, has_lags) for has_lags in (False, True))
