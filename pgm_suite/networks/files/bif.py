"""BIF, the Bayesian Interchange Format, as bnlearn, pgmpy, aGrUM and JavaBayes write it."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from pgm_suite.core.ragged import Floats
from pgm_suite.files.formats import PathLike
from pgm_suite.networks.files.draft import Draft, shortened
from pgm_suite.networks.files.scanner import Scanner, split_names
from pgm_suite.networks.files.writing import PRINTABLE, Spelling, digits, quoted, spelled
from pgm_suite.networks.structure import DirectedModel, Node

COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
KEYWORDS = ("network", "variable", "probability")
_PROPERTY = re.compile(r'(?:[^;"]++|"[^"\n]*+"|")*+')  # Free text, in which // is no comment.
_BARE = re.compile(r'(?!.*/[/*])[^\s,;|"(){}\[\]]+')
_STATES = Spelling("BIF", f"{PRINTABLE}+", "are printable text")
_VARIABLES = Spelling("BIF", rf"(?!.*\|){PRINTABLE}+", "are printable text with no |")


class _Entry(NamedTuple):
    """A row for the parents' states in `given`, or the whole "table", or the "default" row."""

    kind: str
    given: str
    numbers: list[str]
    line: int


def parse_bif(text: str, path: PathLike) -> DirectedModel:
    scanner, draft = Scanner(text, path, COMMENT), Draft(path)
    tables = []
    while scanner.peek():
        keyword, line = scanner.expect(*KEYWORDS), scanner.line
        heading = scanner.until("{", ";}").strip()
        if keyword == "variable":
            name = " ".join(split_names(heading))
            draft.declare(name, _read_states(scanner, draft, name), line)
        elif keyword == "probability":
            tables.append((heading, _read_entries(scanner), line))
        else:
            _next_statement(scanner)

    for heading, entries, line in tables:
        name, *parents = _family(draft, heading, line)
        draft.define(name, parents, _assemble(draft, name, parents, entries, line), line)
    return draft.finish()


def _next_statement(scanner: Scanner, *openings: str) -> str | None:
    """Skip properties and pass the next statement's opening, or else the end of the block."""
    while (found := scanner.expect(*openings, "property", "}")) == "property":
        scanner.match(_PROPERTY)
        scanner.expect(";")
    return None if found == "}" else found


def _read_states(scanner: Scanner, draft: Draft, name: str) -> list[str]:
    states: list[str] = []
    while _next_statement(scanner, "type"):
        scanner.expect("discrete")
        scanner.expect("[")
        count = scanner.until("]").strip()
        scanner.expect("{")
        listed = scanner.until("}")
        scanner.accept(";")
        states = split_names(listed, commas="," in listed or count == "1")
        if str(len(states)) != count:
            raise draft.error(
                f"{name!r} lists {len(states)} states, but its count is {shortened(count)}",
                scanner.line,
            )
    return states


def _read_entries(scanner: Scanner) -> list[_Entry]:
    entries = []
    while kind := _next_statement(scanner, "(", "table", "default"):
        line, given, numbers = scanner.line, "", scanner.until(";")
        if kind == "(":  # The last bracket closes it: a state may be an interval, like (0-5).
            given, _, numbers = numbers.rpartition(")")
        entries.append(_Entry(kind, given, numbers.replace(",", " ").split(), line))
    return entries


def _family(draft: Draft, heading: str, line: int) -> list[str]:
    """The variable and its parents, from "(a | b, c)" or the older "(a b c)"."""
    child, bar, parents = heading[1:-1].partition("|")
    names = _declared_names(draft, child) + _declared_names(draft, parents)
    if heading[:1] + heading[-1:] != "()" or not child.strip() or not names:
        raise draft.error(f"expected (variable | parents), but found {shortened(heading)}", line)
    if bar and len(_declared_names(draft, child)) > 1:
        raise draft.error(f"{shortened(child.strip())} is not one declared variable", line)
    return names


def _declared_names(draft: Draft, text: str) -> list[str]:
    return split_names(text, commas="," in text or text.strip() in draft.nodes)


def _assemble(
    draft: Draft, name: str, parents: list[str], entries: list[_Entry], line: int
) -> Floats:
    shape = draft.reserve([*parents, name], line)
    table = np.empty(shape)
    rows = table.reshape(-1, shape[-1])
    filled = np.zeros(len(rows), bool)
    states = [draft.node(parent, line).states for parent in parents]
    codes = [{state: code for code, state in enumerate(names)} for names in states]

    for entry in sorted(entries, key=lambda entry: entry.kind == "default"):
        numbers = draft.numbers(entry.numbers, name, entry.line)
        needed = rows.size if entry.kind == "table" else shape[-1]
        if len(numbers) != needed:
            raise draft.error(
                f"{name!r} needs {needed:,} numbers here, not {len(numbers):,}", entry.line
            )
        if entry.kind == "(":
            row = _row_number(draft, entry, parents, codes)
            repeated = filled[row]
            rows[row], filled[row] = numbers, True
        elif entry.kind == "table":  # Here the variable's own state changes slowest.
            repeated = filled.any()
            rows[:], filled[:] = numbers.reshape(shape[-1], -1).T, True
        else:
            repeated = sum(other.kind == "default" for other in entries) > 1
            rows[~filled], filled[:] = numbers, True
        if repeated:
            raise draft.error(f"the table of {name!r} gives a row twice", entry.line)

    if not filled.all():
        missing = np.unravel_index(np.argmin(filled), shape[:-1])
        given = ", ".join(names[int(code)] for names, code in zip(states, missing, strict=True))
        raise draft.error(f"the table of {name!r} has no row for ({given})", line)
    return table


def _row_number(
    draft: Draft, entry: _Entry, parents: list[str], codes: list[dict[str, int]]
) -> int:
    given = split_names(entry.given, commas="," in entry.given or len(parents) == 1)
    if len(given) != len(parents):
        raise draft.error(
            f"a row names {len(given)} states, for {len(parents)} parents", entry.line
        )
    row = 0
    for parent, known, state in zip(parents, codes, given, strict=True):
        if state not in known:
            raise draft.error(f"{parent!r} has no state {shortened(state)}", entry.line)
        row = row * len(known) + known[state]
    return row


def bif_text(nodes: Sequence[Node]) -> str:
    nodes = spelled(nodes, _VARIABLES, _STATES)
    states = {node.name: list(map(_word, node.states)) for node in nodes}
    lines = ["network unknown {", "}"]
    for name, own in states.items():
        kind = f"  type discrete [ {len(own)} ] {{ {', '.join(own)} }};"
        lines += [f"variable {_word(name)} {{", kind, "}"]
    for node in nodes:
        given = f" | {', '.join(map(_word, node.parents))}" if node.parents else ""
        lines.append(f"probability ( {_word(node.name)}{given} ) {{")
        cases = product(*(states[parent] for parent in node.parents))
        for case, row in zip(cases, node.table.reshape(-1, len(node.states)), strict=True):
            heading = f"({', '.join(case)})" if case else "table"
            lines.append(f"  {heading} {digits(row, ', ')};")
        lines.append("}")
    return "\n".join(lines)


def _word(name: str) -> str:
    """Quoted only where it must be, since few other programs read quotes."""
    return name if _BARE.fullmatch(name) else quoted(name)
