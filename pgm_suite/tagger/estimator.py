"""The tagger as a scikit-learn estimator."""

from copy import copy
from typing import Self

from sklearn.base import BaseEstimator

from pgm_suite.tagger.model import PlainTagger


class Tagger(PlainTagger, BaseEstimator):  # type: ignore[misc]
    """Tags words: named entities, chunks, parts of speech. Its features are built in.

    >>> sentences = [["Bo", "left", "Oslo"], ["Ada", "Lund", "saw", "Lima"]]
    >>> tags = [["B-PER", "O", "B-LOC"], ["B-PER", "I-PER", "O", "B-LOC"]]
    >>> tagger = Tagger().fit(sentences, tags)
    >>> tagger.predict(["Ada", "left", "Lima"])
    ['B-PER', 'O', 'B-LOC']
    >>> tagger.entities("Bo saw Oslo")[1]
    Entity(text='Oslo', label='LOC', start=7, end=11, probability=0...)

    `X` is a corpus from `read_conll`, a list of sentences, one sentence, a Series of lists,
    `Sequences`, or the tokens of several sentences end to end, which `lengths=` cuts. A token is a
    word, or a row of a word and its feature columns, which hold categories or numbers. `y` has a
    tag for each token, or None where it is unknown. Without `y`, the tags are the corpus's own or
    the last item of each row. `fit` and `evaluate` also take raw texts with spans of characters, as
    `read_spans` gives them: (text, {"entities": [(start, end, label), ...]}) pairs.

    `predict`, `predict_proba` and `decode` answer in the form of `X`. Their `pinned` forces tags:
    it is shaped like `X` with None where free, or is {position: tag} for one sentence. `entities`,
    `tokenize`, `explain`, `uncertainty` and `most_uncertain` read raw text. `evaluate` gives scores
    by tag and by type of entity, and `score` just the F1. A trained tagger has `classes_`,
    `scheme_`, `templates_`, `tokenizer_`, `columns_`, `vectors_`, `dev_scores_` and
    `n_features_in_`.

    model: "crf", or "hmm" for a second-order HMM, which is faster and less accurate. The HMM reads
        only words. It takes no templates, lexicons, vectors, init, unknown tags or development set,
        and cannot explain.
    scheme: how tags mark spans: "auto", "plain" (they do not), "IO", "IOB1", "BIO", "BIOES",
        "BIOE", "BILOU", "BMES" or "IOE".
    templates: the CRF's features, such as "lower[-1] shape". None takes DEFAULT_TEMPLATES, from
        pgm_suite.text.templates.
    lexicons: known names, as {"drug": ["aspirin", "folic acid"]}, or {"drug": a file of them}.
    vectors: a mapping from word to vector, a word2vec or GloVe text file, or a function from a list
        of sentences to a list of (tokens, width) arrays. After `load`, set a function again.
    tokenizer: a regular expression that matches one token of raw text. None builds one that cuts
        text as the training tokens were cut. Annotated spans that end within tokens refine either.
    split_lines: whether a line's end also ends a sentence of raw text. With None it does if the
        training texts have several lines, and their spans seldom run over a line's end.
    init: a trained tagger, or its file, to go on from. It is not changed, and its templates,
        lexicons, vectors and tokenizer are kept unless others are given.
    epochs, dropout: the CRF's passes over the data, and the share of features hidden in each.
    patience: given a development set, stop after this many epochs without gain on it.
    random_state: a seed or a NumPy generator, for the order of the sentences and the dropout.
    progress: whether to show a progress bar on standard error.
    """

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_clone__(self) -> Self:
        """scikit-learn would forget what `init` has learned, and copy a table or an encoder."""
        bare = copy(self)
        bare.init = bare.vectors = None
        fresh: Self = BaseEstimator.__sklearn_clone__(bare)
        fresh.init, fresh.vectors = self.init, self.vectors
        return fresh
