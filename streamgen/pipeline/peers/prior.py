"""The hierarchical model of one field: members' levels and variances are draws from a prior.

    level ~ Normal(centre, between)      variance ~ scaled inverse chi-squared(freedom, within)

The prior is empirical Bayes, from one vote for each member. Its variances are fitted as in Smyth
(2004), by the moments of their logs.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from streamgen.core.kernels import Floats

LEAST_VOTERS = 5
_LEAST_FREEDOM, _MOST_FREEDOM = 3.0, 100.0
#: A member further off than so many standard deviations has no vote, and is not drawn in.
_FAR = 4.0
#: However alike peers are, a level is not odd for lying within a fraction of their noise.
_TOLERANCE = 0.5
_MAD_TO_SIGMA = 1.4826
_SMOOTHING = 0.2


class Prior(NamedTuple):
    centre: float
    between: float
    within: float
    freedom: float
    voters: int
    #: How much more the members' log variances differ than chance would make them.
    excess: float
    #: How far a member's values follow each other, so that many say no more than a few.
    persistence: float = 0.0


class Student(NamedTuple):
    location: float
    scale: float
    freedom: float

    def log_pdf(self, value: float) -> float:
        t, half = (value - self.location) / self.scale, 0.5 * self.freedom
        height = (
            math.lgamma(half + 0.5) - math.lgamma(half) - 0.5 * math.log(math.pi * self.freedom)
        )
        return height - math.log(self.scale) - (half + 0.5) * math.log1p(t * t / self.freedom)

    def p_value(self, value: float) -> float:
        """Return the chance of a value at least as far off, on either side."""
        return 2.0 * float(special.stdtr(self.freedom, -abs(value - self.location) / self.scale))

    def span(self, p_value: float) -> tuple[float, float]:
        reach = -float(special.stdtrit(self.freedom, 0.5 * p_value)) * self.scale
        return self.location - reach, self.location + reach


def fit_prior(
    counts: Floats, means: Floats, squares: Floats, least: float, earlier: Prior | None
) -> Prior | None:
    """Fit members' counts, means and sums of squares. `least` is the least variance to believe."""
    freedoms = counts[counts >= 2.0] - 1.0
    if len(counts) < LEAST_VOTERS or len(freedoms) < LEAST_VOTERS or freedoms.sum() < 12.0:
        return None
    noise = special.zeta(2.0, freedoms / 2.0)  # the variance of a chi-squared's log
    logs = np.log(np.maximum(squares[counts >= 2.0] / freedoms, least))
    logs += np.log(freedoms / 2.0) - special.digamma(freedoms / 2.0)
    middle = float(np.median(logs))
    reach = _FAR * np.maximum(np.sqrt(noise), _MAD_TO_SIGMA * np.median(abs(logs - middle)))
    logs, weights = np.clip(logs, middle - reach, middle + reach), 1.0 / (noise + 0.25)
    mean = float(np.average(logs, weights=weights))
    excess = float(np.average((logs - mean) ** 2 - noise, weights=weights**2))
    if earlier is not None:
        excess = earlier.excess + _SMOOTHING * (excess - earlier.excess)
    # It is taken at the high end of its error, as too low a value would raise false alarms.
    cautious = excess + float(np.average(noise, weights=weights**2)) / math.sqrt(len(logs))
    freedom = min(1.0 + 2.0 / max(cautious, 1e-9), _MOST_FREEDOM, float(freedoms.sum()) / 2.0)
    freedom = max(freedom, _LEAST_FREEDOM)
    within = math.exp(mean + float(special.digamma(freedom / 2.0)) - math.log(freedom / 2.0))
    within = max(within, least)

    gaps, errors = means - np.median(means), within / counts
    spread = (_MAD_TO_SIGMA * np.median(abs(gaps))) ** 2
    voters = gaps**2 <= _FAR**2 * np.maximum(spread, errors + _TOLERANCE**2 * within)
    between = max(float(np.var(means[voters], ddof=1) - errors[voters].mean()), 0.0)
    return Prior(float(means[voters].mean()), between, within, freedom, int(voters.sum()), excess)


def posterior_variance(prior: Prior, count: float, squares: float) -> tuple[float, float]:
    """Return a member's variance, and the degrees of freedom behind it."""
    freedom = prior.freedom + max(count - 1.0, 0.0)
    return (prior.freedom * prior.within + squares) / freedom, freedom


def predictive(prior: Prior, count: float, mean: float, squares: float) -> Student:
    """Return the distribution of a member's next value."""
    variance, freedom = posterior_variance(prior, count, squares)
    between, gap = prior.between * (1.0 + 1.0 / prior.voters), mean - prior.centre
    if count and gap * gap > _FAR**2 * (between + variance / count):
        between = gap * gap  # the prior's tail is heavy, so a member that is far off is believed
        kept = variance / (variance + count * between)
    else:
        kept = max(variance / (variance + count * between), prior.persistence)
    # What the member's own values leave unknown of its level is as doubtful as their variance.
    own, shared = variance + kept * (1.0 - kept) * between, kept * kept * between
    return _sum_of(prior.centre + (1.0 - kept) * gap, own, freedom, shared, prior.voters)


def level_among_peers(prior: Prior, count: float) -> Student:
    """Return the distribution of the mean of `count` values of a member that is like the rest."""
    noise = prior.within * (_TOLERANCE**2 + max(1.0 / count, prior.persistence))
    between = prior.between * (1.0 + 1.0 / prior.voters)
    return _sum_of(prior.centre, noise, prior.freedom, between, prior.voters)


def _sum_of(location: float, noise: float, freedom: float, level: float, voters: int) -> Student:
    """Two estimated variances add up, with Satterthwaite's degrees of freedom."""
    share = level / (noise + level)
    together = 1.0 / ((1.0 - share) ** 2 / freedom + share**2 / max(voters - 1.0, 1.0))
    return Student(location, math.sqrt(noise + level), min(together, max(freedom, voters - 1.0)))
