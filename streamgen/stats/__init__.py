"""Sufficient statistics: add, remove, forget, merge.

A statistic is written once. MLE reads it, a posterior adds a prior to it, a classifier keeps one
for each class, and EM feeds it fractional weights.
"""

from streamgen.stats.counts import Counts
from streamgen.stats.moments import Moments
from streamgen.stats.window import Window

__all__ = ["Counts", "Moments", "Window"]
