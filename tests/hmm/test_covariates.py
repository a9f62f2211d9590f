"""Transitions that depend on covariates."""

import pickle

import numpy as np
import pandas as pd
import pytest

from pgm_suite import HMM, load
from pgm_suite.emissions import Gaussian
from pgm_suite.errors import InputError, ModelError

SLOPES = {"heat": [[0, 1.5], [-1, 0]], "site": {"a": np.zeros((2, 2)), "b": [[0, -1], [1, 0]]}}
EMISSION = Gaussian([[0.0], [4.0]], [[1.0], [1.0]])
TRUE = HMM.from_params([0.5, 0.5], [[0.8, 0.2], [0.3, 0.7]], EMISSION, coefficients=SLOPES)
RNG = np.random.default_rng(0)
GIVEN = pd.DataFrame({"heat": RNG.normal(size=3000), "site": RNG.choice(["b", "a"], 3000)})
LEVEL, STATES = TRUE.sample(3000, covariates=GIVEN, random_state=0)
X = GIVEN.assign(level=LEVEL)


def fitted(X=X, y=None, **settings):
    settings = {"transition_on": ["heat", "site"], "n_init": 2, "random_state": 0} | settings
    return HMM(2, **settings).fit(X, y)


@pytest.fixture(scope="module")
def hmm():
    return fitted()


def test_a_fit_finds_the_coefficients_that_drew_the_sample(hmm):
    found = hmm.estimates(X).filter(like="log odds", axis=0)
    true = [np.log(2 / 8), 1.5, -1, np.log(3 / 7), -1, 1]
    assert found.index[2] == "log odds[0, 1, site[b]]"
    assert (abs(found.estimate - true) < 3 * found.standard_error).all()
    assert found.standard_error.max() < 0.2
    assert (hmm.columns_, hmm.n_parameters_) == (["level"], 11)
    assert np.diff(hmm.history_).min() > 0


def test_labels_give_a_logistic_regression_for_each_state():
    from sklearn.linear_model import LogisticRegression

    terms = np.column_stack([X.heat, X.site == "b"])[1:][STATES[:-1] == 0]
    peer = LogisticRegression(C=1e12, tol=1e-9).fit(terms, STATES[1:][STATES[:-1] == 0])
    found = fitted(y=STATES).transition_coefficients_
    ours = [found["intercept"][0, 1], found["heat"][0, 1], found["site"]["b"][0, 1]]
    np.testing.assert_allclose(ours, [*peer.intercept_, *peer.coef_[0]], atol=1e-4)


def test_transition_at(hmm):
    leaving = 1 / (1 + np.exp(-(np.log(2 / 8) + 1.5 * 2 - 1)))
    assert TRUE.transition_at({"heat": 2, "site": "b"})[0, 1] == pytest.approx(leaving)
    curve = TRUE.transition_at({"heat": [0, 2, 1e9], "site": "b"})
    np.testing.assert_allclose(curve[1:, 0, 1], [leaving, 1])
    np.testing.assert_array_equal(hmm.transition_at(X[:5])[3], hmm.transition_at(X.iloc[3]))
    np.testing.assert_array_equal(hmm.transition_at(), hmm.transition_)
    with pytest.raises(InputError, match="no column 'site'"):
        hmm.transition_at({"heat": 2})


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1.7e9)])
def test_units_and_origin_change_nothing(hmm, scale, offset):
    moved = X.assign(heat=X.heat * scale + offset)
    other, name = fitted(moved), "log odds[0, 1, heat]"
    assert other.score(moved) == pytest.approx(hmm.score(X), abs=1e-3)
    found, expected = other.estimates(moved).loc[name][:4], hmm.estimates(X).loc[name][:4]
    np.testing.assert_allclose(found.astype(float) * scale, expected.astype(float), rtol=1e-3)


def test_a_wild_value_that_fits_changes_little(hmm):
    step = np.flatnonzero((STATES[:-1] == 0) & (STATES[1:] == 1))[0] + 1
    wild = X.assign(heat=X.heat.mask(X.index == step, 1e9))
    found, expected = fitted(wild).estimates(wild), hmm.estimates(X)
    np.testing.assert_allclose(found.estimate[-6:], expected.estimate[-6:], atol=0.02)
    np.testing.assert_allclose(found.standard_error[-6:], expected.standard_error[-6:], rtol=0.02)


def test_a_constant_or_a_copy_is_not_identified(hmm):
    wide = X.assign(same=0.1, copy=X.heat * 2)
    other = fitted(wide, transition_on=["heat", "site", "same", "copy"])
    assert other.score(wide) == pytest.approx(hmm.score(X), abs=1e-3)
    notes = other.estimates(wide).note
    assert set(notes.filter(regex="same|copy|heat")) == {"not identified"}
    assert set(notes.filter(like="site")) == {""}


@pytest.mark.parametrize("is_labelled", [False, True])
def test_separated_data_settles(is_labelled):
    states = (X.heat[:500] > 0).astype(int)
    split = pd.DataFrame({"heat": X.heat[:500], "level": 9 * states + RNG.normal(size=500)})
    hmm = fitted(split, states if is_labelled else None, transition_on="heat")
    assert hmm.converged_
    assert hmm.n_iter_ < 100
    assert "heat all but decides a move" in str(hmm.summary())
    np.testing.assert_allclose(hmm.transition_at({"heat": 0.5}), [[0, 1], [0, 1]], atol=1e-6)
    assert np.isfinite(hmm.score(split.assign(heat=-split.heat)))
    assert hmm.estimates(split).filter(like="heat", axis=0).standard_error.isna().all()


def test_coefficients_and_files_give_the_same_model(hmm, tmp_path):
    coefficients = hmm.transition_coefficients_
    hmm.save(tmp_path / "hmm.pgm")
    init = {"start": hmm.start_, "emission": hmm.emission_, "coefficients": coefficients}
    copies = [
        HMM.from_params(hmm.start_, None, hmm.emission_, coefficients=coefficients),
        HMM(init=init, fixed=["start", "transition", "emission"]).fit(X[:50]),
        HMM(init=hmm, fixed=["start", "transition", "emission"]).fit(X[X.site == "b"]),
        load(tmp_path / "hmm.pgm"),
        pickle.loads(pickle.dumps(hmm)),
    ]
    np.testing.assert_allclose([copy.score(X) for copy in copies], hmm.score(X), rtol=1e-12)


def test_zeros_and_fixed_rows_stay():
    table = [[0, 0.5, 0.5], [0.2, 0.8, 0], [0.3, 0.3, 0.4]]
    settings = {"init": {"transition": table}, "fixed": {"transition": [2]}, "n_init": 2}
    hmm = HMM(transition_on="heat", random_state=0, **settings).fit(X[["heat", "level"]][:400])
    found = hmm.transition_at({"heat": 1.0})
    assert (found[0, 0], found[1, 2]) == (0, 0)
    np.testing.assert_allclose(found[2], table[2])
    assert hmm.transition_coefficients_["heat"][1, 0] != 0


def test_it_combines_with_the_other_settings(hmm):
    gaps = X.assign(level=X.level.where(RNG.random(3000) > 0.2))
    some = [state if step % 10 == 0 else None for step, state in enumerate(STATES)]
    array = np.column_stack([X.level, X.heat])
    others = [
        fitted(gaps, some, smoothing="laplace"),
        fitted(start="stationary", sort_by="share"),
        HMM([1, 2], transition_on=["heat", "site"], n_init=1).fit(X[:2000], held_out=X[2000:]),
    ]
    for other in others:
        assert other.score(X) == pytest.approx(hmm.score(X), abs=12)
    by_position = fitted(array, transition_on=1)
    named = fitted(X[["level", "heat"]], transition_on="heat")
    assert by_position.score(array) == pytest.approx(named.score(X))


def test_one_future_serves_every_sequence(hmm):
    held = {"heat": 1.0, "site": "a"}
    first, second = hmm.forecast([X[:9], X[9:20]], 2, future=held)
    now = hmm.filter(X[9:20]).iloc[-1].to_numpy()
    np.testing.assert_allclose(second.states.iloc[0], now @ hmm.transition_at(held))
    again = hmm.forecast([X[:9], X[9:20]], 2, future=pd.DataFrame([held] * 2))
    np.testing.assert_allclose(again[0].states, first.states)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted(X.assign(heat=X.heat.drop(17))), "column 'heat', row 17 .* is missing"),
        (lambda: fitted(transition_on="cold"), "no column 'cold'"),
        (lambda: fitted(X[["heat", "site"]]), "nothing to observe"),
        (lambda: fitted(order=2), "transition_on cannot be combined with order=2"),
        (lambda: fitted(emission={"heat": "gaussian"}), "in both emission and transition_on"),
        (lambda: TRUE.sample(5), "give them as covariates="),
        (lambda: TRUE.sample(5, covariates=GIVEN), "a row for each step"),
        (lambda: TRUE.forecast(X, 5), "give them as future="),
        (lambda: TRUE.stream().update(None), "the covariate is missing"),
        (lambda: TRUE.to_pgmpy(), "depend on covariates"),
    ],
)
def test_what_cannot_work_is_refused(call, message):
    with pytest.raises((InputError, ModelError), match=message):
        call()
