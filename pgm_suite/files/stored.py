"""What every model shares: it can be saved, and opened again."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any, ClassVar, Self, TypeVar

import pgm_suite
from pgm_suite.errors import FormatError
from pgm_suite.files.archive import DAMAGE, read_archive, write_archive
from pgm_suite.files.formats import PathLike

Model = TypeVar("Model", bound="Stored")


class Stored(ABC):
    _kind: ClassVar[str]
    """The public name of the class, as model files record it."""
    _format_version: int = 1
    """The oldest version of the format whose readers understand all of `_to_content`."""

    def save(self, path: PathLike) -> None:
        """Write the model to a file that `pgm_suite.load` opens."""
        write_archive(path, self._kind, self._to_content(), self._format_version)

    @abstractmethod
    def _to_content(self) -> dict[str, Any]:
        """Everything needed to rebuild the model."""

    @classmethod
    @abstractmethod
    def _from_content(cls, content: dict[str, Any]) -> Self:
        """Rebuild a model. Check shapes and indexes here: kernels trust their arrays."""


def load_stored(path: PathLike, expected: type[Stored] | None = None) -> Any:
    """Open a file that `save` wrote, as the class that wrote it or as `expected`."""
    return rebuilt(path, *read_archive(path), expected)


def rebuilt(
    path: PathLike, kind: str, content: dict[str, Any], expected: type[Stored] | None
) -> Any:
    """The same for an archive that has been read."""
    if expected is not None and kind != expected._kind:
        raise FormatError(path, f"it holds a model of kind {kind}, not {expected._kind}")
    model_class: Any = expected or (kind in pgm_suite.__all__ and getattr(pgm_suite, kind))
    if getattr(model_class, "_kind", None) != kind:
        raise FormatError(path, f"it holds an unknown kind of model, {kind!r}; upgrade pgm_suite")
    try:
        return model_class._from_content(content)
    except DAMAGE as error:
        raise FormatError(path, f"the {kind} in it is damaged ({error})") from None


def kind_of(model_class: type[Stored]) -> str:
    """The name by which `pgm_suite` offers the class, or its scikit-learn subclass."""
    return model_class._kind


def copy_as(model: Stored, model_class: type[Model]) -> Model:
    """What saving the model and opening it as that class would give. The two share nothing."""
    return model_class._from_content(deepcopy(model._to_content()))
