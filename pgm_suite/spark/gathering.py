"""From a long table, with a row for each step, to a row for each sequence."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import FractionalType, NumericType, StringType

from pgm_suite.errors import InputError
from pgm_suite.inputs.arguments import listed
from pgm_suite.spark.columns import type_of

_NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"


def gatherSequences(
    dataset: DataFrame,
    by: str | Sequence[str],
    time: str,
    features: str | Sequence[str],
    label: str | None = None,
    covariates: str | Sequence[str] = (),
) -> DataFrame:
    """The `by` columns, and arrays in order of time: `time` itself, "features" and "label".

    by: the column, or columns, that name a sequence.
    time: the column that orders its steps. Text is read as numbers or ISO dates. A null time, or
        one that a sequence has twice, leaves the order undefined, and fails the job that meets it.
    features: a column, or a list of numeric ones, which gives an array at each step.
    label: the column of labels, if there is one.
    covariates: further columns, each of which gives an array under its own name.
    """
    keys = [by] if isinstance(by, str) else list(by)
    measured = [] if isinstance(features, str) else list(features)
    for name in [*keys, time, *([features] if isinstance(features, str) else []), label or time]:
        type_of(dataset, name)
    for name in measured:
        if not isinstance(found := type_of(dataset, name), NumericType):
            raise InputError(
                f"a list of features must be numeric; {name!r} is {found.simpleString()}"
            )
    arrays = {time: dataset[time]}
    if isinstance(features, str):
        arrays["features"] = dataset[features]
    else:
        arrays["features"] = F.array(*(dataset[name].cast("double") for name in measured))
    if label is not None:
        arrays["label"] = dataset[label]
    if len({*keys, *arrays}) < len(keys) + 2 + (label is not None):
        raise InputError(f"by, time, 'features' and 'label' need different names: {keys}, {time!r}")
    for name in listed(covariates):
        type_of(dataset, name)
        if name in keys or name in arrays:
            raise InputError(f"the covariate {name!r} needs a name that no other column has")
        arrays[name] = dataset[name]

    # Collecting structs keeps null values. Positions are sorted, since maps cannot be compared.
    fields = [values.alias(f"_{number}") for number, values in enumerate(arrays.values())]
    step = F.struct(*fields, _sort_key(dataset, time).alias("key"))
    grouped = dataset.groupBy(*keys).agg(F.collect_list(step).alias("_steps"))
    steps = F.col("_steps")
    order = F.sort_array(F.transform(steps, lambda one, at: F.struct(one["key"], at.alias("at"))))
    ordered = F.transform(order, lambda one: steps[one["at"]])
    grouped = grouped.select(*keys, _checked(ordered, steps["key"], keys, time).alias("_steps"))
    return grouped.select(*keys, *(steps[f"_{n}"].alias(name) for n, name in enumerate(arrays)))


def _sort_key(dataset: DataFrame, name: str) -> Column:
    """Null for NaN. Text is sorted as the numbers or dates that it spells, never as letters."""
    times, data_type = dataset[name], type_of(dataset, name)
    if isinstance(data_type, FractionalType):
        return F.when(~F.isnan(times), times)
    if not isinstance(data_type, StringType):
        return times
    # A time with no zone is read in UTC, where no hour is skipped or repeated.
    date = F.coalesce(F.try_to_timestamp(F.concat(times, F.lit("Z"))), F.try_to_timestamp(times))
    number = F.when(times.rlike(_NUMBER), times.cast("decimal(38,12)"))
    key = F.coalesce(number, F.unix_micros(date))
    cause = F.lit("' is neither a number nor an ISO date; convert its column with to_timestamp")
    refusal = F.raise_error(F.concat(F.lit("the time '"), times, cause))
    return F.when(times.isNull() | key.isNotNull(), key).otherwise(refusal)


def _checked(result: Column, times: Column, keys: list[str], time: str) -> Column:
    is_clear = F.array_size(F.array_distinct(F.array_compact(times))) == F.array_size(times)
    cause = F.lit(f" has a null or repeated {time!r}, so its order is undefined")
    message = F.concat(F.lit("the sequence "), F.to_json(F.struct(*keys)), cause)
    return F.when(is_clear, result).otherwise(F.raise_error(message))
