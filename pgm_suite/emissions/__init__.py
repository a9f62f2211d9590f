"""What states emit. Each kind gives log-densities and additive statistics to the chain engine."""

from pgm_suite.emissions.categorical import Categorical
from pgm_suite.emissions.counts import Multinomial, Poisson
from pgm_suite.emissions.custom import CustomEmission
from pgm_suite.emissions.gaussian import Gaussian
from pgm_suite.emissions.mixture import GaussianMixture

__all__ = ["Categorical", "CustomEmission", "Gaussian", "GaussianMixture", "Multinomial", "Poisson"]
