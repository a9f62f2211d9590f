"""CRF training and prediction through `CRF`, against CRFsuite and underthesea-core.

All three minimise the same objective over the same attributes. Ours is a default `fit`, which must
end within 0.1% of the optimum. A peer is stopped at its first iteration that is as close.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pycrfsuite

from benchmarks import crf_peer
from benchmarks.timing import Row, timed, timed_ours
from pgm_suite import CRF, load

# Each corpus, how many of its sentences are used, and c1. The peers take minutes on more.
WORKLOADS = [
    ("wikigold.conll.txt", None, 0.0),
    ("conll2003.train", None, 0.0),
    ("conll2000.train", 1500, 0.0),
    ("wikigold.conll.txt", None, 0.1),
]
PEERS = {"CRFsuite": "pycrfsuite", "underthesea": "underthesea_core"}
CLOSE = 1.001


def script(library, path, count, c1, target, threads=None):
    """Train in a process of its own, until it prints a loss that is no more than `target`.

    Gives the time of training less that of making its dicts, the whole script's, and its peak.
    """
    command = [sys.executable, "-u", crf_peer.__file__, library, path, str(count or 0), str(c1)]
    settings = os.environ | {"PGM_SUITE_THREADS": str(threads or os.cpu_count())}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.PIPE}
    launched = started = time.perf_counter()
    with subprocess.Popen(command, env=settings, text=True, **pipes) as process:
        try:
            for line in process.stdout:
                now = time.perf_counter()
                if line.startswith("Training"):
                    started = now
                elif line.startswith("Extraction"):
                    started += float(line.split()[1])
                elif (loss := re.search(r"(?i)loss[=: ]+([\d.]+)", line)) and float(
                    loss[1]
                ) <= target:
                    assert float(loss[1]) >= target / CLOSE**2, "the objectives differ"
                    return now - started, now - launched, _peak(process.pid)
                assert not line.startswith("Finished"), f"{library} stopped short of {target}"
        finally:
            process.kill()
    raise RuntimeError(f"{library} failed")


def _peak(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def training(path, count, c1):
    sentences, tags = (part[:count] for part in crf_peer.read_columns(path))
    best = CRF(c1, tol=1e-5).fit(map(crf_peer.features, sentences), tags)
    # This compiles what the script's own small first fit needs.
    CRF(c1, labels=best.classes_).fit(map(crf_peer.features, sentences[:20]), tags[:20])
    task = path, count, c1, best.loss_ * CLOSE
    name = path.name.split(".")[0] + (f"[:{count}]" if count else "")
    workload = f"{name}, {len(best.classes_)} labels" + (f", c1 = {c1}" if c1 else "")
    our_time, our_whole, our_peak = script("pgm_suite", *task)
    one_thread_time = script("pgm_suite", *task, threads=1)[0]
    for peer, library in PEERS.items():
        if find_spec(library):
            peer_time, peer_whole, peer_peak = script(library, *task)
            yield Row("CRF training", workload, peer, peer_time, our_time, one_thread_time)
            if peer == "CRFsuite" and not c1:
                figures = peer_whole, our_whole, None, peer_peak, our_peak
                yield Row("CRF script", f"{workload}, file to model", peer, *figures)


def predicting(path):
    """Both sides use one model, which CRFsuite trains."""
    sentences, tags = crf_peer.read_columns(path)
    X, known = list(map(crf_peer.features, sentences)), len(sentences) // 2
    with tempfile.NamedTemporaryFile() as model:
        crf_peer.crfsuite(X[:known], tags[:known], max_iterations=60).train(model.name)
        crf, tagger = load(model.name), pycrfsuite.Tagger()
        tagger.open(model.name)
    X, labels = X[known:], crf.classes_

    def peer_labels():
        return list(map(tagger.tag, X))

    def peer_marginals():
        for sentence in X:
            tagger.set(sentence)
            yield [[tagger.marginal(label, t) for label in labels] for t in range(len(sentence))]

    jobs = {
        "best labels, from dicts": (peer_labels, lambda: crf.predict(X)),
        "marginals, from dicts": (lambda: list(peer_marginals()), lambda: crf.predict_proba(X)),
        "a call for each sentence": (peer_labels, lambda: list(map(crf.predict, X))),
    }
    for workload, (peer, ours) in jobs.items():
        theirs, own = np.concatenate(peer()), np.concatenate(ours())
        assert (theirs == own).all() if own.ndim == 1 else np.allclose(theirs, own)
        yield Row("CRF prediction", workload, "CRFsuite", timed(peer), *timed_ours(ours))


def measure(wanted=""):
    folder = Path(os.environ["PGM_SUITE_DATA"]) / "tagging"
    for name, count, c1 in WORKLOADS:
        if wanted in f"{name} c1={c1}":
            yield from training(folder / name, count, c1)
    if wanted in "prediction":
        yield from predicting(folder / WORKLOADS[0][0])


if __name__ == "__main__":
    for row in measure(*sys.argv[1:]):
        print(row, flush=True)
