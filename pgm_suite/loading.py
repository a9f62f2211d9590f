"""Opening model files and network files."""

from typing import Any

import pgm_suite
from pgm_suite.errors import FormatError
from pgm_suite.files.archive import is_archive
from pgm_suite.files.formats import PathLike
from pgm_suite.files.stored import load_stored


def load(path: PathLike, *, encoding: str | None = None, recall: bool | None = None) -> Any:
    """Open a saved model, a model file of CRFsuite's, or a network or influence diagram.

    Networks and diagrams may be in BIF, XMLBIF, XDSL or Hugin NET, and networks in UAI too.
    `encoding` is that of another program's file which is not UTF-8, and does not name its own.
    `recall` says whether a diagram's decisions remember all that earlier ones saw and chose. By
    default they do, unless the diagram came from a Hugin file.
    """
    if recall is not None:
        model = load(path, encoding=encoding)
        if not isinstance(model, pgm_suite.DecisionNetwork):
            raise FormatError(path, "it holds no decisions, so leave out recall")
        return model.with_recall(recall)
    if is_archive(path):
        return load_stored(path)
    with open(path, "rb") as file:
        if file.read(4) == b"lCRF":
            return pgm_suite.CRF.from_crfsuite(path, encoding=encoding)

    from pgm_suite.networks.files.reader import load_network_file

    return load_network_file(path, encoding)
