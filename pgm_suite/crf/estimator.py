"""The conditional random field as a scikit-learn estimator."""

from copy import copy
from typing import Self

from sklearn.base import BaseEstimator

from pgm_suite.crf.model import PlainCRF


class CRF(PlainCRF, BaseEstimator):  # type: ignore[misc]
    __doc__ = PlainCRF.__doc__

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_clone__(self) -> Self:
        """`init` keeps its weights, which scikit-learn would drop."""
        bare = copy(self)
        bare.init = None
        twin: Self = BaseEstimator.__sklearn_clone__(bare)
        twin.init = copy(self.init)
        return twin
