"""From a long table, with a row for each step, to a row for each sequence."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType

from pgm_suite.errors import InputError
from pgm_suite.spark.columns import type_of


def gatherSequences(
    dataset: DataFrame,
    by: str | Sequence[str],
    time: str,
    features: str | Sequence[str],
    label: str | None = None,
) -> DataFrame:
    """The `by` columns, and arrays in order of time: `time` itself, "features" and "label".

    A list of numeric `features` gives an array at each step. A null time, or one that a sequence
    has twice, leaves the order undefined, and fails the job that meets it.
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

    # Collecting structs keeps null values. Positions are sorted, since maps cannot be compared.
    step = F.struct(*(values.alias(f"_{number}") for number, values in enumerate(arrays.values())))
    grouped = dataset.groupBy(*keys).agg(F.collect_list(step).alias("_steps"))
    steps = F.col("_steps")
    order = F.sort_array(F.transform(steps, lambda one, at: F.struct(one["_0"], at.alias("at"))))
    ordered = F.transform(order, lambda one: steps[one["at"]])
    grouped = grouped.select(*keys, _checked(ordered, steps["_0"], keys, time).alias("_steps"))
    return grouped.select(*keys, *(steps[f"_{n}"].alias(name) for n, name in enumerate(arrays)))


def _checked(result: Column, times: Column, keys: list[str], time: str) -> Column:
    is_clear = F.array_size(F.array_distinct(F.array_compact(times))) == F.array_size(times)
    cause = F.lit(f" has a null or repeated {time!r}, so its order is undefined")
    message = F.concat(F.lit("the sequence "), F.to_json(F.struct(*keys)), cause)
    return F.when(is_clear, result).otherwise(F.raise_error(message))
