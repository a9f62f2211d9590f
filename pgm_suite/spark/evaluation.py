"""Scoring a transformed frame, for CrossValidator and TrainValidationSplit."""

from typing import Any

from pyspark.ml.evaluation import Evaluator
from pyspark.ml.param.shared import HasLabelCol, HasPredictionCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from pgm_suite.errors import InputError
from pgm_suite.spark import columns
from pgm_suite.spark.params import Settable, choice, column, getter, setter


class SequenceEvaluator(
    Evaluator,
    HasLabelCol,
    HasPredictionCol,
    Settable,
    DefaultParamsReadable[Any],
    DefaultParamsWritable,
):
    """The share of labelled steps or rows that are right, or the total log-likelihood.

    Null labels are not scored. A null prediction is wrong at every labelled step.
    """

    metricName = choice("metricName", "the metric", "accuracy", "sequenceAccuracy", "logLikelihood")
    marginCol = column("marginCol", "the column that logLikelihood sums")

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(metricName="accuracy", marginCol="margin")
        self.setParams(**params)

    getMetricName, setMetricName = getter("metricName"), setter("metricName")
    getMarginCol, setMarginCol = getter("marginCol"), setter("marginCol")
    setLabelCol = setter("labelCol")
    setPredictionCol = setter("predictionCol")

    def _evaluate(self, dataset: DataFrame) -> float:
        if self.getMetricName() == "logLikelihood":
            return self._log_likelihood(dataset)
        names = self.getLabelCol(), self.getPredictionCol()
        if len({isinstance(columns.name_type(dataset, name), StringType) for name in names}) > 1:
            raise InputError(f"one of the columns {names} holds strings, and the other integers")
        truth, guess = F.col("truth"), F.col("guess")
        labelled = F.array_size(F.array_compact(truth))
        matches = F.zip_with(truth, guess, lambda one, other: one == other)
        right = F.coalesce(F.array_size(F.filter(matches, lambda match: match)), F.lit(0))
        rows = dataset.select(*names).toDF("truth", "guess")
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
