"""Tagging against python-crfsuite and NLTK's TnT. PGM_SUITE_DATA must name the real corpora."""

import os
import sys
import tempfile
from pathlib import Path

from nltk.tag.tnt import TnT

from benchmarks import tagging_peer
from benchmarks.timing import Row, run_process, timed, timed_ours
from pgm_suite import Tagger, load, read_conll
from pgm_suite.text.evaluation import evaluate

OURS = [sys.executable, "-m", "pgm_suite", "tag"]
PEER = [sys.executable, "-m", "benchmarks.tagging_peer"]
# CRFsuite needs about 300 iterations to converge. It is stopped early to keep this module short,
# which favours its time and costs it some F1.
PEER_ITERATIONS = {"wikigold": 100, "conll2003": 110, "conll2000": 50}
COPIES = 2


def measure(wanted=""):
    data = Path(os.environ["PGM_SUITE_DATA"]) / "tagging"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        wikigold = (data / "wikigold.conll.txt").read_text(encoding="utf-8").split("-DOCSTART- O\n")
        for part, documents in [("train", wikigold[:95]), ("test", wikigold[95:])]:
            (folder / part).write_text("-DOCSTART- O\n".join(documents), encoding="utf-8")
        corpora = {
            "wikigold": (folder / "train", folder / "test"),
            "conll2003": (data / "conll2003.train", data / "conll2003.dev"),
            "conll2000": (data / "conll2000.train", data / "conll2000.test"),
        }
        for corpus, (train, test) in corpora.items():
            if wanted in corpus:
                yield from _against_crfsuite(corpus, train, test, folder)
    if wanted in "tnt":
        ewt = data / "en_ewt-ud-dev.conllu", data / "en_ewt-ud-test.conllu"
        yield _against_tnt("en_ewt, 17 tags", *ewt, "upos")
        yield _against_tnt("en_ewt, 49 tags", *ewt, "xpos")
        yield _against_tnt("conll2000, 44 tags", *corpora["conll2000"], 1)


def _against_crfsuite(corpus, train, test, folder):
    ours, theirs = folder / "ours", folder / "theirs"
    run_process([*OURS, "train", test, "-o", ours, "--epochs", 1])  # Compiles.
    training = _commands(
        "tag train",
        f"{corpus}, file to saved tagger",
        ["train", theirs, train, PEER_ITERATIONS[corpus]],
        ["train", train, "-o", ours],
    )
    tagger, peer, held_out = load(ours), tagging_peer.opened(theirs), read_conll(test)
    sentences, tags = held_out.sentences, held_out.tags
    peer_f1 = evaluate(tags, tagging_peer.predict(peer, sentences)).f1
    our_f1 = evaluate(tags, tagger.predict(sentences)).f1
    assert our_f1 > peer_f1
    theirs_scored = f"against {peer_f1:.1%} after {PEER_ITERATIONS[corpus]} iterations"
    training.note = f"F1 {tagger.score(held_out):.1%} {theirs_scored}"
    if corpus == "conll2000":
        richer = Tagger().fit(read_conll(train, features=1)).score(read_conll(test, features=1))
        training.note += f"; {richer:.1%} given parts of speech"
    yield training
    peer_figures = training.peer_time, training.peer_memory
    yield _script(f"{corpus}, file to tagger", train, *peer_figures)
    yield Row(
        "Tagging",
        f"{corpus}, lists of words to tags",
        "CRFsuite",
        timed(lambda: tagging_peer.predict(peer, sentences), warm=False),
        *timed_ours(lambda: tagger.predict(sentences)),
        note=f"F1 {our_f1:.1%} (each sentence alone) {theirs_scored}",
    )
    if corpus != "conll2003":
        return

    yield Row(
        "Tagging",
        f"{corpus}, a call for each sentence",
        "CRFsuite",
        timed(lambda: tagging_peer.predict(peer, sentences[:500])),
        *timed_ours(lambda: [tagger.predict(words) for words in sentences[:500]]),
    )
    small, large = folder / "small", folder / "large"
    text = train.read_text(encoding="utf-8")
    small.write_text(text[: text.index("\n\n", 10_000)], encoding="utf-8")
    large.write_text(text * COPIES, encoding="utf-8")
    run_process([*OURS, "run", ours, small])
    for command in ("run", "evaluate"):
        for size, path in [("10 kB", small), (f"{len(text) * COPIES / 1e6:.0f} MB", large)]:
            yield _commands(f"tag {command}", size, [command, theirs, path], [command, ours, path])


def _commands(job, workload, peer_arguments, our_arguments):
    peer_time, peer_memory = run_process([*PEER, *peer_arguments])
    our_time, our_memory = run_process([*OURS, *our_arguments])
    return Row(job, workload, "CRFsuite", peer_time, our_time, None, peer_memory, our_memory)


def _script(workload, train, peer_time, peer_memory):
    code = "import sys, pgm_suite as p; p.Tagger().fit(p.read_conll(sys.argv[1]))"
    seconds, memory = run_process([sys.executable, "-c", code, train])
    figures = peer_time, seconds, None, peer_memory, memory
    note = "unlike the command, a script imports scikit-learn for the estimator's base class"
    return Row("Tagger script", workload, "CRFsuite", *figures, note)


def _against_tnt(workload, train_path, test_path, column):
    train, test = (read_conll(path, tag=column) for path in (train_path, test_path))
    peer, tagger, sentences = TnT(C=True), Tagger("hmm").fit(train), test.sentences
    peer.train([list(zip(*pair, strict=True)) for pair in zip(train, train.tags, strict=True)])
    peer_tags = [[tag for _, tag in pairs] for pairs in peer.tagdata(sentences)]
    peer_accuracy, accuracy = evaluate(test.tags, peer_tags).accuracy, tagger.score(test)
    assert accuracy >= peer_accuracy
    return Row(
        "Second-order tagger",
        workload,
        "TnT",
        timed(lambda: peer.tagdata(sentences), warm=False),
        *timed_ours(lambda: tagger.predict(sentences)),
        note=f"accuracy {accuracy:.1%} against {peer_accuracy:.1%}",
    )


if __name__ == "__main__":
    for row in measure(*sys.argv[1:]):
        peaks = row.our_memory and f"{row.our_memory >> 20} MiB against {row.peer_memory >> 20}"
        print(row, peaks or "", flush=True)
