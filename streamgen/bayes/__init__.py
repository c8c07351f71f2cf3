"""Posteriors and posterior predictives, over the same statistics as `mle`."""

from streamgen.bayes.discrete import BetaBernoulli, DirichletCategorical, GammaPoisson
from streamgen.bayes.hierarchical import HierarchicalRegression
from streamgen.bayes.known_covariance import NormalKnownCovariance
from streamgen.bayes.normal import NormalInverseGamma, NormalKnownVariance
from streamgen.bayes.particles import ParticlePosterior
from streamgen.bayes.regression import LinearRegression
from streamgen.bayes.wishart import NormalInverseWishart

__all__ = [
    "BetaBernoulli",
    "DirichletCategorical",
    "GammaPoisson",
    "HierarchicalRegression",
    "LinearRegression",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "NormalKnownCovariance",
    "NormalKnownVariance",
    "ParticlePosterior",
]
