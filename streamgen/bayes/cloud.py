"""A distribution held as weighted particles."""

import math
from typing import Any

import numpy as np
from scipy import special
from scipy.spatial import distance

from streamgen.core.kernels import Floats
from streamgen.stats.kernels.logs import LOG_2PI


class Cloud:
    """Weighted particles, with the methods of a frozen SciPy distribution.

    `rvs` and `logpdf` smooth them: each is drawn in toward the mean and blurred, by amounts that
    keep the covariance, and never past what `prior` allows.
    """

    def __init__(self, particles: Floats, log_weights: Floats, prior: Any) -> None:
        self.particles = particles
        self.log_weights = log_weights - np.logaddexp.reduce(log_weights)
        self.weights = np.exp(self.log_weights)
        self._prior = prior
        self._blur = len(particles) ** (-1 / (particles[0].size + 4))  # Scott's rule

    def mean(self) -> Any:
        """Return the mean."""
        return self.weights @ self.particles

    def cov(self) -> Floats:
        """Return the covariance matrix."""
        return np.atleast_2d(np.cov(self.particles.T, aweights=self.weights, ddof=0))

    def interval(self, level: float) -> Any:
        """Return the lower and upper limits of each parameter's central interval."""
        tails = [(1 - level) / 2, (1 + level) / 2]
        return np.quantile(self.particles, tails, 0, method="inverted_cdf", weights=self.weights)

    def rvs(self, size: int, random_state: Any = None) -> Floats:
        """Draw from the smoothed particles."""
        rng = np.random.default_rng(random_state)
        chosen = self.resample(size, rng)
        moved = self._drawn_in(chosen) + self._blur * self.noise(size, rng)
        possible = self.log_prior(moved) > -math.inf
        chosen[possible] = moved[possible]
        return rng.permutation(chosen)

    def logpdf(self, points: Any) -> Floats:
        """Return the log density of the smoothed particles."""
        factor = self._blur * self._factor()
        centres, places = (
            np.linalg.solve(factor, np.reshape(array - self.mean(), (-1, len(factor))).T).T
            for array in (self._drawn_in(self.particles), np.asarray(points, float))
        )
        logs = [
            special.logsumexp(self.log_weights - distance.cdist(few, centres, "sqeuclidean") / 2, 1)
            for few in np.array_split(places, len(places) // 64 + 1)
        ]
        scale = np.log(np.diag(factor)).sum() + len(factor) * LOG_2PI / 2
        return np.where(self.log_prior(points) > -math.inf, np.concatenate(logs) - scale, -math.inf)

    def log_prior(self, points: Any) -> Floats:
        """Return the prior's log density, which is -inf outside its support."""
        return np.array(self._prior.logpdf(points), float).reshape(-1)

    def resample(self, size: int, rng: np.random.Generator) -> Floats:
        """Draw particles by weight, systematically, which adds the least noise."""
        marks = (np.arange(size) + rng.random()) / size
        cumulative = np.cumsum(self.weights)
        return np.asarray(
            self.particles[np.searchsorted(cumulative, marks * cumulative[-1], "right")]
        )

    def noise(self, size: int, rng: np.random.Generator) -> Floats:
        """Draw normal steps that have the particles' covariance."""
        steps = rng.standard_normal((size, self.particles[0].size)) @ self._factor().T
        return np.reshape(steps, (size, *self.particles.shape[1:]))

    def safe_step(self, logs: Floats, most: float) -> float:
        """Return about the largest weight up to `most` at which `logs` spare half the cloud."""
        step = most
        for _ in range(1_000):
            log_weights = self.log_weights + step * logs
            weights = np.exp(log_weights - log_weights.max())
            if weights.sum() ** 2 >= 0.5 * len(weights) * (weights @ weights):
                break
            if step * np.ptp(logs[logs > -math.inf]) < 0.1:
                return step / 2  # only a move can help now, so leave something to move for
            step /= 2
        return step

    def _drawn_in(self, particles: Floats) -> Any:
        return self.mean() + math.sqrt(1 - self._blur**2) * (particles - self.mean())

    def _factor(self) -> Any:
        covariance = self.cov()
        return np.linalg.cholesky(covariance + np.diag(1e-12 * np.diag(covariance) + 1e-300))
