"""Mixtures, learned by stepwise online EM."""

from streamgen.mixture.batch import Fit
from streamgen.mixture.models import GaussianMixture, StudentMixture

__all__ = ["Fit", "GaussianMixture", "StudentMixture"]
