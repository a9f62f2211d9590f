"""The default tagger on real corpora."""

import pytest
from seqeval.metrics import f1_score

from pgm_suite import Tagger, read_conll


def test_named_entities(real_data):
    train, dev = (read_conll(real_data / f"tagging/conll2003.{part}") for part in ("train", "dev"))
    assert (len(train), len(train.documents), len(dev)) == (14_041, 946, 3_250)
    tagger = Tagger().fit(train)
    assert tagger.scheme_ == "IOB1"
    assert tagger.score(dev) == pytest.approx(f1_score(dev.tags, tagger.predict(dev)))
    assert tagger.score(dev) >= 0.925
    assert tagger.score(dev.sentences, dev.tags) >= 0.915  # Without the documents.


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
