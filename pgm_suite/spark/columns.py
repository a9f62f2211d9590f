"""Checking a frame's columns on the driver, before any job starts."""

from collections.abc import Callable, Collection, Sequence

from pyspark.errors import AnalysisException
from pyspark.ml.functions import vector_to_array
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import (
    ArrayType,
    BooleanType,
    DataType,
    DateType,
    IntegerType,
    IntegralType,
    LongType,
    NumericType,
    StringType,
    TimestampNTZType,
    TimestampType,
)

from pgm_suite.errors import InputError, ModelError
from pgm_suite.inputs.forms import Name
from pgm_suite.inputs.vocabulary import Vocabulary
from pgm_suite.spark.sequences import FOR_MEASUREMENTS

# By these names, the types of pyspark.ml and of the older pyspark.mllib are alike.
VECTOR, MATRIX = "vector", "matrix"


def type_of(frame: DataFrame, name: str) -> DataType:
    if not isinstance(frame, DataFrame):
        raise InputError(f"expected a Spark DataFrame, not {type(frame).__name__}")
    try:
        return frame.select(frame[name]).schema[0].dataType
    except AnalysisException:
        raise InputError(f"there is no single column {name!r} among {frame.columns}") from None


def step_type(frame: DataFrame, name: str) -> DataType | None:
    """The type of the elements of an array column. None for any other column."""
    found = type_of(frame, name)
    return found.elementType if isinstance(found, ArrayType) else None


def is_text(frame: DataFrame, name: str) -> bool:
    return isinstance(step_type(frame, name), StringType)


def sequences(
    frame: DataFrame,
    name: str,
    accepts: Callable[[DataType], bool] = lambda _: True,
    wanted: str = "steps, a vector or a matrix",
    also: Sequence[str] = (VECTOR, MATRIX),
) -> Column:
    """A column as executors read it: arrays whose steps it `accepts`, or the types in `also`."""
    found = type_of(frame, name)
    if (kind := found.simpleString()) in also:
        return _as_array(frame[name]) if kind == VECTOR else F.unwrap_udt(frame[name])
    if isinstance(found, ArrayType) and accepts(found.elementType):
        return frame[name]
    advice = "; a row is a whole sequence, and gatherSequences makes such rows from a long table"
    raise InputError(
        f"column {name!r} is {kind}, and must be an array of {wanted}"
        + advice * (not isinstance(found, ArrayType))
    )


def labels(frame: DataFrame, name: str) -> Column:
    return sequences(frame, name, _is_name, "strings or integers, or a vector", [VECTOR])


def symbols(frame: DataFrame, name: str, known: Collection[Name] = ()) -> Column:
    """A column of symbols. It is refused if none could match the known ones."""
    wanted = f"strings or integers, a vector or a matrix ({FOR_MEASUREMENTS})"
    column = sequences(frame, name, _is_name, wanted)
    are_words = all(isinstance(one, str) and not one.lstrip("-").isdigit() for one in known)
    if known and are_words and not is_text(frame, name):
        raise InputError(
            f"column {name!r} is {type_of(frame, name).simpleString()}, and the model's symbols "
            f"are such as {next(iter(known))!r}"
        )
    return column


def numbers(frame: DataFrame, name: str) -> Column:
    """A column of measurements, with doubles for its numbers."""
    wanted = "numbers, of arrays of numbers or of vectors, or a vector or a matrix"
    column, step = sequences(frame, name, is_measurement, wanted), step_type(frame, name)
    if step is None:
        return column
    if step.simpleString() == VECTOR:
        return F.transform(column, _as_array)
    return column.cast("array<array<double>>" if isinstance(step, ArrayType) else "array<double>")


def cells(frame: DataFrame, name: str, are_symbols: bool = False) -> Column:
    """A column with one value a step: text and symbols as they are, and others as doubles."""
    if are_symbols or is_text(frame, name):
        return sequences(frame, name, _is_name, "strings or integers", also=[])
    wanted = "strings, numbers or booleans, or a vector"
    column = sequences(frame, name, _is_number, wanted, [VECTOR])
    return column.cast("array<double>")


def times(frame: DataFrame, name: str) -> Column:
    """As doubles, with dates in microseconds. Those with no zone are in UTC, as locally."""
    if not has_dates(frame, name):
        wanted = "numbers, dates or timestamps, or a vector"
        return sequences(frame, name, _is_number, wanted, [VECTOR]).cast("array<double>")
    column = frame[name]
    if not isinstance(step_type(frame, name), TimestampType):
        text = column.cast("array<timestamp_ntz>").cast("array<string>")
        column = F.transform(text, lambda time: F.concat(time, F.lit("Z")).cast("timestamp"))
    return F.transform(column, lambda time: F.unix_micros(time).cast("double"))


def has_dates(frame: DataFrame, name: str) -> bool:
    return isinstance(step_type(frame, name), DateType | TimestampType | TimestampNTZType)


def has_single_values(frame: DataFrame, name: str) -> bool:
    """Whether its type allows only one value at each step."""
    is_vector = type_of(frame, name).simpleString() == VECTOR
    return is_vector or isinstance(step_type(frame, name), StringType | NumericType)


def is_measurement(step: DataType) -> bool:
    inner = step.elementType if isinstance(step, ArrayType) else step
    return step.simpleString() == VECTOR or isinstance(inner, NumericType)


def prediction_type(names: Vocabulary, in_training: DataType | None) -> DataType:
    """The type of a predicted label: that of the training labels, if it holds all the names."""
    kinds = set(map(type, names))
    if kinds == {str}:
        return StringType()
    if kinds == {int} and (bits := max(max(names), ~min(names)).bit_length()) < 64:
        room = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
        if in_training is not None and bits < room.get(in_training.simpleString(), 0):
            return in_training
        return IntegerType() if bits < 32 else LongType()
    raise ModelError(
        f"on Spark, labels must be all strings or all 64-bit integers, not {names.names!r:.100}"
    )


def _is_number(step: DataType) -> bool:
    return isinstance(step, NumericType | BooleanType)


def _is_name(step: DataType) -> bool:
    return isinstance(step, StringType | IntegralType)


def _as_array(vector: Column) -> Column:
    return F.when(vector.isNotNull(), vector_to_array(vector))
