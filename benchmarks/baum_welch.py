"""Baum-Welch: an iteration beside the fastest peer, and a whole default fit beside hmmlearn's."""

import logging
import sys
import warnings
from functools import partial

import numpy as np
from deeptime.markov.hmm import HiddenMarkovModel, MaximumLikelihoodHMM
from hmmlearn import hmm as peer

from benchmarks import pylibhmm_peer
from benchmarks.timing import Row, timed, timed_ours
from pgm_suite import HMM
from pgm_suite.emissions import Gaussian, GaussianMixture, Multinomial, Poisson

KINDS = ["categorical", "multinomial", "poisson", "spherical", "diag", "full", "tied", "mixture"]
COLUMNS, SYMBOLS, TRIALS, COMPONENTS = 3, 20, 20, 2
ITERATIONS = 3
TOLERANCE = 1e-2  # hmmlearn's default.


def random_model(kind, states, rng, spread=3.0):
    transition = 0.85 * np.eye(states) + 0.15 * rng.dirichlet(np.ones(states), states)
    means = rng.normal(0, spread, (states, COLUMNS))
    roots = np.eye(COLUMNS) + rng.normal(0, 0.2, (states, COLUMNS, COLUMNS))
    matrices = roots @ roots.mT
    emission = {
        "categorical": lambda: rng.dirichlet(np.full(SYMBOLS, 0.5), states),
        "multinomial": lambda: Multinomial(rng.dirichlet(np.ones(2 * COLUMNS), states), TRIALS),
        "poisson": lambda: Poisson(rng.uniform(1, 30, (states, COLUMNS))),
        "spherical": lambda: Gaussian(means, rng.uniform(0.5, 2, states)),
        "diag": lambda: Gaussian(means, rng.uniform(0.5, 2, means.shape)),
        "full": lambda: Gaussian(means, matrices),
        "tied": lambda: Gaussian(means, matrices[0], "tied"),
        "mixture": lambda: GaussianMixture(
            rng.dirichlet(np.full(COMPONENTS, 5), states),
            means[:, None] + rng.normal(0, 1.5, (states, COMPONENTS, COLUMNS)),
            rng.uniform(0.5, 2, (states, COMPONENTS, COLUMNS)),
        ),
    }[kind]()
    return HMM.from_params(np.full(states, 1 / states), transition, emission)


def new_peer(kind, states, **options):
    """An hmmlearn model in its fastest setting, with its priors off."""
    options["implementation"] = "scaling"
    if kind == "categorical":
        return peer.CategoricalHMM(states, n_features=SYMBOLS, **options)
    if kind == "multinomial":
        return peer.MultinomialHMM(states, n_trials=TRIALS, **options)
    if kind == "poisson":
        return peer.PoissonHMM(states, **options)
    if kind == "mixture":
        return peer.GMMHMM(states, COMPONENTS, **options)
    return peer.GaussianHMM(states, kind, covars_prior=0, **options)


def peer_from(kind, model):
    other = new_peer(kind, len(model.states_), n_iter=ITERATIONS, tol=-np.inf, init_params="")
    other.startprob_, other.transmat_ = model.start_.copy(), model.transition_.copy()
    emission = model.emission_
    if kind in ("categorical", "multinomial"):
        other.emissionprob_ = np.array(getattr(emission, "probabilities", emission))
    elif kind == "poisson":
        other.lambdas_ = emission.rates
    else:
        other.means_ = emission.means
        other.covars_ = emission.covariances[0] if kind == "tied" else emission.covariances
    if kind == "mixture":
        other.weights_ = emission.weights
        other._init = lambda X, lengths: None  # It would run k-means, and discard the result.
        other.n_features = COLUMNS
        other._init_covar_priors()
        other._fix_priors_shape()
    return other


def draw(model, lengths):
    values = np.concatenate(model.sample(lengths, random_state=1).observations)
    return values.reshape(len(values), -1)


def iteration_row(kind, states):
    slow = kind in ("multinomial", "poisson", "mixture")
    steps = min(100_000, (200_000 if slow else 1_000_000) // states // 1000 * 1000)
    lengths = [1000] * (steps // 1000)
    model = random_model(kind, states, np.random.default_rng(states))
    X = draw(model, lengths)
    results = {}

    def ours():
        results["ours"] = HMM(init=model, max_iter=ITERATIONS, tol=0).fit(X, lengths=lengths)

    def theirs():
        results["peer"] = peer_from(kind, model).fit(X, lengths)

    both, one = timed_ours(ours, seconds=0.1)
    peers = {"hmmlearn": timed(theirs, seconds=0.1, warm=False) / ITERATIONS}
    np.testing.assert_allclose(results["ours"].history_, results["peer"].monitor_.history, 1e-8)
    emission, sequences = model.emission_, np.split(X, len(lengths))
    if kind == "categorical":
        sequences = [steps.ravel() for steps in sequences]
        peers["deeptime"] = deeptime_iteration(model, sequences)
    if kind in ("categorical", "diag"):
        emission = (emission.means, emission.covariances) if kind == "diag" else emission
        tables = model.start_, model.transition_, emission
        if found := pylibhmm_peer.run("Baum-Welch", *tables, sequences):
            peers["pylibhmm"] = found[0]
    workload, name = f"{kind}, {states} states, {len(lengths)} x 1,000", min(peers, key=peers.get)
    ours = both / ITERATIONS, one / ITERATIONS
    return Row("Baum-Welch iteration", workload, name, peers[name], *ours)


def deeptime_iteration(model, sequences):
    """The difference between two fits, since each also decodes every sequence."""
    first = HiddenMarkovModel(model.transition_, model.emission_, model.start_)

    def fit(iterations):
        options = {"reversible": False, "accuracy": -np.inf, "maxit": iterations}
        return MaximumLikelihoodHMM(first, lagtime=1, **options).fit(sequences).fetch_model()

    np.testing.assert_allclose(fit(1).likelihood, model.score(sequences))
    short, long = (timed(partial(fit, count), 0.05, False) for count in (1, 1 + ITERATIONS))
    return (long - short) / ITERATIONS


def gaps_row(columns, states, steps=100_000):
    """No peer takes missing cells, so a fifth of them missing is set against none."""
    rng = np.random.default_rng(states)
    roots = np.eye(columns) + rng.normal(0, 0.2, (states, columns, columns))
    emission = Gaussian(rng.normal(0, 3, (states, columns)), roots @ roots.mT)
    chain = random_model("diag", states, rng)
    model = HMM.from_params(chain.start_, chain.transition_, emission)
    lengths = [1000] * (steps // 1000)
    X = draw(model, lengths)
    fit = partial(HMM(init=model, max_iter=ITERATIONS, tol=0).fit, lengths=lengths)
    holed = np.where(rng.random(X.shape) < 0.2, np.nan, X)
    times = (timed(partial(fit, data), 0.1) / ITERATIONS for data in (X, holed))
    workload = f"full, {columns} columns, {states} states, {steps:,} steps"
    return Row("Baum-Welch with 20% gaps", workload, "ours, no gaps", *times)


def default_fit_row(kind, states, steps=100_000):
    """Ten starts of ours against one of hmmlearn's, each run to the same tolerance."""
    truth = random_model(kind, states, np.random.default_rng(states))
    X = draw(truth, [steps])
    options = {"emission": truth.emission, "covariance": truth.covariance}
    results = {}

    def ours():
        results["ours"] = HMM(states, tol=TOLERANCE, random_state=0, **options).fit(X)

    def theirs():
        results["peer"] = new_peer(kind, states, n_iter=1000, tol=TOLERANCE, random_state=0).fit(X)

    both, one = timed_ours(ours, seconds=0.1)
    peer_time = timed(theirs, seconds=0.1, warm=False)
    lead = results["ours"].score(X) - results["peer"].score(X)
    assert lead > -1, f"hmmlearn's fit is better by {-lead:.1f}"
    note = f"our log-likelihood is higher by {lead:,.0f}" if lead > 1 else "the same optimum"
    workload = f"{kind}, {states} states, {steps:,} steps"
    return Row("Default HMM fit", workload, "hmmlearn", peer_time, both, one, note=note)


def measure(only=""):
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    cells = [(iteration_row, kind, states) for kind in KINDS for states in (2, 4, 12, 27, 64)]
    cells += [(gaps_row, columns, states) for columns in (3, 10) for states in (3, 12)]
    cells += [(default_fit_row, "diag", states) for states in (2, 4, 8)]
    cells += [(default_fit_row, kind, 3) for kind in ("categorical", "poisson", "full")]
    for row, kind, states in cells:
        if only in f"{row.__name__} {kind} {states}":
            with warnings.catch_warnings(action="ignore"):
                result = row(kind, states)
            yield result


if __name__ == "__main__":
    for result in measure(*sys.argv[1:]):
        print(result, flush=True)
