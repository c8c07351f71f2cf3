"""Maximum-likelihood distributions."""

from streamgen.mle.information import RunningNLL
from streamgen.mle.multivariate import MultivariateGaussian
from streamgen.mle.univariate import Bernoulli, Categorical, Gaussian, Poisson

__all__ = [
    "Bernoulli",
    "Categorical",
    "Gaussian",
    "MultivariateGaussian",
    "Poisson",
    "RunningNLL",
]
