"""The mixture of HMMs as a scikit-learn estimator."""

from sklearn.base import BaseEstimator

from pgm_suite.hmm.estimator import HMM
from pgm_suite.hmm.mixture.model import PlainHMMMixture


class HMMMixture(PlainHMMMixture, BaseEstimator):  # type: ignore[misc]
    __doc__ = PlainHMMMixture.__doc__
    _member_class = HMM

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None
