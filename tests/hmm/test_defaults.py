"""What a fit gives when nothing is asked for."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score

from pgm_suite import HMM, Sequences, load
from pgm_suite.emissions import Gaussian
from pgm_suite.errors import InputError, TooLargeError

BLOCKS = np.arange(900) // 30 % 2
SAVED = Path(__file__).parents[1] / "saved"


def levels(seed=0, gap=4):
    return np.random.default_rng(seed).normal(gap * BLOCKS)


def test_one_series_does_not_make_the_start_certain():
    X = levels()
    auto, free = (HMM(2, start=start, random_state=0).fit(X) for start in ("auto", "free"))
    assert auto.start_ == pytest.approx([0.75, 0.25], abs=0.01)
    assert (auto.predict([5.0]), free.predict([5.0])) == ([1], [0])
    assert np.array_equal(auto.transition_, free.transition_)
    for hmm in (auto, free):
        assert hmm.summary().log_likelihood == pytest.approx(hmm.score(X), abs=1e-9)


def test_nor_the_opening_tables():
    hmm = HMM(2, order=3, random_state=0).fit(levels())
    assert hmm.predict([0.0, 4.0, 0.0]) == [0, 1, 0]
    assert min(table.min() for table in hmm.opening_) > 1e-3


def test_many_sequences_outweigh_the_shares():
    assert HMM(2, random_state=0).fit(levels(), lengths=[60] * 15).start_[0] > 0.96


@pytest.mark.parametrize("given", [{"smoothing": 0}, {"init": {"start": [0.5, 0.5]}}])
def test_the_start_is_free_where_the_user_has_a_say(given):
    assert HMM(2, random_state=0, **given).fit(levels()).start_.max() > 1 - 1e-9


def test_a_stated_zero_stays_in_the_opening_table():
    moves = [[[0.9, 0.1], [0, 1]]] * 2
    assert HMM(init={"transition": moves}, random_state=0).fit(levels()).opening_[0][1, 0] == 0


def test_a_model_of_the_first_format_refits_with_a_free_start():
    assert load(SAVED / "hmm_columns.pgm").start == "free"
    assert load(SAVED / "hmm_start.pgm").start == "auto"


def test_padding_changes_nothing():
    parts = [levels(seed)[: 70 + 9 * seed] for seed in range(4)]
    padded = np.array(
        [np.pad(part, (0, 200 - len(part)), constant_values=np.nan) for part in parts]
    )
    plain, other = (HMM(range(1, 4), random_state=0).fit(X) for X in (parts, padded[..., None]))
    assert other.history_ == plain.history_
    pd.testing.assert_frame_equal(other.selection_, plain.selection_)
    assert plain.bic(list(padded)) == pytest.approx(plain.bic(parts))
    per_step = [plain.score_sequences(X, per_step=True) for X in (parts, list(padded))]
    assert per_step[1] == pytest.approx(per_step[0])
    text = HMM().fit(list("aab"), list("xxy"))
    assert text.bic([*"aab", None, None]) == pytest.approx(text.bic(list("aab")))


def test_a_table_as_a_list_of_lists_is_refused():
    X = np.column_stack([levels(seed) for seed in range(3)])[:600]
    with pytest.raises(InputError, match=r"np\.array\(X\).*Sequences\(X\)"):
        HMM(2).fit(X.tolist())
    quick = HMM(2, n_init=1, tol=1e9, random_state=0)
    batches = Sequences(X.tolist()), X[:49].tolist(), X.reshape(-1, 18).tolist(), X[:, :1].tolist()
    for batch in (*batches, list(map(tuple, X)), list(X)):
        assert quick.fit(batch).emission_.n_columns == 1
    assert quick.fit((X > 2).astype(int).tolist()).kind_ == "categorical"
    assert quick.fit(X.tolist(), (X > 2).tolist()).states_ == [False, True]


def test_symbols_are_matched_across_types():
    hmm = HMM().fit([1, 1, 2, 2], list("aabb"))
    assert hmm.score(["1", "2"]) == hmm.score([1, 2])
    scores = hmm.score_sequences([np.array([1, 2]), np.array(["1", "2"])])
    assert scores.tolist() == [hmm.score([1, 2])] * 2


@pytest.mark.parametrize(
    ("steps", "value"),
    [(100, -999), (100, 80), (slice(100, None, 10), -999), (slice(100, 140), -1000)],
)
def test_outliers_that_hide_the_regimes_are_refused_by_row(steps, value):
    frame = pd.DataFrame({"level": levels(gap=3)}, index=np.arange(900) + 5000)
    frame.iloc[steps] = value
    with pytest.raises(InputError, match=f"'level', row 5100.*: {value} is far"):
        HMM(2, random_state=0).fit(frame)


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_that_hide_nothing_are_fitted(seed):
    X = np.random.default_rng(seed).standard_t(3, 900) + 6 * BLOCKS
    X[100] = 45
    assert HMM(2, random_state=seed).fit(X).score(X, BLOCKS) > 0.93


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "tied",
    [
        lambda X, rng: np.where(rng.random(900) < 0.2, 0, X),
        lambda X, rng: np.maximum(X, 0),
        lambda X, rng: (X * 0.8).round() / 2,
    ],
)
def test_ties_win_no_state(tied, seed):
    hmm = HMM(range(1, 5), random_state=seed).fit(tied(levels(seed), np.random.default_rng(9)))
    assert (hmm.states_, hmm.summary().repairs) == ([0, 1], [])


@pytest.mark.parametrize("seed", range(2))
def test_a_mixture_keeps_its_regimes_beside_ties(seed):
    X = np.where(np.random.default_rng(9).random(900) < 0.2, 0, levels(seed, gap=3))
    hmm = HMM(range(1, 4), emission="mixture", tol=0.01, random_state=seed).fit(X)
    assert hmm.states_ == [0, 1]
    assert hmm.score(X, BLOCKS) > 0.97


def test_a_constant_that_lasts_is_a_state():
    X = np.array([0.5, 1.5, 7.5])[np.arange(900) // 30 % 3]
    assert HMM(range(1, 5), random_state=0).fit(X).states_ == [0, 1, 2]


@pytest.mark.parametrize(("shared", "per_state"), [(0, 12 + 12), (1, 12 + 78)])
def test_every_candidate_has_the_same_covariances(shared, per_state):
    rng = np.random.default_rng(0)
    X = rng.normal(np.outer(BLOCKS[:360], [2, -2] * 6) + shared * rng.normal(size=(360, 1)))
    hmm = HMM(range(1, 6), n_init=2, random_state=0).fit(X)
    assert hmm.selection_.n_parameters.tolist() == [k * (k + per_state) - 1 for k in range(1, 6)]
    assert hmm.states_ == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_a_few_labels_are_not_outvoted(real_data, seed):
    train, test = (
        pd.read_csv(real_data / "series" / f"occupancy_{part}.csv.gz").drop(columns="date")
        for part in ("train", "test")
    )
    y = train.pop("Occupancy").where(np.random.default_rng(seed).random(len(train)) < 0.01)
    hmm = HMM(random_state=seed).fit(train, y)
    assert hmm.score(test, test.pop("Occupancy")) > 0.95
    assert "labelled steps alone" in hmm.summary().repairs[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_dozen_labels_are_not_outvoted_and_one_slip_does_not_outvote_the_data(seed):
    y = np.where(np.arange(900) % 75 == 7, BLOCKS, np.nan)
    weather = np.random.default_rng(seed + 9).normal(30 * (np.arange(900) // 177 % 2))
    X = np.column_stack([levels(seed), weather])
    assert HMM(random_state=seed).fit(X, y).score(X, BLOCKS) > 0.95
    y[15] = 1
    assert HMM(random_state=seed).fit(X[:, 0], y).score(X[:, 0], BLOCKS) > 0.99


def test_unlabelled_steps_count_unless_they_lead_away_from_the_labels():
    rng = np.random.default_rng(0)
    y = np.where(rng.random(900) < 0.05, BLOCKS, np.nan)
    hmm = HMM(random_state=0).fit(levels(gap=1.5), y)
    assert not hmm.summary().repairs
    X = np.column_stack([levels(gap=3), rng.normal(30 * (np.arange(900) // 77 % 2))])
    assert HMM(random_state=0).fit(X, y).score(X, BLOCKS) > 0.97


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ({"n_init": 10**9}, TooLargeError),
        ({"n_mix": 10**9}, TooLargeError),
        ({"n_mix": 1000}, InputError),
        ({"start": "steady"}, InputError),
        ({"start": np.array([0.5, 0.5])}, InputError),
    ],
)
def test_settings_past_their_limits(setting, error):
    with pytest.raises(error, match=next(iter(setting))):
        HMM(2, emission="mixture", **setting).fit(levels())


def test_nothing_given_or_returned_is_shared_with_the_model():
    X = pd.DataFrame({"x": levels(), "s": np.array(["a", "b"])[BLOCKS]})
    states, emission = ["low", "high"], Gaussian([0, 4], [1, 1])
    init = {"emission": {"x": emission, "s": np.array([[0.9, 0.1], [0.1, 0.9]])}}
    hmm = HMM(init=init, states=states, symbols={"s": ["a", "b"]}, fixed="emission")
    hmm.fit(X, held_out=X)

    def answers():
        return str(hmm.summary()), hmm.predict_proba(X).to_json(), hmm.predict(X).tolist()

    before, summary = answers(), hmm.summary()
    emission.means[:], init["emission"]["s"][:], hmm.emission_["x"].means[:] = 9, 0.5, 9
    lists = states, hmm.symbols["s"], hmm.states_, hmm.symbols_["s"], hmm.columns_, hmm.history_
    for shared in (*lists, summary.repairs, summary.selection[0], summary.states):
        shared.clear()
    for frame in (hmm.predict_proba(X), hmm.forecast(X, 1).states):
        if (names := np.asarray(frame.columns.array)).flags.writeable:
            names[0] = "other"
    for table in (hmm.start_, hmm.transition_, hmm.emission_["s"]):
        with pytest.raises(ValueError, match="read-only"):
            table[0] = 0
    assert answers() == before


def test_scikit_learn_splits_ragged_batches():
    X = [levels(seed)[: 70 + seed].tolist() for seed in range(6)]
    y = [BLOCKS[: len(part)].tolist() for part in X]
    paths = cross_val_predict(HMM(), X, y, cv=KFold(3))
    assert np.mean(np.concatenate(list(paths)) == np.concatenate(y)) > 0.98
    log = pd.DataFrame({"x": levels(), "y": BLOCKS, "id": np.arange(900) // 100})
    X, y = (Sequences.from_frame(log, by="id", values=name) for name in "xy")
    search = GridSearchCV(HMM(n_init=2, random_state=0), {"n_states": [1, 2]}, cv=3)
    assert search.fit(X).best_params_ == {"n_states": 2}
    assert cross_val_score(HMM(), X, y, cv=3).min() > 0.98


def test_a_clone_keeps_its_start_and_its_routing():
    start = HMM(2, random_state=0).fit(levels())
    with sklearn.config_context(enable_metadata_routing=True):
        twin = clone(HMM(init=start).set_fit_request(lengths=True))
        assert twin.get_metadata_routing().fit.requests["lengths"] is True
    assert twin.init is not start
    assert twin.init.score(levels()) == start.score(levels())
