import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError as TheirNotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate
from sklearn.utils.validation import check_is_fitted

from oracles.tagging import as_conll, invented_corpus
from pgm_suite import HMM, NaiveBayes, Sequences, Tagger, load, read_conll, use_threads
from pgm_suite.errors import FormatError, InputError, NotFittedError, TooLargeError
from pgm_suite.files.archive import read_archive, write_archive

TRAIN, TEST = invented_corpus(200), invented_corpus(30, seed=1)
BOTH = pytest.mark.parametrize("model", ["crf", "hmm"])


@pytest.fixture(scope="module", params=["crf", "hmm"])
def tagger(request):
    return Tagger(request.param).fit(*TRAIN)


@BOTH
@pytest.mark.parametrize("scheme", ["IO", "IOB1", "BIO", "BIOES", "BIOE", "BILOU", "BMES", "IOE"])
def test_new_names_are_tagged_in_the_training_scheme(model, scheme):
    tagger = Tagger(model, epochs=3).fit(*invented_corpus(150, scheme))
    sentences, tags = invented_corpus(30, scheme, seed=1)
    assert tagger.scheme_ == scheme
    assert tagger.predict(sentences) == tags


@BOTH
@pytest.mark.parametrize(
    "tags",
    [
        ["B-Städte", "I-Städte", "O"],
        ["b_x", "i_x", "o"],
        ["b-x", "i-x", "O"],
        ["LOC_B", "LOC_I", "O"],
        ["B", "I", "O"],
        ["PER", "O", "O"],
        ["S", "M", "L"],
        ["E", "E", "I"],
        [7, 0, 3],
        ["O", "O", "O"],
        ["X", "X", "X"],
    ],
)
def test_tags_come_back_as_they_went_in(model, tags, tmp_path):
    words = ["Bad", "Ems", "schläft"]
    Tagger(model).fit([words], [tags]).save(tmp_path / "model")
    found = load(tmp_path / "model").predict(words)
    assert found == tags
    assert list(map(type, found)) == list(map(type, tags))


def test_tags_with_the_letter_last_are_spans():
    tags = [[tag if tag == "O" else f"{tag[2:]}-{tag[0]}" for tag in each] for each in TRAIN[1]]
    tagger = Tagger(epochs=3).fit(TRAIN[0], tags)
    assert [e[:2] for e in tagger.entities("we saw Kalina Rusoson")] == [("Kalina Rusoson", "PER")]


def test_a_corpus_tagged_by_character_reads_raw_text_so():
    tags = ["B-PER", "I-PER", "O", "B-LOC", "I-LOC", "O"]
    tagger = Tagger().fit([list("张三去北京。"), list("李四在上海。")] * 5, [tags] * 10)
    assert [entity.text for entity in tagger.entities("张三在上海。")] == ["张三", "上海"]


def test_an_array_of_sentences_is_not_taken_for_one_sentence(tagger):
    with pytest.raises(InputError, match="if its rows are sentences"):
        tagger.predict(np.array([["it", "rained"], ["we", "saw"]]))


@BOTH
def test_an_unseen_word_is_tagged_by_its_context(model):
    tagger = Tagger(model).fit(
        [["the", "cat", "naps"], ["a", "dog", "barks"]], [["D", "N", "V"]] * 2
    )
    assert tagger.predict(["the", "fox", "naps"]) == ["D", "N", "V"]


@BOTH
def test_ill_formed_training_tags_give_well_formed_output(model):
    tagger = Tagger(model).fit([*TRAIN[0], ["odd", "Bo"]], [*TRAIN[1], ["O", "I-PER"]])
    assert tagger.predict(["odd", "Bo"])[1] != "I-PER"


def test_a_chosen_scheme_respells_the_tags():
    tagger = Tagger(scheme="IO", epochs=3).fit(*TRAIN)
    assert tagger.predict(TEST[0]) == invented_corpus(30, "IO", seed=1)[1]


def test_entities_of_raw_text(tagger):
    text = "😀 It rained.\n\nKalina  Rusoson visited Port Timoville."
    found = tagger.entities(text)
    assert [(each.text, each.label) for each in found][-2:] == [
        ("Kalina  Rusoson", "PER"),
        ("Port Timoville", "LOC"),
    ]
    assert all(
        text[each.start : each.end] == each.text and 0 < each.probability <= 1 for each in found
    )
    assert tagger.entities(["", text, " "]) == [[], found, []]
    assert tagger.entities(pd.Series([text], ["first"]))["first"] == found
    assert tagger.entities("") == tagger.entities([]) == []


def test_results_take_the_shape_of_the_input(tagger):
    sentences, tags = TEST
    words, flat = ([item for each in lists for item in each] for lists in TEST)
    lengths = list(map(len, sentences))
    assert tagger.predict([[], sentences[0], []]) == [[], tags[0], []]
    assert tagger.predict([]) == []
    assert tagger.predict([[]]) == [[]]
    assert tagger.decode([[]]) == [[([], 0.0)]]
    assert tagger.predict(iter(sentences)) == tags
    assert tagger.predict(np.array(words), lengths=lengths).tolist() == flat

    cells = pd.DataFrame({"words": sentences, "tags": tags}, range(100, 130))
    assert tagger.predict(cells["words"]).to_dict() == cells["tags"].to_dict()
    assert tagger.predict_proba(cells["words"][:1])[100].shape == (lengths[0], 5)
    assert tagger.entities(cells["words"]).tolist() == tagger.entities(sentences)
    assert tagger.score(cells["words"], cells["tags"]) == 1
    long = pd.DataFrame(
        {"id": np.repeat(range(30), lengths), "word": words}, np.arange(len(words)) * 2
    )
    table = Sequences.from_frame(long, by="id", values=["word"])
    assert tagger.predict(table).to_dict() == dict(zip(long.index, flat, strict=True))
    assert tagger.entities(table) == tagger.entities(sentences)
    assert tagger.predict_proba(table).idxmax(axis=1).tolist() == flat


def test_training_on_pairs_is_training_on_two_lists():
    pairs = [list(zip(*each, strict=True)) for each in zip(*TRAIN, strict=True)]
    first, second = Tagger(epochs=1).fit(pairs), Tagger(epochs=1).fit(*TRAIN)
    assert first.decode(TEST[0]) == second.decode(TEST[0])
    assert first.score(pairs) == first.score(*TRAIN)


def test_feature_columns_are_used_and_required():
    rng = np.random.default_rng(0)
    hints = rng.choice(["a", "b"], (60, 4)).tolist()
    sentences = [[("word", hint) for hint in row] for row in hints]
    tagger = Tagger().fit(sentences, hints)
    assert tagger.predict([("word", "b"), ("word", "a")]) == ["b", "a"]
    with pytest.raises(InputError, match="trained with 1 feature column"):
        tagger.predict(["word"])
    with pytest.raises(InputError, match="raw text does not have"):
        tagger.entities("word")


def mentions(tmp_path):
    """Corpora in which only the rest of its document tells a name's type."""

    def documents(names):
        for number, name in enumerate(names):
            cue, kind = [("mister", "PER"), ("near", "LOC")][number % 2]
            yield f"-DOCSTART- O\n\n{cue} O\n{name} B-{kind}\n\nsee O\n{name} B-{kind}\n\n"

    names = sorted({word[:4] for words in TRAIN[0] for word in words if word.endswith("son")})
    names = np.random.default_rng(0).permutation(names).tolist()
    (tmp_path / "train").write_text("".join(documents(names[:-20])))
    (tmp_path / "test").write_text("".join(documents(names[-20:])))
    return read_conll(tmp_path / "train"), read_conll(tmp_path / "test")


def test_folds_of_a_corpus_keep_its_tags_and_documents(tmp_path):
    corpus = mentions(tmp_path)[0][:160]
    halves = corpus[:80], corpus[80:]
    folds = [(Tagger().fit(train), test) for train, test in (halves[::-1], halves)]
    scores = [tagger.score(test) for tagger, test in folds]
    assert min(scores) > 0.9  # Sentences on their own give less, as the next test shows.
    search = GridSearchCV(Tagger(), {"templates": [["bias"], None]}, cv=2).fit(corpus)
    assert (search.best_params_, search.best_score_) == ({"templates": None}, np.mean(scores))
    assert cross_validate(Tagger(), corpus, corpus.tags, cv=2)["test_score"].tolist() == scores
    predicted = [tags for tagger, test in folds for tags in tagger.predict(test)]
    assert cross_val_predict(Tagger(), corpus, cv=2).tolist() == predicted


def test_other_models_take_a_corpus_as_its_sentences(tmp_path):
    corpus = mentions(tmp_path)[1]
    for model, y in [(HMM(), corpus.tags), (NaiveBayes(), [tags[1] for tags in corpus.tags])]:
        expected = list(model.fit(corpus.sentences, y).predict(corpus.sentences))
        assert list(model.fit(corpus, y).predict(corpus)) == expected


def test_other_mentions_in_the_document_are_evidence(tmp_path):
    train, test = mentions(tmp_path)
    tagger = Tagger().fit(train)
    assert tagger.score(test) == 1
    assert tagger.score(test.sentences, test.tags) < 0.9


def test_a_large_batch_is_tagged_like_its_parts_on_any_threads(tagger, tmp_path):
    (tmp_path / "large").write_text(as_conll(*invented_corpus(9000, seed=2), document_size=300))
    corpus = read_conll(tmp_path / "large")
    together = np.concatenate(tagger.predict_proba(corpus))
    with ThreadPoolExecutor(3) as pool:
        apart = [rows for each in pool.map(tagger.predict_proba, corpus.documents) for rows in each]
    np.testing.assert_allclose(together, np.concatenate(apart), atol=1e-12)
    with use_threads(1):
        alone = tagger.predict(corpus)
    assert tagger.predict(corpus) == alone


@BOTH
def test_one_very_long_sentence(model):
    words, tags = ([item for each in lists for item in each] for lists in invented_corpus(2000))
    tagger = Tagger(model, epochs=2).fit(words, tags)
    assert tagger.score(words * 3, tags * 3) > 0.99


def test_saving_and_pickling_keep_everything(tagger, tmp_path):
    tagger.save(tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(tagger))):
        assert copy.get_params() == tagger.get_params()
        assert copy.decode(TEST[0], 2) == tagger.decode(TEST[0], 2)


def test_templates_and_tokenizer_are_saved(tmp_path):
    Tagger(templates=["suffix3", "lower[-1] shape"], tokenizer=r"[^_]+").fit(*TRAIN).save(
        tmp_path / "m"
    )
    tagger = load(tmp_path / "m")
    assert tagger.templates_ == ["suffix3", "lower[-1] shape"]
    assert [each.text for each in tagger.entities("Timoville_is_far")] == ["Timoville"]


def test_damaged_parameters_are_refused(tagger, tmp_path):
    tagger.save(tmp_path / "model")
    kind, content = read_archive(tmp_path / "model")
    arrays = {
        name: array for name, array in content["parameters"].items() if hasattr(array, "shape")
    }
    assert len(arrays) >= 3
    for name, array in arrays.items():
        for wrong in (array[:-1], array * np.nan):
            changed = content | {"parameters": content["parameters"] | {name: wrong}}
            write_archive(tmp_path / "damaged", kind, changed)
            with pytest.raises(FormatError, match="damaged"):
                load(tmp_path / "damaged")


def test_scikit_learn_can_clone_and_search():
    search = GridSearchCV(clone(Tagger(epochs=2)), {"templates": [["bias"], None]}, cv=2).fit(
        *TRAIN
    )
    assert search.best_params_ == {"templates": None}


def test_scikit_learn_knows_what_is_fitted_and_routes_lengths(tagger):
    check_is_fitted(tagger)
    with pytest.raises(TheirNotFittedError):
        check_is_fitted(clone(tagger))
    with config_context(enable_metadata_routing=True):
        copy = clone(Tagger().set_fit_request(lengths=True))
        assert copy.get_metadata_routing().consumes("fit", ["lengths"]) == {"lengths"}


def test_nothing_shares_state_with_the_tagger(tmp_path):
    (tmp_path / "train").write_text(as_conll(*TRAIN))
    corpus, templates = read_conll(tmp_path / "train"), ["suffix3", "lower[-1]"]
    tagger = Tagger(templates=templates, epochs=2).fit(corpus)

    def answers():
        return deepcopy(
            [tagger.decode(TEST[0]), tagger.classes_, tagger.templates_, tagger.columns_]
        )

    before = answers()
    for shared in (tagger.classes_, tagger.templates_, templates, tagger.evaluate(*TEST).labels):
        shared.reverse()
    tagger.columns_["features"].append(1)
    corpus.file_columns["features"].append(1)
    assert answers() == before


@pytest.mark.parametrize(
    ("settings", "X", "y", "message"),
    [
        ({}, [], [], "nothing to train on"),
        ({}, [["a"]], None, "no tags"),
        ({}, [["a", "b"]], [["O"]], "sequence 0 has 2 steps in X and 1 in y"),
        ({}, [["a", None]], [["O", "O"]], "position 1 of sequence 0: the word is None"),
        ({}, [["a", "b"]], [[None, None]], "every tag is missing"),
        ({"model": "hmm"}, [["a", "b"]], [["O", None]], "cannot learn from partial annotation"),
        ({}, [[{"word": "a"}]], [["O"]], "use CRF"),
        ({}, [[("a", "N"), "b"]], [["O", "O"]], "1 of sequence 0: 'b' is not a row"),
        ({}, "Bo ran", ["B", "O"], "one string"),
        ({}, ["Bo ran", "Al sat"], ["X", "Y"], "got texts"),
        ({}, [["a", "b", "c"]], [["B-X", "I-X", "0"]], "the tag '0' is neither"),
        ({"model": "rnn"}, *TEST, "'crf' or 'hmm'"),
        ({"scheme": "XYZ"}, *TEST, "scheme must be"),
        ({"epochs": 0}, *TEST, "epochs"),
        ({"dropout": 1}, *TEST, "dropout"),
        ({"random_state": "x"}, *TEST, "random_state"),
        ({"templates": ["lemma[1]"]}, *TEST, r"cannot read 'lemma\[1\]'"),
        ({"templates": "word"}, *TEST, "a list"),
        ({"templates": ["column"]}, *TEST, "no template applies"),
    ],
)
def test_bad_input_is_named(settings, X, y, message):
    with pytest.raises(InputError, match=message):
        Tagger(**settings).fit(X, y)


def test_limits_and_misuse(tagger):
    with pytest.raises(NotFittedError):
        Tagger().predict(["a"])
    with pytest.raises(TooLargeError, match="is that the column of tags"):
        Tagger().fit([["a"] * 3000], [list(range(3000))])
    with pytest.raises(InputError, match="right column"):
        tagger.evaluate([["a"]], [["NN"]])
