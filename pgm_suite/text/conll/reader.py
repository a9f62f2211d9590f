"""CoNLL column files and CoNLL-U: a token a line, and a blank line after each sentence.

Lines repeat as words do, so each distinct line is parsed once and the rest is array work.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core.ragged import Offsets
from pgm_suite.errors import FormatError
from pgm_suite.files.formats import PathLike, refuse_json
from pgm_suite.files.text import stream_text
from pgm_suite.inputs.columns import Coded
from pgm_suite.inputs.vocabulary import composed
from pgm_suite.text.conll.dialect import (
    BLANK,
    COMMENT,
    DOCUMENT,
    MALFORMED,
    SKIPPED,
    TOKEN,
    ColumnName,
    Dialect,
)
from pgm_suite.text.corpus import Corpus, run_offsets

_LONGEST_STREAMED_CONTEXT = 2_000_000
_JSON_LINES = 10
"""Enough to reach the first key or value of an indented JSON file."""


def read_conll(
    path: PathLike,
    *,
    word: ColumnName | None = None,
    tag: ColumnName | None = None,
    features: ColumnName | Sequence[ColumnName] = (),
    unknown: str | None = None,
    encoding: str | None = None,
) -> Corpus:
    """Read a CoNLL or CoNLL-U file. Columns count from 0, or go by the names that it gives them.

    By default the first column holds the words and the last the tags (in CoNLL-U, "form" and
    "upos"; of nested entities, the outer ones). `features` are further columns for a tagger to
    use, such as parts of speech. `encoding` is for a file that is not UTF-8 and has no byte-order
    mark. In a file with no `-DOCSTART-` or `# newdoc` line, each sentence is a document of its own.
    `unknown` is the tag, such as "?", of tokens that are not annotated. It is read as None.
    """
    features = [features] if isinstance(features, int | np.integer | str) else features
    parser = _Parser(path, word, features, encoding)
    file_columns = parser.choose_tags(tag)
    blocks = [parser.parse(lines) for lines in parser.blocks()]
    kinds = np.concatenate([kinds for kinds, _ in blocks])
    columns = [_joined(parts) for parts in zip(*(columns for _, columns in blocks), strict=True)]
    corpus = parser.corpus(kinds, columns, marked=bool((kinds == DOCUMENT).any()), first_line=1)
    if not any(map(str.strip, columns[0].names)):
        raise FormatError(path, "its column of words is blank; choose another with word=", 1)
    if parser.tag is None or (tags := columns[-1]).names == ["_"]:
        return replace(corpus, file_columns=file_columns)
    for code, name in enumerate(tags.names):
        if not name.strip(" "):
            raise corpus.layout.error(int(np.argmax(tags.codes == code)), "the tag is blank")
    tags = tags.renamed([None if name == unknown else composed(name) for name in tags.names])
    return replace(corpus, tag_column=tags, file_columns=file_columns)


@dataclass(frozen=True)
class Passage:
    """Consecutive lines of a file, and the sentences in them."""

    corpus: Corpus
    lines: list[str]
    token_lines: Offsets
    dialect: Dialect

    def with_column(self, added: Coded, name: ColumnName | None = None) -> str:
        """The same lines, with one more column or, in CoNLL-U, with the named one filled in."""
        separator = "\t" if self.dialect.tabbed or self.dialect.width == 1 else " "
        lines, names, header = list(self.lines), self.dialect.names, self.dialect.header
        if self.dialect.conllu and name in names:
            replaced = names.index(name)
            for number, value in zip(self.token_lines.tolist(), added.tolist(), strict=True):
                fields = self.dialect.fields(lines[number])
                fields[replaced] = str(value)
                lines[number] = separator.join(fields)
            return "\n".join([*lines, ""])
        if header and header in lines and (at := lines.index(header)) not in self.token_lines:
            lines[at] += " PREDICTED" if self.dialect.conllu else f"{separator}predicted"
        endings = np.full(len(self.lines), len(added.names), np.int32)
        endings[self.token_lines] = added.codes
        pieces = [""] * (2 * len(self.lines))
        pieces[::2] = lines
        suffixes = [*(f"{separator}{name}\n" for name in added.names), "\n"]
        pieces[1::2] = Coded(endings, suffixes).tolist()
        return "".join(pieces)


def stream_conll(
    path: PathLike,
    word: ColumnName | None = None,
    features: Sequence[ColumnName] = (),
    *,
    encoding: str | None = None,
    advice: str = "",
) -> Iterator[Passage]:
    """A file of any size, in passages that are tagged just as the whole file would be.

    `advice` ends the error for a line with the wrong number of columns.
    """
    parser = _Parser(path, word, features, encoding, advice)
    waiting: list[str] = []
    marked = False
    blocks = parser.blocks()
    block: list[str] | None = next(blocks)
    while block is not None:
        lines, block = waiting + block, next(blocks, None)
        first_line = parser.lines_before + 1
        kinds, columns = parser.parse(lines)
        marked = marked or bool((kinds == DOCUMENT).any())
        corpus = parser.corpus(kinds, columns, marked, first_line)
        token_lines = np.flatnonzero(kinds == TOKEN)
        if block is not None and len(corpus):  # The last document may go on in the next block.
            corpus = corpus[: corpus.context_offsets()[-2]]
            cut = token_lines[corpus.offsets[-1]]
            lines, waiting, token_lines = lines[:cut], lines[cut:], token_lines[token_lines < cut]
            parser.lines_before -= len(waiting)
        if len(waiting) > _LONGEST_STREAMED_CONTEXT:
            cause = f"over {_LONGEST_STREAMED_CONTEXT:,} lines follow with too few blank lines"
            raise FormatError(path, f"{cause} to cut them into sentences", parser.lines_before + 1)
        yield Passage(corpus, lines, token_lines, parser.dialect)


class _Parser:
    def __init__(
        self,
        path: PathLike,
        word: ColumnName | None,
        features: Sequence[ColumnName],
        encoding: str | None,
        advice: str = "",
    ) -> None:
        self.path, self._word, self._advice = path, word, advice
        texts = stream_text(path, encoding=encoding)
        self._blocks = (text.removesuffix("\n").split("\n") for text in texts)
        self._opening: list[str] = next(self._blocks, [])
        if not any(map(str.strip, self._opening)):
            raise FormatError(path, "it is empty", 1)
        refuse_json(
            path,
            "\n".join(self._opening[:_JSON_LINES]),
            "a file with a token on each line (for spans, use read_spans or the ending .jsonl)",
        )
        self.dialect = Dialect.detect(path, self._opening)
        self.inputs = self.dialect.inputs(path, word, features)
        self.tag: int | None = None
        self.lines_before = 0

    def choose_tags(self, tag: ColumnName | None) -> dict[str, Any]:
        """Read a column of tags too. Gives the arguments that choose the same in a like file."""
        dialect, features = self.dialect, self.inputs[1:]
        self.tag = last = dialect.tags(self.path, tag, self.inputs)
        if tag is None and last == dialect.width - 1 and not dialect.names:
            self.tag = dialect.entities(self.path, self._opening, self.inputs)
            tag = None if self.tag == last else self.tag
        if not dialect.conllu:
            return {"word": self._word, "tag": tag, "features": features}
        tag = tag if self.tag is None else dialect.names[self.tag]
        return {"word": self._word, "tag": tag, "features": [dialect.names[n] for n in features]}

    def blocks(self) -> Iterator[list[str]]:
        opening, self._opening = self._opening, []
        return chain([opening], self._blocks)

    def parse(self, lines: list[str]) -> tuple[NDArray[np.int8], list[Coded]]:
        """The kind of each line, and the chosen columns of the tokens among them."""
        distinct = Coded.of(lines, len(lines))
        fields_of, kind_of = self.dialect.fields, self.dialect.kind
        no_token = [""] * self.dialect.width
        cells: list[str] = []
        distinct_kinds = []
        for line in distinct.names:
            fields = fields_of(line)
            distinct_kinds.append(kind := kind_of(line, fields))
            cells += fields if kind == TOKEN else no_token
        kinds = np.array(distinct_kinds, np.int8)[distinct.codes]
        self._check(lines, kinds)
        self.lines_before += len(lines)
        tokens = distinct.codes[kinds == TOKEN]
        chosen = self.inputs if self.tag is None else [*self.inputs, self.tag]
        return kinds, [
            Coded.of(cells[at :: self.dialect.width]).take(tokens).without_unused_names()
            for at in chosen
        ]

    def corpus(
        self, kinds: NDArray[np.int8], columns: list[Coded], marked: bool, first_line: int
    ) -> Corpus:
        is_token = kinds == TOKEN
        starts = run_offsets(np.cumsum((kinds == BLANK) | (kinds == DOCUMENT))[is_token])
        document = np.cumsum(kinds == DOCUMENT)[is_token][starts[:-1]]
        documents = run_offsets(document) if marked else np.arange(len(starts))
        inputs, lines = columns[: len(self.inputs)], np.flatnonzero(is_token) + first_line
        return Corpus(inputs, None, starts, documents, path=self.path, lines=lines)

    def _check(self, lines: list[str], kinds: NDArray[np.int8]) -> None:
        if self.dialect.header is not None and not self.lines_before:
            kinds[lines.index(self.dialect.header)] = SKIPPED
        wrong = kinds == MALFORMED
        if not self.dialect.numbered:  # Inside a sentence, "#" is a word that has lost a column.
            wrong[1:-1] |= (kinds[1:-1] == COMMENT) & (kinds[:-2] == TOKEN) & (kinds[2:] == TOKEN)
        if wrong.any():
            at = int(np.argmax(wrong))
            advice = "" if self.dialect.names else self._advice
            cause = self.dialect.complaint(lines[at]) + advice
            raise FormatError(self.path, cause, self.lines_before + at + 1)
        if not (self.lines_before or (kinds == TOKEN).any()):
            raise FormatError(self.path, "it holds no tokens", 1)


def _joined(parts: Sequence[Coded]) -> Coded:
    merged = Coded.of(chain.from_iterable(part.names for part in parts))
    firsts = np.cumsum([0, *(len(part.names) for part in parts[:-1])])
    codes = [merged.codes[first:][part.codes] for first, part in zip(firsts, parts, strict=True)]
    return Coded(np.concatenate(codes), merged.names)
