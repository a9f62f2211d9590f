"""Everything that bad input can raise. Each error is a ValueError whose message names the cause."""

from os import PathLike


class PgmSuiteError(ValueError):
    """The base of every error that the user's input causes."""


class InputError(PgmSuiteError):
    """Data or an argument is not what the call needs."""


class UnknownNameError(InputError):
    """A symbol, state, label or variable that the model does not have."""


class ModelError(PgmSuiteError):
    """A model's structure or tables are invalid."""


class NotFittedError(PgmSuiteError, AttributeError):
    """The model has no parameters yet."""


class TooLargeError(PgmSuiteError):
    """The job is past a stated limit, or would not fit in memory."""


class ImpossibleEvidenceError(PgmSuiteError):
    """What was observed has probability zero under the model."""


class ImpossibleSequenceError(ImpossibleEvidenceError):
    """No path of states explains a sequence as far as `position`. Both numbers count from 0."""

    def __init__(self, sequence: int, position: int) -> None:
        super().__init__(sequence, position)
        self.sequence = sequence
        self.position = position

    def __str__(self) -> str:
        return (
            f"sequence {self.sequence} is impossible under the model: "
            f"its probability falls to 0 at position {self.position}"
        )


class FormatError(PgmSuiteError):
    """A file cannot be read. `line` counts from 1."""

    def __init__(self, path: str | PathLike[str], cause: str, line: int | None = None) -> None:
        super().__init__(path, cause, line)
        self.path = path
        self.cause = cause
        self.line = line

    def __str__(self) -> str:
        place = "" if self.line is None else f", line {self.line}"
        return f"{self.path}{place}: {self.cause}"


class ConvergenceWarning(UserWarning):
    """An iterative method stopped before it had settled."""
