"""A locally trained Tagger or CRF as a Spark model."""

from copy import copy
from typing import TYPE_CHECKING, Any, Self

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import ArrayType, DataType, MapType, StringType, StructType

from pgm_suite.crf.edges import FeatureFunction
from pgm_suite.crf.model import PlainCRF
from pgm_suite.files.stored import Stored, copy_as
from pgm_suite.spark import columns
from pgm_suite.spark.hierarchy import MarginalTaggingModel
from pgm_suite.spark.outputs import Scorer
from pgm_suite.tagger.model import PlainTagger
from pgm_suite.tagger.vectors import Encoder

if TYPE_CHECKING:
    from pgm_suite import CRF, Tagger  # noqa: F401  # Named in strings, as bases' arguments.


class TextTaggerModel(MarginalTaggingModel["Tagger"]):
    """A `pgm_suite.Tagger` on Spark, from `fromLocal` or `load`.

    >>> from pgm_suite import Tagger
    >>> tagger = Tagger().fit([["Bo", "left"]], [["B-PER", "O"]])
    >>> TextTaggerModel.fromLocal(tagger, featuresCol="words").decode(["Bo", "left"])
    ['B-PER', 'O']

    featuresCol: a sentence in each row, as an array of words or, if the tagger has feature
        columns, of structs that hold the word and then each of those.

    `transform` keeps every row, and adds the columns that have names:

    predictionCol: the best tags, or null if they are less probable than `threshold`.
    rawPredictionCol: the `numPaths` best (score, path) structs.
    probabilityCol: P(best tags | words).
    marginCol: the log of the total over all paths. A path's probability is exp(score - margin).
    marginalsCol: the probability of each of `labels` at each word.
    """

    _plain_class = PlainTagger
    _local: PlainTagger

    @property
    def numFeatures(self) -> int:
        """The values in each token: the word, and any feature columns."""
        return self._local.n_features_in_

    def setVectors(self, function: Encoder) -> Self:
        """A saved model holds no code, so one whose vectors came from a function needs it again."""
        self._local = copy(self._local)  # Spark's copies of this model share it.
        self._local.vectors = function
        self._scorer = self._new_scorer()
        return self

    @staticmethod
    def _copied(local: Any, new_class: type[Stored]) -> Any:
        tagger: Any = copy_as(local, new_class)
        tagger.vectors = local.vectors_ if callable(local.vectors_) else tagger.vectors
        return tagger

    def _inputs(self, dataset: DataFrame, name: str) -> tuple[dict[str, Column], Scorer]:
        self._lattice([])  # Refuses now if the function of vectors is missing.

        def accepts(found: DataType) -> bool:
            fields = [one.dataType for one in found] if isinstance(found, StructType) else [found]
            return len(fields) == self.numFeatures and isinstance(fields[0], StringType)

        structs = f"structs of a word and {self.numFeatures - 1} feature column(s)"
        wanted = structs if self.numFeatures > 1 else "strings"
        return {name: columns.sequences(dataset, name, accepts, wanted, also=[])}, self._scorer


class CRFModel(MarginalTaggingModel["CRF"]):
    """A `pgm_suite.CRF` on Spark, from `fromLocal` or `load`.

    >>> from pgm_suite import CRF
    >>> sentence = [{"word": "the"}, {"word": "cat"}]
    >>> CRFModel.fromLocal(CRF().fit([sentence], [["D", "N"]])).decode(sentence)
    ['D', 'N']

    featuresCol: a sentence in each row, as an array of maps, structs, vectors, or arrays of
        strings or numbers; or as a matrix with a row for each token. With a feature function, the
        tokens are what that function reads, such as words.

    `transform` keeps every row, and adds the columns that have names:

    predictionCol: the best labels, or null if they are less probable than `threshold`.
    rawPredictionCol: the `numPaths` best (score, path) structs.
    probabilityCol: P(best labels | tokens).
    marginCol: log Z. A path's probability is exp(score - margin).
    marginalsCol: the probability of each of `labels` at each token.
    """

    _plain_class = PlainCRF
    _local: PlainCRF

    @property
    def numFeatures(self) -> int:
        """The number of attributes, or of the feature function's keys."""
        return self._local.n_attributes_

    def setFeatureFunction(self, function: FeatureFunction) -> Self:
        """A saved model holds no code, so one that had a feature function needs it again."""
        self._local = copy_as(self._local, PlainCRF)  # Spark's copies of this model share it.
        self._local.feature_function = function
        self._scorer = self._new_scorer()
        return self

    @staticmethod
    def _copied(local: Any, new_class: type[Stored]) -> Any:
        crf: Any = copy_as(local, new_class)
        crf.feature_function = local.feature_function
        return crf

    def _inputs(self, dataset: DataFrame, name: str) -> tuple[dict[str, Column], Scorer]:
        self._lattice([])  # Refuses now if the feature function is missing.
        return {name: self._tokens(dataset, name)}, self._scorer

    def _tokens(self, dataset: DataFrame, name: str) -> Column:
        if self._local.feature_function is not None:
            return columns.sequences(dataset, name)

        def accepts(found: DataType) -> bool:
            is_vector = found.simpleString() == columns.VECTOR
            return is_vector or isinstance(found, MapType | StructType | ArrayType)

        wanted = "maps, structs, arrays or vectors, or a matrix"
        tokens = columns.sequences(dataset, name, accepts, wanted, also=[columns.MATRIX])
        step = columns.step_type(dataset, name)
        are_numbers = step is not None and columns.is_measurement(step)
        return columns.numbers(dataset, name) if are_numbers else tokens
