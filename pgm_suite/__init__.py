"""Fast, exact probabilistic models. Each public name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pgm_suite.api.crf.estimator import CRF as CRF
    from pgm_suite.api.decision.model import DecisionNetwork as DecisionNetwork
    from pgm_suite.api.dynamic.model import DynamicNetwork as DynamicNetwork
    from pgm_suite.api.hmm.estimator import HMM as HMM
    from pgm_suite.api.loading import load as load
    from pgm_suite.api.markov_chain import MarkovChain as MarkovChain
    from pgm_suite.api.naive_bayes import NaiveBayes as NaiveBayes
    from pgm_suite.api.network.model import Network as Network
    from pgm_suite.api.sequences import Sequences as Sequences
    from pgm_suite.api.tagger.estimator import Tagger as Tagger
    from pgm_suite.formats.conll import read_conll as read_conll
    from pgm_suite.parallel import use_threads as use_threads

_HOMES = {
    "CRF": "api.crf.estimator",
    "DecisionNetwork": "api.decision.model",
    "DynamicNetwork": "api.dynamic.model",
    "HMM": "api.hmm.estimator",
    "MarkovChain": "api.markov_chain",
    "NaiveBayes": "api.naive_bayes",
    "Network": "api.network.model",
    "Sequences": "api.sequences",
    "Tagger": "api.tagger.estimator",
    "load": "api.loading",
    "read_conll": "formats.conll",
    "use_threads": "parallel",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("pgm-suite")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
