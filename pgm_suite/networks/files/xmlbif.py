"""XMLBIF, with the decision and utility variables of version 0.3."""

from collections.abc import Sequence
from xml.etree import ElementTree

from pgm_suite.files.formats import PathLike
from pgm_suite.networks.files.draft import Draft, shortened
from pgm_suite.networks.files.writing import PRINTABLE, Spelling, digits, spelled
from pgm_suite.networks.files.xml_tree import Element, add, xml_text
from pgm_suite.networks.structure import DirectedModel, Node, Role

_ROLES: dict[str, Role] = {
    "nature": "chance",
    "chance": "chance",
    "decision": "decision",
    "utility": "utility",
}
_NAMES = Spelling("XMLBIF", rf"(?!\s){PRINTABLE}+(?<!\s)", "are printable, with no space at an end")


def parse_xmlbif(root: Element, path: PathLike) -> DirectedModel:
    draft = Draft(path)
    network = _only(draft, root, "network")
    for variable in network.all("variable"):
        name = _only(draft, variable, "name").text
        kind = variable.attributes.get("type", "nature").lower()
        if kind not in _ROLES:
            raise draft.error(f"{name!r} has the unknown type {shortened(kind)}", variable.line)
        draft.declare(name, variable.texts("outcome"), variable.line, _ROLES[kind])

    for definition in network.all("definition"):
        name, line, table = _only(draft, definition, "for").text, definition.line, None
        if draft.node(name, line).role != "decision":
            numbers = _only(draft, definition, "table")
            table = draft.numbers(numbers.text.replace(", ", " ").split(), name, numbers.line)
        draft.define(name, definition.texts("given"), table, line)
    return draft.finish()


def _only(draft: Draft, element: Element, tag: str) -> Element:
    found = element.all(tag)
    if len(found) != 1:
        raise draft.error(
            f"<{element.tag.upper()}> needs one <{tag.upper()}>, and has {len(found)}", element.line
        )
    return found[0]


def xmlbif_text(nodes: Sequence[Node]) -> str:
    nodes = spelled(nodes, _NAMES, _NAMES)
    root = ElementTree.Element("BIF", VERSION="0.3")
    network = add(root, "NETWORK")
    add(network, "NAME", "unknown")
    for node in nodes:
        variable = add(network, "VARIABLE", TYPE=node.role.replace("chance", "nature"))
        add(variable, "NAME", node.name)
        for state in node.states or ["0"]:  # aGrUM wants an outcome even for a utility.
            add(variable, "OUTCOME", state)
    for node in nodes:
        definition = add(network, "DEFINITION")
        add(definition, "FOR", node.name)
        for parent in node.parents:
            add(definition, "GIVEN", parent)
        if node.table is not None:
            add(definition, "TABLE", digits(node.table))
    return xml_text(root)
