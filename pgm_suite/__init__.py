"""Fast, exact probabilistic models. Each public name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pgm_suite.api.crf import CRF as CRF
    from pgm_suite.api.decision_network import DecisionNetwork as DecisionNetwork
    from pgm_suite.api.dynamic_network import DynamicNetwork as DynamicNetwork
    from pgm_suite.api.hmm import HMM as HMM
    from pgm_suite.api.loading import load as load
    from pgm_suite.api.markov_chain import MarkovChain as MarkovChain
    from pgm_suite.api.naive_bayes import NaiveBayes as NaiveBayes
    from pgm_suite.api.network import Network as Network
    from pgm_suite.api.sequences import Sequences as Sequences
    from pgm_suite.api.tagger import Tagger as Tagger
    from pgm_suite.formats.conll import read_conll as read_conll
    from pgm_suite.parallel import use_threads as use_threads

_HOMES = {
    "CRF": "api.crf",
    "DecisionNetwork": "api.decision_network",
    "DynamicNetwork": "api.dynamic_network",
    "HMM": "api.hmm",
    "MarkovChain": "api.markov_chain",
    "NaiveBayes": "api.naive_bayes",
    "Network": "api.network",
    "Sequences": "api.sequences",
    "Tagger": "api.tagger",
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
