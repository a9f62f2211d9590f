"""The default tagger on real corpora."""

from itertools import accumulate

import pytest
from seqeval.metrics import f1_score
from seqeval.metrics.sequence_labeling import get_entities

from pgm_suite import Tagger, read_conll


def test_named_entities(real_data):
    train, dev = (read_conll(real_data / f"tagging/conll2003.{part}") for part in ("train", "dev"))
    assert (len(train), len(train.documents), len(dev)) == (14_041, 946, 3_250)
    tagger = Tagger().fit(train)
    assert tagger.scheme_ == "IOB1"
    assert tagger.score(dev) == pytest.approx(f1_score(dev.tags, tagger.predict(dev)))
    assert tagger.score(dev) >= 0.925
    assert tagger.score(dev.sentences, dev.tags) >= 0.915  # Without the documents.


def test_spans_of_characters_train_as_well_as_columns(real_data):
    corpus = read_conll(real_data / "tagging/wikigold.conll.txt")
    texts = []
    for document in corpus.documents:  # Each is one text, with no sign of where sentences end.
        words = [word for sentence in document for word in sentence]
        starts = list(accumulate((len(word) + 1 for word in words), initial=0))
        found = get_entities([tag for tags in document.tags for tag in tags])
        spans = [(starts[first], starts[last + 1] - 1, kind) for kind, first, last in found]
        texts.append((" ".join(words), {"entities": spans}))
    cut = corpus.document_offsets[95]
    by_columns = Tagger().fit(corpus[:cut]).score(corpus[cut:])
    assert Tagger().fit(texts[:95]).score(texts[95:]) > by_columns - 0.01


def test_chunks_given_parts_of_speech(real_data):
    train, test = (
        read_conll(real_data / f"tagging/conll2000.{part}", features=1)
        for part in ("train", "test")
    )
    assert Tagger().fit(train).score(test) >= 0.937


@pytest.mark.parametrize(("model", "least"), [("hmm", 0.899), ("crf", 0.925)])
def test_parts_of_speech_beat_tnt(real_data, model, least):
    train, test = (
        read_conll(real_data / f"tagging/en_ewt-ud-{part}.conllu") for part in ("dev", "test")
    )
    assert Tagger(model).fit(train).score(test) >= least
