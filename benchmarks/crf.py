"""CRF training and prediction through `CRF`, against python-crfsuite with the same attributes.

CRFsuite is stopped at its first iteration within 0.1% of its final objective. That takes one full
run for each corpus, whose result is kept in ~/.cache/pgm_suite.
"""

import hashlib
import inspect
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pycrfsuite

from benchmarks import crf_peer
from benchmarks.timing import Row, run_process, timed, timed_ours
from pgm_suite import CRF

CORPORA = ["wikigold.conll.txt", "conll2003.train", "conll2000.train"]
CLOSE = 1.001


def reference(path):
    """CRFsuite's objective after each iteration of a run to convergence."""
    key = hashlib.sha256(inspect.getsource(crf_peer.features).encode() + path.read_bytes())
    kept = Path.home() / ".cache" / "pgm_suite" / f"crfsuite-{key.hexdigest()[:16]}.json"
    if not kept.exists():
        sentences, tags = crf_peer.read_columns(path)
        losses = crf_peer.train(map(crf_peer.features, sentences), tags)
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(losses))
    return json.loads(kept.read_text())


def script(path, trainer, setting):
    """Train in a process of its own: what it writes, and then its whole time and its peak."""
    with tempfile.NamedTemporaryFile("r") as result:
        command = [sys.executable, crf_peer.__file__, path, trainer, setting, result.name]
        whole, peak = run_process(command)
        return *json.load(result), whole, peak


def training(path):
    losses = reference(path)
    stop = next(number for number, loss in enumerate(losses, 1) if loss <= losses[-1] * CLOSE)
    sentences, tags = crf_peer.read_columns(path)
    labels = sorted({tag for sentence in tags for tag in sentence})
    CRF(labels=labels).fit(map(crf_peer.features, sentences[:20]), tags[:20])  # Compiles.

    peer_time, peer_loss, peer_before, peer_whole, peer_peak = script(path, "crfsuite", stop)
    our_time, our_loss, our_before, our_whole, our_peak = script(path, "pgm_suite", os.cpu_count())
    one_thread_time = script(path, "pgm_suite", 1)[0]
    for loss in (peer_loss, our_loss):
        assert losses[-1] / CLOSE <= loss <= losses[-1] * CLOSE, (loss, losses[-1])
    workload = f"{path.name.split('.')[0]}, {len(labels)} labels"
    note = f"ours ends {our_loss / losses[-1] - 1:.3%} above; CRFsuite takes {stop} iterations"
    yield Row("CRF training", workload, "CRFsuite", peer_time, our_time, one_thread_time, note=note)
    times, peaks = (peer_whole, our_whole, None), (peer_peak, our_peak)
    ours, peers = (our_peak - our_before) / 1e6, (peer_peak - peer_before) / 1e6
    note = f"the fit adds {ours:.0f} MB against {peers:.0f} MB; the rest is imports and the corpus"
    yield Row("CRF script", f"{workload}, file to model", "CRFsuite", *times, *peaks, note)


def predicting(path):
    sentences, tags = crf_peer.read_columns(path)
    X, known = list(map(crf_peer.features, sentences)), len(sentences) // 2
    crf = CRF(tol=1e-6).fit(X[:known], tags[:known])
    with tempfile.NamedTemporaryFile() as model:
        crf_peer.train(X[:known], tags[:known], model.name)
        tagger = pycrfsuite.Tagger()
        tagger.open(model.name)
    X, labels = X[known:], crf.classes_

    def peer_marginals():
        for sentence in X:
            tagger.set(sentence)
            yield [[tagger.marginal(label, t) for label in labels] for t in range(len(sentence))]

    jobs = {
        "best labels, from dicts": (lambda: list(map(tagger.tag, X)), lambda: crf.predict(X)),
        "marginals, from dicts": (lambda: list(peer_marginals()), lambda: crf.predict_proba(X)),
    }
    for workload, (peer, ours) in jobs.items():
        theirs, own = np.concatenate(peer()), np.concatenate(ours())
        differs = theirs != own if own.ndim == 1 else np.abs(theirs - own) > 0.02
        assert differs.mean() < 1e-3
        yield Row("CRF prediction", workload, "CRFsuite", timed(peer), *timed_ours(ours))


def measure(wanted=""):
    folder = Path(os.environ["PGM_SUITE_DATA"]) / "tagging"
    for name in CORPORA:
        if wanted in name:
            yield from training(folder / name)
    if wanted in "prediction":
        yield from predicting(folder / CORPORA[0])


if __name__ == "__main__":
    for row in measure(*sys.argv[1:]):
        print(row, flush=True)
