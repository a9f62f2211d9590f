"""Scoring a transformed frame, for CrossValidator and TrainValidationSplit."""

from typing import Any

from pyspark.ml.evaluation import Evaluator
from pyspark.ml.param.shared import HasLabelCol, HasPredictionCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pgm_suite.errors import InputError
from pgm_suite.inputs.vocabulary import composed
from pgm_suite.spark import columns
from pgm_suite.spark.params import Settable, choice, column, getter, sets_params, setter
from pgm_suite.spark.tasks import quietly


class SequenceEvaluator(
    Evaluator,
    HasLabelCol,
    HasPredictionCol,
    Settable,
    DefaultParamsReadable[Any],
    DefaultParamsWritable,
):
    """Scores a frame that a model has transformed. `evaluate` gives a number: higher is better.

    >>> from pyspark.sql import SparkSession
    >>> tagged = SparkSession.builder.getOrCreate().createDataFrame(
    ...     [([0, 1, None], [0, 0, 1])], "label array<int>, prediction array<int>")
    >>> SequenceEvaluator().evaluate(tagged)
    0.5

    metricName: "accuracy" is the share of labelled steps that are right, and "sequenceAccuracy"
        that of rows with no wrong step. "logLikelihood" needs no labels, and sums `marginCol`.
    labelCol, predictionCol: arrays of strings or integers, or vectors. A null or NaN label is not
        scored. A null prediction is wrong at every labelled step.
    marginCol: the column that an HMM's own `marginCol` names.
    """

    metricName = choice("metricName", "the metric", "accuracy", "sequenceAccuracy", "logLikelihood")
    marginCol = column("marginCol", "the column that logLikelihood sums")

    @sets_params
    def __init__(
        self,
        *,
        metricName: str = "accuracy",
        labelCol: str = "label",
        predictionCol: str = "prediction",
        marginCol: str = "margin",
    ) -> None:
        super().__init__()
        self._setDefault(metricName="accuracy", marginCol="margin")

    getMetricName, setMetricName = getter(metricName), setter(metricName)
    getMarginCol, setMarginCol = getter(marginCol), setter(marginCol)
    setLabelCol = setter(HasLabelCol.labelCol)
    setPredictionCol = setter(HasPredictionCol.predictionCol)

    def _evaluate(self, dataset: DataFrame) -> float:
        if self.getMetricName() == "logLikelihood":
            return self._log_likelihood(dataset)
        names = self.getLabelCol(), self.getPredictionCol()
        rows = dataset.select(*(_paths(dataset, name) for name in names)).toDF("truth", "guess")
        are_text = {columns.is_text(dataset, name) for name in names}
        if len(are_text) > 1:
            raise InputError(f"one of the columns {names} holds strings, and the other numbers")
        truth, guess = F.col("truth"), F.col("guess")
        labelled = F.array_size(F.array_compact(truth))
        matches = F.zip_with(truth, guess, lambda one, other: one == other)
        right = F.coalesce(F.array_size(F.filter(matches, lambda match: match)), F.lit(0))
        if any(are_text):
            right += _respelled(truth, guess)
        rows = rows.select(
            labelled.alias("labelled"),
            right.alias("right"),
            (F.array_size(truth) != F.array_size(guess)).alias("misfit"),
        )
        is_scored = rows.labelled > 0
        (sums,) = rows.agg(
            F.count_if(rows.misfit).alias("misfits"),
            (F.try_divide(F.sum(rows.right), F.sum(rows.labelled))).alias("accuracy"),
            F.avg(F.when(is_scored, (rows.right == rows.labelled).cast("double"))).alias(
                "sequenceAccuracy"
            ),
        ).collect()
        if sums.misfits:
            raise InputError(f"in {sums.misfits:,} row(s), the columns {names} differ in length")
        if sums.accuracy is None:
            raise InputError(f"column {names[0]!r} holds no labels to compare with")
        return float(sums[self.getMetricName()])

    def _log_likelihood(self, dataset: DataFrame) -> float:
        name = self.getMarginCol()
        if name not in dataset.columns:
            raise InputError(
                f"logLikelihood sums column {name!r}: give the model marginCol={name!r}"
            )
        return float(dataset.agg(F.sum(name)).collect()[0][0] or 0.0)


def _paths(dataset: DataFrame, name: str) -> Column:
    """A column of labels as arrays, with null for a vector's NaN."""
    paths = columns.labels(dataset, name)
    if columns.step_type(dataset, name) is not None:
        return paths
    return F.transform(paths, lambda label: F.when(~F.isnan(label), label))


def _respelled(truth: Column, guess: Column) -> Column:
    """The steps that differ only in whether an accent is joined to its letter, which models ignore.

    Spark 3.5 cannot compare them so. Python sees just the pairs that differ and are not ASCII.
    """

    def is_doubtful(pair: Column) -> Column:
        both = F.concat(pair["truth"], pair["guess"])
        return (pair["truth"] != pair["guess"]) & (F.octet_length(both) > F.length(both))

    with quietly():
        count = F.udf(lambda pairs: sum(composed(a) == composed(b) for a, b in pairs or ()), "int")
        return count(F.filter(F.arrays_zip(truth, guess), is_doubtful))
