"""The hierarchical model of one field: members' levels and variances are draws from a prior.

    level ~ Normal(centre, between)      variance ~ scaled inverse chi-squared(freedom, within)

The prior is empirical Bayes, and each member counts once. Its variances are fitted as in Smyth
(2004), by the moments of their logs.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from streamgen.core.kernels import Floats, shared
from streamgen.robust.kernels.student import MAD_TO_SIGMA
from streamgen.stats.density import Forecast

_LEAST_MEMBERS = 5
_LEAST_FREEDOM, _MOST_FREEDOM = 3.0, 100.0
#: A member further off than so many standard deviations is left out, and is not shrunk.
_FAR = 4.0
#: However alike peers are, a level is not odd for lying within a fraction of their noise.
_TOLERANCE = 0.5
_SMOOTHING = 0.2


class Prior(NamedTuple):
    centre: float
    between: float
    within: float
    freedom: float
    members: int
    #: How much more the members' log variances differ than chance would make them.
    excess: float
    #: How far a member's values follow each other, from 0 to 1: its mean is then less sure.
    persistence: float = 0.0

    def is_within(self, level: float, scales: float) -> bool:
        """Say whether a level is within so many scales of `level_among_peers`, for any count."""
        return (level - self.centre) ** 2 < scales**2 * (self.between + _TOLERANCE**2 * self.within)


def fit_prior(
    counts: Floats, means: Floats, squares: Floats, least: float, earlier: Prior | None
) -> Prior | None:
    """Fit members' counts, means and sums of squares. `least` is the least variance to believe."""
    freedoms = counts[counts >= 2.0] - 1.0
    if len(counts) < _LEAST_MEMBERS or len(freedoms) < _LEAST_MEMBERS or freedoms.sum() < 12.0:
        return None
    noise = special.zeta(2.0, freedoms / 2.0)  # the variance of a chi-squared's log
    logs = np.log(np.maximum(squares[counts >= 2.0] / freedoms, least))
    logs += np.log(freedoms / 2.0) - special.digamma(freedoms / 2.0)
    middle = median(logs)
    reach = _FAR * np.maximum(np.sqrt(noise), MAD_TO_SIGMA * median(abs(logs - middle)))
    logs, weights = np.clip(logs, middle - reach, middle + reach), 1.0 / (noise + 0.25)
    mean = _average(logs, weights)
    excess = _average((logs - mean) ** 2 - noise, weights**2)
    if earlier is not None:
        excess = earlier.excess + _SMOOTHING * (excess - earlier.excess)
    # It is taken at the high end of its error, as too low a value would raise false alarms.
    cautious = excess + _average(noise, weights**2) / math.sqrt(len(logs))
    freedom = min(1.0 + 2.0 / max(cautious, 1e-9), _MOST_FREEDOM, float(freedoms.sum()) / 2.0)
    freedom = max(freedom, _LEAST_FREEDOM)
    within = math.exp(mean + float(special.digamma(freedom / 2.0)) - math.log(freedom / 2.0))
    within = max(within, least)

    gaps, errors = means - median(means), within / counts
    spread = (MAD_TO_SIGMA * median(abs(gaps))) ** 2
    is_near = gaps**2 <= _FAR**2 * np.maximum(spread, errors + _TOLERANCE**2 * within)
    near, size = means[is_near], int(np.count_nonzero(is_near))
    centre = near.sum() / size
    between = ((near - centre) ** 2).sum() / (size - 1) - errors[is_near].sum() / size
    return Prior(float(centre), max(float(between), 0.0), within, freedom, size, excess)


def median(values: Floats) -> float:
    """`np.median`, without the overhead that is most of its time on a few hundred values."""
    ordered = np.sort(values)
    return (ordered.item(len(values) // 2) + ordered.item((len(values) - 1) // 2)) / 2.0


@shared
def posterior_variance(
    prior_freedom: float, within: float, count: float, squares: float
) -> tuple[float, float]:
    """Return a member's variance, and the degrees of freedom behind it."""
    freedom = prior_freedom + max(count - 1.0, 0.0)
    return (prior_freedom * within + squares) / freedom, freedom


def predictive(prior: Prior, count: float, mean: float, squares: float) -> Forecast:
    """Return the distribution of a member's next value."""
    variance, freedom = posterior_variance(prior.freedom, prior.within, count, squares)
    between, gap = prior.between * (1.0 + 1.0 / prior.members), mean - prior.centre
    if count and gap * gap > _FAR**2 * (between + variance / count):
        between = gap * gap  # the prior's tail is heavy, so a member that is far off is believed
        kept = variance / (variance + count * between)
    else:
        kept = max(variance / (variance + count * between), prior.persistence)
    # Split the predictive variance by where it was estimated, as each part has its own freedom.
    own, common = variance + kept * (1.0 - kept) * between, kept * kept * between
    return _sum_of(prior.centre + (1.0 - kept) * gap, own, freedom, common, prior.members)


def level_among_peers(prior: Prior, count: float, widening: float) -> Forecast:
    """Return the distribution of the mean of `count` values of a member that is like the rest."""
    noise = prior.within * (_TOLERANCE**2 + max(1.0 / count, prior.persistence))
    between = prior.between * (1.0 + 1.0 / prior.members)
    level = _sum_of(prior.centre, noise, prior.freedom, between, prior.members)
    return level._replace(scale=level.scale * widening)


def _average(values: Floats, weights: Floats) -> float:
    return float((values * weights).sum() / weights.sum())


def _sum_of(location: float, noise: float, freedom: float, level: float, members: int) -> Forecast:
    """Two estimated variances add up, with Satterthwaite's degrees of freedom."""
    share = level / (noise + level)
    together = 1.0 / ((1.0 - share) ** 2 / freedom + share**2 / max(members - 1.0, 1.0))
    return Forecast(location, math.sqrt(noise + level), min(together, max(freedom, members - 1.0)))
