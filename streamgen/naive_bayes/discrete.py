"""Each class's distribution of words, categories and counts."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamgen.core.kernels import Floats, kernel
from streamgen.stats import Counts, Moments
from streamgen.stats.kernels.logs import log_count

# With no smoothing at all, an event could be impossible in every class.
_LEAST_ALPHA = 1e-10
# Jeffreys' prior for a Poisson rate is worth half a count.
_PRIOR_COUNT = 0.5


def log_draws(counts: Counts, amounts: Mapping[Any, float], alpha: float, bayes: bool) -> Floats:
    """Return each class's log probability of drawing these amounts of values, given their sum.

    That is a multinomial with `alpha` added to each count or, for `bayes`, a Dirichlet-multinomial.
    A value that no class has seen gets the same probability in all, so it favours none of them.
    """
    known = [value for value in amounts if value in counts]
    drawn = np.array([amounts[value] for value in known], float)
    alpha, unknown = max(alpha, _LEAST_ALPHA), unseen_share(counts)
    totals = counts.kept() + alpha * len(counts.values)
    logs = _log_sequence(counts.weights(known) + alpha, totals, drawn, bayes)
    size, known_size = sum(amounts.values()), sum(amounts[value] for value in known)
    orders = math.lgamma(size + 1) - sum(math.lgamma(amount + 1) for amount in amounts.values())
    new = (size - known_size) * math.log(unknown)
    return logs + orders + new + (known_size * math.log1p(-unknown) if known else 0.0)


def unseen_share(counts: Counts) -> float:
    """Return the chance of a new value: about how often one was new (Witten and Bell, 1991)."""
    new = len(counts.values) + float(counts.dropped().sum())
    return min(new / (new + float(counts.kept().sum())), 1 - 1e-9) if counts.values else 1.0


def value_shares(counts: Counts, alpha: float) -> Floats:
    """Return each known value's probability in each class, as (values, classes)."""
    weights = counts.weights(counts.values) + max(alpha, _LEAST_ALPHA)
    return np.asarray(weights / weights.sum(axis=0))


def count_rates(moments: Moments, bayes: bool) -> tuple[Floats, Floats]:
    """Return the mean and negative binomial shape of each count field, as (classes, fields)."""
    weights, means = moments.weights(), np.maximum(moments.means(), 0.0)
    pooled = (weights * means).sum(axis=0) / weights.sum(axis=0)
    # A class that has not seen a field borrows one row's worth from the others.
    means, weights = np.where(weights > 0, means, pooled), np.where(weights > 0, weights, 1.0)
    if bayes:
        return means + _PRIOR_COUNT / weights, means * weights + _PRIOR_COUNT
    return np.maximum(means, _LEAST_ALPHA), np.full(means.shape, math.inf)


@kernel
def log_counts(row: Floats, means: Floats, shapes: Floats) -> Floats:
    """Return each class's log probability of a row of counts, of which some may be missing."""
    logs = np.zeros(len(means))
    for group in range(len(means)):
        for j in range(len(row)):
            if not math.isnan(row[j]):
                logs[group] += log_count(row[j], means[group, j], shapes[group, j])
    return logs


@kernel
def _log_sequence(weights: Floats, totals: Floats, drawn: Floats, bayes: bool) -> Floats:
    logs = np.zeros(len(totals))
    for group in range(len(totals)):
        size = 0.0
        for i in range(len(drawn)):
            logs[group] += _log_rise(weights[i, group], drawn[i], bayes)
            size += drawn[i]
        if size > 0.0:
            logs[group] -= _log_rise(totals[group], size, bayes)
    return logs


@kernel
def _log_rise(weight: float, draws: float, bayes: bool) -> float:
    """Return log weight^draws or, if each draw adds to the weight, the log rising factorial."""
    if bayes and draws != 1.0:
        return math.lgamma(weight + draws) - math.lgamma(weight)
    return draws * math.log(weight)
