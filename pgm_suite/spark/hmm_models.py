"""Fitted hidden Markov models on Spark."""

from abc import abstractmethod
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from pyspark.ml.linalg import DenseMatrix, DenseVector
from pyspark.sql import Column, DataFrame
from pyspark.sql.types import DataType

from pgm_suite.chain import messages
from pgm_suite.chain.scores import Evidence
from pgm_suite.core.ragged import Floats, offsets_of
from pgm_suite.emissions.base import Values
from pgm_suite.errors import InputError, ModelError
from pgm_suite.hmm.model import PlainHMM
from pgm_suite.hmm.parameters import Parameters
from pgm_suite.hmm.summary import Summary
from pgm_suite.inputs.forms import Name
from pgm_suite.spark import columns
from pgm_suite.spark.hierarchy import Features, MarginalTaggingModel, steps_of
from pgm_suite.spark.outputs import Scorer
from pgm_suite.spark.params import HiddenMarkovModelParams
from pgm_suite.spark.persistence import ModelReader
from pgm_suite.spark.sequences import Reader, read_numbers, read_symbols

if TYPE_CHECKING:
    from pgm_suite.hmm.estimator import HMM  # noqa: F401  # Named in a string, as a base's argument.


class HMMModelReader(ModelReader):
    """Opens a saved HMM as the class that its emission calls for."""


class HMMModel(MarginalTaggingModel["HMM"], HiddenMarkovModelParams):
    """A fitted HMM on Spark, from `HiddenMarkovModel.fit`, `fromLocal` or `load`.

    >>> from pgm_suite import HMM
    >>> stay = [[0.9, 0.1], [0.1, 0.9]]
    >>> local = HMM.from_params([0.5, 0.5], stay, stay, ["sun", "rain"], ["dry", "wet"])
    >>> model = HMMModel.fromLocal(local, predictionCol="weather")
    >>> model.decode(["dry", "dry", "wet", "wet"])
    ['sun', 'sun', 'rain', 'rain']

    `transform` reads `featuresCol`, keeps every row, and adds the columns that have names:

    predictionCol: the best path, or null if it is less probable than `threshold`.
    rawPredictionCol: the `numPaths` best (score, path) structs. A score is log P(path, features).
    probabilityCol: P(best path | features).
    marginCol: the log-likelihood.
    marginalsCol: the probability of each of `labels` at each step.

    In methods, `features` is one sequence: a list, an array, a Vector, or a Matrix with a row for
    each step. Tables by step have a row for each step and a column for each of `labels`.
    """

    _plain_class = PlainHMM
    _local: PlainHMM

    @property
    def initialProb(self) -> DenseVector:
        """Each state's probability at the first step."""
        return DenseVector(self._local.start_.copy())

    @property
    def transitionProb(self) -> DenseMatrix:
        """A row for each context of `order` states, oldest first, and a column for the next."""
        return _matrix(self._parameters.table.matrix)

    @property
    def summary(self) -> Summary:
        """Why the fit stopped, what it repaired, and each state's share and emission."""
        return self._local.summary()

    @property
    def objectiveHistory(self) -> list[float]:
        """The log-likelihood before each update. Empty if counting was enough."""
        return self._local.history_

    def precomputeEmission(self, features: Features) -> Floats:
        """log P(observation | state) by step."""
        values = self._encoded(features)
        scores = np.empty((len(values), self.numClasses))
        self._parameters.emission.fill(values, scores)
        return scores

    def forward(self, emissions: Features) -> Floats:
        """The forward messages for log emission scores, each scaled to sum to 1."""
        return messages.forward_messages(self._parameters.chain, self._evidence(emissions))

    def backward(self, emissions: Features) -> Floats:
        """The backward messages for log emission scores, each scaled to sum to 1."""
        return messages.backward_messages(self._parameters.chain, self._evidence(emissions))

    def getEmissionStats(self, features: Features, gammas: Features) -> DenseMatrix:
        """A row of sums for each state, given its weight at each step. Sequences' sums add up."""
        values, weights = self._encoded(features), self._by_step("gammas", gammas)
        if len(weights) != len(values):
            raise InputError(f"there are {len(values):,} steps and {len(weights):,} rows of gammas")
        sums = self._parameters.emission.statistics(values, weights)
        return _matrix(self._by_state(sums).reshape(self.numClasses, -1))

    @classmethod
    def read(cls) -> HMMModelReader:
        return HMMModelReader(cls)

    @classmethod
    def _of(cls, local: PlainHMM, label_type: DataType | None) -> Self:
        found = _CLASSES.get(local.kind_)
        if found is None or not issubclass(found, cls):
            kinds = " or ".join(kind for kind, one in _CLASSES.items() if issubclass(one, cls))
            raise ModelError(f"{cls.__name__} takes a {kinds} emission, not {local.kind_}")
        model = found(local, label_type)
        return model._setDefault(**model._form())

    def _bare(self) -> PlainHMM:
        """The local model without its settings, which may hold the model that it started from."""
        return PlainHMM().with_fit(self._local.model, self._local.report)

    def _new_scorer(self) -> Scorer:
        return Scorer(self._bare().lattice, self._local.model.states, self._reader())

    @abstractmethod
    def _reader(self) -> Reader: ...

    def _form(self) -> dict[str, object]:
        """The params that the parameters settle."""
        return {"numStates": self.numClasses, "order": self._parameters.order}

    @abstractmethod
    def _by_state(self, statistics: Floats) -> Floats:
        """The emission's statistics, with the state as their first axis."""

    @property
    def _parameters(self) -> Parameters:
        return self._local.model.parameters

    def _encoded(self, features: Features) -> Values:
        return self._local.model.batch(self._flat(features))[0].values

    def _evidence(self, emissions: Features) -> Evidence:
        scores = self._by_step("emissions", emissions)
        return Evidence.dense(scores, offsets_of([len(scores)]))

    def _by_step(self, name: str, rows: Features) -> Floats:
        wrong = InputError(f"{name} must have {self.numClasses} numbers, none NaN, for each step")
        try:
            table = np.array(steps_of(rows), np.float64, order="C")
        except (TypeError, ValueError):
            raise wrong from None
        if len(table) and (table.shape[1:] != (self.numClasses,) or not table.max() < np.inf):
            raise wrong
        return table.reshape(-1, self.numClasses)


class MultinomialHMMModel(HMMModel):
    """An `HMMModel` of one symbol a step. `emissionProb` and `vocabulary` are its emission.

    Features are an array of strings or integers, or integers in a vector or a one-column matrix.
    """

    @property
    def vocabulary(self) -> list[Name]:
        """The symbols, in the order of the columns of `emissionProb`."""
        return list(self._local.symbols_ or ())

    @property
    def numFeatures(self) -> int:
        """The number of symbols."""
        return len(self.vocabulary)

    @property
    def emissionProb(self) -> DenseMatrix:
        """A row for each state and a column for each symbol."""
        return _matrix(self._local.emission_)

    def _form(self) -> dict[str, object]:
        return super()._form() | {"emissionType": "multinomial"}

    def _by_state(self, statistics: Floats) -> Floats:
        return statistics[: self.numFeatures].T

    def _reader(self) -> Reader:
        return partial(read_symbols, known=set(map(type, self.vocabulary)))

    def _features(self, dataset: DataFrame, name: str) -> Column:
        return columns.symbols(dataset, name, self.vocabulary)


class GaussianHMMModel(HMMModel):
    """An `HMMModel` of numbers, whose emission is in `weights`, `means` and `covariances`.

    Features are an array of numbers, of arrays or of vectors; a vector, with a number for each
    step; or a matrix, with a row for each step.
    """

    @property
    def numFeatures(self) -> int:
        """The number of values at each step."""
        return self._parameters.emission.n_columns

    @property
    def weights(self) -> Floats:
        """(states, components)"""
        weights = self._parameters.emission.parameters.get("weights")
        return np.ones((self.numClasses, 1)) if weights is None else weights.copy()

    @property
    def means(self) -> Floats:
        """(states, features), or (states, components, features) for a mixture."""
        return self._parameters.emission.parameters["means"].copy()

    @property
    def covariances(self) -> Floats:
        """For each mean: a variance, a variance for each feature, or a matrix."""
        return self._parameters.emission.parameters["covariances"].copy()

    def _form(self) -> dict[str, object]:
        return super()._form() | {
            "emissionType": "gaussian",
            "numMixtures": self.weights.shape[1],
            "covarianceType": self._parameters.emission.arguments["covariance"],
        }

    def _by_state(self, statistics: Floats) -> Floats:
        return statistics.swapaxes(0, 1) if self._local.kind_ == "mixture" else statistics

    def _reader(self) -> Reader:
        return partial(read_numbers, width=self.numFeatures)

    def _features(self, dataset: DataFrame, name: str) -> Column:
        return columns.numbers(dataset, name)


_CLASSES: dict[str, type[HMMModel]] = {
    "categorical": MultinomialHMMModel,
    "gaussian": GaussianHMMModel,
    "mixture": GaussianHMMModel,
}


def _matrix(table: Floats) -> DenseMatrix:
    return DenseMatrix(len(table), table.shape[1], table.flatten("F"))
