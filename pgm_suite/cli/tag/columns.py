"""Column files in, and their tags out, a piece at a time, in memory that does not grow."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgm_suite.cli.tag.texts import Text
from pgm_suite.core.ragged import split
from pgm_suite.core.terminal import to_json
from pgm_suite.errors import FormatError
from pgm_suite.inputs.batches import Flat
from pgm_suite.inputs.columns import Coded
from pgm_suite.tagger.entities import entities_of_sentences
from pgm_suite.tagger.model import PlainTagger
from pgm_suite.text.conll.reader import Passage, stream_conll
from pgm_suite.text.corpus import Corpus

_IF_RAW = "if it is raw text, add --text"


def stream_columns(
    tagger: PlainTagger, path: Path, columns: dict[str, Any], encoding: str | None, *extra: str
) -> Iterator[Passage]:
    word, features = columns.get("word"), [*columns.get("features", ()), *extra]
    passages = stream_conll(path, word, features, encoding=encoding, advice=f"; {_IF_RAW}")
    for number, passage in enumerate(passages):
        if number == 0 and word is None:
            _refuse_prose(passage, path, tagger)
        yield passage


def tag_passage(
    tagger: PlainTagger, passage: Passage, tag: Any, free: list[str] | None, as_json: bool
) -> Iterator[str]:
    """The file's own lines with the tags added or, in JSON, a line for each sentence.

    With `free`, the corpus's last column holds pins, or one of those marks.
    """
    corpus, pins = passage.corpus, None
    if free is not None:
        *columns, marks = corpus.columns
        names = [None if name in free else name for name in marks.names]
        corpus = replace(corpus, columns=columns)
        pins = Flat(marks.renamed(names), corpus.layout)
    lattice, _ = tagger.lattice(corpus, pinned=pins)
    tags = Coded(lattice.best_labels(), tagger.classes_)
    if not as_json:
        yield passage.with_column(tags, tag)
        return
    lists = (split(each.tolist(), corpus.offsets) for each in (corpus.columns[0], tags))
    for words, own, entities in zip(*lists, entities_of_sentences(lattice), strict=True):
        listed = [entity._asdict() for entity in entities]
        yield to_json({"words": words, "tags": own, "entities": listed}) + "\n"


def sentences_as_texts(corpus: Corpus) -> list[Text]:
    assert corpus.lines is not None
    lines = corpus.lines[corpus.offsets[:-1]].tolist()
    return list(map(Text, lines, map(" ".join, split(corpus.columns[0].tolist(), corpus.offsets))))


def _refuse_prose(passage: Passage, path: Path, tagger: PlainTagger) -> None:
    """Lines of prose that happen to be equally long would pass for a sentence in columns."""
    dialect, corpus = passage.dialect, passage.corpus
    if dialect.tabbed or dialect.width <= len(corpus.columns) or not len(corpus):
        return
    is_short = 1 in (len(corpus), corpus.offsets[-1] / len(corpus))
    last = dialect.fields(passage.lines[passage.token_lines[0]])[-1]
    if is_short and last not in tagger.classes_:
        raise FormatError(path, f"{_IF_RAW}; if it is in columns, choose the words with --word", 1)
