"""Learned tables, scores and graphs, beside pgmpy, enumeration and published results."""

import warnings
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pgmpy.models import DiscreteBayesianNetwork

from oracles.network_learning import em_step, equivalents, every_graph, is_acyclic, scorer
from oracles.networks import random_bayesian_network
from pgm_suite import DynamicNetwork, Network, NetworkClassifier, load, use_threads
from pgm_suite.graph.junction_tree import expectation
from pgm_suite.graph.learning import expected_counts, search
from pgm_suite.graph.learning.equivalence import unoriented_arcs

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from pgmpy.estimators import BIC, BayesianEstimator, BDeu, MaximumLikelihoodEstimator

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
seeds = st.integers(0, 2**32 - 1)


def simulated(seed, count, rows, least_states=2, **sizes):
    rng = np.random.default_rng(seed)
    truth = Network.from_pgmpy(
        random_bayesian_network(rng, count, least_states=least_states, **sizes)
    )
    return truth, truth.sample(rows, random_state=rng), rng


def with_gaps(frame, share, rng):
    return frame.mask(rng.random(frame.shape) < share)


@pytest.mark.parametrize("rows", [2000, 60_000])
@pytest.mark.parametrize("prior", [0, 5])
def test_tables_and_scores_equal_pgmpy(rows, prior):
    truth, frame, _ = simulated(rows, 9, rows, most_parents=2)
    graph = DiscreteBayesianNetwork(truth.edges)
    graph.add_nodes_from(frame)
    net = Network.learn(frame, graph, prior=prior)
    theirs = (
        BayesianEstimator(graph, frame).get_parameters("BDeu", prior)
        if prior
        else MaximumLikelihoodEstimator(graph, frame).get_parameters()
    )
    ours = net.to_pgmpy()
    for cpd in theirs:
        own = ours.get_cpds(cpd.variable)
        assert own.state_names == cpd.state_names
        axes = [own.variables.index(name) for name in cpd.variables]
        assert own.values.transpose(axes) == pytest.approx(cpd.values, abs=1e-12)
    assert net.learning.score == pytest.approx(BIC(frame).score(graph), abs=1e-4)
    assert net.learning.log_likelihood == pytest.approx(net.score_samples(frame).sum())
    if rows > 2000:  # pgmpy's is right once every parent's state has been seen.
        expected = BDeu(frame, equivalent_sample_size=prior or 1).score(graph)
        bdeu = Network.learn(frame, graph, prior=prior, score="bdeu")
        assert bdeu.learning.score == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("is_shared", "most_terms"), [(True, 0), (False, 12), (False, 2**14)])
@settings(max_examples=6)
@given(seeds, st.booleans(), st.sampled_from([0, 2]))
def test_em_stops_where_enumeration_does(is_shared, most_terms, seed, has_hidden, prior):
    truth, frame, rng = simulated(seed, 5, 150, least_states=1, most_states=3)
    complete, weights = frame.columns[seed % 5], rng.uniform(0.5, 2, len(frame))
    frame = with_gaps(frame, 0.3, rng).assign(**{complete: frame[complete]})
    hidden = {parent: truth.states[parent] for parent, _ in truth.edges[:has_hidden]}
    frame = frame.drop(columns=list(hidden))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(expectation, "_MOST_SHARED_CELLS", 2**20 * is_shared)
        patch.setattr(expected_counts, "MOST_TERMS", most_terms)
        net = Network.learn(
            frame, truth.edges, hidden=hidden, weights=weights, prior=prior, n_init=2, max_iter=2000
        )
    ours = net.to_pgmpy()
    with np.errstate(invalid="ignore"):
        log_likelihood, tables = em_step(ours, frame, weights, prior)
    assert net.learning.log_likelihood == pytest.approx(log_likelihood)
    assert np.diff(net.learning.history).min() > -1e-9
    for cpd in ours.cpds:
        if prior:
            assert cpd.values == pytest.approx(tables[cpd.variable], abs=1e-3)
        cpd.values = np.where(np.isnan(tables[cpd.variable]), cpd.values, tables[cpd.variable])
    with np.errstate(invalid="ignore"):
        assert prior or em_step(ours, frame, weights)[0] < log_likelihood + 1e-5


def test_em_is_unbiased_when_values_are_missing_at_random():
    rng = np.random.default_rng(0)
    b = rng.random(40_000) < 0.5
    a = b ^ (rng.random(len(b)) < 0.1)
    frame = pd.DataFrame({"a": a * 1, "b": np.where(a & (rng.random(len(b)) < 0.8), np.nan, b)})
    assert frame.b.mean() < 0.3
    net = Network.learn(frame, [("b", "a")], prior=0)
    assert net.query("b")[1] == pytest.approx(0.5, abs=0.01)
    assert net.query("a", {"b": 1})[1] == pytest.approx(0.9, abs=0.01)


def test_em_on_rows_too_improbable_for_plain_arithmetic():
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=60)
    frame = pd.DataFrame(rng.integers(6, size=(60, 500)) + 4 * kind[:, None])
    net = Network.learn(frame, [("kind", c) for c in frame], hidden={"kind": 2}, n_init=1)
    assert net.learning.log_likelihood == pytest.approx(net.score_samples(frame).sum())
    assert net.learning.log_likelihood < -745 * len(frame)
    assert abs(np.corrcoef(net.predict(frame)["kind"], kind)[0, 1]) == pytest.approx(1)


@pytest.mark.parametrize(("seed", "kind"), [(0, "bic"), (1, "bdeu"), (2, "bic")])
def test_exact_search_equals_trying_every_graph(seed, kind):
    _, frame, _ = simulated(seed, 5, 400, most_states=3)
    score, (a, b, c, d, e) = scorer(frame, kind, 3), frame
    scores = {graph: score(graph) for graph in every_graph(tuple(sorted(frame)))}
    assert len(scores) == 29_281
    net = Network.learn(frame, score=kind, prior=3)
    assert score(net.edges) == pytest.approx(max(scores.values()), abs=1e-6)
    assert net.learning.score == pytest.approx(score(net.edges), abs=1e-4)

    limits = {"required": [(e, d)], "forbidden": [(a, c)], "tiers": [b, [a, c]], "max_parents": 1}
    allowed = [
        graph
        for graph in scores
        if (e, d) in graph
        and not graph & {(a, c), (a, b), (c, b)}
        and len({child for _, child in graph}) == len(graph)
    ]
    edges = frozenset(Network.learn(frame, score=kind, prior=3, **limits).edges)
    assert edges in allowed
    assert scores[edges] == pytest.approx(max(map(scores.get, allowed)), abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_annealing_reaches_the_exact_optimum(seed, monkeypatch):
    _, frame, rng = simulated(seed, 11, 1500, least_states=1, most_states=5, most_parents=2)
    a, b, c, d, *rest = frame
    options = [
        {},
        {"score": "bdeu", "prior": 4},
        {"weights": rng.uniform(0, 2, len(frame))},
        {"required": [(a, b), (b, c)], "forbidden": [(d, n) for n in rest], "max_parents": 2},
        {"tiers": [rest, [a, b], d]},
        {"max_parents": 1},
    ][seed]
    exact = Network.learn(frame, **options)
    monkeypatch.setattr(search, "SOMETIMES_EXACT", 0)
    annealed = Network.learn(frame, **options)
    assert annealed.learning.score == pytest.approx(exact.learning.score, abs=1e-6)
    assert set(options.get("required", ())) <= set(annealed.edges)


def test_no_single_change_improves_a_larger_search():
    truth, frame, _ = simulated(3, 18, 600)
    edges, score = set(Network.learn(frame).edges), scorer(frame)
    near = [(edges - {pair[::-1]}) ^ {pair} for pair in permutations(frame, 2)]
    assert score(edges) > max(map(score, [truth.edges, *filter(is_acyclic, near)])) - 1e-6


def test_counts_pass_the_limit_of_short_counters():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame((rng.random((150_000, 17)) < 0.01) * 1)
    frame[1] |= frame[0]
    assert set(map(frozenset, Network.learn(frame).edges)) == {frozenset([0, 1])}


@pytest.mark.parametrize("share", [0, 0.1])
def test_the_result_depends_on_no_order_and_no_thread_count(share):
    _, frame, rng = simulated(5, 18, 500)
    frame = with_gaps(frame, share, rng)
    with use_threads(1):
        one = Network.learn(frame)
    with use_threads(3):
        other = Network.learn(frame.sample(frac=1, random_state=0).iloc[:, rng.permutation(18)])
    assert set(one.edges) == set(other.edges)
    assert one.learning == other.learning


def test_gaps_suggest_no_arcs():
    rng = np.random.default_rng(0)
    a, d, e, f = rng.integers(2, size=(4, 4000))
    b = a ^ (rng.random(4000) < 0.1)
    frame = pd.DataFrame(
        {"a": a, "b": b, "c": b ^ (rng.random(4000) < 0.1), "d": d, "e": e, "f": f}
    )
    frame = frame.astype(float)
    frame.loc[rng.random(4000) < 0.5, ["d", "e"]] = np.nan  # Missing together.
    frame.loc[rng.random(4000) < 0.1 + 0.6 * f, "b"] = np.nan  # Missing because of another.
    counted = frame.value_counts(dropna=False).rename("n").reset_index()
    for net in (Network.learn(frame), Network.learn(counted, weights="n")):
        assert set(map(frozenset, net.edges)) == {frozenset("ab"), frozenset("bc")}


@settings(max_examples=150)
@given(seeds)
def test_unoriented_arcs_are_those_that_an_equivalent_graph_reverses(seed):
    rng = np.random.default_rng(seed)
    arcs = [(a, b) for b in range(5) for a in range(b) if rng.random() < 0.65]
    known = {arc for arc in arcs if rng.random() < 0.2}
    graphs = [graph for graph in equivalents(arcs) if known <= graph]
    assert unoriented_arcs(arcs, known) == [a for a in arcs if any(a not in g for g in graphs)]


def test_a_dynamic_network_stops_where_em_on_its_unrolling_does():
    rng = np.random.default_rng(0)
    edges = [(("h", 0), ("h", 1)), (("h", 0), ("s", 0)), (("a", 1), ("h", 1)), (("b", 0), ("h", 1))]
    values = np.stack([rng.integers(size, size=(80, 2)) for size in (3, 2, 2)], axis=-1) * 1.0
    values[rng.random(values.shape) < 0.2] = np.nan
    X = [pd.DataFrame(steps, columns=["s", "a", "b"]) for steps in values]
    net = DynamicNetwork.learn(X, edges, hidden={"h": 2}, prior=0, n_init=1)
    rows = [{(n, t): part[n][t] for n in part for t in (0, 1)} for part in X]
    unrolled = net.unroll(2).to_pgmpy()
    log_likelihood, tables = em_step(unrolled, pd.DataFrame(rows))
    assert net.learning.log_likelihood == pytest.approx(log_likelihood)
    assert np.diff(net.learning.history).min() > -1e-9
    for node in [("h", 0), ("h", 1)]:
        assert unrolled.get_cpds(node).values == pytest.approx(tables[node], abs=2e-3)
    shared = (tables["b", 0] + tables["b", 1]) / 2
    assert unrolled.get_cpds(("b", 1)).values == pytest.approx(shared, abs=1e-4)


def test_sachs(real_data):
    net = Network.learn(pd.read_csv(real_data / "tables" / "sachs.csv"))
    assert net.learning.score == pytest.approx(-36_943.409, abs=1e-3)


def test_carcinoma(real_data):
    frame = pd.read_csv(real_data / "tables" / "carcinoma.csv")
    net = Network.learn(frame, [("Class", name) for name in frame], hidden={"Class": 2}, prior=0)
    assert net.score_samples(frame).sum() == pytest.approx(-317.2568, abs=1e-4)


@pytest.mark.parametrize(("name", "least"), [("car", 0.9455), ("voting", 0.94)])
def test_classifiers(real_data, name, least):
    frame = pd.read_csv(real_data / "tables" / f"{name}.csv")
    y, right = frame.pop(frame.columns[-1]), 0
    for fold in range(10):
        held = frame.index % 10 == fold
        model = NetworkClassifier().fit(frame[~held], y[~held])
        right += (model.predict(frame[held]) == y[held]).sum()
    assert right / len(frame) >= least


def test_titanic_keeps_the_rows_with_no_age(real_data):
    frame = pd.read_csv(real_data / "tables" / "titanic.csv")
    net = Network.learn(frame)
    assert net.query("Survived")[1] == pytest.approx(frame.Survived.mean(), abs=0.002)
    assert net.learning.log_likelihood == pytest.approx(net.score_samples(frame).sum())


@pytest.mark.parametrize("name", ["alarm", "insurance", "hailfinder"])
def test_the_search_beats_the_graph_that_made_the_rows(real_data, name):
    truth = load(real_data / "networks" / f"{name}.bif.gz")
    frame = truth.sample(5000, random_state=0)
    score = scorer(frame)
    assert score(Network.learn(frame).edges) > score(truth.edges) + 200
