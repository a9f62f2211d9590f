"""Standard errors against closed forms, statsmodels and simulation; and what summaries print."""

import warnings

import numpy as np
import pandas as pd
import pytest

from pgm_suite import HMM, load
from pgm_suite.emissions import CustomEmission, Gaussian
from pgm_suite.errors import InputError

TRUE = HMM.from_params([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], Gaussian([0, 3], [1, 2]))
SERIES, STATES = TRUE.sample(600, random_state=0)


def test_known_states_give_the_textbook_errors():
    hmm = HMM(smoothing=0).fit(SERIES, STATES)
    table = hmm.estimates(SERIES, STATES)
    own = SERIES[STATES == 1]
    assert table.standard_error["mean[1]"] == pytest.approx(own.std() / len(own) ** 0.5, 1e-4)
    assert table.standard_error["variance[1]"] == pytest.approx(
        own.var() * (2 / len(own)) ** 0.5, 1e-4
    )
    stay, moves = hmm.transition_[0, 0], np.sum(STATES[:-1] == 0)
    for name in ("transition[0, 0]", "transition[0, 1]"):
        assert table.standard_error[name] == pytest.approx((stay * (1 - stay) / moves) ** 0.5, 1e-4)


def test_full_covariances_give_wisharts_errors():
    rows = np.random.default_rng(0).normal(size=(500, 2)) @ [[1e3, 0.5], [0, 1]]
    table = HMM(1).fit(X := pd.DataFrame(rows, columns=["a", "b"])).estimates(X)
    (aa, ab), (_, bb) = np.cov(rows.T, bias=True)
    expected = np.sqrt([aa, bb, 2 * aa**2, aa * bb + ab**2, 2 * bb**2]) / 500**0.5
    assert list(table.index[1:4]) == ["mean[0, b]", "covariance[0, a, a]", "covariance[0, b, a]"]
    np.testing.assert_allclose(table.standard_error, expected, rtol=1e-4)


def test_errors_are_those_of_statsmodels():
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    table = HMM(2, start="stationary", random_state=0).fit(SERIES).estimates(SERIES)
    names = ["transition[0, 0]", "transition[1, 0]", "mean[0]", "mean[1]"]
    ours = table.loc[[*names, "variance[0]", "variance[1]"]]
    with warnings.catch_warnings(action="ignore"):
        peer = MarkovRegression(SERIES, 2, switching_variance=True).fit(ours.estimate.to_numpy())
    np.testing.assert_allclose(ours.estimate, peer.params, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(ours.standard_error, peer.bse, rtol=1e-3)


def test_intervals_cover_at_their_level():
    truth = {"mean[0]": 0, "mean[1]": 3, "variance[1]": 2, "transition[0, 1]": 0.1}
    covered = []
    for seed in range(150):
        X = TRUE.sample(500, random_state=seed).observations
        table = HMM(init=TRUE).fit(X).estimates(X).loc[list(truth)]
        covered.append((table.lower < list(truth.values())) & (table.upper > list(truth.values())))
    assert 0.92 < np.mean(covered) < 0.975


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_change_nothing(scale):
    plain, scaled = (
        HMM(2, random_state=0).fit(X).estimates(X).standard_error
        for X in (SERIES, (SERIES + 1000) * scale)
    )
    assert scaled["mean[0]"] / scale == pytest.approx(plain["mean[0]"], 1e-3)
    assert scaled["transition[0, 1]"] == pytest.approx(plain["transition[0, 1]"], 1e-3)


@pytest.mark.parametrize("start", ["auto", "free"])
def test_a_boundary_is_marked_and_intervals_keep_to_their_ranges(start):
    X = np.random.default_rng(0).normal(np.repeat([0, 3], 50))
    table = HMM(2, start=start, random_state=0).fit(X).estimates(X)
    marked = table[table.note == "on the boundary"]
    assert list(marked.index) == ["start[0]", "start[1]", "transition[1, 0]", "transition[1, 1]"]
    assert marked[["standard_error", "lower", "upper"]].isna().all(axis=None)
    rare = table.loc["transition[0, 1]"]
    assert rare.estimate - 2 * rare.standard_error < 0 < rare.lower < rare.estimate < rare.upper


def test_what_the_data_cannot_identify_is_marked():
    # One symbol a sequence shows only the mixture of the two states' rows.
    X = [[symbol] for symbol in "aab" * 40]
    init = {"start": [0.5, 0.5], "emission": [[0.8, 0.2], [0.4, 0.6]]}
    table = HMM(init=init, symbols=["a", "b"]).fit(X).estimates(X)
    assert table.standard_error.isna().all()
    assert table.note["probability[0, a]"] == table.note["transition[0, 1]"] == "not identified"


def test_fixed_parameters_and_zeros_have_no_rows():
    init = {"transition": [[0.9, 0.1], [0, 1]], "emission": Gaussian([0, 3], [1, 2])}
    table = HMM(init=init, fixed={"means": [0]}).fit(SERIES).estimates(SERIES)
    assert {"mean[0]", "transition[1, 0]", "transition[1, 1]"}.isdisjoint(table.index)
    assert "mean[1]" in table.index


def test_an_emission_with_no_gradient_has_errors_too():
    class Waiting(CustomEmission):
        parameter_names = ("mean",)
        guess = classmethod(lambda cls, values: {"mean": values.mean()})

        def log_density(self, values):
            return -values / self.mean - np.log(self.mean)

        def sums(self, values, weights):
            return [weights.sum(axis=0), values[:, 0] @ weights]

        def estimate(self, sums):
            return {"mean": sums[1] / sums[0]}

    X = np.random.default_rng(0).exponential(5, 400)
    table = HMM(1, emission=Waiting).fit(X).estimates(X)
    assert table.standard_error["mean[0]"] == pytest.approx(X.mean() / 20, 1e-2)


def test_a_summary_has_the_criteria_and_the_matrix(tmp_path):
    X = np.where(np.arange(600) % 9 == 0, np.nan, SERIES)
    HMM(2, random_state=0).fit(X).save(tmp_path / "m.pgm")
    hmm = load(tmp_path / "m.pgm")
    summary = hmm.summary()
    assert (summary.aic, summary.bic) == pytest.approx((hmm.aic(X), hmm.bic(X)))
    assert f"BIC: {hmm.bic(X):,.2f}" in str(summary)
    assert f"{hmm.transition_[1, 0]:.4f}" in str(summary)
    assert "no data" not in str(summary)


def test_a_summary_says_which_rows_rest_on_no_data():
    assert "rest on no data: end\n" in f"{HMM().fit(list('xxy'), ['a', 'a', 'end']).summary()}\n"
    assert HMM(order=2).fit(list("xxxyx"), list("aaaba")).summary().rows_without_data == [
        "b, a",
        "b, b",
    ]


def test_sort_by():
    rng, calm = np.random.default_rng(0), np.arange(900) % 90 < 70
    X = pd.DataFrame({"x": rng.normal(3 * calm, 3 - 2.5 * calm), "y": rng.normal(-2 * calm)})
    for key, first_is_calm in [(None, 0), ("variance", 1), ("share", 0), ("dwell", 0), ("y", 1)]:
        assert HMM(2, sort_by=key, random_state=0).fit(X).predict(X)[30] == 1 - first_is_calm
    with pytest.raises(InputError, match="sort_by must be"):
        HMM(2, sort_by="size").fit(X)
    with pytest.raises(InputError, match="since y names them"):
        HMM(sort_by="variance").fit(X, calm)
