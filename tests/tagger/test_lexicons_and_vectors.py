import pickle
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from pgm_suite import Tagger, load
from pgm_suite.errors import FormatError, InputError
from pgm_suite.text.word_vectors import read_word_vectors

RANDOM = random.Random(0)
WORDS = list(dict.fromkeys("".join(RANDOM.choices("abcdefgh", k=6)) for _ in range(900)))
DRUGS = WORDS[::3]
ROWS = np.random.default_rng(0).normal(size=(len(WORDS), 6))
ROWS[::3, 2] += 8
TABLE = dict(zip(WORDS, ROWS, strict=True))


def corpus(words):
    """Nothing in a word's spelling or place says whether it is a drug."""
    words = random.Random(1).sample(words, len(words))
    sentences = [words[at : at + 4] for at in range(0, len(words), 4)]
    return sentences, [["B-DRUG" if w in DRUGS else "O" for w in each] for each in sentences]


TRAIN, TEST = corpus(WORDS[:700]), corpus(WORDS[700:])


def encode(sentences):
    assert all(sentences)
    return [np.array([TABLE[word] for word in words]) for words in sentences]


def test_without_help_the_task_cannot_be_learned():
    assert Tagger().fit(*TRAIN).score(*TEST) < 0.6


@pytest.mark.parametrize("settings", [{"lexicons": {"drug": DRUGS}}, {"vectors": TABLE}])
def test_lexicons_and_tables_are_used_saved_and_inherited(settings, tmp_path):
    tagger = Tagger(**settings).fit(*TRAIN)
    tagger.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    for same in (loaded, pickle.loads(pickle.dumps(tagger)), clone(loaded).fit(*TRAIN)):
        assert same.decode(TEST[0]) == tagger.decode(TEST[0])
    assert tagger.score(*TEST) > 0.93
    assert [e.text for e in loaded.entities(f"{WORDS[700]} {DRUGS[-1].upper()}")] == [
        DRUGS[-1].upper()
    ]
    assert Tagger(init=loaded).fit(*corpus(WORDS[:20])).score(*TEST) > 0.93
    assert (
        Tagger(init=Tagger().fit(*corpus(WORDS[:20])), **settings).fit(*TRAIN).score(*TEST) > 0.93
    )


def test_names_match_whatever_their_case_and_tokens(tmp_path):
    (tmp_path / "places").write_text("St. John's\nNew York\nNew York City\n\nYork Bay\n北京\nIna")
    tagger = Tagger(lexicons={"place": tmp_path / "places", "word": [("new",), None]})
    text = "ST . JOHN ’s new York City York Bay 北 京 in a New"
    sentence = text.split()
    tagger.fit([sentence, ["York"]], [list(range(len(sentence))), [0]])

    def places(lexicon):
        prefix = f"lexicon:{lexicon}="
        names = ([n for n, _ in each.features if n.startswith(prefix)] for each in reasons)
        return "".join(own[0][len(prefix)] for own in names)

    reasons = tagger.explain([sentence, ["York"]])
    assert places("place") == "fiilfilflflnnnn"  # First, inner, last, or no.
    assert places("word") == "nnnnwnnnnnnnnwn"


def test_own_templates_get_the_lexicons_too():
    assert Tagger(templates=["bias"], lexicons={"a": DRUGS}).fit(*TRAIN).score(*TEST) == 1


@pytest.mark.parametrize("scale", [1e-12, 1e12, np.logspace(-6, 6, 6)])
def test_vectors_of_any_scale(scale):
    table = pd.DataFrame((ROWS + 100) * scale, WORDS)
    assert Tagger(vectors=table).fit(*TRAIN).score(*TEST) > 0.93


def test_a_function_is_asked_for_again_after_load(tmp_path):
    tagger = Tagger(vectors=encode).fit(*TRAIN)
    assert tagger.score(*TEST) > 0.93
    tagger.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    for use in (loaded.predict, loaded.explain, lambda _: Tagger(init=loaded).fit(*TRAIN)):
        with pytest.raises(InputError, match=r"set tagger\.vectors to that function"):
            use(TEST[0][0])
    loaded.vectors = encode
    assert loaded.decode([[], *TEST[0]]) == tagger.decode([[], *TEST[0]])
    assert loaded.entities(DRUGS[-1])[0].label == "DRUG"
    loaded.vectors = lambda sentences: [each[:, :5] for each in encode(sentences)]
    with pytest.raises(InputError, match="5 wide, and those of training were 6"):
        loaded.predict(TEST[0])


def test_a_development_set_is_encoded_once():
    seen = []
    tagger = Tagger(vectors=lambda sentences: seen.extend(sentences) or encode(sentences))
    tagger.fit(*TRAIN, X_dev=TEST[0], y_dev=TEST[1])
    assert seen == TRAIN[0] + TEST[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lexicons": DRUGS}, "must be a dict"),
        ({"lexicons": {"a": "aspirin"}}, "no file 'aspirin'"),
        ({"lexicons": {"a": []}}, "is empty"),
        ({"lexicons": {"a": [3]}}, "not text"),
        ({"vectors": ROWS}, "must be a mapping"),
        ({"vectors": {"a": [1], "b": [1, 2]}}, "of one length"),
        ({"vectors": {"a": [1], "b": [np.nan]}}, "of 'b' holds"),
        ({"vectors": {"zz": [1]}}, "for other words"),
        ({"vectors": lambda sentences: encode(sentences)[1:]}, "175 sentences and gave 174"),
        ({"vectors": lambda sentences: [e[1:] for e in encode(sentences)]}, r"\(3, 6\) for the 4"),
        ({"vectors": lambda sentences: [e * np.nan for e in encode(sentences)]}, "hold NaN"),
        ({"vectors": lambda sentences: None}, "arrays of numbers"),
        ({"model": "hmm", "vectors": TABLE}, "cannot use vectors"),
        ({"model": "hmm", "lexicons": {"a": DRUGS}}, "cannot use lexicons"),
    ],
)
def test_bad_sources_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        Tagger(**settings).fit(*TRAIN)


@pytest.mark.parametrize("header", ["", "5 2\r\n"])
def test_word2vec_and_glove_files(header, tmp_path):
    lines = "the 1 2 \r\n# -3e-1 4\n. . . 5 6\n7\t8\t9\nthe 0 0\n\n"
    (tmp_path / "vectors").write_text(header + lines)
    found = {word: row.tolist() for word, row in read_word_vectors(tmp_path / "vectors").items()}
    assert found == {"the": [1, 2], "#": [np.float32(-0.3), 4], ". . .": [5, 6], "7": [8, 9]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1 2\nb 1\nc 1 2", "line 2: expected a word and then 2 number"),
        ("a 1 2\nb 1 2\nc 1 2 3", "line 3"),
        ("a 1 2\nb nan 2", "line 2"),
        ("a\nb", "line 1"),
        ("3 2\na 1 2", "announces 3 words, and holds 1"),
        ("", "no vectors"),
    ],
)
def test_a_bad_file_of_vectors_is_named(content, message, tmp_path):
    (tmp_path / "vectors").write_text(content)
    with pytest.raises(FormatError, match=message):
        Tagger(vectors=tmp_path / "vectors").fit(*TRAIN)
