"""Generative classifiers: a class prior, and a distribution for each class."""

from streamgen.naive_bayes.gaussian import GaussianClassifier, GaussianNB
from streamgen.naive_bayes.mixed import NaiveBayes
from streamgen.naive_bayes.multinomial import MultinomialNB

__all__ = ["GaussianClassifier", "GaussianNB", "MultinomialNB", "NaiveBayes"]
