"""How good a tagger's answers are: against the truth or, without it, by its own probabilities."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pgm_suite.core.ragged import Floats
from pgm_suite.inputs.columns import Coded
from pgm_suite.tagger.entities import entities_of_texts
from pgm_suite.tagger.inputs import as_texts, with_tags
from pgm_suite.tagger.trained import Trained
from pgm_suite.text.annotations import as_annotated
from pgm_suite.text.evaluation import Evaluation, evaluate_columns, evaluate_texts


def evaluation(
    trained: Trained, X: Any, y: Any, lengths: Any = None, strict: bool = False
) -> Evaluation:
    X = list(X) if isinstance(X, Iterator) else X
    if (records := as_annotated(X, y)) is not None:
        found = entities_of_texts(trained, [text for text, _ in records])
        return evaluate_texts(records, found, trained.tokenizer)
    corpus, layout = trained.sentences(X, lengths)
    corpus = with_tags(corpus, y, layout, trained.columns.width)
    states = trained.scorer.states
    predicted = Coded(trained.lattice(corpus, layout).best_labels(), states.labels.names)
    true = states.in_own_words(corpus.required_tags(), layout)
    return evaluate_columns(true, predicted, layout, states.scheme, strict)


def surprises(trained: Trained, X: Any) -> Floats:
    """-log P(best tagging) of each sentence or raw text. It ranks them even if P rounds to 0."""
    X = [X] if isinstance(X, str) else list(X) if isinstance(X, Iterator) else X
    if (texts := as_texts(X)) is None:
        return -trained.lattice(*trained.sentences(X)).k_best(1, conditional=True).scores
    corpus = trained.tokens_to_tag(texts).corpus
    by_sentence = -trained.scorer.lattice(corpus).k_best(1, conditional=True).scores
    owners = np.arange(len(texts)).repeat(np.diff(corpus.document_offsets))
    return np.bincount(owners, by_sentence, len(texts)).astype(np.float64)
