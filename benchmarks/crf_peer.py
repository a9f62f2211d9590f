"""The usual feature template, and a plain script that trains on it with any of the libraries.

python crf_peer.py pgm_suite|pycrfsuite|underthesea_core CORPUS SENTENCES C1
"""

import re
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


def crfsuite(X, y, algorithm="lbfgs", verbose=False, **settings):
    """CRFsuite's trainer, loaded with the sentences."""
    import pycrfsuite

    trainer = pycrfsuite.Trainer(algorithm, verbose=verbose)
    for sentence, tags in zip(X, y, strict=True):
        trainer.append(sentence, tags)
    penalty = {"c2": 0.1} if algorithm == "lbfgs" else {}
    trainer.set_params(penalty | {"feature.possible_transitions": True} | settings)
    return trainer


def main(library, corpus, count, c1):
    """Say when training starts, how long its dicts took, and each loss. The benchmark ends it."""
    sentences, tags = (part[: int(count) or None] for part in read_columns(corpus))
    c1, extraction = float(c1), 0.0

    def extracted(as_strings=False):
        nonlocal extraction
        for words in sentences:
            start = time.perf_counter()
            tokens = features(words)
            if as_strings:
                tokens = [[f"{key}:{value}" for key, value in token.items()] for token in tokens]
            extraction += time.perf_counter() - start
            yield tokens
        print("Extraction", extraction)

    if library == "pycrfsuite":
        print("Training")
        crfsuite(extracted(), tags, verbose=True, c1=c1, delta=0, epsilon=0).train("")
    elif library == "underthesea_core":
        from underthesea_core import CRFTrainer

        trainer = CRFTrainer(l1_penalty=c1, l2_penalty=0.1, max_iterations=10_000, verbose=2)
        print("Training")
        trainer.train(list(extracted(as_strings=True)), tags)
    else:
        from pgm_suite import CRF

        labels = sorted({tag for sentence in tags for tag in sentence})
        CRF(c1, labels=labels).fit(map(features, sentences[:20]), tags[:20])  # Loads compiled code.
        print("Training")
        print("loss", CRF(c1).fit(extracted(), tags).loss_)
    input("Finished\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
