import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DynamicBayesianNetwork

from oracles.hmms import random_rows, unrolled
from pgm_suite import HMM, load
from pgm_suite.emissions import Gaussian
from pgm_suite.errors import ModelError, NotFittedError

STATES = {"X": ["a", "b"], "Before": ["none", "b", "a"], "E": [0, 1, 2], "F": ["no", "yes"]}


def table(node, columns, *parents):
    names = {variable: STATES[variable[0]] for variable in (node, *parents)}
    sizes = [len(STATES[name]) for name, _ in parents]
    return TabularCPD(node, len(names[node]), np.transpose(columns), list(parents), sizes, names)


def first_order(*more):
    dbn = DynamicBayesianNetwork([(("X", 0), ("X", 1)), (("X", 0), ("E", 0)), *more])
    dbn.add_cpds(
        table(("X", 0), [[0.5, 0.5]]),
        table(("E", 0), [[0.8, 0.2, 0], [0.2, 0.8, 0]], ("X", 0)),
        table(("E", 1), [[0.8, 0.2, 0], [0.2, 0.8, 0]], ("X", 1)),
        table(("X", 1), [[0.9, 0.1], [0.1, 0.9]], ("X", 0)),
    )
    return dbn


def smoothed_by_pgmpy(dbn, hidden, frame):
    evidence = {f"{name}@{step}": x for name in frame for step, x in enumerate(frame[name])}
    inference = VariableElimination(unrolled(dbn, len(frame)))
    steps = range(len(frame))
    return [inference.query([f"{hidden}@{t}"], evidence, show_progress=False).values for t in steps]


def test_a_declared_network_is_answered():
    hmm = HMM.from_pgmpy(first_order())
    assert hmm.states_ == ["a", "b"]
    smoothed, filtered = hmm.predict_proba([0, 1, 1, 0]), hmm.filter([0, 1, 1, 0])
    assert smoothed[:, 0] == pytest.approx([0.5417, 0.3517, 0.3517, 0.5417], abs=5e-5)
    assert filtered[:, 0] == pytest.approx([0.8, 0.4157, 0.1601, 0.5417], abs=5e-5)


@settings(max_examples=12)
@given(st.integers(1, 3), st.integers(1, 5), st.integers(0, 10**6))
def test_exported_networks_agree_and_come_back(order, length, seed):
    rng = np.random.default_rng(seed)
    start, *opening, last = (random_rows(rng, *[3] * n, zeros=0.2) for n in range(1, order + 2))
    emission = {"E": random_rows(rng, 3, 4, zeros=0.2), "F": random_rows(rng, 3, 2)}
    hmm = HMM.from_params(start, last, emission, list("pqr"), {"F": ["no", "yes"]}, opening=opening)
    frame, dbn = hmm.sample(length, random_state=seed).observations, hmm.to_pgmpy()
    assert dbn.check_model()
    expected = smoothed_by_pgmpy(dbn, "State", frame)
    np.testing.assert_allclose(hmm.predict_proba(frame), expected, atol=1e-10)
    again = HMM.from_pgmpy(dbn)
    assert (again.order_, again.states_, again.symbols_) == (order, hmm.states_, hmm.symbols_)
    assert again.score(frame) == pytest.approx(hmm.score(frame))


def test_a_second_order_network_with_shuffled_parents_and_states():
    edges = [(("X", 0), ("Before", 1)), (("Before", 0), ("X", 1))]
    dbn = first_order(*edges)
    dbn.cpds.pop()
    dbn.add_cpds(
        table(("Before", 0), [[1, 0, 0]]),
        table(("Before", 1), [[0, 0, 1], [0, 1, 0]], ("X", 0)),
        table(("X", 1), random_rows(np.random.default_rng(0), 6, 2), ("X", 0), ("Before", 0)),
    )
    hmm, frame = HMM.from_pgmpy(dbn), pd.DataFrame({"E": [0, 1, 1, 0, 1]})
    assert hmm.order_ == 2
    np.testing.assert_allclose(hmm.predict_proba(frame), smoothed_by_pgmpy(dbn, "X", frame))


def test_a_network_with_no_tables_gives_an_unfitted_model_of_its_order(tmp_path):
    edges = [(("X", 0), ("X", 1)), (("X", 0), ("L", 1)), (("L", 0), ("X", 1)), (("X", 0), ("E", 0))]
    hmm = HMM.from_pgmpy(DynamicBayesianNetwork(edges))
    with pytest.raises(NotFittedError):
        hmm.predict([0])
    hmm.fit([list("uvuu")], [list("abab")]).save(tmp_path / "model")
    assert hmm.order_ == 2
    assert {node[0] for node in load(tmp_path / "model").to_pgmpy().nodes()} == {"X", "X_lag1", "E"}


def test_probability_for_unseen_symbols_survives_the_round_trip():
    hmm = HMM().fit([["the", "cat", "the"]], [["D", "N", "D"]])
    assert HMM.from_pgmpy(hmm.to_pgmpy()).score(["the", "fox"]) == pytest.approx(
        hmm.score(["the", "fox"])
    )


@pytest.mark.parametrize(
    ("edge", "cause"),
    [
        ((("E", 0), ("E", 1)), "own past"),
        ((("E", 0), ("X", 1)), "parents of 'X'"),
        ((("E", 0), ("F", 0)), "'F' must depend on 'X'"),
    ],
)
def test_other_structures_are_refused(edge, cause):
    with pytest.raises(ModelError, match=cause):
        HMM.from_pgmpy(first_order(edge))


def test_tables_that_are_no_hmm_are_refused():
    dbn = first_order()
    dbn.cpds[2] = table(("E", 1), [[1, 0, 0], [0, 1, 0]], ("X", 1))
    with pytest.raises(ModelError, match="differ between slices"):
        HMM.from_pgmpy(dbn)
    dbn.cpds.pop()
    with pytest.raises(ModelError, match="has no table"):
        HMM.from_pgmpy(dbn)
    with pytest.raises(ModelError, match="discrete"):
        HMM.from_params([1], [[1]], Gaussian([0], [1])).to_pgmpy()
