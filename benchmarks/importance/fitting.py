"""Logistic regression on the strongest event of each labelled incident, and of each other hour.

A label says that an incident lies somewhere in its rows. So which row stands for it is chosen
again after each fit, as in multiple-instance learning.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.importance.evidence import features
from streamgen.anomaly.engine.features import (
    BASE,
    FIELDS,
    JUMP,
    NEW_VALUE,
    REPEAT,
    SIZE,
    SURPRISE,
    TRUSTED,
    WORN_SURPRISE,
)

#: A corpus of weight 1 counts as so many incidents, beside a standard normal prior on the weights.
_INCIDENTS = 200.0
#: The shipped prior is as sure as so many verdicts would make it, so that a team's own soon count.
_VERDICTS = 20.0
#: These weights are priors, and are not fitted: the labelled corpora have no categories, and their
#: series seldom follow a model. The first takes the faintest fault of one that does to even odds.
#: The others make warnings of a new value that comes once in a thousand events, and of a large
#: spike that has come so often that it is no longer anomalous.
_PRIORS = {TRUSTED: 6.0, NEW_VALUE: 4.0, REPEAT: 0.6}
_ROUNDS = 5


class Bags(NamedTuple):
    """A corpus' notable rows: their features, their bag's number, and whether it is an incident."""

    x: np.ndarray
    bags: np.ndarray
    y: np.ndarray
    #: What a miss costs and what a false alarm does, for each row.
    costs: np.ndarray

    @classmethod
    def of(cls, corpus, weight, miss):
        parts, incidents = [], 0
        for number, series in enumerate(corpus):
            (rows, x), inside = features(series), series.incidents()
            counts = np.arange(len(inside)) >= series.start
            counts &= ~np.isin(inside, inside[~counts & (inside > 0)])
            incidents += len(set(inside[counts]) - {0})
            bags = np.where(inside, -inside, series.times // series.quiet) + (number << 32)
            kept = counts[rows]
            parts.append((x[kept], bags[rows[kept]], inside[rows[kept]] > 0))
        x, bags, y = map(np.concatenate, zip(*parts, strict=True))
        return cls(x, bags, y, np.where(y, miss, 1.0) * weight * _INCIDENTS / incidents)

    def strongest(self, weights):
        order = np.lexsort((-self.x @ weights, self.bags))
        tops = order[np.r_[True, np.diff(self.bags[order]) != 0]]
        return self.x[tops], self.y[tops], self.costs[tops]


def fit(corpora):
    """Return the weights, and a covariance for them. More of a departure never counts for less."""
    weights = np.isin(np.arange(SIZE), (SURPRISE, JUMP)).astype(float)
    bounds = [(None if k in (BASE, WORN_SURPRISE, FIELDS) else 0.0, None) for k in range(SIZE)]
    bounds = [(0.0, 0.0) if k in _PRIORS else bound for k, bound in enumerate(bounds)]
    precision = (np.arange(SIZE) != BASE).astype(float)
    for _ in range(_ROUNDS):
        parts = (corpus.strongest(weights) for corpus in corpora)
        x, y, costs = map(np.concatenate, zip(*parts, strict=True))
        data = x, y, costs, precision
        weights = minimize(_loss, weights, data, "L-BFGS-B", jac=True, bounds=bounds).x
    weights[list(_PRIORS)] = list(_PRIORS.values())
    # Verdicts are given on the events that have a severity, so those say what one is worth.
    chances = expit(x @ weights)
    shown = costs * (chances > 0.25)
    information = (x.T * (shown * chances * (1.0 - chances))) @ x / shown.sum()
    return weights, np.linalg.inv(_VERDICTS * information + np.eye(SIZE))


def _loss(weights, x, y, costs, precision):
    odds = x @ weights
    loss = costs @ np.logaddexp(0.0, np.where(y, -odds, odds)) + precision @ weights**2 / 2.0
    return loss, x.T @ (costs * (expit(odds) - y)) + precision * weights
