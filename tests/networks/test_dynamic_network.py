import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hmmlearn.hmm import CategoricalHMM
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DynamicBayesianNetwork

from pgm_suite import DynamicNetwork, Sequences, load
from pgm_suite.errors import (
    ImpossibleEvidenceError,
    InputError,
    ModelError,
    TooLargeError,
    UnknownNameError,
)

STAY = np.array([[0.9, 0.1], [0.1, 0.9]])
EMISSION = np.array([[0.8, 0.2, 0], [0.2, 0.8, 0]])
SEEN = pd.DataFrame({"Y": [0, 1, 1, 0]}, index=list("abcd"))


def declare(start=(0.5, 0.5), transition=STAY, without=()):
    dbn = DynamicBayesianNetwork([(("X", 0), ("X", 1)), (("X", 0), ("Y", 0))])
    tables = [
        TabularCPD(("X", 0), 2, np.c_[list(start)]),
        TabularCPD(("X", 1), 2, np.transpose(transition), [("X", 0)], [2]),
        *(TabularCPD(("Y", step), 3, EMISSION.T, [("X", step)], [2]) for step in (0, 1)),
    ]
    dbn.add_cpds(*(table for table in tables if table.variable not in without))
    return dbn


@pytest.fixture(scope="module")
def network():
    return DynamicNetwork.from_pgmpy(declare())


def test_known_posteriors_on_the_index_that_came_in(network):
    smoothed, filtered = network.predict_proba(SEEN), network.filter(SEEN)
    assert smoothed["X", 0].tolist() == pytest.approx([0.5417, 0.3517, 0.3517, 0.5417], abs=5e-5)
    assert filtered["X", 0].tolist() == pytest.approx([0.8, 0.4157, 0.1601, 0.5417], abs=5e-5)
    assert list(filtered.columns) == [("X", 0), ("X", 1)]
    assert list(filtered.index) == list(network.predict(SEEN).index) == list("abcd")


def test_a_million_steps_with_gaps_agree_with_hmmlearn(network):
    """A gap is a symbol that every state gives with probability 1/2."""
    readings = network.sample(1_000_000, random_state=0)["Y"].to_numpy()
    gaps = np.random.default_rng(0).random(len(readings)) < 0.3
    frame = pd.DataFrame({"Y": np.where(gaps, np.nan, readings)})
    peer = CategoricalHMM(2, implementation="scaling")
    peer.startprob_, peer.transmat_ = np.full(2, 0.5), STAY
    peer.emissionprob_ = np.c_[EMISSION, [1, 1]] / 2
    score, posterior = peer.score_samples(np.where(gaps, 3, readings)[:, None])
    assert network.score(frame) == pytest.approx(score + len(frame) * np.log(2), rel=1e-10)
    assert np.abs(network.predict_proba(frame).to_numpy() - posterior).max() < 1e-9


@pytest.mark.parametrize(
    "form",
    [
        {"Y": [0, None, 1]},
        {"y": np.array([0, np.nan, 1])},
        [{"Y": 0}, {}, {"Y": 1}],
        pd.Series([0, pd.NA, 1], dtype="Int64", name="Y"),
        pd.DataFrame({"Y": pd.Categorical(["0", None, "1"], ["1", "unused", "0"])}),
    ],
)
def test_every_form_of_input_gives_the_same_answer(network, form):
    expected = 0.5 * EMISSION[:, 0] @ STAY @ STAY @ EMISSION[:, 1]
    assert network.score(form) == pytest.approx(np.log(expected))


def test_batches(network):
    other = pd.DataFrame({"Y": [1, 1]}, index=list("ef"))
    alone = [network.filter(SEEN), network.filter(other)]
    for found, expected in zip(network.filter([SEEN, other]), alone, strict=True):
        pd.testing.assert_frame_equal(found, expected)

    long = pd.concat([SEEN.assign(who="p", t=range(4)), other.assign(who="q", t=range(2))])
    shuffled = long.sample(frac=1, random_state=1)
    batch = Sequences.from_frame(shuffled, by="who", time="t")
    pd.testing.assert_frame_equal(network.filter(batch), pd.concat(alone).loc[shuffled.index])
    assert network.score_sequences(batch)["q"] == pytest.approx(network.score(other))
    pd.testing.assert_frame_equal(
        network.forecast(batch, 2).loc["q"], network.forecast(other, 2), check_index_type=False
    )


def test_no_observations_at_all(network):
    assert network.filter(SEEN[:0]).shape == network.predict_proba(SEEN[:0]).shape == (0, 2)
    assert network.predict(SEEN[:0]).empty
    assert network.score(SEEN[[]]) == pytest.approx(0)
    assert network.filter(SEEN[[]], "Y")["Y", 1].tolist() == pytest.approx([0.5] * 4)


def test_bad_observations_name_the_place(network):
    with pytest.raises(UnknownNameError, match=r"state 3 of 'Y' at row b \(position 1\)"):
        network.filter(SEEN.assign(Y=[0, 3, 1, 1]))
    for value in (-1, -1.0, 0.5, np.inf):
        with pytest.raises(UnknownNameError, match=f"state {value} "):
            network.filter({"Y": np.array([0, value])})
    with pytest.raises(UnknownNameError, match="'Z' among the columns"):
        network.filter(SEEN.assign(Z=0))
    with pytest.raises(InputError, match="must name their variables"):
        network.filter([0, 1])
    assert network.score({"Y": [0, 2, 1]}) == -np.inf
    with pytest.raises(ImpossibleEvidenceError, match="position 1"):
        network.predict({"Y": [0, 2, 1]})


def test_only_a_table_that_cannot_differ_may_be_left_out(network):
    for node in [("Y", 0), ("Y", 1)]:
        assert DynamicNetwork.from_pgmpy(declare(without=[node])).score(SEEN) == network.score(SEEN)
    for node in [("X", 0), ("X", 1)]:
        with pytest.raises(ModelError, match=rf"\('X', {node[1]}\) has no table"):
            DynamicNetwork.from_pgmpy(declare(without=[node]))


def test_a_row_of_zeros_that_a_later_step_reaches_is_refused():
    with pytest.raises(ModelError, match="sums to 0"):
        DynamicNetwork.from_pgmpy(declare(start=(1, 0), transition=[[0.5, 0.5], [0, 0]]))


def test_the_joint_state_has_a_limit():
    dbn = DynamicBayesianNetwork([((f"X{n}", 0), (f"X{n}", 1)) for n in range(13)])
    for name in (f"X{n}" for n in range(13)):
        dbn.add_cpds(
            TabularCPD((name, 0), 2, [[0.5], [0.5]]),
            TabularCPD((name, 1), 2, STAY, [(name, 0)], [2]),
        )
    with pytest.raises(TooLargeError, match="8,192 values, and the limit is 4,096"):
        DynamicNetwork.from_pgmpy(dbn)


def test_copies_and_displays(network, tmp_path):
    network.save(tmp_path / "model.pgm")
    for copy in (load(tmp_path / "model.pgm"), pickle.loads(pickle.dumps(network))):
        pd.testing.assert_frame_equal(copy.filter(SEEN), network.filter(SEEN))
    assert network._repr_svg_().startswith("<svg")


@pytest.mark.parametrize(
    "form",
    [
        {"Y": np.ma.array([0, 2, 1], mask=[0, 1, 0])},
        pa.table({"Y": pa.array(["0", None, "1"]).dictionary_encode()}),
        [[{"Y": 0}, None, {"Y": 1}]],
        [pd.Series([0, None, 1], name="Y")],
        Sequences({"Y": [0, None, 1]}),
    ],
)
def test_gaps_in_other_containers(network, form):
    assert network.score(form) == pytest.approx(network.score({"Y": [0, None, 1]}))


def test_rows_that_come_newest_first_are_taken_in_order_of_time(network):
    days = pd.DataFrame({"Y": [0, 0, 1, 1]}, pd.date_range("2024-01-01", periods=4))
    for ask in (network.filter, network.predict_proba, network.predict):
        pd.testing.assert_frame_equal(ask(days[::-1]), ask(days)[::-1])
        pd.testing.assert_frame_equal(ask([days, days[::-1]])[1], ask(days)[::-1])
    pd.testing.assert_frame_equal(network.forecast(days["Y"][::-1], 2), network.forecast(days, 2))


def test_padding_changes_neither_the_score_nor_the_posteriors(network):
    padded = SEEN.reindex([*SEEN.index, *range(36)])
    assert network.score(padded) == pytest.approx(network.score(SEEN))
    pd.testing.assert_frame_equal(
        network.predict_proba(padded)[:4], network.predict_proba(SEEN), check_index_type=False
    )


def test_there_must_be_something_to_predict(network):
    for ask in (network.filter, network.predict_proba, network.predict):
        with pytest.raises(InputError, match="'X' is observed in every row"):
            ask(SEEN.assign(X=[0, 1, 1, 0]), "X")
    assert network.predict(SEEN, ["X", "Y"])["Y"].equals(SEEN["Y"])


@pytest.mark.parametrize(
    "call",
    [
        lambda network: network.unroll(10**9),
        lambda network: network.draw(10**5),
        lambda network: network.forecast(SEEN, 10**8),
        lambda network: network.sample(10**30),
    ],
)
def test_huge_requests_are_refused_at_once(network, call):
    with pytest.raises(TooLargeError):
        call(network)


@pytest.mark.parametrize("rename", ["names", "set_names"])
def test_renaming_a_results_columns_changes_no_other_result(network, rename):
    earlier, frame = network.predict_proba(SEEN), network.predict_proba(SEEN)
    assert frame.columns.levels[0].name == "variable"  # Which pandas now remembers.
    if rename == "names":
        frame.columns.names = ["a", "state"]
    else:
        frame.columns.set_names("a", level=0, inplace=True)
    assert frame.columns.levels[0].name == "a"
    for other in (earlier, network.predict_proba(SEEN)):
        assert other.columns.names == ["variable", "state"]
        assert other.columns.levels[0].name == "variable"
