"""pylibhmm's side of hmm_families. It needs Python 3.12, so it has a process of its own."""

import json
import sys
import time

import numpy as np
import pylibhmm


def fit(family, starts, values, tol):
    """The log-likelihood, once an update gains less than `tol`."""
    hmm = pylibhmm.Hmm(2)
    hmm.set_pi(np.full(2, 0.5))
    hmm.set_trans(np.array([[0.9, 0.1], [0.1, 0.9]]))
    for state, start in enumerate(starts):
        hmm.set_distribution(state, getattr(pylibhmm, family)(*start))
    trainer = pylibhmm.BaumWelchTrainer(hmm, [values])
    history = [-np.inf]
    while len(history) == 1 or history[-1] - history[-2] >= tol:
        trainer.train()
        history.append(trainer.last_log_probability)
    return history[-1]


def main(path, family, starts, tol):
    values, times = np.load(path), []
    while len(times) < 3 and sum(times) < 2:
        began = time.perf_counter()
        score = fit(family, json.loads(starts), values, float(tol))
        times.append(time.perf_counter() - began)
    print(np.median(times), score)


if __name__ == "__main__":
    main(*sys.argv[1:])
