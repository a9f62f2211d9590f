"""Covariates on transitions and continuous time, from one start to the same optimum.

Ours is timed from a frame, with no starting values. R's times leave out its start-up.
"""

import shutil
import subprocess
import tempfile
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

from benchmarks.timing import Row, timed, timed_ours
from pgm_suite import HMM, Sequences
from pgm_suite.emissions import Gaussian

SIZES = 1000, 100_000
VISITS = 10
_SAME_OPTIMUM = 0.05
_SLOWEST_STATSMODELS_FIT = 1000  # At the larger size it takes longer than depmixS4, by 20 s.


def with_covariate(steps):
    frame = pd.DataFrame({"heat": np.random.default_rng(0).normal(size=steps)})
    emission, slopes = Gaussian([[0.0], [3.0]], [[1.0], [1.0]]), {"heat": [[0, 1], [-0.5, 0]]}
    true = HMM.from_params("stationary", [[0.9, 0.1], [0.2, 0.8]], emission, coefficients=slopes)
    return frame.assign(level=true.sample(steps, covariates=frame, random_state=1).observations)


def panel(steps):
    count, rates = steps // VISITS, [[0, 0.3, 0.1], [0.2, 0, 0.3], [0.1, 0.2, 0]]
    times = np.random.default_rng(0).exponential(1, (count, VISITS)).cumsum(axis=1)
    frame = pd.DataFrame({"id": np.arange(count).repeat(VISITS), "time": times.ravel(), "state": 0})
    true = HMM.from_params(np.full(3, 1 / 3), None, np.eye(3), rates=rates)
    visits = Sequences.from_frame(frame, "id", "time")
    states = true.sample([VISITS] * count, covariates=visits, random_state=1).states
    return frame.assign(state=np.concatenate(states) + 1)


def fit_covariate(frame, start="free", n_init=1):
    return HMM(2, transition_on="heat", start=start, n_init=n_init, random_state=0).fit(frame)


def fit_panel(frame):
    hmm = HMM(continuous=True, symbols=[1, 2, 3], start="free", init={"emission": np.eye(3)})
    return hmm.fit(Sequences.from_frame(frame, "id", "time"))


def in_r(package, frame):
    """The seconds and the log-likelihood of a fit, or None if R or the package is missing."""
    if not shutil.which("Rscript"):
        return None
    if subprocess.run(["Rscript", "-e", f"library({package})"], capture_output=True).returncode:
        return None
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "rows.csv", index=False)
        script = Path(__file__).with_name("hmm_moves_peer.R")
        printed = subprocess.check_output(["Rscript", script, package, path], text=True)
    return tuple(map(float, printed.split()[-2:]))


def peak_memory(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def row(job, frame, peer, seconds, call, note=""):
    workload = f"{len(frame):,} steps"
    memory = peak_memory(call)
    return Row(job, workload, peer, seconds, *timed_ours(call), our_memory=memory, note=note)


def against_depmix(frame):
    if found := in_r("depmixS4", frame):
        assert abs(fit_covariate(frame).report.log_likelihood - found[1]) < _SAME_OPTIMUM
        note = f"ten starts take {timed(lambda: fit_covariate(frame, n_init=10)) * 1e3:.0f} ms"
        yield row("Covariates", frame, "depmixS4", found[0], lambda: fit_covariate(frame), note)


def against_statsmodels(frame):
    hmm = fit_covariate(frame, "stationary")
    ours = hmm.estimates(frame)
    terms = np.column_stack([np.ones(len(frame)), frame.heat])
    peer = MarkovRegression(frame.level.to_numpy(), 2, exog_tvtp=terms, switching_variance=True)
    if len(frame) <= _SLOWEST_STATSMODELS_FIT:
        assert abs(peer.fit(cov_type="none").llf - hmm.score(frame)) < _SAME_OPTIMUM
        seconds = timed(lambda: peer.fit(cov_type="none"), warm=False)
        yield row(
            "Covariates", frame, "statsmodels", seconds, lambda: fit_covariate(frame, "stationary")
        )

    # statsmodels has the log odds of moving to state 0, term by term, and then the emissions.
    order, signs, errors = [4, 6, 5, 7, 0, 1, 2, 3], [-1, 1, -1, 1, 1, 1, 1, 1], []
    optimum = ours.estimate.to_numpy()[order] * signs
    seconds = timed(lambda: errors.append(peer.smooth(optimum, cov_type="approx").bse), warm=False)
    np.testing.assert_allclose(ours.standard_error.to_numpy()[order], errors[0], rtol=0.03)
    yield row("Standard errors", frame, "statsmodels", seconds, lambda: hmm.estimates(frame))


def against_msm(frame):
    if found := in_r("msm", frame):
        hmm = fit_panel(frame)
        # msm takes each subject's first state as given.
        firsts = np.log(hmm.start_[frame.state[::VISITS] - 1]).sum()
        assert abs(hmm.report.log_likelihood - firsts - found[1]) < _SAME_OPTIMUM
        yield row("Continuous time", frame, "msm", found[0], lambda: fit_panel(frame))


def measure():
    warnings.filterwarnings("ignore", module="statsmodels")
    for steps in SIZES:
        yield from against_depmix(with_covariate(steps))
        yield from against_statsmodels(with_covariate(steps))
        yield from against_msm(panel(steps))
