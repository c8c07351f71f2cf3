"""The prior that groups' regressions share, by restricted maximum likelihood.

Each group has y = w · (x, 1) + Normal(0, noise), where w ~ Normal(mean, spread). `mean` is
integrated out, and EM finds `spread` and `noise` (Laird and Ware, 1982). All of it is worked in
standard units, so floors are relative. Arrays are (groups, ...), and the target is the last field.
"""

from typing import Any, NamedTuple

import numpy as np

from streamgen.core.kernels import Floats
from streamgen.stats import Moments
from streamgen.stats.estimate import usable_variance
from streamgen.stats.kernels.moments import MEAN, SCATTER, WEIGHT

# A fixed number, so that the fit is a smooth function of the statistics.
_EM_STEPS = 50
# The precision of `mean` along a feature that has not varied.
_VAGUE = 1e-6
# Keeps matrices invertible where a fit is exact, or one feature copies another.
_FLOOR = 1e-12


class Units(NamedTuple):
    """The fields' places in the moments, and their centres and scales over all groups."""

    order: list[int]
    centres: Floats
    scales: Floats


class Groups(NamedTuple):
    """Each group's weight, means and scatter, and its XᵀX and Xᵀy with X = (x, 1)."""

    n: Floats
    means: Floats
    scatter: Floats
    gram: Floats
    moment: Floats


class Prior(NamedTuple):
    """The fitted prior. `doubt` is the covariance of `mean`."""

    units: Units
    mean: Floats
    doubt: Floats
    spread: Floats
    noise: float


def summarise(moments: Moments, slots: Any, units: Units) -> Groups:
    """Return some groups in standard units. A field that one has not seen stands at its centre."""
    table, n, order = moments.table[slots].real, moments.totals[slots], units.order
    weights = table[:, WEIGHT, order]
    means = np.where(weights > 0, (table[:, MEAN, order] - units.centres) / units.scales, 0.0)
    scatter = table[:, SCATTER:] + np.tril(table[:, SCATTER:], -1).mT
    stretch = np.sqrt(n[:, None] / np.where(weights > 0, weights, np.inf)) / units.scales
    scatter = scatter[:, order][:, :, order] * stretch[:, :, None] * stretch[:, None, :]
    centres = np.column_stack([means[:, :-1], np.ones(len(n))])
    gram = n[:, None, None] * centres[:, :, None] * centres[:, None, :]
    gram[:, :-1, :-1] += scatter[:, :-1, :-1]
    moment = (n * means[:, -1])[:, None] * centres
    moment[:, :-1] += scatter[:, :-1, -1]
    return Groups(n, means, scatter, _firmed(gram), moment)


def fit(moments: Moments, target: str) -> Prior:
    """Return the prior of all groups of `moments`. O(groups d³) for each step."""
    units = _units(moments, target)
    groups = summarise(moments, np.flatnonzero(moments.totals), units)
    prior = _centred(groups, units, np.eye(len(units.order)), 1.0)
    for _ in range(_EM_STEPS):
        weights, covariances, reliance = posteriors(groups, prior)
        gaps, shared = weights - prior.mean, (reliance @ prior.doubt).mean(axis=0)
        spread = gaps.T @ gaps / len(gaps) + covariances.mean(axis=0) + prior.doubt
        spread -= shared + shared.T
        errors = _squared_errors(groups, weights) + (groups.gram * covariances).sum()
        noise = max(errors / groups.n.sum(), _FLOOR)
        prior = _centred(groups, units, _firmed(spread + spread.T) / 2, noise)
    return prior


def posteriors(groups: Groups, prior: Prior) -> tuple[Floats, Floats, Floats]:
    """Return the mean and covariance of each group's w, and how it relies on the prior's mean."""
    gains = _gains(groups, prior.spread, prior.noise)
    misfit = groups.moment - groups.gram @ prior.mean
    weights = prior.mean + (prior.spread @ gains @ misfit[:, :, None])[:, :, 0]
    reliance = prior.noise * gains.mT
    return weights, reliance @ prior.spread + reliance @ prior.doubt @ reliance.mT, reliance


def _centred(groups: Groups, units: Units, spread: Floats, noise: float) -> Prior:
    """Return the prior with the mean that generalised least squares gives."""
    gains = _gains(groups, spread, noise)
    precision = (gains @ groups.gram).sum(axis=0)
    doubt: Any = np.linalg.inv(_firmed(precision) + _VAGUE * np.eye(len(spread)))
    mean = doubt @ np.einsum("gij,gj->i", gains, groups.moment)
    return Prior(units, mean, doubt, spread, noise)


def _gains(groups: Groups, spread: Floats, noise: float) -> Floats:
    """This form inverts neither `spread` nor a young group's XᵀX, which may both be singular."""
    return np.asarray(np.linalg.inv(noise * np.eye(len(spread)) + groups.gram @ spread))


def _squared_errors(groups: Groups, weights: Floats) -> float:
    slopes = np.column_stack([weights[:, :-1], -np.ones(len(weights))])
    offsets = (slopes * groups.means).sum(axis=1) + weights[:, -1]
    return float(groups.n @ offsets**2 + np.einsum("gi,gij,gj", slopes, groups.scatter, slopes))


def _firmed(matrices: Floats) -> Floats:
    return matrices * (1 + _FLOOR * np.eye(matrices.shape[-1]))


def _units(moments: Moments, target: str) -> Units:
    order = sorted(range(len(moments.fields)), key=moments.fields.index[target].__eq__)
    weights, means = moments.weights()[:, order], moments.means()[:, order]
    shares = weights / np.maximum(weights.sum(axis=0), 1e-300)
    # Measured from one group's mean, a constant field has no variance from rounding.
    origins = means[shares.argmax(axis=0), range(len(order))]
    centres = origins + (shares * (means - origins)).sum(axis=0)
    variances = (shares * (moments.variances()[:, order] + (means - centres) ** 2)).sum(axis=0)
    return Units(order, centres, np.sqrt(list(map(usable_variance, variances, centres))))
