"""What states emit. Each kind gives log-densities and additive statistics to the chain engine."""

from pgm_suite.emissions.categorical import Categorical
from pgm_suite.emissions.centered import CenteredRegression
from pgm_suite.emissions.count_regression import PoissonRegression
from pgm_suite.emissions.counts import Multinomial, Poisson
from pgm_suite.emissions.custom import CustomEmission
from pgm_suite.emissions.family_regression import NegativeBinomialRegression, StudentRegression
from pgm_suite.emissions.gamma import Gamma
from pgm_suite.emissions.gaussian import Gaussian
from pgm_suite.emissions.lagged_symbols import LaggedCategorical
from pgm_suite.emissions.mixture import GaussianMixture
from pgm_suite.emissions.negative_binomial import NegativeBinomial
from pgm_suite.emissions.regression import Regression
from pgm_suite.emissions.scipy_stats import ScipyEmission
from pgm_suite.emissions.student import StudentT
from pgm_suite.emissions.von_mises import VonMises

__all__ = [
    "Categorical",
    "CenteredRegression",
    "CustomEmission",
    "Gamma",
    "Gaussian",
    "GaussianMixture",
    "LaggedCategorical",
    "Multinomial",
    "NegativeBinomial",
    "NegativeBinomialRegression",
    "Poisson",
    "PoissonRegression",
    "Regression",
    "ScipyEmission",
    "StudentRegression",
    "StudentT",
    "VonMises",
]
