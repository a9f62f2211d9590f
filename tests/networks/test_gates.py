"""Noisy-OR and noisy-MAX gates, against their full tables and against closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import NoisyORCPD

from oracles.networks import (
    Joint,
    add_table,
    bayesian_network,
    noisy_max_columns,
    random_bayesian_network,
    random_findings,
    states_of,
)
from pgm_suite import Network, NoisyMax, NoisyOR, load
from pgm_suite.errors import ImpossibleEvidenceError, PgmSuiteError, TooLargeError
from pgm_suite.graph import marginal_map
from pgm_suite.graph.gibbs import blocks
from pgm_suite.graph.junction_tree import tree
from pgm_suite.networks import inference

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def random_gates(rng):
    """A network with two gates and a child of them, and the same in full tables."""
    model = random_bayesian_network(rng, 4, least_states=2, most_states=3)
    states, gates, tables = states_of(model), [], []
    for name, size in [("G", 3), ("H", 2)]:
        parents, nil = rng.permutation(list(states))[:3].tolist(), np.eye(size)[-1]
        effects = [
            rng.permutation([nil, *rng.dirichlet(np.ones(size), len(states[parent]) - 1)])
            for parent in parents
        ]
        causes = {
            parent: dict(zip(states[parent], rows, strict=True))
            for parent, rows in zip(parents, effects, strict=True)
        }
        leak = nil if rng.random() < 0.5 else rng.dirichlet(np.ones(size))
        states[name] = ["high", "low", "none"][-size:]
        gates.append(NoisyMax(name, states[name], causes, leak))
        tables.append((name, parents, noisy_max_columns(leak, effects)))
    states["Z"] = ["a", "b"]
    add_table(model, "Z", ["G", "H"], rng.dirichlet([1, 1], 6).T, states)
    net = Network.from_pgmpy(model, gates)
    for table in tables:
        add_table(model, *table, states)
    return net, model


@pytest.mark.parametrize("seed", range(16))
def test_gates_answer_as_their_full_tables_do(seed, monkeypatch):
    if seed % 4:
        monkeypatch.setattr(inference, "_SMALL_GATES", 0)
        monkeypatch.setattr(tree, "_SMALL_JOINT", 0)
        monkeypatch.setattr(marginal_map, "_CHEAP_CELLS", 0)
    net, model = random_gates(rng := np.random.default_rng(seed))
    evidence = random_findings(rng, model, 0.3)
    do = {"G": "low"} if seed % 3 == 0 and "G" not in evidence else {}
    joint, full = Joint(model, evidence, do), Network.from_pgmpy(model)
    assert (net.variables, set(net.edges)) == (full.variables, set(model.edges))
    assert net.log_probability(evidence, do) == pytest.approx(joint.log_probability(), abs=1e-10)
    if joint.log_probability() == -np.inf:
        with pytest.raises(ImpossibleEvidenceError):
            net.most_probable(evidence, do)
        return
    best = net.most_probable(evidence, do)
    assert joint.log_weight(best) == pytest.approx(joint.logs.max())
    assert net.blanket_conditional("G", best | {"G": None}) == pytest.approx(
        full.blanket_conditional("G", best)
    )
    samples = net.sample(4000, evidence, do, random_state=0)
    estimates = net.gibbs(evidence, 4000, do=do, random_state=0)
    assert list(samples) == list(estimates.samples) == list(estimates.r_hat) == net.variables
    for name, found in net.marginals(evidence, do).items():
        assert found == pytest.approx(joint.marginal(name))
        assert estimates[name] == pytest.approx(found, abs=0.04)
        assert dict(samples[name].value_counts(normalize=True)) == pytest.approx(found, abs=0.04)
    cases = samples[:12].astype(object).mask(rng.random((12, 7)) < 0.5).drop(columns=list(do))
    assert np.allclose(net.predict_proba(cases, do=do), full.predict_proba(cases, do=do))
    assert np.allclose(
        *(
            full.score_samples(own.predict(cases, do).drop(columns=list(do)), do)
            for own in (net, full)
        )
    )


@pytest.mark.parametrize("suffix", ["pgm", "xdsl", "bif", "net", "uai"])
def test_gates_are_saved(suffix, tmp_path):
    net, model = random_gates(np.random.default_rng(1))
    net.save(path := tmp_path / f"gates.{suffix}")
    again = pickle.loads(pickle.dumps(load(path)))
    assert len(again.model.gates) == 2 * (suffix in ("pgm", "xdsl"))
    table = Joint(again.to_pgmpy()).table(net.variables)
    assert table == pytest.approx(Joint(model).table(net.variables), abs=1e-14)


def test_sensitivity_is_to_the_numbers_of_a_gate():
    def network(numbers):
        model = bayesian_network({"A": ((), [[0.3, 0.7]]), "B": (["A"], [[0.6, 0.4], [0.1, 0.9]])})
        causes = {"B": numbers["B=yes"], "A": numbers["A=yes"]}
        return Network.from_pgmpy(model, [NoisyMax("G", ["x", "y", "z"], causes, numbers["leak"])])

    numbers = {"A=yes": [0.2, 0.5, 0.3], "B=yes": [0.6, 0.3, 0.1], "leak": [0.05, 0.1, 0.85]}
    table = network(numbers).sensitivity("A", "yes", {"G": "y"})
    assert "P(G=x | leak alone)" not in table.index  # It only scales the chance of the evidence.
    for cause, values in numbers.items():
        for place, state in [(1, "y"), (2, "z")]:
            row = table.loc[f"P(G={state} | {cause} alone)"]
            moved = np.array(values) * (1 - row.high) / (1 - row.value)
            moved[place] = row.high
            posterior = network(numbers | {cause: moved}).query("A", {"G": "y"})["yes"]
            assert row.at_high == pytest.approx(posterior)


def causes_with(priors):
    return bayesian_network({f"D{n}": ((), [[p, 1 - p]]) for n, p in enumerate(priors)})


def test_hundreds_of_parents(tmp_path):
    rng = np.random.default_rng(0)
    priors, strengths = rng.uniform(0.001, 0.05, 300), rng.uniform(0.1, 0.9, 300)
    model = causes_with(priors)
    gate = NoisyOR("Fever", dict(zip(model.nodes, strengths, strict=True)), leak=0.001)
    Network.from_pgmpy(model, [gate]).save(tmp_path / "wide.xdsl")
    net = load(tmp_path / "wide.xdsl")
    assert net.query("Fever")["no"] == pytest.approx(0.999 * np.prod(1 - priors * strengths))
    best = net.most_probable({"Fever": "yes"})
    culprit = np.argmax(priors / (1 - priors) * (1 - 0.999 * (1 - strengths)))
    assert [name for name in best if best[name] == "yes"] == [f"D{culprit}", "Fever"]
    assert net.predict(pd.DataFrame({"Fever": ["yes"]})).iloc[0].to_dict() == best
    assert len(net.information("Fever")) == len(net.markov_blanket("D0")) == 300
    for refused in (net.to_pgmpy, lambda: net.save(tmp_path / "wide.bif")):
        with pytest.raises(TooLargeError, match=r"'Fever' has 300 parents.* 10\^91 numbers"):
            refused()


def test_gates_that_share_all_their_causes(monkeypatch):
    rng = np.random.default_rng(0)
    priors, strengths = rng.uniform(0.01, 0.05, 40), rng.uniform(0.05, 0.5, (14, 40))
    model = causes_with(priors)
    gates = [
        NoisyOR(n, dict(zip(model.nodes, row, strict=True)), 0.05)
        for n, row in enumerate(strengths)
    ]
    net = Network.from_pgmpy(model, gates)
    evidence = {n: "yes" if n < 12 else "no" for n in range(14)}
    total = 0.0  # By inclusion and exclusion over the gates that are present.
    for absent in np.ndindex((2,) * 12):
        rows = strengths[np.array([*absent, 1, 1], bool)]
        each = 1 - priors + priors * (1 - rows).prod(axis=0)
        total += (-0.95) ** len(rows) * each.prod()
    assert net.log_probability(evidence) == pytest.approx(np.log(total))

    for budget in ("_CELLS_FOR_A_PART_WITH_TIES", "_CELLS_FOR_STRONG_FACTORS", "_CELLS_FOR_TIES"):
        monkeypatch.setattr(blocks, budget, 16)  # Enough for one gate at a time.
    evidence = {n: evidence[n] for n in range(8, 14)}
    estimates = net.gibbs(evidence, 6000, random_state=0)
    for name, exact in net.marginals(evidence).items():
        assert estimates[name] == pytest.approx(exact, abs=0.04)


def test_a_noisy_or_of_pgmpy_becomes_a_gate():
    tables = {"A": ((), [[0.3, 0.7]]), "B": ((), [[0.6, 0.4]])}
    model = bayesian_network(tables, ("False", "True"))
    model.add_edges_from([("A", "Y"), ("B", "Y")])
    model.add_cpds(NoisyORCPD("Y", [0.8, 0.5], ["B", "A"]))
    net = Network.from_pgmpy(model)
    assert net.query("Y")["False"] == pytest.approx((1 - 0.7 * 0.5) * (1 - 0.4 * 0.8))
    assert "P(Y=True | B=True alone)" in net.sensitivity("Y", "True").index


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        (lambda: NoisyOR("Y", {"D0": 1.2}), "'D0' on 'Y' must be a probability"),
        (lambda: NoisyOR("Y", {"D9": 0.2}), "undeclared cause 'D9'"),
        (lambda: NoisyOR("Y", {"D0": {"maybe": 0.2}}), "unknown state 'maybe'"),
        (lambda: NoisyOR("Y", {"D0": {"yes": 0.2, "no": 0.1}}), "nil in one of its states"),
        (lambda: NoisyOR("Y", {"D0": 0.2}, states=[0, 1]), "from the strongest"),
        (lambda: NoisyOR("Y", {"Y": 0.2}), "cycle"),
        (lambda: NoisyOR("D0", {}), "also a table"),
        (lambda: NoisyMax("Y", ["a", "b"], {"D0": [0.2, 0.2]}), "sums to 0.4"),
    ],
)
def test_a_faulty_gate_is_refused(gate, message):
    with pytest.raises(PgmSuiteError, match=message):
        Network.from_pgmpy(causes_with([0.1]), [gate()])
