"""The conjugate posterior of a multivariate normal's mean."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from streamgen.bayes import by_field
from streamgen.bayes.posterior import Posterior, interval, normal
from streamgen.core.kernels import Floats
from streamgen.mle.families import VectorData
from streamgen.stats.density import Density
from streamgen.stats.kernels.logs import LOG_2PI


class _Belief(NamedTuple):
    mean: Density
    predictive: Density
    log_evidence: float


class NormalKnownCovariance(VectorData, Posterior):
    """The mean of events with a known `covariance`, under a normal prior.

    Each setting is one number for every field, a dict by field, or a matrix as a dict of dicts.

    >>> from streamgen import bayes
    >>> model = bayes.NormalKnownCovariance(covariance={"a": 1.0, "b": 3.0})
    >>> for _ in range(3):
    ...     model.update({"a": 4.0, "b": 4.0})
    >>> {name: round(mean, 9) for name, mean in model.map.items()}
    {'a': 3.0, 'b': 2.0}
    """

    def __init__(
        self,
        covariance: by_field.Matrix = 1.0,
        prior_mean: by_field.Vector = 0.0,
        prior_covariance: by_field.Matrix = 1.0,
        half_life: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(True, half_life, seed)
        self.covariance = by_field.check_matrix("covariance", covariance)
        self.prior_mean = by_field.check_vector("prior_mean", prior_mean)
        self.prior_covariance = by_field.check_matrix("prior_covariance", prior_covariance)

    @property
    def posterior(self) -> Any:
        """The mean's distribution over `fields`: a frozen `scipy.stats.multivariate_normal`."""
        return normal(self._belief().mean)

    @property
    def predictive(self) -> Any:
        """The next event's distribution: a frozen `scipy.stats.multivariate_normal`."""
        return normal(self._density())

    @property
    def map(self) -> dict[Any, float]:
        return self.mode

    @property
    def log_evidence(self) -> float:
        return self._belief().log_evidence

    def credible_interval(self, level: float = 0.95) -> dict[Any, tuple[float, float]]:
        mean = self._belief().mean
        marginals = stats.norm(mean.locations()[0], np.sqrt(np.diag(mean.matrix())))
        return dict(zip(self.fields, interval(marginals, level), strict=True))

    def sample_parameters(self) -> dict[Any, float]:
        mean = self._belief().mean
        return mean.fields.label(mean.sample(self._random, 0)[0])

    def _density(self) -> Density:
        return self._belief().predictive

    def _belief(self) -> _Belief:
        belief: _Belief = self._statistic.derived or self._infer()
        self._statistic.derived = belief
        return belief

    def _infer(self) -> _Belief:
        names = by_field.named(self.covariance, self.prior_mean, self.prior_covariance)
        fields = self._statistic.fields.union(names)
        weights, means, scatter = by_field.summarise(self._statistic, fields)
        ones, pairs = np.ones(len(fields)), np.sqrt(np.outer(weights, weights))
        noise = by_field.matrix(self.covariance, fields, ones)
        prior = by_field.matrix(self.prior_covariance, fields, ones)
        gap = by_field.vector(self.prior_mean, fields, 0 * ones) - means
        from_prior, from_data = np.linalg.inv(prior), np.linalg.inv(noise) * pairs
        covariance = np.linalg.inv(from_prior + from_data)
        shift = covariance @ from_prior @ gap
        # p(data) = p(data | mean) p(mean) / p(mean | data), taken at the posterior's peak.
        misfit = (from_data * scatter).sum() + shift @ from_data @ shift
        misfit += (gap - shift) @ from_prior @ (gap - shift)
        log_det = weights @ (LOG_2PI + _log_pivots(noise))
        log_det += (_log_pivots(prior) - _log_pivots(covariance)).sum()
        return _Belief(
            Density.single(fields, means + shift, covariance, math.inf),
            Density.single(fields, means + shift, covariance + noise, math.inf),
            float(-0.5 * (misfit + log_det)),
        )

    def _as_settings(self) -> dict[str, Any]:
        mean = self._belief().mean
        if not mean.fields.names:
            return {}
        return {"prior_mean": self.map, "prior_covariance": mean.fields.label_matrix(mean.matrix())}


def _log_pivots(matrix: Floats) -> Floats:
    return np.asarray(2 * np.log(np.diag(np.linalg.cholesky(matrix))))
