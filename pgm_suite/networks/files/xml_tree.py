"""XML as a small tree that remembers its lines, with no entities and a limit on nesting.

The standard library's tree serves for writing.
"""

from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from pgm_suite.errors import FormatError
from pgm_suite.files.formats import PathLike

DEEPEST = 64


@dataclass(slots=True)
class Element:
    """Tags and the names of attributes are in lower case, without a namespace."""

    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def all(self, *tags: str) -> list["Element"]:
        return [child for child in self.children if child.tag in tags]

    def texts(self, *tags: str) -> list[str]:
        return [child.text for child in self.all(*tags)]

    def words(self, tag: str) -> list[str]:
        return " ".join(self.texts(tag)).split()


def parse_xml(text: str, path: PathLike) -> Element:
    parser = expat.ParserCreate()
    parser.buffer_text = parser.specified_attributes = True
    open_elements = [Element("", {}, 0)]
    body = text.lstrip()
    blank_lines = text.count("\n", 0, len(text) - len(body))

    def start(tag: str, attributes: dict[str, str]) -> None:
        line = parser.CurrentLineNumber + blank_lines
        if len(open_elements) > DEEPEST:
            raise FormatError(path, f"elements are nested more than {DEEPEST} deep", line)
        attributes = {name.lower(): value for name, value in attributes.items()}
        element = Element(tag.rpartition(":")[2].lower(), attributes, line)
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def refuse_entity(*_: Any) -> None:
        line = parser.CurrentLineNumber + blank_lines
        raise FormatError(path, "it defines or uses an XML entity, which is not allowed", line)

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: open_elements.pop()
    parser.CharacterDataHandler = lambda piece: open_elements[-1].pieces.append(piece)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(body, True)
    except expat.ExpatError as error:
        cause = f"the XML is damaged or cut short ({expat.ErrorString(error.code)})"
        raise FormatError(path, cause, error.lineno + blank_lines) from None
    return open_elements[0].children[0]


def add(parent: Any, tag: str, text: str | None = None, **attributes: str) -> ElementTree.Element:
    """A new child, in a tree that is to be written."""
    child = ElementTree.SubElement(parent, tag, attributes)
    child.text = text
    return child


def xml_text(root: ElementTree.Element) -> str:
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, "unicode")
