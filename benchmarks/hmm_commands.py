"""Each `hmm` command as a whole process, on a small and a large file, against peers' scripts."""

import pickle
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from hmmlearn.hmm import CategoricalHMM, GaussianHMM

from benchmarks.timing import Row, run_process, timed_process
from pgm_suite import HMM, load
from pgm_suite.emissions import Gaussian, Regression
from pgm_suite.files.sequences.paired import format_paired

PEER = [sys.executable, Path(__file__).resolve().with_name("hmm_commands_peer.py")]
STATSMODELS = [sys.executable, PEER[1].with_name("hmm_commands_statsmodels.py")]
OURS = [sys.executable, "-m", "pgm_suite", "hmm"]
STEPS_PER_SEQUENCE = 100
SMALL = 400


def save_models(rng):
    """The same Gaussian and categorical models for both sides."""
    start, moves = np.full(4, 0.25), 0.9 * np.eye(4) + 0.025
    means, variances = rng.normal(0, 2, (4, 3)), np.ones((4, 3))
    HMM.from_params(start, moves, {tuple("xyz"): Gaussian(means, variances)}).save("gaussian.pgm")
    peers = {"gaussian": GaussianHMM(4, implementation="scaling")}
    peers["gaussian"].means_, peers["gaussian"].covars_ = means, variances
    for name, symbol_count in [("symbols", 30), ("words", 50_000)]:
        peers[name] = CategoricalHMM(4, implementation="scaling")
        peers[name].emissionprob_ = rng.dirichlet(np.ones(symbol_count), 4)
        HMM.from_params(start, moves, peers[name].emissionprob_).save(f"{name}.pgm")
    for name, peer in peers.items():
        peer.startprob_, peer.transmat_ = start, moves
        Path(f"{name}.pickle").write_bytes(pickle.dumps(peer))


def write_readings(steps, name):
    """A long table in order of time, so that the sequences are interleaved."""
    units = steps // STEPS_PER_SEQUENCE
    frame = load("gaussian.pgm").sample(steps, random_state=0).observations.round(4)
    frame.insert(0, "t", np.tile(np.arange(STEPS_PER_SEQUENCE), units))
    frame.insert(0, "unit", np.repeat([f"u{unit}" for unit in range(units)], STEPS_PER_SEQUENCE))
    frame = frame.sort_values("t", kind="stable", ignore_index=True)
    if name.endswith("parquet"):
        frame.to_parquet(name)
    else:
        frame.to_csv(name, index=False)


def sequences(model, steps):
    return load(model).sample([STEPS_PER_SEQUENCE] * (steps // STEPS_PER_SEQUENCE), random_state=0)


def read_outputs(suffix):
    read = pd.read_parquet if suffix == "parquet" else pd.read_csv
    return read(f"ours.{suffix}"), read(f"theirs.{suffix}")


def fit(steps):
    write_readings(steps, "in.csv")
    yield (
        "fit in.csv --by unit --states 4 --tol 0.01 --max-iter 50 -o ours.pgm",
        "fit - in.csv theirs.pickle",
    )
    theirs = pickle.loads(Path("theirs.pickle").read_bytes())
    assert load("ours.pgm").history_[-1] > theirs.monitor_.history[-1] - 1e-3 * steps


def predict(steps, suffix="csv"):
    write_readings(steps, f"in.{suffix}")
    yield (
        f"predict gaussian.pgm in.{suffix} --by unit --time t -o ours.{suffix}",
        f"predict gaussian.pickle in.{suffix} theirs.{suffix}",
    )
    pd.testing.assert_frame_equal(*read_outputs(suffix))


def predict_parquet(steps):
    yield from predict(steps, "parquet")


def predict_lines(steps):
    lines = (" ".join(map(str, line.tolist())) for line in sequences("symbols.pgm", steps)[0])
    Path("in.txt").write_text("\n".join(lines))
    yield "predict symbols.pgm in.txt -o ours.txt", "predict_lines symbols.pickle in.txt theirs.txt"
    ours, theirs = (np.fromfile(f"{side}.txt", np.uint8) for side in ("ours", "theirs"))
    assert (ours != theirs).mean() < 1e-3  # Ties may go either way.


def filter_table(steps):
    write_readings(steps, "in.csv")
    yield (
        "filter gaussian.pgm in.csv --by unit --time t -o ours.csv",
        "smooth gaussian.pickle in.csv theirs.csv",
    )
    last_steps = (frame[frame["t"] == STEPS_PER_SEQUENCE - 1] for frame in read_outputs("csv"))
    pd.testing.assert_frame_equal(*last_steps, atol=1e-9)


def evaluate(steps):
    drawn = zip(*sequences("words.pgm", steps), strict=True)
    pairs = [(states.tolist(), words.tolist()) for words, states in drawn]
    Path("in.data").write_text(format_paired(pairs[::2], pairs[1::2]))
    yield "evaluate in.data --smoothing laplace -o ours.txt", "evaluate - in.data theirs.txt"
    ours, theirs = (
        float(Path(f"{side}.txt").read_text().split()[-1]) for side in ("ours", "theirs")
    )
    assert abs(ours - theirs) < 0.01


def sample(steps):
    yield f"sample symbols.pgm -n {steps} -o ours.txt", f"sample symbols.pickle {steps} theirs.txt"
    ours, theirs = (np.loadtxt(f"{side}.txt") for side in ("ours", "theirs"))
    assert len(ours) == len(theirs)
    assert abs(ours.mean() - theirs.mean()) < 100 / steps**0.5


def show(steps):
    model = "symbols" if steps == SMALL else "words"
    yield f"show {model}.pgm", f"show {model}.pickle - -"


# Each case prepares its files, yields the two command lines, and then checks the answers.
CASES = [
    (fit, "fit", "CSV, 3 columns, 4 states", 100_000),
    (predict, "predict", "CSV", 1_000_000),
    (predict_parquet, "predict", "Parquet", 2_000_000),
    (predict_lines, "predict", "lines of symbols", 5_000_000),
    (filter_table, "filter", "CSV", 500_000),
    (evaluate, "evaluate", ".data", 2_000_000),
    (sample, "sample", "symbols", 200_000),
    (show, "show", "model", None),
]
NOTES = {
    fit: "10 starts against 1; tol 0.01, at most 50 iterations",
    filter_table: "hmmlearn smooths: it cannot filter",
}


def compare(case, command, workload, steps):
    for ours, theirs in case(steps):
        sides = [*PEER, *theirs.split()], [*OURS, *ours.split()]
        run_process(sides[1])  # Compiles. A large input needs kernels that a small one does not.
        runs = list(map(timed_process, sides))
    (peer_time, peer_memory), (our_time, our_memory) = runs
    size = "small" if steps == SMALL else f"{steps:,} steps" if steps else "50,000 symbols"
    job, workload = f"hmm {command} (command)", f"{workload}, {size}"
    note = NOTES.get(case, "")
    return Row(job, workload, "hmmlearn", peer_time, our_time, None, peer_memory, our_memory, note)


# For each model: our options, its name in the statsmodels script, and the steps.
SWITCHING = {
    "covariate on transitions": ("--transition-on x", "covariate", 10_000),
    "Hamilton's AR(2)": ("--lags 2 --centered --shared lags", "hamilton", 10_000),
    "regression, with standard errors": ("--regressors x --estimates", "regression", 10_000),
}


def compare_switching(workload):
    """Two regimes with one variance. We try ten starts, and statsmodels its default one."""
    options, name, steps = SWITCHING[workload]
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=steps)})
    slopes = [1, -1] if name == "regression" else [0, 0]
    emission = Regression([0, 3], [1, 1], slopes=slopes, regressors=["x"])
    odds = {"intercept": [[0, -3], [-2, 0]], "x": [[0, name == "covariate"], [0, 0]]}
    truth = HMM.from_params("stationary", None, emission, coefficients=odds)
    frame["y"] = truth.sample(steps, covariates=frame, random_state=0).observations
    frame.to_csv("in.csv", index=False)
    line = f"fit in.csv --columns y --states 2 --start stationary --shared variance {options}"
    runs = [run_process([*OURS, *line.split(), "-o", "ours.pgm"]) for _ in range(2)]
    our_time, our_memory = runs[-1]  # The first may compile.
    peer_time, peer_memory = run_process([*STATSMODELS, name, "in.csv", "theirs.txt"])
    assert abs(load("ours.pgm").score(frame) - float(Path("theirs.txt").read_text())) < 0.05
    job, workload = "hmm fit (command)", f"{workload}, {steps:,} steps"
    figures = peer_time, our_time, None, peer_memory, our_memory
    return Row(job, workload, "statsmodels", *figures, "10 starts against 1")


def measure(only=""):
    """The small file comes first, and its median leaves out a run that compiles."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        save_models(np.random.default_rng(0))
        for case, command, workload, large in CASES:
            if only in f"{command} {workload}":
                yield compare(case, command, workload, SMALL)
                yield compare(case, command, workload, large)
        yield from (compare_switching(name) for name in SWITCHING if only in f"switching {name}")


if __name__ == "__main__":
    for row in measure(*sys.argv[1:]):
        print(row, f"{row.peer_memory >> 20} MiB against our {row.our_memory >> 20}", flush=True)
