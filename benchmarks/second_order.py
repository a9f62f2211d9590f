"""Second-order decoding of the typos beside hmmlearn over state pairs; and ten million steps."""

import os
import sys
from pathlib import Path

import numpy as np
from hmmlearn.hmm import CategoricalHMM

from benchmarks.timing import Row, run_process, timed, timed_ours
from pgm_suite import HMM

DECODE = """
import sys, numpy as np
rng = np.random.default_rng(0)
start, transition, emission = (rng.dirichlet(np.ones(27), n) for n in (None, 27, 27))
steps = rng.integers(27, size=int(sys.argv[1]))
"""
OURS = "from pgm_suite import HMM; HMM.from_params(start, transition, emission).predict(steps)"
THEIRS = """
from hmmlearn.hmm import CategoricalHMM
model = CategoricalHMM(27)
model.startprob_, model.transmat_, model.emissionprob_ = start, transition, emission
model.predict(steps[:, None])
"""


def over_pairs(hmm):
    """The same model at first order. A pair's first member is free at the opening step."""
    count = len(hmm.states_)
    pairs = count * count
    # One more row of states stands for the pairs (nothing, state) that open a sequence.
    moves = np.concatenate([hmm.transition_.reshape(pairs, count), hmm.opening_[0]])
    table = np.zeros((pairs + count, pairs + count))
    rows = np.arange(pairs + count)[:, np.newaxis]
    table[rows, rows % count * count + np.arange(count)] = moves
    peer = CategoricalHMM(pairs + count, implementation="scaling")
    peer.startprob_, peer.transmat_ = np.r_[np.zeros(pairs), hmm.start_], table
    peer.emissionprob_ = np.tile(hmm.emission_, (count + 1, 1))
    return peer


def typos():
    text = (Path(os.environ["PGM_SUITE_DATA"]) / "course" / "typos20.data").read_text()
    letters = sorted(set(text.split()) - {".."})
    training, test = (
        np.searchsorted(letters, part.split()).reshape(-1, 2) for part in text.split("..")
    )
    hmm = HMM(order=2, smoothing="laplace", symbols=range(27)).fit(training[:, 1], training[:, 0])
    peer, answers = over_pairs(hmm), []
    peer_time = timed(lambda: answers.append(peer.decode(test[:, 1:])), warm=False)
    np.testing.assert_allclose(hmm.decode(test[:, 1])[0][1], answers[0][0], rtol=1e-10)
    ours = timed_ours(lambda: hmm.predict(test[:, 1]))
    return Row("Second order", "typos20, Viterbi", "hmmlearn", peer_time, *ours)


def whole_process(steps):
    run_process([sys.executable, "-c", DECODE + OURS, 100])
    (ours, our_memory), (theirs, their_memory) = (
        run_process([sys.executable, "-c", DECODE + script, steps]) for script in (OURS, THEIRS)
    )
    workload = f"27 states, {steps:,} steps"
    return Row(
        "Long Viterbi, process", workload, "hmmlearn", theirs, ours, None, their_memory, our_memory
    )


def measure():
    yield typos()
    for steps in (1_000_000, 10_000_000):
        yield whole_process(steps)


if __name__ == "__main__":
    for row in measure():
        print(row, row.our_memory, flush=True)
