"""Finding the columns that an HMM reads: its features, its covariates and its times."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import StructType

from pgm_suite.errors import InputError
from pgm_suite.hmm.named import NamedModel
from pgm_suite.inputs.forms import Name
from pgm_suite.spark import columns
from pgm_suite.spark.assembly import Assembly
from pgm_suite.spark.sequences import Reader, read_numbers, read_symbols


class Source(NamedTuple):
    columns: dict[str, Column]
    """The features, and then the arrays that run beside them."""
    read: Reader
    """For the features."""
    assembly: Assembly


@dataclass(frozen=True)
class Wanted:
    """What a model reads. Text names a field of the features or a column, and an int a position."""

    kinds: Any
    """As the local setting `emission`: one kind, or a list or a dict of them."""
    covariates: Sequence[Name]
    time: str | None
    symbols: Collection[Name] = ()
    """Those that are known, if one symbol is emitted."""
    model: NamedModel | None = None

    @classmethod
    def of(cls, model: NamedModel, time: str | None, covariates: Sequence[Name] = ()) -> Self:
        encoding = model.encoding
        kinds = ["gaussian" if one.symbols is None else "categorical" for one in encoding.fields]
        return cls(
            dict(zip(encoding.columns, kinds, strict=True)) if encoding.columns else kinds,
            list(dict.fromkeys([*model.covariates, *covariates])),
            time,
            list(encoding.fields[0].symbols or ()) if encoding.is_one_symbol else (),
            model,
        )

    def source(self, frame: DataFrame, name: str) -> Source:
        step = columns.step_type(frame, name)
        fields = step.names if isinstance(step, StructType) else []

        def path(column: Name) -> str:
            return f"{name}.`{column}`" if column in fields else str(column)

        chosen: dict[str, Column] = {}
        if fields:
            (first, is_symbolic), *others = self._emitted(fields, name).items()
            chosen[first], read = self._features(frame, path(first), is_symbolic, 1)
            for field, is_symbolic in others:
                chosen[field] = columns.cells(frame, path(field), is_symbolic)
            names: Sequence[Name] = [first]
        else:
            chosen[name], read = self._features(frame, name, self._is_one_symbol(), self.width)
            names = self._names(frame, name)
        for column in [*self._named_covariates, *filter(None, [self.time])]:
            if column in chosen:
                raise InputError(f"column {column!r} can be only one of features, covariate, time")
            is_time = column == self.time
            chosen[column] = (columns.times if is_time else columns.cells)(frame, path(column))
        has_dates = self.time is not None and columns.has_dates(frame, path(self.time))
        return Source(chosen, read, Assembly(names, self.time, has_dates))

    @property
    def width(self) -> int | None:
        """The values in a step of features that have no names, if a model settles that."""
        if self.model is None:
            return None
        places = [one for one in self.covariates if not isinstance(one, str)]
        numbered = [one + 1 for one in [*self.model.encoding.names, *places] if type(one) is int]
        return max([len(self.kinds) + len(places), *numbered])

    def reader(self, is_symbolic: bool, width: int | None) -> Reader:
        if is_symbolic:
            return partial(read_symbols, known=set(map(type, self.symbols)))
        return partial(read_numbers, width=width)

    @property
    def _named_covariates(self) -> list[str]:
        return [one for one in self.covariates if isinstance(one, str)]

    def _features(
        self, frame: DataFrame, path: str, is_symbolic: bool, width: int | None
    ) -> tuple[Column, Reader]:
        select = partial(columns.symbols, known=self.symbols) if is_symbolic else columns.numbers
        return select(frame, path), self.reader(is_symbolic, width)

    def _is_one_symbol(self) -> bool:
        kinds = self.kinds.values() if isinstance(self.kinds, Mapping) else self.kinds
        kinds = list(kinds) if isinstance(self.kinds, Mapping | list) else [kinds]
        is_alone = len(kinds) == 1 and len(self._named_covariates) == len(self.covariates)
        if "categorical" in kinds and not is_alone and self.model is None:
            raise InputError(
                "to learn symbols beside other values, make the features an array of structs, or "
                "give the covariates array columns of their own"
            )
        return is_alone and kinds == ["categorical"]

    def _names(self, frame: DataFrame, name: str) -> Sequence[Name]:
        """For features that have none. A lone value beside covariates is named as its column is."""
        if self.model is not None and self.model.encoding.columns:
            known = self.model.encoding.columns
            return known if self._named_covariates and str in map(type, known) else ()
        is_named = self._named_covariates or (
            isinstance(self.kinds, Mapping) and name in self.kinds
        )
        return [name] if is_named and columns.has_single_values(frame, name) else ()

    def _emitted(self, fields: list[str], name: str) -> dict[str, bool]:
        """The fields that are emitted, and whether each holds symbols."""
        kinds = self.kinds
        if not isinstance(kinds, Mapping):
            own = [field for field in fields if field not in [*self.covariates, self.time]]
            each = kinds if isinstance(kinds, list) else [kinds] * len(own)
            if not own or len(each) != len(own):
                raise InputError(f"{len(each) or 1} value(s) are emitted, and {name!r} has {own}")
            kinds = dict(zip(own, each, strict=True))
        for field in [*kinds, *self.covariates]:
            if field not in fields and field not in self._named_covariates:
                raise InputError(f"the steps of {name!r} have no field {field!r}, only {fields}")
        return {field: kind == "categorical" for field, kind in kinds.items()}
