"""The tagger with the guide's frozen BERT. PGM_SUITE_DATA must name the real corpora.

Encoding needs torch and transformers, and takes minutes, so its results are kept in the folder
PGM_SUITE_ENCODINGS (by default build/encodings). With neither those nor torch, this is skipped.
"""

import os
import re
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from pgm_suite import Tagger, load, read_conll

ROOT = Path(__file__).parent.parent
CACHE = Path(os.environ.get("PGM_SUITE_ENCODINGS", ROOT / "build" / "encodings"))
PARTS = ("conll2003.train", "conll2003.dev")
# CRFsuite takes each number as a feature, so it gets few sentences, and is stopped early.
PEER_SENTENCES, PEER_ITERATIONS = 300, 50


def measure():
    from benchmarks.timing import Row, run_process

    if not all((CACHE / f"{part}.npy").exists() for part in PARTS):
        if not (find_spec("torch") and find_spec("transformers")):
            return
        encode_corpora()
    (train, of_train), (dev, of_dev) = map(encoded, PARTS)
    Tagger(vectors=of_train, epochs=1).fit(train[:9])  # Compiles.
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model")
        seconds, memory = run_process([sys.executable, "-m", "benchmarks.vectors", model])
        tagger = load(model)
        tagger.vectors = of_dev
        f1 = tagger.score(dev)
        assert f1 >= 0.95
        note = f"F1 {f1:.1%}, once the text is encoded; peak {memory / 1e6:,.0f} MB"
        yield Row("Tagger with BERT", "conll2003, training", "", np.nan, seconds, note=note)

        few, start = train[:PEER_SENTENCES], time.perf_counter()
        tagger = Tagger(vectors=of_train).fit(few)
        seconds = time.perf_counter() - start
        tagger.vectors, test = of_dev, dev[:PEER_SENTENCES]
        peer_seconds, peer_f1 = crfsuite(few, of_train, test, of_dev, model)
        note = (
            f"F1 {tagger.score(test):.1%} against {peer_f1:.1%} after {PEER_ITERATIONS} iterations"
        )
        workload = f"conll2003, training on {PEER_SENTENCES} sentences"
        yield Row("Tagger with BERT", workload, "CRFsuite", peer_seconds, seconds, note=note)


def guide_encoder():
    """The function that the guide shows."""
    guide, names = (ROOT / "docs" / "annotation.md").read_text("utf-8"), {}
    exec(re.search(r"```python\n(import torch.*?)```", guide, re.DOTALL)[1], names)
    return names["encode"]


def encode_corpora():
    CACHE.mkdir(parents=True, exist_ok=True)
    encode = guide_encoder()
    for part in PARTS:
        vectors = np.concatenate(encode(corpus(part).sentences), dtype=np.float16)
        np.save(CACHE / f"{part}.npy", vectors)


def corpus(part):
    return read_conll(Path(os.environ["PGM_SUITE_DATA"], "tagging", part))


def encoded(part):
    """A corpus, and a function that gives what the encoder gave for its sentences."""
    tagged, vectors = corpus(part), np.load(CACHE / f"{part}.npy")
    known = dict(zip(map(tuple, tagged), np.split(vectors, tagged.offsets[1:-1]), strict=True))
    return tagged, lambda sentences: [known[tuple(words)] for words in sentences]


def crfsuite(train, of_train, test, of_test, model):
    import pycrfsuite

    from benchmarks.crf_peer import features
    from benchmarks.tagging_peer import opened
    from pgm_suite.text.evaluation import evaluate

    unit = np.concatenate(of_train(train), dtype=float).std() * 4  # CRFsuite needs them scaled.

    def tokens(words, encode):
        rows = zip(features(words), (encode([words])[0] / unit).tolist(), strict=True)
        return [{"word": own, "bert": {str(n): x for n, x in enumerate(row)}} for own, row in rows]

    start, trainer = time.perf_counter(), pycrfsuite.Trainer(verbose=False)
    for words, tags in zip(train, train.tags, strict=True):
        trainer.append(tokens(words, of_train), tags)
    trainer.set_params({"c2": 0.1, "max_iterations": PEER_ITERATIONS, "feature.minfreq": -np.inf})
    trainer.train(str(model))
    seconds, tagger = time.perf_counter() - start, opened(model)
    return seconds, evaluate(test.tags, [tagger.tag(tokens(words, of_test)) for words in test]).f1


if __name__ == "__main__":
    sentences, encoder = encoded(PARTS[0])
    Tagger(vectors=encoder).fit(sentences).save(sys.argv[1])
