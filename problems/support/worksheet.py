"""A worked answer, written once and shown as text, as JSON or in the report."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from pgm_suite.core.terminal import format_table
from pgm_suite.problems.support.wording import number

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

_WIDTH = 100


class Block(NamedTuple):
    """One part of a worksheet: its words, and what else its kind needs, such as a table's cells."""

    kind: str
    plain: str
    detail: Any = None


@dataclass
class Worksheet:
    """A question and its working. Line breaks and indentation in paragraphs do not matter."""

    title: str
    question: str = ""
    blocks: list[Block] = field(default_factory=list)
    answers: dict[str, Any] = field(default_factory=dict)
    agreements: list[dict[str, Any]] = field(default_factory=list)
    conclusion: str = ""

    def heading(self, words: str) -> None:
        self._add("heading", words)

    def text(self, paragraph: str) -> None:
        self._add("text", paragraph)

    def answer(self, paragraph: str) -> None:
        """A result, which stands out from the working."""
        self._add("answer", paragraph)

    def formula(self, plain: str, latex: str) -> None:
        """One line of mathematics. `latex` keeps to what Matplotlib's mathtext reads."""
        self._add("formula", plain, latex)

    def table(
        self, caption: str, columns: Sequence[object], rows: Iterable[Iterable[object]]
    ) -> None:
        self._add("table", caption, (list(columns), [list(row) for row in rows]))

    def figure(self, caption: str, draw: "Callable[[], Figure]") -> None:
        """A picture, drawn only if a report is asked for."""
        self._add("figure", caption, draw)

    def terminal(self, lines: str) -> None:
        """Lines for the terminal alone, as they are: a hint at an option, or a picture in text."""
        self.blocks.append(Block("terminal", lines))

    def include(self, background: "Worksheet") -> None:
        """Working that several problems share. Of those shown together, only the first has it."""
        self._add("background", background.title, background)

    def record(self, **answers: object) -> None:
        """Keep figures for --json."""
        self.answers.update(answers)

    def conclude(self, line: str) -> None:
        """The answer in one line, for --report to print. By default it is the last answer."""
        self.conclusion = " ".join(line.split())

    def agree(
        self, what: str, ours: "ArrayLike", pgmpy: "ArrayLike", tolerance: float = 1e-9
    ) -> None:
        """Show that our numbers are pgmpy's. A difference is a fault, and stops the run.

        For numbers above 1, the tolerance is a fraction of the largest.
        """
        import numpy as np

        ours, pgmpy = np.asarray(ours, float), np.asarray(pgmpy, float)
        tolerance *= float(np.abs(pgmpy[np.isfinite(pgmpy)]).max(initial=1))
        np.testing.assert_allclose(ours, pgmpy, 0, tolerance, False, what, strict=True)
        differ = ours != pgmpy
        difference = float(np.abs(ours[differ] - pgmpy[differ]).max(initial=0))
        self.agreements.append({"what": what, "difference": difference, "tolerance": tolerance})
        closeness = f"to within {number(difference, 2)}" if difference else "exactly"
        self._add("agreement", f"Agrees with pgmpy on {what}, {closeness}.")

    def parts(self, shown: dict[str, str]) -> Iterator[Block]:
        """The blocks to show. `shown` gathers which problem first had each background."""
        for block in self.blocks:
            if block.kind != "background":
                yield block
            elif block.plain in shown:
                yield Block("text", f"{block.plain} are set out under “{shown[block.plain]}”.")
            else:
                shown[block.plain] = self.title
                yield from block.detail.parts(shown)

    def redrawn(self, picture: Callable[[Block], Any]) -> "Worksheet":
        """A copy in which each figure and formula has `picture(block)` as its detail."""
        blocks = []
        for block in self.blocks:
            if block.kind == "background":
                block = block._replace(detail=block.detail.redrawn(picture))
            elif block.kind in ("figure", "formula"):
                block = block._replace(detail=picture(block))
            blocks.append(block)
        return replace(self, blocks=blocks)

    def as_dict(self) -> dict[str, Any]:
        return {"title": self.title, **self.answers, "agreement_with_pgmpy": self.agreements}

    def as_line(self) -> str:
        answers = [block.plain for block in self.blocks if block.kind == "answer"]
        count = len(self.agreements)
        checked = f"Agrees with pgmpy ({count} check{'s' * (count > 1)})."
        answer = self.conclusion or "".join(answers[-1:])
        return f"{answer} {checked if count else 'Not checked against pgmpy.'}".strip()

    def as_text(self, shown: dict[str, str] | None = None) -> str:
        parts = [f"{self.title}\n{'=' * len(self.title)}", _wrapped(self.question)]
        for kind, plain, detail in self.parts({} if shown is None else shown):
            match kind:
                case "heading":
                    parts.append(f"{plain}\n{'-' * len(plain)}")
                case "text" | "agreement":
                    parts.append(_wrapped(plain))
                case "answer":
                    parts.append(_wrapped(f"Answer: {plain}"))
                case "table":
                    parts += [_wrapped(plain), textwrap.indent(format_table(*detail), "    ")]
                case "formula" | "terminal":
                    parts.append(textwrap.indent(plain, "    "))
        return "\n\n".join(parts)

    def _add(self, kind: str, words: str, detail: object = None) -> None:
        self.blocks.append(Block(kind, " ".join(words.split()), detail))


def _wrapped(paragraph: str) -> str:
    return textwrap.fill(" ".join(paragraph.split()), _WIDTH)
