"""Scoring, decoding and smoothing, beside the fastest of hmmlearn, dynamax, deeptime and pylibhmm.

`python -m benchmarks.hmm --sizes` times every state count from 2 to 70 instead.
"""

import itertools
import os
import sys
import time
from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from deeptime.markov.hmm import DiscreteOutputModel, _hmm_bindings
from dynamax.hidden_markov_model import hmm_filter, hmm_posterior_mode, hmm_smoother
from hmmlearn.hmm import CategoricalHMM, GaussianHMM

from benchmarks import pylibhmm_peer
from benchmarks.timing import Row, timed, timed_ours
from pgm_suite import HMM, use_threads
from pgm_suite.core import simd
from pgm_suite.core.kernels import kernel
from pgm_suite.core.parallel import thread_count
from pgm_suite.emissions import Gaussian

jax.config.update("jax_enable_x64", True)

STATES = [2, 4, 27]
DRAWN_FROM = [(2, 8), (9, 24), (25, 70), (71, 300)]
ZEROS = {"banded": 100, "left-to-right": 12, "blocks": 48}
SHAPES = ["batch", "ragged", "long"]
KINDS = ["categorical", "Gaussian"]
JOBS = ["score", "Viterbi", "smoothing"]
SYMBOLS, FEATURES = 30, 3
FOUR_REGISTERS = (0,) * (32 if simd.HAS_AVX512 else 16)


class Cell(NamedTuple):
    kind: str
    states: int
    shape: str
    zeros: str | None = None

    def __str__(self):
        return f"{self.zeros or self.kind}, {self.states} states, {self.shape}"


def allowed(zeros, states):
    """Which transitions a table of that form has."""
    source, target = np.indices((states, states))
    return {
        "banded": abs(source - target) <= 2,
        "left-to-right": (target == source) | (target == source + 1),
        "blocks": (source // 8 == target // 8) | (target == (source + 1) % states),
    }[zeros]


class Workload:
    """A sticky random model, data drawn from it, and each library's way to answer."""

    def __init__(self, cell):
        self.name, (kind, states, shape, zeros) = str(cell), cell
        rng = np.random.default_rng(states)
        start = rng.dirichlet(np.ones(states))
        transition = 0.5 * np.eye(states) + 0.5 * rng.dirichlet(np.ones(states), states)
        if zeros:
            transition *= allowed(zeros, states)
            transition /= transition.sum(axis=1, keepdims=True)
        if kind == "categorical":
            emission = rng.dirichlet(np.ones(SYMBOLS), states)
            self.emission = emission
            self.hmmlearn = CategoricalHMM(states, n_features=SYMBOLS, implementation="scaling")
            self.hmmlearn.emissionprob_ = emission
            self.log_density = lambda x: jnp.log(emission.T)[x]
        else:
            means = rng.normal(0, 2, (states, FEATURES))
            variances = rng.uniform(0.5, 2, (states, FEATURES))
            emission, self.emission = Gaussian(means, variances), (means, variances)
            self.hmmlearn = GaussianHMM(states, "diag", implementation="scaling")
            self.hmmlearn.means_, self.hmmlearn.covars_ = means, variances
            constant = -0.5 * np.log(2 * np.pi * variances).sum(axis=1)
            self.log_density = lambda x: (
                constant
                - sum(
                    (x[:, [d]] - means[:, d]) ** 2 * (0.5 / variances[:, d])
                    for d in range(FEATURES)
                )
            )
        self.hmmlearn.startprob_, self.hmmlearn.transmat_ = start, transition
        self.ours = HMM.from_params(start, transition, emission)

        steps = 200_000 if states <= 32 else 50_000 if states <= 128 else 12_800
        self.lengths = {
            "batch": np.full(steps // 200, 200),
            "ragged": rng.integers(5, 36, steps // 20),
            "long": np.array([steps]),
        }[shape]
        self.data = np.asarray(self.ours.sample(int(self.lengths.sum()), random_state=0)[0])
        self.sequences = np.split(self.data, self.lengths.cumsum()[:-1])

    def our_call(self, job):
        method = dict(zip(JOBS, ["score", "predict", "predict_proba"], strict=True))[job]
        return partial(getattr(self.ours, method), self.data, lengths=self.lengths)

    def hmmlearn_call(self, job):
        method = dict(zip(JOBS, ["score", "predict", "predict_proba"], strict=True))[job]
        data = self.data.reshape(len(self.data), -1)
        return partial(getattr(self.hmmlearn, method), data, self.lengths)

    def dynamax_call(self, job):
        """NumPy arrays in and out, padded before the clock starts with steps that score 0."""
        real = np.arange(self.lengths.max()) < self.lengths[:, np.newaxis]
        padded = np.zeros(real.shape + self.data.shape[1:], self.data.dtype)
        padded[real] = self.data
        start, transition = self.hmmlearn.startprob_, self.hmmlearn.transmat_

        def one(observations, mask):
            model = start, transition, self.log_density(observations) * mask[:, np.newaxis]
            if job == "score":
                return hmm_filter(*model).marginal_loglik
            if job == "Viterbi":
                return hmm_posterior_mode(*model)
            return hmm_smoother(*model).smoothed_probs

        arguments = (padded, real) if len(real) > 1 else (padded[0], real[0])
        compiled = jax.jit(jax.vmap(one) if len(real) > 1 else one)
        return lambda: np.asarray(compiled(*arguments))

    def deeptime_call(self, job):
        """Its compiled routines, without the checks and the extra work of its classes."""
        start, transition = self.hmmlearn.startprob_, self.hmmlearn.transmat_
        emit = DiscreteOutputModel(self.emission).to_state_probability_trajectory
        alpha, beta = np.zeros((2, self.lengths.max(), len(start)))
        routines, sequences = _hmm_bindings.util, [x.astype(np.int32) for x in self.sequences]

        def one(steps):
            model, count = (transition, emit(steps), start), len(steps)
            if job == "Viterbi":
                return routines.viterbi(*model)
            log_likelihood = routines.forward(*model, alpha, count)
            if job == "score":
                return log_likelihood
            routines.backward(transition, model[1], beta, count)
            smoothed = np.empty((count, len(start)))
            routines.state_probabilities(alpha, beta, smoothed, count)
            return smoothed

        return lambda: (sum if job == "score" else np.concatenate)([*map(one, sequences)])

    def check(self, job, ours, theirs):
        if job == "Viterbi":  # Paths can differ at ties.
            assert np.mean(ours == theirs) > 0.99, self.name
        else:
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9, err_msg=self.name)

    def peer_times(self, job):
        """A peer whose first run takes over twice the best time so far is not run again."""
        ours, times = self.our_call(job)(), {"dynamax": timed(self.dynamax_call(job), 0.05)}
        calls = {"hmmlearn": self.hmmlearn_call(job)}
        if self.data.ndim == 1:  # deeptime's Gaussians have one column.
            calls["deeptime"] = self.deeptime_call(job)
        for peer, call in calls.items():
            began, theirs, ended = time.perf_counter(), call(), time.perf_counter()
            self.check(job, ours, theirs)
            is_close = ended - began < min(2 * min(times.values()), 0.2)
            times[peer] = timed(call, 0.03, warm=False) if is_close else ended - began
        model = self.hmmlearn.startprob_, self.hmmlearn.transmat_, self.emission
        if found := pylibhmm_peer.run(job, *model, self.sequences):
            times["pylibhmm"], theirs = found
            if job == "Viterbi":
                self.check(job, ours[: self.lengths[0]], theirs)
            else:  # It works in unscaled logs, which lose digits along a sequence.
                first = self.ours.score(self.sequences[0]) if job == "score" else ours[0]
                np.testing.assert_allclose(first, theirs, rtol=1e-5, atol=1e-5, err_msg=self.name)
        return times


def workloads(usual=STATES):
    """The usual state counts, some drawn afresh so that none can be tuned for, and zeros."""
    rng = np.random.default_rng(int(os.environ.get("BENCHMARK_SEED", time.time())))
    drawn = [int(rng.integers(least, most + 1)) for least, most in DRAWN_FROM]
    for kind, states in itertools.product(KINDS, sorted({*usual, *drawn})):
        shapes = SHAPES if states <= 24 else ["batch", "long"]  # The peers take long.
        yield from (Cell(kind, states, shape) for shape in shapes)
    for (zeros, states), shape in itertools.product(ZEROS.items(), ["batch", "long"]):
        yield Cell(KINDS[0], states, shape, zeros)


@kernel
def multiply_and_add(count, numbers):
    a, b = simd.load(numbers, 0, FOUR_REGISTERS), simd.load(numbers, 32, FOUR_REGISTERS)
    c = simd.load(numbers, 64, FOUR_REGISTERS)
    for _ in range(count):
        a, b, c = simd.fma(a, 0.9, 1.0), simd.fma(b, 0.9, 1.0), simd.fma(c, 0.9, 1.0)
    simd.store(numbers, 0, a + b + c)


@cache
def peak():
    """The multiply-adds that all cores can do in a second."""
    seconds = timed(partial(multiply_and_add, 10**6, np.zeros(96)), 0.05)
    return thread_count() * 10**6 * 3 * len(FOUR_REGISTERS) / seconds


def every_size():
    """Nanoseconds a step on one thread at each state count, in which a cliff would show."""
    highest, fall = np.zeros(len(JOBS)), 0.0
    print("states", *JOBS)
    for states in range(2, 71):
        workload = Workload(Cell(KINDS[0], states, "batch"))
        workload.lengths, workload.data = workload.lengths[:240], workload.data[:48_000]
        with use_threads(1):
            times = np.array([timed(workload.our_call(job), 0.02) for job in JOBS]) * 1e9 / 48_000
        print(states, *(f"{nanoseconds:.1f}" for nanoseconds in times))
        highest = np.maximum(highest, times)
        fall = max(fall, (1 - times / highest).max())
    print(f"As states are added, the cost falls by at most {fall:.0%}.")


def compare(cells):
    for cell in cells:
        workload = Workload(cell)
        for job in JOBS:
            peer, peer_time = min(workload.peer_times(job).items(), key=lambda pair: pair[1])
            time.sleep(0.1)  # The peers' thread pools spin for a while after their work.
            ours, note = timed_ours(workload.our_call(job), 0.04), ""
            if cell.states >= 24 and not cell.zeros:
                work = len(workload.data) * cell.states**2 * (1 + (job == "smoothing"))
                note = f"{work / ours[0] / peak():.0%} of the multiply-add peak"
            name = f"HMM with zeros, {job}" if cell.zeros else f"HMM {job}"
            yield Row(name, str(cell), peer, peer_time, *ours, note=note)


def measure(only=""):
    return compare(cell for cell in workloads() if only in str(cell))


if __name__ == "__main__":
    if sys.argv[1:] == ["--sizes"]:
        every_size()
    else:
        for row in measure(*sys.argv[1:]):
            print(row, flush=True)
