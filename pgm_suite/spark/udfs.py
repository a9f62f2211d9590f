"""A function from Arrow arrays to an Arrow array, as a column, on any supported Spark."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import (
    ArrayType,
    DataType,
    DoubleType,
    IntegralType,
    LongType,
    MapType,
    StringType,
    StructField,
    StructType,
)

from pgm_suite.spark.tasks import quietly

OnArrays: TypeAlias = Callable[..., pa.Array]


def applied(function: OnArrays, result: DataType, frame: DataFrame, inputs: list[Column]) -> Column:
    """Only Spark 4.1 and later hand over Arrow itself, with no Python object for each step."""
    with quietly():
        if not hasattr(F, "arrow_udf"):
            return _through_pandas(function, result, frame, inputs)
        # Spark would read the annotations of `function` as options.
        column: Column = F.arrow_udf(lambda *arrays: function(*arrays), result)(*inputs)
        return column


def _through_pandas(
    function: OnArrays, result: DataType, frame: DataFrame, inputs: list[Column]
) -> Column:
    types = [field.dataType for field in frame.select(*inputs).schema]
    carriers = [_loosened(own, for_pandas=True) for own in types]
    sent = [column.cast(own) for column, own in zip(inputs, carriers, strict=True)]
    carried = list(map(to_arrow_type, carriers))
    wanted = [to_arrow_type(_loosened(own, for_pandas=False)) for own in types]

    def call(*given):  # type: ignore[no-untyped-def]
        import pandas as pd

        answer = function(*map(_as_arrow, given, carried, wanted))
        return pd.Series(answer.to_numpy(zero_copy_only=False))

    column: Column = F.pandas_udf(call, result)(*sent)  # type: ignore[attr-defined]
    return column


def _as_arrow(values: Any, carried: pa.DataType, wanted: pa.DataType) -> pa.Array:
    """Structs come as a DataFrame. Pandas cannot tell NaN from null, and both are missing."""
    rows = values.to_dict("records") if values.ndim == 2 else values
    return pa.array(rows, carried, from_pandas=True).cast(wanted)


def _loosened(own: DataType, for_pandas: bool) -> DataType:
    """With nulls allowed throughout, since a null struct has them in all its fields.

    Pandas makes floats of integers that have a null among them, so long ones go to it as text.
    """
    inner = partial(_loosened, for_pandas=for_pandas)
    match own:
        case ArrayType():
            return ArrayType(inner(own.elementType))
        case MapType():
            return MapType(own.keyType, inner(own.valueType))
        case StructType():
            return StructType([StructField(one.name, inner(one.dataType)) for one in own])
        case IntegralType() if for_pandas:
            return StringType() if isinstance(own, LongType) else DoubleType()
    return own
