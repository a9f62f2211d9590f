"""Gamma, von Mises, Student t and negative binomial fits, from one start to the same optimum.

Both sides begin at the same rough parameters, and stop at an update that gains less than TOL.
Ours is timed from a frame.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Row, timed, timed_ours
from pgm_suite import HMM
from pgm_suite.emissions import Gamma, NegativeBinomial, StudentT, VonMises

STEPS = 100_000
TOL = 1e-3  # Our default at this size.
_SAME_OPTIMUM = 0.05

# The truth and the start; and the start as pylibhmm names it.
FAMILIES = {
    "Gamma": (Gamma([1, 6], [2, 3]), Gamma([2, 4], 1), [(1, 2), (1, 4)]),
    "VonMises": (VonMises([-2.5, 0.3], [1, 4]), VonMises([-1.5, 1], 1), [(-1.5, 1), (1, 1)]),
    "StudentT": (
        StudentT([0, 3], [1, 2], [4, 7]),
        StudentT([-1, 2], 1.5, 5),
        [(5, -1, 1.5), (5, 2, 1.5)],
    ),
    "NegativeBinomial": (
        NegativeBinomial([3, 15], [2, 5]),
        NegativeBinomial([5, 10], 5),
        [(5, 1 / 2), (5, 1 / 3)],
    ),
}


def series(truth, steps):
    hmm = HMM.from_params([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], truth)
    return pd.DataFrame({"value": hmm.sample(steps, random_state=0).observations})


def fit(start, frame):
    init = {"start": [0.5, 0.5], "transition": [[0.9, 0.1], [0.1, 0.9]], "emission": start}
    return HMM(init=init, tol=TOL).fit(frame)


def in_pylibhmm(family, starts, frame):
    """The seconds and the log-likelihood of a fit, or None if it is not installed."""
    if not (python := os.environ.get("PYLIBHMM_PYTHON")):
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "values.npy", frame.value.to_numpy(float))
        script = Path(__file__).with_name("hmm_families_peer.py")
        arguments = [python, script, path, family, json.dumps(starts), str(TOL)]
        return tuple(map(float, subprocess.check_output(arguments, text=True).split()))


def compared(family, steps):
    truth, start, starts = FAMILIES[family]
    frame = series(truth, steps)
    best = fit(start, frame).score(frame)
    if not (found := in_pylibhmm(family, starts, frame)):
        return
    assert abs(found[1] - best) <= _SAME_OPTIMUM, (family, found, best)
    search = HMM(2, emission=truth.kind, start="free", random_state=0)
    assert search.fit(frame).score(frame) > best - _SAME_OPTIMUM
    note = (
        f"with no starting values, ten starts take {timed(lambda: search.fit(frame)) * 1e3:.0f} ms"
    )
    ours = timed_ours(lambda: fit(start, frame))
    yield Row(f"Fit {truth.kind}", f"{steps:,} steps", "pylibhmm", found[0], *ours, note=note)


def measure():
    for family in FAMILIES:
        yield from compared(family, STEPS)
