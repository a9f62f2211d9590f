"""Start-up, and what each command's first run spends compiling."""

import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, timed
from pgm_suite import data

README = Path(__file__).parents[1] / "README.md"
COMMANDS = [
    "hmm fit series.csv --states 3 -o hmm.pgm",
    "hmm predict hmm.pgm series.csv",
    "hmm filter hmm.pgm series.csv",
    "hmm sample hmm.pgm",
    "tag train train.conll -o tagger.pgm",
    "tag run tagger.pgm train.conll",
    "net query alarm.bif.gz",
    "net sample alarm.bif.gz -n 10",
    "decide solve OilWildcatter.xml",
    "solve typos",
    "solve ner",
    "solve --report report.html",
]


def prepare():
    rng = np.random.default_rng(0)
    values = rng.normal(np.repeat([0, 5, 2, 0], 100))
    np.savetxt("series.csv", values, header="level", comments="")
    Path("example.txt").write_text(README.read_text("utf-8").split("```pycon")[1].split("```")[0])
    real = Path(os.environ["PGM_SUITE_DATA"])
    Path("train.conll").symlink_to(data.FOLDER / "ner" / "train.BO")
    for path in (real / "networks" / "alarm.bif.gz", real / "decisions" / "OilWildcatter.xml"):
        Path(path.name).symlink_to(path)


def seconds(command, cache, module="pgm_suite"):
    """The times of a first run with an empty cache, and of later ones."""

    def run():
        subprocess.run(
            [sys.executable, "-m", module, *command.split()],
            env=os.environ | {"NUMBA_CACHE_DIR": cache},
            capture_output=True,
            check=True,
        )

    return timed(run, 0, warm=False, runs=1), timed(run, 0, warm=False)


def measure():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        prepare()
        yield Row("Start-up", "--help", "", None, seconds("--help", folder)[1])
        first, warm = seconds("example.txt", f"{folder}/cache", "doctest")
        note = f"{warm:.2f} s once compiled"
        yield Row("First run, with compiling", "the README's example", "", None, first, note=note)
        for number, command in enumerate(COMMANDS):
            first, warm = seconds(command, f"{folder}/cache{number}")
            name, note = " ".join(command.split()[:2]), f"{warm:.2f} s once compiled"
            yield Row("First run, with compiling", name, "", None, first, note=note)
        yield Row("Start-up", "the whole report, compiled", "", None, warm)


if __name__ == "__main__":
    for row in measure():
        print(row, flush=True)
