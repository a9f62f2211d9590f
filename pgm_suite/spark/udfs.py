"""A function from Arrow arrays to an Arrow array, as a column, on any supported Spark."""

from collections.abc import Callable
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
            return through_pandas(function, result, frame, inputs)
        # Spark would read the annotations of `function` as options.
        column: Column = F.arrow_udf(lambda *arrays: function(*arrays), result)(*inputs)
        return column


def through_pandas(
    function: OnArrays, result: DataType, frame: DataFrame, inputs: list[Column]
) -> Column:
    types = [field.dataType for field in frame.select(*inputs).schema]
    sent = [column.cast(_carrier(own)) for column, own in zip(inputs, types, strict=True)]
    forms = [(to_arrow_type(_carrier(own)), to_arrow_type(own)) for own in types]

    def call(*given):  # type: ignore[no-untyped-def]
        import pandas as pd

        arrays = (_as_arrow(own, *form) for own, form in zip(given, forms, strict=True))
        answer = function(*arrays)
        return pd.Series(answer.to_numpy(zero_copy_only=False))

    column: Column = F.pandas_udf(call, result)(*sent)  # type: ignore[call-overload]
    return column


def _as_arrow(values: Any, carried: pa.DataType, wanted: pa.DataType) -> pa.Array:
    """Structs come as a DataFrame. Pandas cannot tell NaN from null, and both are missing."""
    rows = values.to_dict("records") if values.ndim == 2 else values
    return pa.array(rows, carried, from_pandas=True).cast(wanted)


def _carrier(own: DataType) -> DataType:
    """Pandas makes floats of integers that have a null among them, which would round long ones."""
    match own:
        case ArrayType():
            return ArrayType(_carrier(own.elementType))
        case MapType():
            return MapType(own.keyType, _carrier(own.valueType))
        case StructType():
            return StructType([StructField(one.name, _carrier(one.dataType)) for one in own])
        case LongType():
            return StringType()
        case IntegralType():
            return DoubleType()
    return own
