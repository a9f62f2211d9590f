"""The library's messages name its keywords. A command's should name its options."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pgm_suite.errors import InputError, PgmSuiteError

_REWORDINGS = {
    r"HMM\((?:\d+, )?(\w+=[^)]+)\)": r"\1",
    r"(continuous|centered)=True": r"--\1",
    r"Sequences\.from_frame\(step=\.\.\.\)": "--step",
    r"pass a list of them, or Sequences\.from_frame\(frame, by=\.\.\.\)": "part them with --by",
    r"(lags|regressors)=\{column: \.\.\.\}": r"--\1 COLUMN=...",
    r"(exact|step)= ": r"--\1 ",
    r"(durations|emission|lags|order|regressors|start|step)='?([\w.]+)'?": r"--\1 \2",
    r"(max|sort|transition)_(by|duration|iter|on)\b": r"--\1-\2",
    r"n_groups\b": "--groups",
}


def reworded(message: str) -> str:
    for keyword, option in _REWORDINGS.items():
        message = re.sub(rf"(?:^(?!\S*[/.])|(?<= )){keyword}", option, message)  # Not in a path.
    return message


@contextmanager
def naming_options() -> Iterator[None]:
    try:
        yield
    except PgmSuiteError as error:
        raise InputError(reworded(str(error))) from None
