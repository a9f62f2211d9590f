"""Second-order decoding of the typos beside NumPy, as no peer has it; and ten million steps."""

import os
import sys
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, run_process, timed, timed_ours, timed_process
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


def numpy_viterbi(hmm, symbols):
    """The loop that a user would write, at K³ a step. hmmlearn over pairs of states takes K⁴."""
    moves, emitted = np.log(hmm.transition_), np.log(hmm.emission_.T)
    scores = (np.log(hmm.start_) + emitted[symbols[0]])[:, None] + np.log(hmm.opening_[0])
    history = [scores + emitted[symbols[1]]]
    for symbol in symbols[2:]:
        history.append((history[-1][:, :, None] + moves).max(axis=0) + emitted[symbol])
    path = list(np.unravel_index(history[-1].argmax(), scores.shape))[::-1]
    for scores in history[-2::-1]:
        path.append((scores[:, path[-1]] + moves[:, path[-1], path[-2]]).argmax())
    return path[::-1], history[-1].max()


def typos():
    text = (Path(os.environ["PGM_SUITE_DATA"]) / "course" / "typos20.data").read_text()
    letters = sorted(set(text.split()) - {".."})
    training, test = (
        np.searchsorted(letters, part.split()).reshape(-1, 2) for part in text.split("..")
    )
    hmm = HMM(order=2, smoothing="laplace", symbols=range(27)).fit(training[:, 1], training[:, 0])
    typed = test[:, 1]
    np.testing.assert_allclose(hmm.decode(typed)[0][1], numpy_viterbi(hmm, typed)[1], rtol=1e-10)
    peer_time, ours = (
        timed(lambda: numpy_viterbi(hmm, typed)),
        timed_ours(lambda: hmm.predict(typed)),
    )
    return Row("Second order", "typos20, Viterbi", "a NumPy loop", peer_time, *ours)


def whole_process(steps):
    run_process([sys.executable, "-c", DECODE + OURS, 100])
    (ours, our_memory), (theirs, their_memory) = (
        timed_process([sys.executable, "-c", DECODE + script, steps]) for script in (OURS, THEIRS)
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
