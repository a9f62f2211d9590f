"""Exact inference against enumeration and pgmpy's variable elimination."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oracles.networks import (
    Joint,
    random_bayesian_network,
    random_findings,
    random_markov_network,
    states_of,
)
from pgm_suite import Network, load
from pgm_suite.errors import ImpossibleEvidenceError

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from pgmpy.inference import VariableElimination

seeds = st.integers(0, 2**32)
zeros = st.sampled_from([0, 0.2, 0.6])


def random_network(rng, zeros):
    count = rng.integers(1, 9)
    if rng.random() < 0.6:
        return random_bayesian_network(rng, count, zeros)
    return random_markov_network(rng, count, zeros / 2, spread=rng.choice([1, 150]))


def random_question(rng, model):
    states = states_of(model)
    soft = random_findings(rng, model, 0.15)
    return {
        "evidence": random_findings(rng, model, 0.3),
        "do": random_findings(rng, model, 0.15) if hasattr(model, "cpds") else None,
        "soft_evidence": {name: 3 * rng.random(len(states[name])) for name in soft},
    }


@settings(max_examples=250)
@given(seeds, zeros)
def test_every_question_agrees_with_enumeration(seed, zeros):
    rng = np.random.default_rng(seed)
    model = random_network(rng, zeros)
    net, question = Network.from_pgmpy(model), random_question(rng, model)
    joint = Joint(model, **question)
    some = rng.permutation(net.variables)[:3].tolist()

    assert net.log_probability(**question) == pytest.approx(joint.log_probability(), abs=1e-9)
    if joint.log_probability() == -math.inf:
        for ask in (net.marginals, net.most_probable, net.sample, net.gibbs):
            with pytest.raises(ImpossibleEvidenceError):
                ask(**question)
        for name in [*net.variables, some]:
            with pytest.raises(ImpossibleEvidenceError):
                net.query(name, **question)
        return

    marginals = net.marginals(**question)
    for name in net.variables:
        assert marginals[name] == pytest.approx(joint.marginal(name), abs=1e-11)
        assert net.query(name, **question) == pytest.approx(joint.marginal(name), abs=1e-11)
    together = net.query(some, **question)
    assert list(together.values()) == pytest.approx(joint.table(some).ravel(), abs=1e-11)
    assert next(iter(together)) == tuple(net.states[name][0] for name in some)
    assert joint.log_weight(net.most_probable(**question)) == pytest.approx(joint.logs.max())


@given(seeds, zeros)
def test_a_frame_of_cases_agrees_with_enumeration(seed, zeros):
    rng = np.random.default_rng(seed)
    model = random_network(rng, zeros)
    net = Network.from_pgmpy(model)
    always = list(random_findings(rng, model, 0.3))
    rows = []
    for _ in range(19):
        full = random_findings(rng, model, 1)
        rows.append(random_findings(rng, model, 0.2) | {name: full[name] for name in always})
    joints = [Joint(model, row) for row in rows]
    frame = pd.DataFrame(rows, index=range(100, 119))
    scores = np.array([joint.log_probability() for joint in joints])
    assert net.score_samples(frame).to_numpy() == pytest.approx(scores, abs=1e-9)
    if scores.min() == -math.inf:
        with pytest.raises(ImpossibleEvidenceError, match=f"row {100 + scores.argmin()},"):
            net.predict_proba(frame)

    frame = frame[scores > -math.inf]
    probabilities, best = net.predict_proba(frame), net.predict(frame)
    for row in frame.index:
        joint = joints[row - 100]
        for name in net.variables:
            found = probabilities.loc[row, name].to_dict()
            assert found == pytest.approx(joint.marginal(name), abs=1e-11)
        assert joint.log_weight(best.loc[row]) == pytest.approx(joint.logs.max())


@settings(max_examples=25)
@given(seeds, zeros)
def test_samples_follow_the_joint_distribution(seed, zeros):
    rng = np.random.default_rng(seed)
    model = random_network(rng, zeros)
    net, question = Network.from_pgmpy(model), random_question(rng, model)
    joint = Joint(model, **question)
    if joint.log_probability() == -math.inf:
        question, joint = {}, Joint(model)
    samples = net.sample(20_000, **question, random_state=seed)
    codes = tuple(samples[name].cat.codes for name in joint.names)
    assert joint.logs[codes].min() > -math.inf

    expected = joint.table(joint.names[-3:])
    shares = np.zeros(expected.shape)
    np.add.at(shares, codes[-3:], 1 / len(samples))
    assert (abs(shares - expected) <= 5 * np.sqrt(expected / len(samples)) + 2e-4).all()


@settings(max_examples=10)
@given(seeds)
def test_wider_random_networks_agree_with_pgmpy(seed):
    rng = np.random.default_rng(seed)
    model = random_bayesian_network(rng, 30, zeros=0.1, most_parents=4, most_states=6)
    check_against_pgmpy(Network.from_pgmpy(model), model, rng)


@pytest.mark.parametrize(
    "name", ["asia", "child", "alarm", "insurance", "hailfinder", "andes", "water"]
)
def test_real_networks_agree_with_pgmpy(real_data, name):
    net = load(real_data / "networks" / f"{name}.bif.gz")
    check_against_pgmpy(net, net.to_pgmpy(), np.random.default_rng(0))


def check_against_pgmpy(net, model, rng):
    names = rng.permutation(net.variables).tolist()
    case = net.sample(2, random_state=rng)[names[:4]]
    evidence = case.iloc[0].to_dict()
    marginals, table = net.marginals(evidence), net.predict_proba(case)
    for name in names[4:8]:
        factor = VariableElimination(model).query([name], evidence, show_progress=False)
        expected = dict(zip(factor.state_names[name], factor.values, strict=True))
        assert net.query(name, evidence) == pytest.approx(expected, abs=1e-10)
        assert marginals[name] == pytest.approx(expected, abs=1e-10)
        assert table.loc[0, name].to_dict() == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("name", ["alarm", "insurance", "hailfinder"])
def test_real_explanations_and_likelihoods_agree_with_pgmpy_factors(real_data, name):
    net = load(real_data / "networks" / f"{name}.bif.gz")
    model, evidence = net.to_pgmpy(), net.sample(random_state=1).iloc[0, -5:].to_dict()
    total, best = (eliminate_all(model, evidence, way) for way in ("marginalize", "maximize"))
    assert net.log_probability(evidence) == pytest.approx(math.log(total))
    explanation = net.most_probable(evidence)
    assert explanation.items() >= evidence.items()
    assert net.log_probability(explanation) == pytest.approx(math.log(best))


def eliminate_all(model, evidence, way):
    factors = [cpd.to_factor() for cpd in model.cpds]
    for factor in factors:
        factor.reduce([(name, evidence[name]) for name in factor.scope() if name in evidence])
    while names := sorted({name for factor in factors for name in factor.scope()}):
        name = min(
            names, key=lambda n: len({v for f in factors if n in f.scope() for v in f.scope()})
        )
        product = math.prod(factor for factor in factors if name in factor.scope())
        getattr(product, way)([name])
        factors = [product, *(factor for factor in factors if name not in factor.scope())]
    return math.prod(float(factor.values) for factor in factors)


def test_munin1_is_answered_whole(real_data):
    net = load(real_data / "networks" / "munin1.bif.gz")
    marginals = net.marginals()
    for name in net.variables[::15]:  # A pruned query runs on a different, far smaller tree.
        assert marginals[name] == pytest.approx(net.query(name), abs=1e-12)
    engine = VariableElimination(net.to_pgmpy())
    for name in net.variables[:40:8]:
        factor = engine.query([name], show_progress=False)
        assert list(marginals[name].values()) == pytest.approx(factor.values, abs=1e-10)
