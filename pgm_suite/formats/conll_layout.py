"""What the lines of a CoNLL file mean: separators, columns, comments and document marks."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Self, TypeAlias

from pgm_suite.errors import FormatError
from pgm_suite.formats.files import PathLike, format_suffix

ColumnName: TypeAlias = int | str

TOKEN, BLANK, DOCUMENT, COMMENT, SKIPPED, MALFORMED = range(6)
CONLLU_COLUMNS = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]

_SAMPLE_LINES = 200
# Only spaces and tabs separate: a no-break space is part of a word.
_FIELD = re.compile(r"[^ \t]+")
_DOCUMENT_MARK = re.compile(r"[ \t]*-DOCSTART-|# ?newdoc\b|#begin document", re.IGNORECASE)
_METADATA = re.compile(r"# ?[\w.]+ = |# ?newpar\b|#end document")
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_SPREADSHEET_QUOTED = re.compile(r'"([^",]*(?:,|"")(?:[^"]|"")*)"')
_HEADER = re.compile(
    r"(.*\s)?(word|token|form)s?\s(.*\s)?(tag|label|ner|ner_tag|u?pos|chunk)s?(\s.*)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    width: int
    tabbed: bool
    conllu: bool
    numbered: bool
    """Whether the first column counts the tokens of each sentence."""

    @classmethod
    def detect(cls, path: PathLike, lines: Iterable[str]) -> Self:
        """The layout that most of the first lines have, so that errors blame the odd line."""
        candidates = (line for line in lines if line.strip() and not _DOCUMENT_MARK.match(line))
        sample = list(islice(candidates, _SAMPLE_LINES))
        sample = [line for line in sample if line[0] != "#"] or sample or [""]
        rows = [_FIELD.findall(line) or [""] for line in sample]
        width = _commonest(map(len, rows))
        tabbed = _commonest(len(_tab_fields(line)) for line in sample) == width > 1
        firsts = [row[0] for row in rows if not _RANGE_OR_EMPTY_NODE.fullmatch(row[0])]
        numbers = [int(first) for first in firsts if first.isdecimal() and len(first) < 9]
        counting = sum(now in (0, 1, before + 1) for before, now in pairwise([0, *numbers]))
        numbered = counting > 0.9 * len(firsts)
        if format_suffix(path) == ".conllu" or (numbered and width == len(CONLLU_COLUMNS)):
            return cls(len(CONLLU_COLUMNS), tabbed or "\t" in sample[0], True, True)
        return cls(width, tabbed, False, numbered and width > 2)

    def fields(self, line: str) -> list[str]:
        if self.tabbed and "\t" in line:
            fields = line.split("\t")
            return _tab_fields(line) if " " in line or '"' in line or "" in fields else fields
        return line.split() if line.isascii() else _FIELD.findall(line)

    def kind(self, line: str, fields: list[str]) -> int:
        if not fields or line.isspace():
            return BLANK
        first = fields[0]
        if first[0] in "#-":
            if _DOCUMENT_MARK.match(line):
                return DOCUMENT
            misfit = len(fields) != self.width and line[:2].strip() == "#"
            if first[0] == "#" and (self.numbered or misfit or _METADATA.match(line)):
                return COMMENT
        if len(fields) != self.width:
            return MALFORMED
        if self.conllu and not first.isdecimal():
            return SKIPPED if _RANGE_OR_EMPTY_NODE.fullmatch(first) else MALFORMED
        return TOKEN

    def complaint(self, line: str) -> str:
        """Why a line is not a token."""
        found = len(self.fields(line))
        if found == self.width:
            return f"a CoNLL-U token starts with its number, and this line is {line[:60]!r}"
        others = "CoNLL-U has" if self.conllu else "the other lines have"
        return f"{line[:60]!r} has {found} column{'s' * (found != 1)}, and {others} {self.width}"

    def choose(
        self,
        path: PathLike,
        word: ColumnName | None,
        tag: ColumnName | None,
        features: Sequence[ColumnName],
    ) -> tuple[list[int], int | None]:
        """The positions of the word and feature columns, and of the tags if there are any."""
        names = [int(self.numbered) if word is None else word, *features]
        inputs = [self._position(path, name) for name in names]
        if tag is None:
            usual = CONLLU_COLUMNS.index("upos") if self.conllu else self.width - 1
            return inputs, None if usual in inputs else usual
        if (position := self._position(path, tag)) in inputs:
            raise FormatError(path, f"column {tag!r} cannot be both the tags and an input")
        return inputs, position

    def _position(self, path: PathLike, name: ColumnName) -> int:
        spelled = str(name).lower()
        if self.conllu and spelled in CONLLU_COLUMNS:
            return CONLLU_COLUMNS.index(spelled)
        if re.fullmatch(r"-?\d{1,9}", spelled) and -self.width <= int(spelled) < self.width:
            return int(spelled) % self.width
        known = ", ".join(CONLLU_COLUMNS) if self.conllu else f"numbered 0 to {self.width - 1}"
        raise FormatError(path, f"it has no column {name!r}; its columns are {known}")


def is_header(line: str) -> bool:
    """Whether a file's first line names its columns, as in "word tag"."""
    return len(line) < 200 and bool(_HEADER.fullmatch(line.strip()))


def _tab_fields(line: str) -> list[str]:
    fields = [stripped for field in line.split("\t") if (stripped := field.strip(" "))]
    if '"' not in line:
        return fields
    return [
        quoted[1].replace('""', '"') if (quoted := _SPREADSHEET_QUOTED.fullmatch(field)) else field
        for field in fields
    ]


def _commonest(widths: Iterable[int]) -> int:
    return Counter(widths).most_common(1)[0][0]
