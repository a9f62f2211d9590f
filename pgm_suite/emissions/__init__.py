"""What states emit. Each kind gives log-densities and additive statistics to the chain engine."""

from pgm_suite.emissions.categorical import Categorical
from pgm_suite.emissions.centered import CenteredRegression
from pgm_suite.emissions.count_regression import PoissonRegression
from pgm_suite.emissions.counts import Multinomial, Poisson
from pgm_suite.emissions.custom import CustomEmission
from pgm_suite.emissions.gaussian import Gaussian
from pgm_suite.emissions.lagged_symbols import LaggedCategorical
from pgm_suite.emissions.mixture import GaussianMixture
from pgm_suite.emissions.regression import Regression

__all__ = [
    "Categorical",
    "CenteredRegression",
    "CustomEmission",
    "Gaussian",
    "GaussianMixture",
    "LaggedCategorical",
    "Multinomial",
    "Poisson",
    "PoissonRegression",
    "Regression",
]
