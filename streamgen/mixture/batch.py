"""Batch EM with restarts. It seeds the online learner, and tests whether to split a component."""

import math
from dataclasses import dataclass

import numpy as np

from streamgen.core.kernels import Floats
from streamgen.mixture.components import Components, Rows
from streamgen.mixture.kernels import RULE_FREEDOM

# The share of rows that a Student mixture's restarts are not judged on.
_OUTLIERS = 0.1


@dataclass(frozen=True)
class Fit:
    """How the best restart of batch EM went.

    `log_likelihoods` has the average for a row at each iteration, and never falls. `bic` is
    -2 log-likelihood + parameters * log n, where lower is better.

    >>> import numpy as np
    >>> from streamgen import mixture
    >>> fit = mixture.GaussianMixture(1).fit(np.array([[1.0], [2.0], [2.0], [3.0]])).report
    >>> fit.converged, round(fit.log_likelihoods[-1], 3)
    (True, -1.072)
    """

    log_likelihoods: tuple[float, ...]
    converged: bool
    bic: float


@dataclass(frozen=True)
class Effort:
    """How hard batch EM tries. It has converged when a row gains less than `tolerance` nats."""

    restarts: int
    max_iterations: int = 100
    tolerance: float = 1e-4


def fit(
    like: Components, rows: Rows, count: int | None, effort: Effort, rng: np.random.Generator
) -> tuple[Components, Fit]:
    """Fit `count` components, or choose by BIC up to as many as `like` has slots for."""
    medians, variances = rows.spread()
    variances = np.nan_to_num(variances, nan=1.0)
    standard = np.nan_to_num((rows.values - medians) / np.sqrt(variances)).clip(-1e50, 1e50)

    def best_of(size: int) -> tuple[Components, Fit]:
        attempts = []
        for restart in range(effort.restarts if size > 1 else 1):
            start = like.blank(size)
            centres = _spread_out(standard, rows.weights, size, restart % 2 == 1, rng)
            for slot, centre in enumerate(standard[centres]):
                mean = np.nan_to_num(medians) + centre * np.sqrt(variances)
                start.place(slot, mean, variances / 4, float(rows.weights.sum()))
            start.maximise()
            attempts.append(refine(start, rows, effort))
        if count and like.rule[RULE_FREEDOM] < math.inf:
            return min(attempts, key=lambda attempt: _robust_rank(attempt[0], rows))
        return min(attempts, key=_rank)

    most = min(count or len(like), max(len(standard) // 2, 1))
    best = best_of(most if count else 1)
    for size in range(2, 1 if count else most + 1):
        best = min(best, best_of(size), key=_rank)
        if size >= len(best[0]) + 2:
            break
    return best


def refine(components: Components, rows: Rows, effort: Effort) -> tuple[Components, Fit]:
    """Run EM from `components`."""
    total, history, converged = float(rows.weights.sum()), list[float](), False
    best = components
    while len(history) < effort.max_iterations and not converged:
        following = components.copy()
        following.masses[:], following.moments[:] = 0.0, 0.0
        average = following.expect(rows)[0] / total
        converged = len(history) > 1 and average - history[-1] < effort.tolerance
        # Only floors can make an iteration lose, and then the one before it stands.
        if len(history) < 2 or average >= history[-1]:
            best = components
            history.append(average)
        following.maximise()
        components = following
    # The first entry is of the starting guess, which is no estimate.
    return best, Fit(tuple(history[1:]), converged, bic(best, history[-1], len(rows.weights)))


def bic(components: Components, average: float, size: int) -> float:
    """Return the Bayesian information criterion of `size` rows' `average` log-likelihood."""
    parameters = len(components.alive()) * components.parameters_each() - 1
    return parameters * math.log(size) - 2 * size * average


def collapsed(components: Components) -> int:
    """Return how many components rest on too few rows for their likelihood to mean anything."""
    needed = len(components.density.fields) + 1.5 if components.full else 2.5
    return int(np.count_nonzero(components.rows()[components.alive()] < needed))


def _rank(attempt: tuple[Components, Fit]) -> tuple[int, float]:
    return collapsed(attempt[0]), attempt[1].bic


def _robust_rank(components: Components, rows: Rows) -> tuple[int, float]:
    """Rank without the least likely rows, which would favour spending a component on outliers."""
    logs = components.density.evaluate_rows(rows.values)[0]
    kept = logs >= np.quantile(logs, _OUTLIERS, method="inverted_cdf", weights=rows.weights)
    return collapsed(components), -float(np.average(logs[kept], weights=rows.weights[kept]))


def _spread_out(
    points: Floats, weights: Floats, count: int, wary: bool, rng: np.random.Generator
) -> list[int]:
    """Choose distinct rows by greedy k-means++. If `wary`, outliers get no special favour."""
    chosen = [int(rng.choice(len(points), p=weights / weights.sum()))]
    nearest = np.square(points - points[chosen[0]]).sum(axis=1)
    while len(chosen) < count and nearest.any():
        ceiling = np.quantile(nearest[nearest > 0], 0.9) if wary else math.inf
        appeal = weights * np.minimum(nearest, ceiling)
        trials = []
        for candidate in rng.choice(len(points), 4, p=appeal / appeal.sum()).tolist():
            after = np.minimum(nearest, np.square(points - points[candidate]).sum(axis=1))
            trials.append(((weights * np.minimum(after, ceiling)).sum(), candidate, after))
        _, candidate, nearest = min(trials, key=lambda trial: trial[0])
        chosen.append(candidate)
    return chosen
