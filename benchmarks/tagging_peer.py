"""The plain python-crfsuite script that the `tag` commands are compared with.

python -m benchmarks.tagging_peer train|run|evaluate MODEL FILE [ITERATIONS]
"""

import sys

import pycrfsuite

from benchmarks.crf_peer import features, read_columns


def train(model, sentences, tags, iterations):
    trainer = pycrfsuite.Trainer(verbose=False)
    for words, labels in zip(sentences, tags, strict=True):
        trainer.append(features(words), labels)
    trainer.set_params(
        {"c2": 0.1, "feature.possible_transitions": True, "max_iterations": iterations}
    )
    trainer.train(str(model))


def opened(model):
    tagger = pycrfsuite.Tagger()
    tagger.open(str(model))
    return tagger


def predict(tagger, sentences):
    return [tagger.tag(features(words)) for words in sentences]


def main(command, model, path, iterations=100):
    sentences, tags = read_columns(path)
    if command == "train":
        train(model, sentences, tags, int(iterations))
        return
    predicted = predict(opened(model), sentences)
    if command == "run":
        for words, labels in zip(sentences, predicted, strict=True):
            print("\n".join(map(" ".join, zip(words, labels, strict=True))), end="\n\n")
    else:
        from seqeval.metrics import classification_report

        print(classification_report(tags, predicted, zero_division=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
