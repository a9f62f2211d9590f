"""Mixtures of HMMs: clustering and classifying whole sequences."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from oracles.gradients import slopes
from pgm_suite import HMM, HMMMixture, Sequences, load, use_threads
from pgm_suite.core.estimation import Rules
from pgm_suite.core.unknowns import Chart
from pgm_suite.emissions import Gaussian
from pgm_suite.errors import ImpossibleSequenceError, InputError, ModelError, NotFittedError
from pgm_suite.hmm.learning.statistics import expected
from pgm_suite.hmm.mixture.parameters import Grouped, sequences
from pgm_suite.transitions import PoissonDurations

LEVELS = Gaussian([0.0, 3.0], [1.0, 1.0])
SLOW = HMM.from_params([0.5, 0.5], [[0.95, 0.05], [0.05, 0.95]], LEVELS)
FAST = HMM.from_params([0.5, 0.5], [[0.4, 0.6], [0.6, 0.4]], LEVELS)
SWAP = [[0, 1], [1, 0]]


@pytest.fixture(scope="module")
def truth():
    """The groups emit alike, and differ only in how they move."""
    return HMMMixture.from_params([0.7, 0.3], {"slow": SLOW, "fast": FAST})


@pytest.fixture(scope="module")
def data(truth):
    return truth.sample(np.random.default_rng(0).integers(20, 60, 90), random_state=0)


def long_table(data):
    frames = [
        pd.DataFrame({"id": f"s{99 - n}", "t": range(len(x)), "x": x, "kind": kind})
        for n, (x, kind) in enumerate(zip(data.observations, data.groups, strict=True))
    ]
    return pd.concat(frames, ignore_index=True).sample(frac=1, random_state=0)


def test_queries_follow_bayes_rule(truth, data):
    X = [*data.observations[:5], np.array([]), np.array([np.nan, 1.0])]
    joint = np.column_stack([SLOW.score_sequences(X), FAST.score_sequences(X)]) + np.log([0.7, 0.3])
    totals = logsumexp(joint, axis=1)
    np.testing.assert_allclose(truth.score_sequences(X), totals, atol=1e-12)
    np.testing.assert_allclose(truth.predict_proba(X), np.exp(joint - totals[:, np.newaxis]))
    assert truth.predict(X).tolist() == [["slow", "fast"][code] for code in joint.argmax(axis=1)]
    steps = sum(map(len, X)) - 1
    assert truth.n_parameters_ == 1 + 2 * 7
    assert truth.aic(X) == pytest.approx(30 - 2 * totals.sum())
    assert truth.bic(X) == pytest.approx(15 * np.log(steps) - 2 * totals.sum())


MEMBERS = {
    "plain": {},
    "order 2": {"order": 2},
    "stationary": {"start": "stationary"},
    "covariates": {"transition_on": ["z"]},
    "centered": {"lags": 1, "centered": True},
    "durations": {"durations": "negative_binomial", "max_duration": 12},
}


@pytest.mark.parametrize("settings", MEMBERS.values(), ids=MEMBERS)
@pytest.mark.parametrize("lengths", [[5, 1, 9] * 12, [3000, 40]], ids=["short", "long"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_weight_multiplies_a_sequences_statistics(settings, lengths):
    rng = np.random.default_rng(0)
    X = [pd.DataFrame({"x": x}) for x in FAST.sample(lengths, random_state=0).observations]
    X = [x.assign(z=rng.normal(size=len(x))) for x in X] if "transition_on" in settings else X
    model = HMM(2, n_init=1, max_iter=2, random_state=0, **settings).fit(X).model
    X[0].iloc[2:4, 0] = 400.0, -400.0  # Where transitions have zeros, this calls for logarithms.
    batch, weights = model.batch(X)[0], np.append(rng.random(len(X) - 1), 0.0)
    found = expected(model.parameters, replace(batch, weights=weights.repeat(lengths)))
    alone = [
        expected(model.parameters, sequences(batch, row)) for row in np.eye(len(X), dtype=bool)
    ]
    for part in ("transitions", "emission"):
        summed = sum(w * getattr(own, part) for w, own in zip(weights, alone, strict=True))
        np.testing.assert_allclose(getattr(found, part), summed, rtol=1e-8, atol=1e-8)


def test_the_gradient_is_right(data):
    stays = HMM.from_params([0.5, 0.5], SWAP, LEVELS, durations=PoissonDurations([3, 2]))
    mixture = HMMMixture.from_params([0.5, 0.3, 0.2], [SLOW, FAST, stays])._model.mixture
    batch = SLOW.model.batch([x[:8] for x in data.observations[:12]])[0]
    grouped = Grouped([batch] * 3, np.array([-1] * 10 + [0, 2], np.int32))
    blocks = mixture.blocks(Rules())
    chart, values = Chart(blocks), [block.values for block in blocks]
    np.testing.assert_allclose(
        chart.gradient(values, mixture.gradient(mixture.expected(grouped))),
        slopes(
            lambda at: mixture.with_blocks(chart.values(at)).score(grouped), chart.vector(values)
        ),
        atol=1e-6,
    )


@pytest.mark.parametrize("start", ["free", "stationary"])
def test_clusters_that_differ_only_in_their_moves_are_found(truth, data, start):
    X, template = data.observations, HMM(2, start=start)
    mixture = HMMMixture(template, n_groups=2, random_state=0).fit(X)
    assert mixture.score(X, (data.groups == "fast").astype(int)) > 0.97
    assert mixture.score(X) > truth.score(X)
    assert mixture.score(X) == pytest.approx(mixture.history_[-1])
    assert np.diff(mixture.history_).min() > -1e-8
    assert mixture.converged_
    for member, true in zip(mixture.members_, (SLOW, FAST), strict=True):
        assert isinstance(member, HMM)
        np.testing.assert_allclose(member.transition_, true.transition_, atol=0.06)
    assert not template.__sklearn_is_fitted__()
    with use_threads(1):
        assert clone(mixture).fit(X).history_ == mixture.history_


def test_members_of_unlike_sizes_take_the_groups_that_suit_them():
    three = HMM.from_params([1 / 3] * 3, np.eye(3) * 0.7 + 0.1, Gaussian([-3, 2, 7], [1] * 3))
    X, _, groups = HMMMixture.from_params([0.5, 0.5], [three, SLOW]).sample(
        [40] * 40, random_state=0
    )
    assert HMMMixture([HMM(3), HMM(2)], random_state=0).fit(X).score(X, groups) == 1
    assert HMMMixture([HMM(2), HMM(3)], random_state=0).fit(X).score(X, 1 - groups) == 1
    chosen = HMMMixture(HMM(range(1, 5)), random_state=0).fit(X, groups).members_
    assert [len(member.states_) for member in chosen] == [3, 2]


def test_members_with_durations():
    members = [
        HMM.from_params([0.5, 0.5], SWAP, LEVELS, durations=PoissonDurations([1, 1], shifts))
        for shifts in ([3, 8], [8, 3])
    ]
    truth = HMMMixture.from_params([0.7, 0.3], members)
    X, _, groups = truth.sample([50] * 40, random_state=0)
    mixture = HMMMixture(HMM(2, durations="poisson"), 2, random_state=0).fit(X)
    assert mixture.score(X, groups) == 1
    assert mixture.score(X) > truth.score(X)


def test_classes_are_learned_from_all_labels_or_a_few(data):
    X, y = data.observations, data.groups
    full = HMMMixture(HMM(2), random_state=0).fit(X, y)
    assert full.classes_.tolist() == ["fast", "slow"]
    np.testing.assert_allclose(full.weights_, [np.mean(y == "fast"), np.mean(y == "slow")])
    assert cross_val_score(full, X, y, cv=2).min() > 0.95
    few = [kind if number < 8 else None for number, kind in enumerate(y)]
    assert HMMMixture(HMM(2), random_state=0).fit(X, few).score(X, y) > 0.97
    by_class = HMMMixture({"slow": HMM(2), "fast": HMM(1)}, random_state=0).fit(X, y)
    assert [len(member.states_) for member in by_class.members_] == [2, 1]
    assert by_class.score(X, y) > 0.9


def test_one_unseen_symbol_does_not_rule_a_class_out():
    X, y = [list("abababab")] * 9 + [list("aaaabbbbc")] * 9, ["fast"] * 9 + ["slow"] * 9
    mixture = HMMMixture(HMM(2), random_state=0).fit(X, y)
    assert mixture.predict([list("ababababcabababab"), list("aaazbbbb")]).tolist() == y[8:10]


def test_a_long_table_has_results_and_classes_by_id(data):
    frame = long_table(data)
    X = Sequences.from_frame(frame, by="id", time="t", values="x")
    by_id = frame.groupby("id").kind.first()
    forms = frame.kind, by_id.iloc[::-1], by_id.to_dict()
    first, *others = (HMMMixture(HMM(2), random_state=0).fit(X, y) for y in forms)
    assert all(other.history_ == first.history_ for other in others)
    predicted, shares = first.predict(X), first.predict_proba(X)
    assert (predicted.loc[by_id.index] == by_id).mean() == first.score(X, frame.kind) > 0.97
    assert shares.idxmax(axis=1).to_dict() == predicted.to_dict()
    with pytest.raises(InputError, match="not the sequences' ids"):
        first.score(X, by_id.reset_index(drop=True))
    with pytest.raises(InputError, match="two classes within one sequence"):
        first.score(X, frame.t % 2)


def test_given_members_are_the_start_and_keep_what_is_fixed(data):
    members = [HMM(init=FAST, fixed="emission"), HMM(init=SLOW, fixed="transition")]
    mixture = HMMMixture(members).fit(data.observations)
    np.testing.assert_array_equal(mixture.members_[0].emission_.means, LEVELS.means)
    np.testing.assert_array_equal(mixture.members_[1].transition_, SLOW.transition_)
    assert mixture.weights_[1] == pytest.approx(np.mean(data.groups == "slow"), abs=0.03)
    assert mixture.n_parameters_ == 1 + 3 + 5


def test_much_data_is_searched_in_part(truth):
    X, _, groups = truth.sample([50] * 3000, random_state=0)
    mixture = HMMMixture(HMM(2), 2, n_init=3, random_state=0).fit(X)
    assert mixture.score(X, (groups == "fast").astype(int)) > 0.99
    assert mixture.score(X) > truth.score(X)


def test_estimates_and_the_summary(data):
    X = data.observations
    mixture = HMMMixture(HMM(2), 2, random_state=0).fit(X)
    table, share = mixture.estimates(X), mixture.weights_[0]
    assert table.standard_error[0, "weight"] == pytest.approx(
        (share * (1 - share) / 90) ** 0.5, 0.03
    )
    own = [x for x, group in zip(X, mixture.predict(X), strict=True) if group == 1]
    alone = HMM(2, random_state=0).fit(own).estimates(own).standard_error
    np.testing.assert_allclose(table.loc[1].standard_error[alone.index], alone, rtol=0.1)
    summary = mixture.summary()
    assert f"Group 0, weight {share:.4f}: HMM of order 1 with 2 states" in str(summary)
    assert summary.to_dict()["bic"] == pytest.approx(mixture.bic(X))


@pytest.mark.parametrize("hmm", [HMM(2), [HMM(2), HMM(1)], {"slow": HMM(2), "fast": HMM(1)}])
def test_a_model_comes_back_whole(data, hmm, tmp_path):
    X, y = data.observations[:20], data.groups[:20]
    mixture = HMMMixture(hmm, n_init=2, random_state=3).fit(X, y)
    mixture.save(tmp_path / "mixture.pgm")
    loaded = load(tmp_path / "mixture.pgm")
    for other in (loaded, clone(loaded).fit(X, y), pickle.loads(pickle.dumps(mixture))):
        np.testing.assert_array_equal(other.predict_proba(X), mixture.predict_proba(X))
        assert str(other.summary()) == str(mixture.summary())
        assert other.sample(5).groups == mixture.sample(5).groups


@pytest.mark.parametrize(
    "X", [[[1.0], [2.5], [], [1.5, np.nan]], [list("ab")] * 3, [[0.5] * 4] * 3]
)
def test_hardly_any_data_still_fits(X):
    mixture = HMMMixture(HMM(2), 3, random_state=0).fit(X)
    np.testing.assert_allclose(mixture.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("arguments", "y", "message"),
    [
        ((HMM(2),), None, "say how many groups"),
        ((2,), None, "hmm must be an HMM"),
        (([],), None, "hmm must be an HMM"),
        ((HMM(2), 10**12), None, r"more groups \(1,000,000,000,000\) than sequences \(3\)"),
        ((HMM(2), 3), list("aab"), "2 groups, and n_groups is 3"),
        (([HMM(2)] * 3,), list("aab"), "2 groups, and the HMMs number 3"),
        ((HMM(2),), list("ab"), "3 sequences and y 2 classes"),
        ((HMM(2),), "aab", "one class for each sequence"),
        (({"a": HMM(2), "b": HMM(2)},), list("aaa"), "class 'b' has no steps"),
        ((HMM([1, 2]), 2), None, "one number of states"),
        (([HMM(2), HMM(2, lags=1)],), None, "with the same lags"),
    ],
)
def test_bad_settings_are_refused(data, arguments, y, message):
    with pytest.raises(InputError, match=message):
        HMMMixture(*arguments).fit(data.observations[:3], y)


def test_other_errors():
    with pytest.raises(NotFittedError):
        HMMMixture(HMM(2), 2).predict([[1.0]])
    with pytest.raises(ModelError, match="1 weights for 2"):
        HMMMixture.from_params([1], [SLOW, FAST])
    members = [HMM.from_params([1, 0], moves, np.eye(2)) for moves in (SWAP, np.eye(2))]
    mixture, X = HMMMixture.from_params([0.5, 0.5], members), [[0, 1], [0, 0, 0, 1]]
    assert mixture.score_sequences(X).tolist() == [np.log(0.5), -np.inf]
    with pytest.raises(ImpossibleSequenceError) as error:
        mixture.predict(X)
    assert (error.value.sequence, error.value.position) == (1, 3)


def test_the_published_fits_of_school_leavers_are_reached(real_data):
    X = pd.read_csv(real_data / "series/mvad.csv").to_numpy().tolist()
    assert HMM(5, start="free", random_state=0).fit(X).score(X) == pytest.approx(
        -16250.03, abs=0.01
    )
    assert HMMMixture([HMM(3), HMM(4)], random_state=0).fit(X).score(X) >= -16488.98
