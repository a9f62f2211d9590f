"""Fitted hidden Markov models on Spark."""

from collections.abc import Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pyspark.ml.linalg import DenseMatrix, DenseVector
from pyspark.sql import Column, DataFrame
from pyspark.sql.types import DataType

from pgm_suite.chain import messages
from pgm_suite.chain.scores import Chain, Evidence
from pgm_suite.core.ragged import Floats, offsets_of
from pgm_suite.emissions.base import Emission, Values
from pgm_suite.errors import InputError, ModelError
from pgm_suite.hmm.model import PlainHMM
from pgm_suite.hmm.named import names_in
from pgm_suite.hmm.parameters import Parameters
from pgm_suite.hmm.settings import describing
from pgm_suite.hmm.summary import Summary
from pgm_suite.inputs.batches import Flat
from pgm_suite.inputs.forms import Name
from pgm_suite.spark.hierarchy import Features, MarginalTaggingModel, steps_of
from pgm_suite.spark.outputs import Scorer
from pgm_suite.spark.params import FAMILIES, KEYWORDS, HiddenMarkovModelParams
from pgm_suite.spark.persistence import ModelReader
from pgm_suite.spark.sources import Wanted
from pgm_suite.transitions.rates import Rates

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

    `transform` reads `featuresCol`, the model's covariates by their names, and in continuous time
    `timeCol`. It keeps every row, and adds the columns that have names:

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
    def numFeatures(self) -> int:
        """The number of values that each step emits."""
        return self._parameters.emission.n_columns

    @property
    def emission(self) -> Emission:
        """A copy of the local model's. `toLocal` also has the coefficients, rates and durations."""
        return deepcopy(self._parameters.emission)

    @property
    def initialProb(self) -> DenseVector:
        """Each state's probability at the first step."""
        return DenseVector(self._local.start_.copy())

    @property
    def transitionProb(self) -> DenseMatrix:
        """A row for each context of `order` states, oldest first, and a column for the next."""
        return _matrix(self._local.transition_.reshape(-1, self.numClasses))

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
        if self._parameters.emission.memory:
            raise ModelError("in the centered form, a step's score depends on earlier states too")
        values = self._encoded(features)
        scores = np.empty((len(values), self.numClasses))
        self._parameters.emission.fill(values, scores)
        return scores

    def forward(self, emissions: Features) -> Floats:
        """The forward messages for log emission scores, each scaled to sum to 1."""
        return messages.forward_messages(self._chain, self._evidence(emissions))

    def backward(self, emissions: Features) -> Floats:
        """The backward messages for log emission scores, each scaled to sum to 1."""
        return messages.backward_messages(self._chain, self._evidence(emissions))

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
        found = _CLASSES.get(local.kind_, HMMModel)
        if not issubclass(found, cls):
            kinds = " or ".join(kind for kind, one in _CLASSES.items() if issubclass(one, cls))
            raise ModelError(f"{cls.__name__} takes a {kinds} emission, not {local.kind_}")
        model = found(local, label_type)
        return model._setDefault(**model._form())

    def _bare(self) -> PlainHMM:
        """The local model without its settings, which may hold the model that it started from."""
        return PlainHMM().with_fit(self._local.model, self._local.report)

    def _new_scorer(self) -> Scorer:
        model = self._local.model
        wanted = Wanted.of(model, None)
        read = wanted.reader(model.encoding.is_one_symbol and wanted.width == 1, wanted.width)
        return Scorer(self._bare().lattice, model.states, read)

    def _inputs(self, dataset: DataFrame, name: str) -> tuple[dict[str, Column], Scorer]:
        time = self.getTimeCol() if self._is_continuous else None
        inputs, read, assembly = Wanted.of(self._local.model, time).source(dataset, name)
        return inputs, self._scorer._replace(read=read, assembly=assembly)

    def _flat(self, features: Features) -> Flat:
        if self._is_continuous:
            raise ModelError(
                "a model in continuous time needs each step's time: use transform, or toLocal()"
            )
        return super()._flat(features)

    def _form(self) -> dict[str, object]:
        """The params that the parameters settle."""
        settings = describing(self._local.model)
        form = {name: _by_column(settings[keyword]) for name, keyword in KEYWORDS.items()}
        kinds = _by_column(settings["emission"])
        kinds = list(map(_family, kinds.values() if isinstance(kinds, dict) else [kinds]))
        return form | {
            "numStates": self.numClasses,
            "order": self._parameters.order,
            "emissionType": None if None in kinds else kinds if len(set(kinds)) > 1 else kinds[0],
        }

    def _by_state(self, statistics: Floats) -> Floats:
        """The emission's statistics, with the state as their first axis."""
        raise ModelError(
            f"getEmissionStats is for multinomial and Gaussian emissions, not {self._local.kind_}"
        )

    @property
    def _is_continuous(self) -> bool:
        return isinstance(self._parameters.transitions, Rates)

    @property
    def _chain(self) -> Chain:
        form = self._form()
        for name in ("durations", "centered", "transitionOn", "continuous"):
            if form[name]:
                raise ModelError(
                    f"forward and backward need one table of transitions, which a model with "
                    f"{name} does not have; marginalsCol gives each step's probabilities"
                )
        return self._parameters.chain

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

    def _by_state(self, statistics: Floats) -> Floats:
        return statistics[: self.numFeatures].T


class GaussianHMMModel(HMMModel):
    """An `HMMModel` of numbers, whose emission is in `weights`, `means` and `covariances`.

    Features are an array of numbers, of arrays or of vectors; a vector, with a number for each
    step; or a matrix, with a row for each step.
    """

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
            "numMixtures": self.weights.shape[1],
            "covarianceType": self._parameters.emission.arguments["covariance"],
        }

    def _by_state(self, statistics: Floats) -> Floats:
        return statistics.swapaxes(0, 1) if self._local.kind_ == "mixture" else statistics


_CLASSES: dict[str, type[HMMModel]] = {
    "categorical": MultinomialHMMModel,
    "gaussian": GaussianHMMModel,
    "mixture": GaussianHMMModel,
}


def _by_column(setting: Any) -> Any:
    """A param's dict has a key for each column, where a local one may have tuples of them."""
    if not isinstance(setting, Mapping):
        return setting
    return {name: own for key, own in setting.items() for name in names_in(key)}


def _family(kind: Any) -> str | None:
    """A local kind as `emissionType` names it. None for one that only a local fit can begin."""
    if kind == "multinomial":
        return None
    kind = {"categorical": "multinomial", "mixture": "gaussian"}.get(kind, kind)
    return kind if kind in FAMILIES else None


def _matrix(table: Floats) -> DenseMatrix:
    return DenseMatrix(len(table), table.shape[1], table.flatten("F"))
