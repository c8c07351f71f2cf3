"""The library's models as steps of a river pipeline."""

from streamgen.preprocessing.steps import Imputer, LikelihoodFeatures

__all__ = ["Imputer", "LikelihoodFeatures"]
