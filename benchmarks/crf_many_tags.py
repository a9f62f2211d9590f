"""`Tagger` on 780 tags, against CRFsuite's quickest trainer, the averaged perceptron.

A tag is a word's part of speech, morphological features and relation in the English Web Treebank.
Both sides make the same number of passes. CRFsuite's L-BFGS takes longer for each, and needs more.
"""

import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import crf_peer, tagging_peer
from benchmarks.timing import Row, timed, timed_ours
from pgm_suite import Tagger, read_conll

EPOCHS = 5
TAGGED_SENTENCES = 500


def read(name):
    path = Path(os.environ["PGM_SUITE_DATA"]) / "tagging" / f"en_ewt-ud-{name}.conllu"
    parts = [read_conll(path, tag=column) for column in ("upos", "feats", "deprel")]
    by_sentence = zip(*(part.tags for part in parts), strict=True)
    tags = [["/".join(map(str, tag)) for tag in zip(*each, strict=True)] for each in by_sentence]
    return parts[0].sentences, tags


def measure(count=None):
    X, y = (part[:count] for part in read("dev"))
    sentences, truth = (part[:TAGGED_SENTENCES] for part in read("test"))
    tagger = Tagger(epochs=EPOCHS)
    our_times = timed_ours(lambda: tagger.fit(X, y))
    with tempfile.NamedTemporaryFile() as model:

        def train():
            features = map(crf_peer.features, X)
            crf_peer.crfsuite(features, y, "ap", max_iterations=EPOCHS).train(model.name)

        peer_time, peer = timed(train, warm=False), tagging_peer.opened(model.name)

    def peer_tags():
        return tagging_peer.predict(peer, sentences)

    theirs, ours = (
        np.mean(np.concatenate(tags) == np.concatenate(truth))
        for tags in (peer_tags(), tagger.predict(sentences))
    )
    assert ours >= theirs
    job, tags = "Many tags", f"en_ewt, {len(tagger.classes_)} tags"
    note = f"accuracy {ours:.1%} against {theirs:.1%}"
    yield Row(job, f"{tags}, {EPOCHS} epochs", "CRFsuite", peer_time, *our_times, note=note)
    times = timed(peer_tags, warm=False), *timed_ours(lambda: tagger.predict(sentences))
    yield Row(job, f"{tags}, tagging", "CRFsuite", *times)


if __name__ == "__main__":
    for row in measure():
        print(row, flush=True)
