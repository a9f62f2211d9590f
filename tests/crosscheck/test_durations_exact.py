"""Semi-Markov models against enumeration, pgmpy, and the plain engine on an expanded chain."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from scipy import stats
from scipy.special import logsumexp

from oracles.stays import countdown_chain, marginals, path_scores
from pgm_suite import HMM, use_threads
from pgm_suite.chain.durations import lattice, trellis
from pgm_suite.emissions import Gaussian
from pgm_suite.errors import ImpossibleSequenceError
from pgm_suite.hmm.learning.statistics import expected
from pgm_suite.transitions import NegativeBinomialDurations, PoissonDurations, TableDurations


def random_jumps(rng, n_states):
    jumps = rng.random((n_states, n_states)) * (1 - np.eye(n_states))
    return jumps / jumps.sum(axis=1, keepdims=True)


def chances(table, jumps, loop=0.0):
    """With `loop`, the last column is the chance of that length or more."""

    def chance_of(state, length, is_last):
        if jumps[state, state]:
            return float(is_last)
        beyond = length - table.shape[1]
        if beyond < 0:
            return table[state, length - 1 :].sum() if is_last else table[state, length - 1]
        return table[state, -1] * loop**beyond * (1 if is_last else 1 - loop)

    return chance_of


@given(
    seed=st.integers(0, 10**6),
    n_states=st.integers(2, 3),
    longest=st.sampled_from([1, 2, 3, 4, 8, 9]),
    steps=st.integers(1, 6),
    sd=st.sampled_from([1.0, 0.1, 0.01]),
    open_ended=st.booleans(),
    absorbs=st.booleans(),
)
def test_every_query_matches_enumeration(seed, n_states, longest, steps, sd, open_ended, absorbs):
    """At the smallest sd, a state that does not fit costs thousands of nats a step."""
    rng = np.random.default_rng(seed)
    start, jumps = rng.dirichlet(np.ones(n_states)), random_jumps(rng, n_states)
    jumps[-1] = np.eye(n_states)[-1] if absorbs else jumps[-1]
    table = rng.random((n_states, longest)) * (rng.random((n_states, longest)) < 0.6)
    table[:, rng.integers(longest)] += 0.1
    table /= table.sum(axis=1, keepdims=True)
    means = np.arange(n_states, dtype=float)
    emission = Gaussian(means, np.full(n_states, sd**2))
    durations = TableDurations(table, open_ended=open_ended)
    hmm = HMM.from_params(start, jumps, emission, durations=durations)
    x = rng.integers(n_states, size=steps) + rng.normal(0, 0.1, steps)
    x[rng.random(steps) < 0.15] = np.nan
    scores = np.nan_to_num(stats.norm.logpdf(x[:, np.newaxis], means, sd))
    chance_of = chances(table, jumps, open_ended * (1 - 1 / longest))

    def enumerated(rows):
        return path_scores(start, jumps, chance_of, rows)

    def seen_up_to(step):
        return marginals(*enumerated(scores[: step + 1]), n_states)

    paths, joint = enumerated(scores)
    assert hmm.score(x) == pytest.approx(logsumexp(joint), rel=1e-11, abs=1e-11)
    np.testing.assert_allclose(hmm.predict_proba(x), seen_up_to(steps), atol=1e-9)
    np.testing.assert_allclose(hmm.filter(x), [seen_up_to(t)[t] for t in range(steps)], atol=1e-9)
    by_path = dict(zip(map(tuple, paths.tolist()), joint, strict=True))
    assert by_path[tuple(hmm.predict(x))] == pytest.approx(joint.max(), rel=1e-11, abs=1e-11)
    ranked = hmm.decode(x, 4)
    np.testing.assert_allclose(
        [s for _, s in ranked], -np.sort(-joint[joint > -np.inf])[:4], 1e-9, 1e-9
    )
    np.testing.assert_allclose(
        [s for _, s in ranked], [by_path[tuple(p)] for p, _ in ranked], 1e-9, 1e-9
    )

    ahead = marginals(*enumerated(np.vstack([scores, np.zeros((2, n_states))])), n_states)
    np.testing.assert_allclose(hmm.forecast(x, 2).states, ahead[steps:], atol=1e-9)
    stream = hmm.stream(lag=2)
    rows = np.vstack(
        [stream.extend(x[:1]), *map(stream.extend, [x[1:]] * (steps > 1)), stream.flush()]
    )
    np.testing.assert_allclose(rows, [seen_up_to(t + 2)[t] for t in range(steps)], atol=1e-9)
    assert stream.log_likelihood == pytest.approx(logsumexp(joint), rel=1e-11, abs=1e-11)

    pinned = np.where(paths[:, -1] == 0, joint, -np.inf)
    if pinned.max() > -np.inf:
        found = hmm.predict_proba(x, pinned={steps - 1: 0})
        np.testing.assert_allclose(found, marginals(paths, pinned, n_states), atol=1e-9)
    else:
        with pytest.raises(ImpossibleSequenceError):
            hmm.predict_proba(x, pinned={steps - 1: 0})


@pytest.fixture(scope="module")
def small():
    rng = np.random.default_rng(1)
    start, jumps = rng.dirichlet(np.ones(3)), random_jumps(rng, 3)
    return start, jumps, rng.dirichlet(np.ones(2), 3), rng.dirichlet(np.ones(3), 3)


def test_pgmpy_agrees_on_the_unrolled_expanded_chain(small):
    start, jumps, emission, table = small
    x, (first, moves) = [0, 1, 1, 0, 1, 1, 1, 0], countdown_chain(start, jumps, table)
    network = DiscreteBayesianNetwork()
    for t in range(len(x)):
        network.add_edges_from([(f"s{t}", f"x{t}"), *[(f"s{t - 1}", f"s{t}")] * (t > 0)])
        state = (moves.T, [f"s{t - 1}"], [9]) if t else (first[:, np.newaxis],)
        seen = TabularCPD(f"x{t}", 2, emission.repeat(3, axis=0).T, [f"s{t}"], [9])
        network.add_cpds(TabularCPD(f"s{t}", 9, *state), seen)
    engine, evidence = VariableElimination(network), {f"x{t}": value for t, value in enumerate(x)}
    theirs = [engine.query([f"s{t}"], evidence).values.reshape(3, 3).sum(1) for t in range(len(x))]
    hmm = HMM.from_params(start, jumps, emission, durations=table)
    np.testing.assert_allclose(hmm.predict_proba(x), theirs, atol=1e-12)
    assert np.exp(hmm.score(x)) == pytest.approx(engine.query(list(evidence)).values[tuple(x)])


def test_paths_are_drawn_with_their_probabilities(small):
    start, jumps, emission, table = small
    hmm, x, n = (
        HMM.from_params(start, jumps, emission, durations=table),
        np.array([0, 1, 1, 0]),
        20_000,
    )
    for scores, drawn in [
        (np.log(emission.T[x]), hmm.sample_paths(x, n, random_state=0)),
        (np.zeros((4, 3)), hmm.sample([4] * n, random_state=0).states),
    ]:
        joint = path_scores(start, jumps, chances(table, jumps), scores)[1]
        counts = np.bincount(np.array(drawn) @ [27, 9, 3, 1], minlength=81)
        assert not counts[joint == -np.inf].any()
        np.testing.assert_allclose(counts / n, np.exp(joint - logsumexp(joint)), atol=0.008)


@pytest.mark.parametrize(("n_states", "sd"), [(3, 0.7), (3, 0.02), (10, 0.7)])
def test_chunks_pieces_and_threads_change_nothing(monkeypatch, n_states, sd):
    rng = np.random.default_rng(2)
    start, jumps = rng.dirichlet(np.ones(n_states)), random_jumps(rng, n_states)
    table = rng.dirichlet(np.ones(19), n_states) * (np.arange(19) > 2)
    table /= table.sum(axis=1, keepdims=True)
    means = np.arange(n_states, dtype=float)
    hmm = HMM.from_params(start, jumps, Gaussian(means, np.full(n_states, sd**2)), durations=table)
    X = hmm.sample([700, 0, 1, 30, 45, 2, 0, 260, 31], random_state=0).observations
    X[0][300:302] = (X[0][300:302] + 1) % n_states  # Too short to be a stay.
    wide = Gaussian(means.repeat(19), np.full(19 * n_states, sd**2))
    plain = HMM.from_params(*countdown_chain(start, jumps, table), wide)

    def answers():
        counts = expected(hmm.model.parameters, hmm.model.batch(X)[0])
        ahead = [forecast.states for forecast in hmm.forecast(X, 3)]
        queries = hmm.predict_proba(X), hmm.filter(X), ahead, hmm.predict(X)
        return [*map(np.concatenate, queries), hmm.score_sequences(X), counts.transitions]

    whole = answers()
    theirs = plain.predict_proba(X), plain.filter(X), [f.states for f in plain.forecast(X, 3)]
    for found, rows in zip(whole, theirs, strict=False):
        np.testing.assert_allclose(
            found, np.concatenate(rows).reshape(-1, n_states, 19).sum(2), atol=1e-9
        )
    np.testing.assert_allclose(whole[4], plain.score_sequences(X), rtol=1e-11)

    monkeypatch.setattr(trellis, "_CHUNK_SCORES", 130 * n_states)
    monkeypatch.setattr(trellis, "_PIECE_CELLS", 1)
    for module in (lattice, trellis):
        monkeypatch.setattr(module, "JOB_CELLS", 60 * table.size)
    with use_threads(1):
        alone = answers()
    with use_threads(3):
        together = answers()
    for uncut, one, several in zip(whole, alone, together, strict=True):
        np.testing.assert_array_equal(one, several)
        np.testing.assert_allclose(one, uncut, atol=1e-9, rtol=1e-11)


def test_a_path_that_underflows_for_a_while_is_not_lost():
    """The first state leads by 2,000 nats, and then must give way to one that cannot follow."""
    emission = Gaussian([0.0, 1.0, 50.0], [0.001] * 3)
    jumps, table = [[0, 0, 1], [0, 0, 1], [1, 0, 0]], np.eye(12)[[3, 7, 11]]
    hmm, x = (
        HMM.from_params([0.5, 0.5, 0], jumps, emission, durations=table),
        np.repeat([0.0, 1], 4),
    )
    assert hmm.predict(x).tolist() == [1] * 8
    assert hmm.predict_proba(x)[:, 1].tolist() == [1] * 8
    assert hmm.filter(x).argmax(axis=1).tolist() == [0] * 4 + [1] * 4
    assert hmm.score(x) == pytest.approx(np.log(0.5) + stats.norm.logpdf(x, 1, 0.001**0.5).sum())


def test_ties_go_to_the_lowest_state():
    jumps = (1 - np.eye(3)) / 2
    hmm = HMM.from_params([1 / 3] * 3, jumps, [[1.0]] * 3, durations=[[0, 1]] * 3)
    assert hmm.predict([0] * 6) == [0, 0, 1, 1, 0, 0]


def test_the_distributions_are_scipys():
    lengths = np.arange(1, 31)
    poisson = PoissonDurations([2.5, 9], [1, 4])
    theirs = stats.poisson.pmf(lengths, [[2.5], [9]], [[1], [4]])
    np.testing.assert_allclose(poisson.probabilities[:, :30], theirs, rtol=1e-11)
    cut = poisson.replace(max_duration=10).probabilities
    np.testing.assert_allclose(cut, theirs[:, :10] / theirs[:, :10].sum(axis=1, keepdims=True))
    spread = NegativeBinomialDurations([6.0], [0.25])
    np.testing.assert_allclose(spread.probabilities[0, :30], stats.nbinom.pmf(lengths, 4, 0.4, 1))


def test_geometric_stays_are_a_plain_hmm():
    emission = Gaussian([0.0, 1.0], [1.0, 1.0])
    plain = HMM.from_params([0.3, 0.7], [[0.8, 0.2], [0.1, 0.9]], emission)
    durations = NegativeBinomialDurations([4, 9], 1)
    semi = HMM.from_params([0.3, 0.7], [[0, 1], [1, 0]], emission, durations=durations)
    x = plain.sample(500, random_state=0).observations
    assert semi.score(x) == pytest.approx(plain.score(x), rel=1e-11)
    assert semi.predict(x).tolist() == plain.predict(x).tolist()
