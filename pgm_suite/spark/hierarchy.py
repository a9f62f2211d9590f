"""Decoders give a path, taggers also the k best, and marginal taggers also probabilities."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from pyspark import RDD
from pyspark.ml import Estimator, Model
from pyspark.ml.linalg import Matrix, Vector
from pyspark.ml.util import MLReadable, MLWritable
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql.types import ArrayType, DataType, DoubleType, StructType

import pgm_suite
from pgm_suite.chain.queries import Lattice
from pgm_suite.core.ragged import Codes, split
from pgm_suite.errors import InputError
from pgm_suite.files.stored import Stored, copy_as, kind_of
from pgm_suite.inputs.batches import Flat
from pgm_suite.inputs.columns import as_column
from pgm_suite.inputs.layout import Layout
from pgm_suite.inputs.vocabulary import Vocabulary
from pgm_suite.spark import columns, outputs
from pgm_suite.spark.params import DecoderParams, MarginalTaggerParams, TaggerParams
from pgm_suite.spark.persistence import ModelReader, ModelWriter
from pgm_suite.spark.tasks import broadcast

Fitted = TypeVar("Fitted", bound="DecodingModel[Any]")
Local = TypeVar("Local", bound=Stored)

Features: TypeAlias = Sequence[Any] | NDArray[Any] | Vector | Matrix
"""One sequence: its steps, a Vector with a number for each, or a Matrix with a row for each."""
Path: TypeAlias = list[str] | list[int]
Added: TypeAlias = list[tuple[str, outputs.Output, DataType]]


class LabeledSequence(NamedTuple):
    """One row's labels and features. Either is None where the row's is null."""

    label: Path | Vector | None
    features: Features | None


class Decoder(Estimator[Fitted], DecoderParams):
    """An estimator that learns from rows of sequences, and whose models give the best path."""

    def extractLabeledSequences(self, dataset: DataFrame) -> "RDD[LabeledSequence]":
        """Every row's labels and features, as they stand in the frame."""
        labels, features = self.getLabelCol(), self.getFeaturesCol()
        columns.labels(dataset, labels)
        columns.sequences(dataset, features)
        return dataset.select(labels, features).rdd.map(LabeledSequence._make)


class Tagger(Decoder[Fitted], TaggerParams):
    """An estimator whose models also rank paths."""


class MarginalTagger(Tagger[Fitted], MarginalTaggerParams):
    """An estimator whose models also give probabilities."""


class DecodingModel(Model, DecoderParams, MLReadable[Any], MLWritable, Generic[Local]):
    """A fitted local model on Spark. `transform` keeps every row, and adds its best path.

    featuresCol: the column that holds a sequence in each row.
    predictionCol: the new column, an array of labels. It is null if the row is null or impossible.

    In methods, `features` is one sequence, as a collected row holds it: a list or an array of
    steps, a Vector with a number for each step, or a Matrix with a row for each.
    """

    _plain_class: ClassVar[type[Stored]]
    """The local class without scikit-learn, which executors need not import."""

    def __init__(self, local: Any, label_type: DataType | None = None) -> None:
        """For the library's use: call `fit`, `fromLocal` or `load`."""
        super().__init__()
        self._local = local
        self._scorer = self._new_scorer()
        self._label_type = columns.prediction_type(self._scorer.labels, label_type)

    @classmethod
    def fromLocal(cls, local: Local, **params: object) -> Self:
        """A Spark model with a copy of a fitted local model. `params` are as for `setParams`."""
        if not isinstance(local, plain := cls._plain_class):
            raise InputError(f"expected a fitted pgm_suite.{kind_of(plain)}, not {local!r:.60}")
        return cls._of(cls._copied(local, plain), None).setParams(**params)

    def toLocal(self) -> Local:
        """A copy of the model, for use without Spark."""
        local: Local = self._copied(self._local, getattr(pgm_suite, kind_of(self._plain_class)))
        return local

    @property
    @abstractmethod
    def numFeatures(self) -> int: ...

    def decode(self, features: Features) -> Path:
        """The best path."""
        return self._named(self._lattice(features).best_labels())

    def write(self) -> ModelWriter:
        return ModelWriter(self)

    @classmethod
    def read(cls) -> ModelReader:
        return ModelReader(cls)

    @classmethod
    def _of(cls, local: Any, label_type: DataType | None) -> Self:
        return cls(local, label_type)

    @staticmethod
    def _copied(local: Any, new_class: type[Stored]) -> Any:
        return copy_as(local, new_class)

    def _new_scorer(self) -> outputs.Scorer:
        return outputs.Scorer(self._local.lattice, Vocabulary(self._local.classes_))

    @abstractmethod
    def _inputs(self, dataset: DataFrame, name: str) -> tuple[dict[str, Column], outputs.Scorer]:
        """The features and any columns beside them, checked, and the scorer that reads them."""

    def _added(self) -> Added:
        """The name, function and type of each new column. An empty name leaves one out."""
        predictions = partial(outputs.predictions, self._least_probability())
        return [(self.getPredictionCol(), predictions, ArrayType(self._label_type))]

    def _least_probability(self) -> float:
        return 0.0

    def _transform(self, dataset: DataFrame) -> DataFrame:
        added = [one for one in self._added() if one[0]]
        inputs, scorer = self._inputs(dataset, self.getFeaturesCol())
        taken = [name.lower() for name in dataset.columns]
        for name, _, _ in added:
            if name.lower() in taken:
                raise InputError(f"there is already a column {name!r}; name the output otherwise")
            taken.append(name.lower())
        shared = broadcast(dataset.sparkSession.sparkContext, scorer)
        return dataset.withColumns(
            {
                name: outputs.computed(output, data_type, shared, dataset, inputs)
                for name, output, data_type in added
            }
        )

    def _flat(self, features: Features) -> Flat:
        """One sequence, read as `transform` reads a row."""
        steps = steps_of(features)
        layout = Layout.single(len(steps))
        if isinstance(features, Matrix | Vector):
            return Flat(self._scorer.read(steps, layout), layout)
        return Flat(as_column(steps), layout)

    def _lattice(self, features: Features) -> Lattice:
        return self._scorer.lattice(self._flat(features))[0]

    def _named(self, codes: Codes) -> Path:
        path: Path = self._scorer.labels.decode(codes).tolist()
        return path


class TaggingModel(DecodingModel[Local], TaggerParams):
    """A `DecodingModel` that also ranks paths.

    rawPredictionCol: a new column of (score, path) structs, best first. Scores are logs.
    numPaths: how many paths it holds at most.
    """

    @property
    def labels(self) -> Path:
        """In the order of every table's rows or columns."""
        return list(self._scorer.labels)

    @property
    def numClasses(self) -> int:
        """The number of labels."""
        return len(self._scorer.labels)

    def decodeRaw(self, features: Features) -> list[tuple[float, Path]]:
        """The `numPaths` best (log score, path) pairs, best first."""
        ranking = self._lattice(features).k_best(self.getNumPaths())
        paths = split(self._named(ranking.labels), ranking.offsets)
        return list(zip(ranking.scores.tolist(), paths, strict=True))

    def raw2prediction(self, rawPrediction: Iterable[tuple[float, Path]]) -> Path:
        """The first of the paths with the highest score."""
        path: list[Any] = list(max(rawPrediction, key=lambda pair: pair[0])[1])
        return path

    def _added(self) -> Added:
        pair = StructType().add("score", DoubleType()).add("path", ArrayType(self._label_type))
        ranked = partial(outputs.raw_predictions, self.getNumPaths())
        return [*super()._added(), (self.getRawPredictionCol(), ranked, ArrayType(pair))]


class MarginalTaggingModel(TaggingModel[Local], MarginalTaggerParams):
    """A `TaggingModel` that also gives probabilities. An empty name leaves a column out.

    probabilityCol: a new column for the probability of the best path.
    marginCol: one for the log of the total over all paths, which is an HMM's log-likelihood.
    marginalsCol: one for the probability of each of `labels` at each step.
    threshold: the prediction is null if the best path is less probable than this.
    """

    def getMargin(self, features: Features) -> float:
        """The log of the total over all paths: a path's probability is exp(score - margin)."""
        return float(self._lattice(features).log_totals()[0])

    def _least_probability(self) -> float:
        return self.getThreshold()

    def _added(self) -> Added:
        return [
            *super()._added(),
            (self.getProbabilityCol(), outputs.probabilities, DoubleType()),
            (self.getMarginCol(), outputs.margins, DoubleType()),
            (self.getMarginalsCol(), outputs.marginals, ArrayType(ArrayType(DoubleType()))),
        ]


def steps_of(features: Features) -> list[Any] | NDArray[Any]:
    """One sequence, with Spark's vectors and matrices as arrays, and its structs as dicts."""
    if isinstance(features, Matrix | Vector):
        return features.toArray()
    if isinstance(features, np.ndarray) and features.ndim in (1, 2):
        return features
    if not isinstance(features, list | tuple):
        raise InputError(f"features must be a list of one sequence's steps, not {features!r:.60}")
    if not any(issubclass(kind, Vector | Row) for kind in set(map(type, features))):
        return list(features)
    return list(map(_plain_step, features))


def _plain_step(step: object) -> object:
    if isinstance(step, Row):
        return step.asDict(recursive=True) if hasattr(step, "__fields__") else tuple(step)
    return step.toArray() if isinstance(step, Vector) else step
