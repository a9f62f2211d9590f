"""The usual feature template, and a plain script that trains on it with either library.

python crf_peer.py CORPUS crfsuite ITERATIONS RESULT
python crf_peer.py CORPUS pgm_suite THREADS RESULT
"""

import json
import re
import resource
import sys
import time
from functools import cache


def read_columns(path):
    """The words and BIO tags of each sentence in a CoNLL file."""
    sentences, tags = [], []
    with open(path, encoding="utf-8") as file:
        for block in re.split(r"\n\s*\n", file.read().strip()):
            rows = [line.split() for line in block.splitlines()]
            if rows[0][0] != "-DOCSTART-":
                sentences.append([row[0] for row in rows])
                tags.append(_bio([row[-1] for row in rows]))
    return sentences, tags


def _bio(tags):
    return [
        f"B{tag[1:]}" if tag[0] == "I" and before[1:] != tag[1:] else tag
        for before, tag in zip(["O", *tags], tags, strict=False)
    ]


@cache
def _shape(word):
    classes = re.sub(r"\d", "d", re.sub("[a-z]", "x", re.sub("[A-Z]", "X", word)))
    return re.sub(r"(.)\1+", r"\1", classes)


def features(words):
    """23 attributes a token, as sklearn-crfsuite's dicts."""
    lower = ["<s>", "<s>", *(word.lower() for word in words), "</s>", "</s>"]
    shape = ["<s>", "<s>", *map(_shape, words), "</s>", "</s>"]
    return [
        {
            "bias": 1.0,
            "word": word,
            "prefix1": word[:1],
            "prefix2": word[:2],
            "prefix3": word[:3],
            "prefix4": word[:4],
            "suffix1": word[-1:],
            "suffix2": word[-2:],
            "suffix3": word[-3:],
            "suffix4": word[-4:],
            "lower-2": lower[t - 2],
            "lower-1": lower[t - 1],
            "lower": lower[t],
            "lower+1": lower[t + 1],
            "lower+2": lower[t + 2],
            "shape-2": shape[t - 2],
            "shape-1": shape[t - 1],
            "shape": shape[t],
            "shape+1": shape[t + 1],
            "shape+2": shape[t + 2],
            "pair-1": f"{lower[t - 1]}|{lower[t]}",
            "pair+1": f"{lower[t]}|{lower[t + 1]}",
            "shapes": f"{shape[t - 1]}|{shape[t]}|{shape[t + 1]}",
        }
        for t, word in enumerate(words, 2)
    ]


def train(X, y, model_file="", **settings):
    """Train CRFsuite, and give the objective after each iteration."""
    import pycrfsuite

    trainer = pycrfsuite.Trainer(verbose=False)
    for sentence, tags in zip(X, y, strict=True):
        trainer.append(sentence, tags)
    trainer.set_params({"c2": 0.1, "feature.possible_transitions": True} | settings)
    trainer.train(model_file)
    return [iteration["loss"] for iteration in trainer.logparser.iterations]


def _peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main(corpus, library, setting, result):
    """Write the fit's time less that of making its dicts, its loss, and the memory before it."""
    sentences, tags = read_columns(corpus)
    extraction = 0.0

    def extract(words):
        nonlocal extraction
        start = time.perf_counter()
        tokens = features(words)
        extraction += time.perf_counter() - start
        return tokens

    if library == "crfsuite":
        ready, start = _peak(), time.perf_counter()
        loss = train(map(extract, sentences), tags, max_iterations=int(setting))[-1]
    else:
        from pgm_suite import CRF, use_threads

        labels = sorted({tag for sentence in tags for tag in sentence})
        CRF(labels=labels).fit(map(features, sentences[:20]), tags[:20])  # Loads compiled code.
        ready, start = _peak(), time.perf_counter()
        with use_threads(int(setting)):
            loss = CRF().fit(map(extract, sentences), tags).loss_
    with open(result, "w") as file:
        json.dump([time.perf_counter() - start - extraction, loss, ready], file)


if __name__ == "__main__":
    main(*sys.argv[1:])
