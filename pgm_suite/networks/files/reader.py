"""Reading a network file. The content tells the format, so the file's name does not matter."""

from typing import TYPE_CHECKING, NamedTuple

from pgm_suite.errors import FormatError, ModelError, TooLargeError
from pgm_suite.files.formats import PathLike
from pgm_suite.files.text import read_text
from pgm_suite.networks.files import bif, hugin, uai
from pgm_suite.networks.files.scanner import Scanner
from pgm_suite.networks.files.xdsl import parse_xdsl
from pgm_suite.networks.files.xml_tree import parse_xml
from pgm_suite.networks.files.xmlbif import parse_xmlbif
from pgm_suite.networks.structure import DirectedModel, UndirectedModel

if TYPE_CHECKING:
    from pgm_suite.networks.decision.model import DecisionNetwork
    from pgm_suite.networks.model import Network

LARGEST_FILE = 128 * 2**20


class NetworkFile(NamedTuple):
    model: DirectedModel | UndirectedModel
    recall: bool = True
    """Whether decisions remember. In Hugin's diagrams, each knows only its parents."""


def read_network(path: PathLike, encoding: str | None = None) -> NetworkFile:
    """The network or influence diagram in a BIF, XMLBIF, XDSL, Hugin NET or UAI file."""
    text = read_text(path, LARGEST_FILE, encoding=encoding)
    opening = Scanner(text, path, f"{bif.COMMENT}|{hugin.COMMENT}|{uai.COMMENT}").peek()
    if opening in bif.KEYWORDS:
        return NetworkFile(bif.parse_bif(text, path))
    if opening in hugin.KEYWORDS:
        return NetworkFile(hugin.parse_hugin(text, path), recall=False)
    if opening in uai.KEYWORDS:
        return NetworkFile(uai.parse_uai(text, path))
    if opening == "<":
        root = parse_xml(text, path)
        if root.tag == "bif":
            return NetworkFile(parse_xmlbif(root, path))
        if root.tag == "smile":
            return NetworkFile(parse_xdsl(root, path))
    cause = "it is not a saved model, or a network in BIF, XMLBIF, XDSL, Hugin NET or UAI"
    raise FormatError(path, cause if opening else "it is empty")


def load_network_file(path: PathLike, encoding: str | None) -> "Network | DecisionNetwork":
    """A DecisionNetwork if the file has decisions or utilities, and otherwise a Network."""
    model, recall = read_network(path, encoding)
    if isinstance(model, UndirectedModel) or set(model.roles) == {"chance"}:
        from pgm_suite.networks.model import Network

        return Network(model)

    from pgm_suite.networks.decision.model import DecisionNetwork

    try:
        return DecisionNetwork(
            DirectedModel(model.nodes()) if model.gates else model, recall=recall
        )
    except (ModelError, TooLargeError) as error:
        raise FormatError(path, str(error)) from None
