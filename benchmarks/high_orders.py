"""Correcting typos at orders whose whole table is slow or cannot be held. No peer has them."""

import os
from pathlib import Path

from benchmarks.timing import Row, timed
from pgm_suite import HMM
from pgm_suite.problems import Corpus

ERRORS = {4: 419, 6: 482}


def rows(order, train, test):
    def correct():
        return HMM(order=order).fit(train.outputs, train.states).predict(test.outputs)

    assert (correct() != test.states).sum() == ERRORS[order]
    hmm = HMM(order=order).fit(train.outputs, train.states)
    hmm.score(test.outputs[:1])
    calls = {"fit and Viterbi": correct, "score": lambda: hmm.score(test.outputs)}
    for name, call in calls.items():
        yield Row(
            "High orders", f"typos20, order {order}, {name}", "", None, timed(call, warm=False)
        )


def measure():
    corpus = Corpus.read(Path(os.environ["PGM_SUITE_DATA"]) / "course" / "typos20.data")
    for order in ERRORS:
        yield from rows(order, corpus.train, corpus.test)


if __name__ == "__main__":
    for row in measure():
        print(row, flush=True)
