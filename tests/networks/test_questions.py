"""Most probable states, information, sensitivity and impossible rows, against enumeration."""

import numpy as np
import pandas as pd
import pytest

from oracles.networks import (
    Joint,
    bayesian_network,
    grid_network,
    random_bayesian_network,
    random_findings,
    random_markov_network,
)
from pgm_suite import Network
from pgm_suite.errors import ImpossibleEvidenceError, InputError, TooLargeError
from pgm_suite.graph import marginal_map
from pgm_suite.graph.junction_tree import tree

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def random_case(seed, directed=True):
    """A network, and evidence, an intervention and soft evidence that leave `v0` open."""
    rng = np.random.default_rng(seed)
    make = random_bayesian_network if directed else random_markov_network
    model = make(rng, 7, zeros=0.25 * (seed % 2))
    evidence, do = random_findings(rng, model, 0.25), random_findings(rng, model, 0.1 * directed)
    evidence.pop("v0", None)
    do = {name: state for name, state in do.items() if name not in [*evidence, "v0"]}
    net, name = Network.from_pgmpy(model), f"v{seed % 3}"
    return model, net, (evidence, do, {name: rng.random(len(net.states[name]))})


@pytest.mark.parametrize("way", ["joint table", "sums first", "candidates"])
def test_the_most_probable_states_of_some_variables(way, monkeypatch):
    if way != "joint table":
        monkeypatch.setattr(tree, "_SMALL_JOINT", 0)
    if way == "candidates":
        monkeypatch.setattr(marginal_map, "_CHEAP_CELLS", 0)
        monkeypatch.setattr(marginal_map, "_WORK_OF_A_CELL", 10**6)
    for seed in range(60):
        model, net, given = random_case(seed, seed % 3 > 0)
        joint, names = Joint(model, *given), [f"v{n}" for n in range(1 + seed % 7)]
        if joint.log_probability() == -np.inf:
            with pytest.raises(ImpossibleEvidenceError):
                net.most_probable(*given, variables=names)
            continue
        best, table = net.most_probable(*given, variables=names), joint.table(names)
        assert list(best) == names
        cell = tuple(joint.states[name].index(best[name]) for name in names)
        assert table[cell] == pytest.approx(table.max(), rel=1e-9)


def test_a_search_that_is_too_large_is_refused_with_its_size():
    net = Network.from_pgmpy(grid_network(40, [[2, 1], [1, 2]]))
    with pytest.raises(TooLargeError, match=r"800 variables would need about \d"):
        net.most_probable(variables=net.variables[::2])


def test_information_is_that_of_the_joint_table():
    for seed in range(30):
        model, net, given = random_case(seed, seed % 3 > 0)
        if (joint := Joint(model, *given)).log_probability() == -np.inf:
            continue
        bits = net.information("v0", *given)
        assert set(bits.index) == set(net.variables) - {"v0", *given[0], *given[1]}
        assert bits.round(8).is_monotonic_decreasing
        for name, found in bits.items():
            both = joint.table(["v0", name])
            apart, held = np.outer(both.sum(axis=1), both.sum(axis=0)), both > 0
            assert found == pytest.approx(both[held] @ np.log2(both[held] / apart[held]), abs=1e-11)


def test_sensitivity_is_what_changing_each_number_gives():
    compared = 0
    for seed in range(24):
        model, net, given = random_case(seed)
        if Joint(model, *given).log_probability() == -np.inf:
            continue
        state = net.states["v0"][-1]
        table, now = net.sensitivity("v0", state, *given), net.query("v0", *given)[state]
        assert (table.at_high - table.at_low).abs().round(8).is_monotonic_decreasing
        rows = {(row.variable, row.state, *row.given.values()): row for row in table.itertuples()}

        def moved(cpd, cell, value, model=model, given=given, state=state):
            column = cpd.values[(slice(None), *cell[1:])]
            kept = column.copy()
            column *= (1 - value) / (1 - column[cell[0]])
            column[cell[0]] = value
            posterior = Joint(model, *given).marginal("v0")[state]
            column[:] = kept
            return posterior

        for cpd in model.cpds:
            for cell in list(np.ndindex(cpd.values.shape))[::3]:
                value = cpd.values[cell]
                if not 0 < value < 1 - 1e-12 or (len(cpd.values), cell[0]) == (2, 1):
                    continue
                states = [net.states[name][k] for name, k in zip(cpd.variables, cell, strict=True)]
                if (row := rows.get((cpd.variable, *states))) is None:
                    assert moved(cpd, cell, value / 2) == pytest.approx(now, abs=1e-11)
                    continue
                ends = [moved(cpd, cell, end) for end in (row.low, row.high)]
                assert [row.value, row.at_low, row.at_high] == pytest.approx([value, *ends])
                slope = (moved(cpd, cell, value + 1e-7) - now) / 1e-7
                assert row.derivative == pytest.approx(slope, rel=1e-3, abs=1e-7)
                compared += 1
    assert compared > 50


def test_sensitivity_survives_evidence_too_improbable_for_plain_arithmetic():
    signs = {f"S{n}": (["D"], [[0.01, 0.99], [0.01, 0.99]]) for n in range(200)}
    net = Network.from_pgmpy(bayesian_network({"D": ((), [[0.5, 0.5]]), **signs}))
    table = net.sensitivity("D", "yes", dict.fromkeys(signs, "yes"))
    assert table.derivative[["P(D=yes)", "P(S7=yes | D=no)"]].tolist() == pytest.approx([1, -25])


@pytest.fixture(scope="module")
def lawn():
    return {"Rain": ((), [[0.2, 0.8]]), "Wet": (["Rain"], [[1, 0], [0.1, 0.9]])}


def test_questions_that_make_no_sense_are_refused(lawn):
    net = Network.from_pgmpy(bayesian_network(lawn))
    with pytest.raises(InputError, match="'Rain' is given"):
        net.information("Rain", {"Rain": "yes"})
    with pytest.raises(InputError, match="spread"):
        net.sensitivity("Rain", "yes", spread=1)
    with pytest.raises(InputError, match='"raise" or "nan"'):
        net.predict(pd.DataFrame({"Wet": ["no"]}), impossible="skip")
    assert net.sensitivity("Rain", "yes", {"Wet": "no"}).empty
    assert net.information("Rain", {"Wet": "yes"}).empty


@pytest.mark.parametrize("states", [("yes", "no"), (0, 1), (True, False)])
def test_impossible_rows_can_be_left_as_gaps(lawn, states):
    net, (yes, no) = Network.from_pgmpy(bayesian_network(lawn, states)), states
    cases = pd.DataFrame({"Rain": [yes, None, yes], "Wet": [no, yes, None]}, ["a", "a", "b"])
    for predict in (net.predict_proba, net.predict):
        with pytest.raises(ImpossibleEvidenceError, match=r'in row a.*impossible="nan"'):
            predict(cases)
        found = predict(cases, impossible="nan")
        assert found.index.equals(cases.index)
        assert found.iloc[0].isna().all()
        assert found.iloc[1:].to_numpy().tolist() == predict(cases[1:]).to_numpy().tolist()
        assert predict(cases[:1], impossible="nan").isna().all(axis=None)
