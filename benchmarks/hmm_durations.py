"""Shifted Poisson durations of up to 60 steps, from one start to the same optimum or a better one.

mhsmm starts near the truth. Ours is timed from a frame, with no starting values. mhsmm seldom
raises a shift, so where there are shifts to find, it stops at a lower optimum.
"""

from functools import partial

import pandas as pd

from benchmarks.hmm_moves import SIZES, in_r, row
from pgm_suite import HMM
from pgm_suite.emissions import Gaussian
from pgm_suite.transitions import PoissonDurations

JUMPS = [[0, 0.5, 0.5], [0.3, 0, 0.7], [0.6, 0.4, 0]]
# The states' standard deviation, with means 0, 2 and 4, and their durations.
CASES = {
    "overlapping": (1.0, PoissonDurations([9, 24, 29], 1, max_duration=60)),
    "distinct": (0.4, PoissonDurations([6, 15, 10], [4, 10, 20], max_duration=60)),
}
_SAME_OPTIMUM = 0.05


def series(case, steps):
    sd, durations = CASES[case]
    true = HMM.from_params([1, 0, 0], JUMPS, Gaussian([0, 2, 4], [sd**2] * 3), durations=durations)
    return pd.DataFrame({"level": true.sample(steps, random_state=0).observations})


def fit(frame):
    hmm = HMM(3, durations="poisson", max_duration=60, start="free", n_init=1, random_state=0)
    return hmm.fit(frame)


def measure():
    for steps in SIZES:
        for case in CASES:
            frame = series(case, steps)
            if found := in_r("mhsmm", frame):
                gain = fit(frame).report.log_likelihood - found[1]
                assert gain > -_SAME_OPTIMUM
                note = f"our optimum is {gain:.1f} higher" * (gain > _SAME_OPTIMUM)
                yield row(f"Durations, {case}", frame, "mhsmm", found[0], partial(fit, frame), note)
