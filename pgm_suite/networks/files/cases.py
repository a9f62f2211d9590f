"""A file of cases: a table with a column for each variable that was observed."""

import warnings
from difflib import get_close_matches

import numpy as np

from pgm_suite.errors import FormatError
from pgm_suite.files.formats import PathLike
from pgm_suite.files.tables.table import Table, read_table
from pgm_suite.inputs.cells import to_codes
from pgm_suite.inputs.layout import Layout
from pgm_suite.inputs.vocabulary import UNKNOWN
from pgm_suite.networks.cases import Observed, encode_column
from pgm_suite.networks.names import Names, States

_GAP_IN_R = "NA"  # Unless the variable has a state of that name.
_LIKE_A_MISSPELLING = 0.8  # The share of letters in common: "Smokr", but not "Smoker_true".


def read_cases(path: PathLike, names: Names, encoding: str | None) -> tuple[Table, Observed]:
    """The table, and the state codes in each column that names a variable."""
    table = read_table(
        path, expected=list(map(str, names.variables)), encoding=encoding, rows="cases"
    )
    layout, columns, others = layout_of(table), {}, []
    for heading in table.names:
        code = names.variables.find(heading)
        if code == UNKNOWN:
            others.append(heading)
        elif code in columns:
            raise FormatError(path, f"two columns are both {names.variables.names[code]!r}")
        else:
            column, states = table.symbols(heading), names.states[code]
            if states.find(_GAP_IN_R) == UNKNOWN:
                column = column.renamed([None if s == _GAP_IN_R else s for s in column.names])
            is_raw = states.intervals and not any(name in states for name in column.names)
            if is_raw and table.holds_numbers(heading):
                columns[code] = encode_column(table.numbers(heading), states, layout, heading)
            else:
                columns[code] = to_codes(column, states, layout, heading)
    if not columns:
        raise FormatError(path, str(names.variables.unknown(others[0], "in the header")))
    unread = {str(s.variable).casefold(): s for n, s in enumerate(names.states) if n not in columns}
    for heading in others:
        close = get_close_matches(heading.casefold(), unread, 1, _LIKE_A_MISSPELLING)
        if close and _holds_states(table, heading, unread[close[0]]):
            raise FormatError(
                path,
                f"the column {heading!r} is no variable, but looks like "
                f"{unread[close[0]].variable!r}; name it so, or remove it",
            )
    if others:
        listed = ", ".join(map(repr, others))
        warnings.warn(f"{path}: not used as evidence, being no variables: {listed}", stacklevel=2)
    return table, columns


def layout_of(table: Table) -> Layout:
    """One whose errors name the file's line."""
    return Layout(
        np.array([0, len(table)]),
        "single",
        source=lambda row, cause, heading, _: table.error(row, cause, heading),
    )


def _holds_states(table: Table, heading: str, states: States) -> bool:
    values = [value for value in table.symbols(heading).names if value != _GAP_IN_R]
    return bool(values) and UNKNOWN not in map(states.find, values)
