"""The command `net convert`."""

from pathlib import Path
from typing import Annotated

import typer

from pgm_suite.core.terminal import EncodingOption
from pgm_suite.errors import FormatError
from pgm_suite.files.formats import NETWORK
from pgm_suite.files.outputs import check_output


def convert(
    source: Annotated[Path, typer.Argument(help="A network or an influence diagram.")],
    target: Annotated[
        Path, typer.Argument(help="Ends in .pgm, .bif, .xmlbif, .xdsl, .net or .uai.")
    ],
    recall: Annotated[
        bool, typer.Option("--recall", help="Let the decisions of a Hugin file remember.")
    ] = False,
    encoding: EncodingOption = None,
) -> None:
    """Write a network or an influence diagram in another format."""
    check_output(target, source, writes=NETWORK)

    from pgm_suite.files.stored import kind_of
    from pgm_suite.loading import load

    model = load(source, encoding=encoding, recall=recall or None)
    if (kind := kind_of(type(model))) not in ("Network", "DecisionNetwork"):
        raise FormatError(source, f"it holds a model of kind {kind}, not a network")
    model.save(target)
