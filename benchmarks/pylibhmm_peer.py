"""pylibhmm, which needs Python 3.12 or later, in the interpreter that PYLIBHMM_PYTHON names.

That interpreter runs this file, and need hold only NumPy and pylibhmm.
"""

import os
import pickle
import subprocess
import sys
import time

import numpy as np


def run(job, start, transition, emission, sequences):
    """The median seconds that a job takes and the first sequence's answer, or None without it.

    For smoothing, that is the answer at the first step.
    `emission` is a table of symbols' probabilities, or a Gaussian's means and variances.
    """
    if not (python := os.environ.get("PYLIBHMM_PYTHON")):
        return None
    question = pickle.dumps((job, start, transition, emission, sequences))
    done = subprocess.run([python, "-P", __file__], input=question, capture_output=True, check=True)
    return pickle.loads(done.stdout)


def answer(job, start, transition, emission, sequences):
    import pylibhmm as peer

    prefix = "MV" if isinstance(emission, tuple) else ""
    model = getattr(peer, f"Hmm{prefix}")(len(start))
    model.set_pi(start)
    model.set_trans(transition)
    for state in range(len(start)):
        if prefix:
            distribution = peer.DiagonalGaussian(emission[0].shape[1])
            distribution.set_means(emission[0][state])
            distribution.set_variances(emission[1][state])
        else:
            distribution = peer.Discrete(emission.shape[1])
            for symbol, probability in enumerate(emission[state]):
                distribution.set_probability(symbol, probability)
        model.set_distribution(state, distribution)
    sequences = [np.ascontiguousarray(steps, float) for steps in sequences]
    sums, best = (getattr(peer, f"{prefix}{n}Calculator") for n in ("ForwardBackward", "Viterbi"))

    def smooth(steps):
        done = sums(model, steps)
        logs = done.get_log_forward_variables() + done.get_log_backward_variables()
        return np.exp(logs - done.log_probability)

    def decode(steps):  # Building it decodes, but only the one for single numbers keeps the path.
        done = best(model, steps)
        return done.decode() if prefix else done.get_state_sequence()

    def call():
        if job == "Baum-Welch":
            return [getattr(peer, f"{prefix}BaumWelchTrainer")(model, sequences).train()]
        each = {"Viterbi": decode, "smoothing": smooth}.get(job)
        return [each(x) if each else sums(model, x).log_probability for x in sequences]

    times = []
    while not times or sum(times) < 0.05:
        began = time.perf_counter()
        results = call()
        times.append(time.perf_counter() - began)
    first = results[0][0] if job == "smoothing" else results[0]
    return float(np.median(times)), np.asarray(first).tolist()


if __name__ == "__main__":
    sys.stdout.buffer.write(pickle.dumps(answer(*pickle.load(sys.stdin.buffer))))
