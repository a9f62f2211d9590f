"""Visits at uneven times."""

import numpy as np
import pandas as pd
import pytest

from pgm_suite import HMM, Sequences, load
from pgm_suite.emissions import Gaussian, Poisson
from pgm_suite.errors import ImpossibleSequenceError, InputError, ModelError

RATES = np.array([[-0.3, 0.3], [0.6, -0.6]])
TRUE = HMM.from_params("stationary", None, Gaussian([[0.0], [4.0]], [[1.0], [1.0]]), rates=RATES)
TIMES = pd.Index(np.random.default_rng(0).exponential(1, 3000).cumsum())
LEVEL = pd.Series(TRUE.sample(3000, covariates=TIMES, random_state=0).observations, TIMES)
ILLNESS = np.array([[0, 0.4, 0.1], [0, 0, 0.5], [0, 0, 0]])
NAMES = ["well", "ill", "dead"]
MORTAL = HMM.from_params([1, 0, 0], None, np.eye(3), NAMES, NAMES, rates=ILLNESS, exact="dead")


def fitted(X=LEVEL, **settings):
    return HMM(2, continuous=True, n_init=2, random_state=0, **settings).fit(X)


def patients(count=400):
    """Yearly visits, and deaths at their own times."""
    rng, rows = np.random.default_rng(0), []
    for patient in range(count):
        falls, dies = rng.exponential([1 / 0.4, 1 / 0.1])
        dies = dies if dies < falls else falls + rng.exponential(1 / 0.5)
        rows += [(patient, year, NAMES[int(year > falls)]) for year in range(6) if year < dies]
        rows += [(patient, dies, "dead")] * int(dies < 5)
    return Sequences.from_frame(pd.DataFrame(rows, columns=["id", "year", "seen"]), "id", "year")


def test_rates_are_found_with_no_starting_values(tmp_path):
    hmm = fitted()
    found = hmm.estimates(LEVEL).filter(like="rates", axis=0)
    assert (abs(found.estimate - [0.3, 0.6]) < 3 * found.standard_error).all()
    np.testing.assert_allclose(hmm.rates_.sum(axis=1), 0, atol=1e-15)
    assert hmm.summary().states[0]["dwell"] == pytest.approx(1 / hmm.rates_[0, 1])
    hmm.save(tmp_path / "hmm.pgm")
    assert load(tmp_path / "hmm.pgm").score(LEVEL) == hmm.score(LEVEL)
    assert HMM(init=hmm).fit(LEVEL).rates_ == pytest.approx(hmm.rates_, rel=1e-3)


def test_dates_count_in_days_and_any_unit_works():
    expected = fitted(LEVEL.iloc[:500]).rates_
    dates = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(TIMES[:500], "D")
    clocks = [dates, dates.tz_convert("Europe/Paris"), dates - dates[0], dates.astype(str)]
    for clock, scale in [*((own, 1) for own in clocks), (dates.as_unit("ns").asi8, 864e11)]:
        frame = pd.DataFrame({"level": LEVEL.to_numpy()[:500], "when": clock})
        for X in (Sequences.from_frame(frame[::-1], time="when"), frame.set_index("when")):
            np.testing.assert_allclose(fitted(X).rates_ * scale, expected, rtol=1e-3)


@pytest.mark.parametrize("is_labelled", [False, True])
def test_exact_deaths_need_no_init(is_labelled):
    X = patients()
    hmm = HMM(continuous=True, exact="dead", states=NAMES).fit(X, X if is_labelled else None)
    np.testing.assert_allclose(np.triu(hmm.rates_, 1), ILLNESS, atol=0.06)
    assert not hmm.rates_[2].any()


def test_zero_rates_and_fixed_ones_stay():
    init = {"start": [1, 0, 0], "rates": ILLNESS * 3, "emission": np.eye(3)}
    settings = {"exact": "dead", "states": NAMES, "symbols": NAMES, "fixed": {"rates": ["ill"]}}
    hmm = HMM(continuous=True, init=init, **settings).fit(patients())
    np.testing.assert_allclose(hmm.rates_[1], [0, -1.5, 1.5], atol=0)
    assert hmm.n_parameters_ == 2


def test_rates_that_are_fixed_outlast_the_search_for_emissions():
    counts = HMM.from_params([1, 0], None, Poisson([[2.0], [12.0]]), rates=RATES)
    X = pd.Series(counts.sample(300, covariates=TIMES[:300], random_state=0)[0], TIMES[:300])
    hmm = fitted(X, emission="poisson", init={"rates": RATES}, fixed="rates")
    np.testing.assert_allclose(hmm.rates_, RATES)
    np.testing.assert_allclose(hmm.emission_.rates, [[2], [12]], rtol=0.15)


def test_a_visit_with_no_record_says_nothing():
    visits = pd.Series(["well", None, "ill", None, None, "dead", None], [0, 1, 2.5, 3, 4, 4.2, 9])
    for count in (2, 4, 7):
        part = visits.iloc[:count]
        assert MORTAL.score(part) == pytest.approx(MORTAL.score(part.dropna()))
    stream = MORTAL.stream()
    for time, seen in visits.items():
        stream.update(seen, time)
    assert stream.log_likelihood == pytest.approx(MORTAL.score(visits))


def test_covariates_scale_the_rates():
    slopes = {"age": [[0, 0.05], [-0.03, 0]]}
    true = HMM.from_params([1, 0], None, TRUE.emission_, rates=RATES, coefficients=slopes)
    X = pd.DataFrame({"age": np.random.default_rng(1).uniform(-10, 30, 3000)}, TIMES)
    X["level"] = true.sample(3000, covariates=X, random_state=0).observations
    hmm = fitted(X, transition_on="age")
    found = hmm.estimates(X).filter(like="hazard", axis=0)
    assert (abs(found.estimate - [0.05, -0.03]) < 3 * found.standard_error).all()
    np.testing.assert_allclose(hmm.rates_at({"age": X.age.mean()}), hmm.rates_)
    assert true.rates_at({"age": 10})[0, 1] == pytest.approx(0.3 * np.exp(0.5))


def test_without_times_ahead_steps_are_one_unit_apart():
    now = TRUE.filter(LEVEL).iloc[-1].to_numpy()
    ahead = TRUE.forecast(LEVEL, 3).states.iloc[-1]
    np.testing.assert_allclose(ahead, now @ TRUE.transition_at(elapsed=3))


@pytest.mark.parametrize(
    ("index", "is_uneven"),
    [
        (TIMES[:60], True),
        (pd.date_range("2020", periods=61).delete(7), True),
        (pd.date_range("2020", periods=60, freq="MS"), False),
        (pd.bdate_range("2020-03", periods=60, tz="Asia/Tokyo"), False),
        (pd.date_range("2020-03", periods=60, tz="Europe/Paris"), False),
        (pd.period_range("2020", periods=60, freq="Q"), False),
        (pd.Index(np.arange(60) * 0.1), False),
        (pd.Index([f"row {number}" for number in range(60)]), False),
    ],
)
def test_a_discrete_fit_to_uneven_times_says_so(index, is_uneven):
    summary = HMM(2, n_init=1).fit(LEVEL.iloc[:60].set_axis(index)).summary()
    assert ("the times are uneven" in str(summary)) == is_uneven


TABLE = pd.DataFrame({"id": [1, 2, 1], "year": 2020, "month": [1, 2, 3], "level": [0.0, 1, 2]})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted(LEVEL.tolist()), "needs the time of each step"),
        (lambda: TRUE.score(TABLE.level), "needs the time of each step"),
        (lambda: TRUE.score([TABLE.level] * 2), "needs the time of each step"),
        (lambda: TRUE.score(Sequences.from_frame(TABLE, "id", values="level")), "needs the time"),
        (lambda: TRUE.score(Sequences.from_frame(TABLE, "id", ["year", "month"])), "one column"),
        (
            lambda: TRUE.score(Sequences.from_frame(TABLE.set_index("id"), "id", values="level")),
            "needs the time",
        ),
        (lambda: TRUE.score(LEVEL.iloc[[0, 2, 1]]), r"position 2\): its time is earlier"),
        (lambda: TRUE.score(pd.Series([1.0, 2], [0, np.nan])), "the time is missing"),
        (lambda: TRUE.stream().update(1.0), "needs the time"),
        (lambda: fitted().score(pd.Series([1.0], pd.to_datetime(["2020"]))), "these are dates"),
        (lambda: fitted(exact=1), "must show when an exact state is entered"),
        (lambda: fitted(order=2), "continuous=True cannot be combined with order=2"),
        (lambda: fitted(init={"rates": [[0.9, 0.1], [0.2, 0.8]]}), "make its row sum to 0"),
        (lambda: fitted(init={"rates": [[0, -1], [1, 0]]}), "cannot be negative"),
        (lambda: fitted(init={"transition": np.eye(2)}), "init takes 'rates'"),
        (lambda: fitted(init={"rates": [[0, 1], [0, 0]]}, start="stationary"), "never returns"),
        (lambda: HMM(2, exact=1).fit(LEVEL), "add continuous=True"),
        (lambda: HMM.from_params([1, 0], None, np.eye(2), rates=RATES, exact=1), "absorbing"),
    ],
)
def test_what_cannot_work_is_refused(call, message):
    with pytest.raises((InputError, ModelError), match=message):
        call()


def test_a_move_that_the_rates_rule_out_names_its_row():
    visits = pd.Series(["well", "ill", "well"], [0, 0.5, 2.5])
    with pytest.raises(ImpossibleSequenceError, match=r"row 2\.5"):
        MORTAL.predict(visits)
    with pytest.raises(ImpossibleSequenceError, match=r"row 2\.5"):
        HMM(init=MORTAL).fit(visits)
