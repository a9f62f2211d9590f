"""Published and independently computed results on real data."""

import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest

from pgm_suite import HMM, Sequences


@cache
def read_course(path):
    """(outputs, states) of the training and of the test sequences."""
    parts = []
    for text in path.read_text().split("\n..\n"):
        outputs, states = [[]], [[]]
        for state, *seen in filter(None, map(str.split, text.splitlines())):
            if state == ".":
                outputs.append([]), states.append([])
            outputs[-1] += seen
            states[-1] += [state] * len(seen)
        parts.append((list(filter(None, outputs)), list(filter(None, states))))
    return parts


def errors(paths, truth):
    return sum(
        a != b for pair in zip(paths, truth, strict=True) for a, b in zip(*pair, strict=True)
    )


@pytest.mark.parametrize(
    ("name", "order", "expected_errors", "log_probability"),
    [
        ("robot_no_momentum", 1, 7524, -51345.8598),
        ("robot_no_momentum", 2, 7546, -51580.9820),
        ("robot_with_momentum", 1, 5334, -46501.2542),
        ("robot_with_momentum", 2, 2603, -40064.1097),
        ("typos10", 1, 1048, -52381.4214),
        ("typos10", 2, 598, -44127.1576),
        ("typos20", 1, 2093, -56121.9898),
        ("typos20", 2, 1161, -48431.3270),
        ("topics", 1, 28033, -1900999.3590),
        ("topics", 2, 27914, -1901051.6066),
    ],
)
def test_laplace_smoothing(real_data, name, order, expected_errors, log_probability):
    (X, y), (test_X, test_y) = read_course(real_data / "course" / f"{name}.data")
    symbols, states = set().union(*X, *test_X), set().union(*y, *test_y)
    hmm = HMM(order=order, smoothing="laplace", symbols=symbols, states=states).fit(X, y)
    paths, scores = zip(*(best for (best,) in hmm.decode(test_X)), strict=True)
    assert sum(scores) == pytest.approx(log_probability, abs=1e-3)
    assert errors(paths, test_y) == pytest.approx(expected_errors, rel=0.005)  # Ties move it.


@pytest.mark.parametrize(
    ("name", "order", "most"),
    [("typos20", 3, 500), ("typos20", 4, 419), ("typos20", 6, 500), ("topics", 1, 28033)],
)
def test_default_smoothing(real_data, name, order, most):
    (X, y), (test_X, test_y) = read_course(real_data / "course" / f"{name}.data")
    assert errors(HMM(order=order).fit(X, y).predict(test_X), test_y) <= most


@pytest.mark.parametrize("seed", range(10))
def test_earthquakes(real_data, seed):
    counts = np.loadtxt(real_data / "series" / "earthquakes.txt")
    two, three = (
        HMM(n, emission="poisson", start="free", random_state=seed).fit(counts) for n in (2, 3)
    )
    assert -two.score(counts) == pytest.approx(341.87870, abs=1e-5)
    assert two.emission_.rates.ravel() == pytest.approx([15.421, 26.018], abs=5e-4)
    assert -three.score(counts) == pytest.approx(328.52748, abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_nile(real_data, seed):
    frame = pd.read_csv(real_data / "series" / "nile.csv")
    flows = Sequences.from_frame(frame, time="year")
    hmm = HMM(2, emission="gaussian", start="free", random_state=seed).fit(flows)
    assert hmm.score(flows) == pytest.approx(-629.80, abs=0.005)
    assert (hmm.predict(flows) == 0).equals((frame.year >= 1899).rename("state"))


def test_whole_numbers_are_told_apart(real_data):
    counts = np.loadtxt(real_data / "series" / "earthquakes.txt", int)
    flows = pd.read_csv(real_data / "series" / "nile.csv").volume
    (text,), _ = read_course(real_data / "course" / "typos20.data")[1]
    letters = np.unique(text, return_inverse=True)[1]
    kinds = [HMM(2, n_init=1, tol=100).fit(X).kind_ for X in (counts, flows, letters)]
    assert kinds == ["poisson", "gaussian", "categorical"]


def test_ties_among_rounded_values_win_no_extra_states(real_data):
    flows = pd.read_csv(real_data / "series" / "nile.csv").volume
    assert HMM(range(1, 6), emission="gaussian", random_state=0).fit(flows).states_ == [0, 1]


def peak_megabytes(program):
    report = "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    done = subprocess.run([sys.executable, "-c", program + report], capture_output=True, check=True)
    return int(done.stdout) * 1024 / 1e6


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
def test_second_order_baum_welch_on_one_long_sequence_stays_small(real_data, tmp_path):
    (X, y), _ = read_course(real_data / "course" / "typos20.data")
    HMM(order=2).fit(X, y).save(tmp_path / "start")
    (tmp_path / "text").write_text("".join(X[0]))
    program = (
        f"from pgm_suite import HMM, load; start = load({str(tmp_path / 'start')!r}); "
        f"HMM(init=start, max_iter=1).fit(list(open({str(tmp_path / 'text')!r}).read()))"
    )
    peak_megabytes(program)  # Compiles, which takes memory of its own.
    assert peak_megabytes(program) < 400


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
def test_ten_million_steps_decode_in_under_a_gigabyte():
    program = (
        "import numpy as np; from pgm_suite import HMM; rng = np.random.default_rng(0); "
        "rows = rng.dirichlet(np.ones(27), 55); "
        "hmm = HMM.from_params(rows[0], rows[1:28], rows[28:]); "
        "assert len(hmm.predict(rng.integers(27, size=10**7))) == 10**7"
    )
    assert peak_megabytes(program) < 1000
