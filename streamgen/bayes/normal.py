"""Conjugate posteriors of a normal distribution (Murphy, 2007)."""

import math
from typing import Any

from scipy import stats

from streamgen.bayes.posterior import Posterior, interval
from streamgen.core.errors import ConfigError
from streamgen.mle.families import RealData
from streamgen.stats.checks import settings
from streamgen.stats.density import Forecast
from streamgen.stats.estimate import PRIOR_FREEDOM, PRIOR_WEIGHT, usable_variance
from streamgen.stats.kernels.logs import LOG_2PI


class NormalKnownVariance(RealData, Posterior):
    """The mean of values with a known `variance`, under a normal prior.

    >>> from streamgen import bayes
    >>> model = bayes.NormalKnownVariance(variance=1.0, prior_mean=0.0, prior_variance=1.0)
    >>> model.update_many([2.0, 3.0, 3.0])
    >>> model.map, float(model.posterior.std())
    (2.0, 0.5)
    >>> [round(limit, 2) for limit in model.credible_interval(0.95)]
    [1.02, 2.98]
    """

    def __init__(
        self,
        variance: float = 1.0,
        prior_mean: float = 0.0,
        prior_variance: float = 1.0,
        half_life: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(half_life, seed)
        self.variance: float = settings.positive("variance", variance)
        self.prior_mean: float = settings.number("prior_mean", prior_mean)
        self.prior_variance: float = settings.positive("prior_variance", prior_variance)

    @property
    def posterior(self) -> Any:
        """The mean's distribution: a frozen `scipy.stats.norm`."""
        mean, variance = self._parameters()
        return stats.norm(mean, math.sqrt(variance))

    @property
    def predictive(self) -> Any:
        """The next value's distribution: a frozen `scipy.stats.norm`."""
        return stats.norm(*self.forecast()[:2])

    @property
    def map(self) -> float:
        return self._parameters()[0]

    @property
    def log_evidence(self) -> float:
        n, mean, scatter = self._statistic.of_field(0)
        spread = self.variance + n * self.prior_variance
        misfit = scatter / self.variance + n * (mean - self.prior_mean) ** 2 / spread
        log_det = n * (LOG_2PI + math.log(self.variance)) + math.log(spread / self.variance)
        return float(-0.5 * (log_det + misfit))

    def _parameters(self) -> tuple[float, float]:
        n, mean, _ = self._statistic.of_field(0)
        spread = self.variance + n * self.prior_variance
        trust, doubt = n * self.prior_variance / spread, self.variance / spread
        return trust * mean + doubt * self.prior_mean, doubt * self.prior_variance

    def forecast(self) -> Forecast:
        mean, variance = self._parameters()
        return Forecast(mean, math.sqrt(variance + self.variance))

    def _as_settings(self) -> dict[str, Any]:
        return dict(zip(("prior_mean", "prior_variance"), self._parameters(), strict=True))


class NormalInverseGamma(RealData, Posterior):
    """The mean and variance of normal values. The predictive is a Student-t.

    The prior is variance ~ InverseGamma(`prior_shape`, `prior_rate`), and
    mean ~ Normal(`prior_mean`, variance / `prior_weight`). Left as None, `prior_mean` and
    `prior_rate` follow the data's own mean and variance, so the default suits any units.

    >>> from streamgen import bayes
    >>> model = bayes.NormalInverseGamma()
    >>> model.update_many([9.0, 10.0, 11.0, 10.0, 12.0, 8.0])
    >>> [round(limit, 1) for limit in model.credible_interval()["mean"]]
    [8.7, 11.3]
    """

    def __init__(
        self,
        prior_mean: float | None = None,
        prior_weight: float = PRIOR_WEIGHT,
        prior_shape: float = PRIOR_FREEDOM / 2,
        prior_rate: float | None = None,
        half_life: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(half_life, seed)
        self.prior_mean = None if prior_mean is None else settings.number("prior_mean", prior_mean)
        self.prior_weight: float = settings.positive("prior_weight", prior_weight)
        self.prior_shape: float = settings.positive("prior_shape", prior_shape)
        self.prior_rate = (
            None if prior_rate is None else settings.positive("prior_rate", prior_rate)
        )

    @property
    def posterior(self) -> Any:
        """The distribution of (mean, variance): a frozen `scipy.stats.normal_inverse_gamma`."""
        if not hasattr(stats, "normal_inverse_gamma"):
            raise ConfigError("this posterior needs SciPy 1.15; credible_interval does not")
        return stats.normal_inverse_gamma(*self._parameters())

    @property
    def predictive(self) -> Any:
        """The next value's distribution: a frozen `scipy.stats.t`."""
        location, scale, freedom = self.forecast()
        return stats.t(freedom, location, scale)

    @property
    def map(self) -> dict[str, float]:
        mean, _, shape, rate = self._parameters()
        return {"mean": mean, "variance": rate / (shape + 1.5)}

    @property
    def log_evidence(self) -> float:
        _, weight, shape, rate = self._parameters()
        before = math.lgamma(self.prior_shape) - self.prior_shape * math.log(self._prior()[1])
        after = math.lgamma(shape) - shape * math.log(rate)
        narrowing = math.log(weight / self.prior_weight)
        return after - before - 0.5 * (narrowing + self.n_samples * LOG_2PI)

    @property
    def posterior_of_mean(self) -> Any:
        """The mean's distribution, with the variance integrated out: a frozen `scipy.stats.t`."""
        mean, weight, shape, rate = self._parameters()
        return stats.t(2 * shape, mean, math.sqrt(rate / shape / weight))

    def credible_interval(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        _, _, shape, rate = self._parameters()
        return {
            "mean": interval(self.posterior_of_mean, level),
            "variance": interval(stats.invgamma(shape, scale=rate), level),
        }

    def sample_parameters(self) -> dict[str, float]:
        mean, weight, shape, rate = self._parameters()
        variance = float(stats.invgamma.rvs(shape, scale=rate, random_state=self._random))
        mean = self._random.normal(mean, math.sqrt(variance / weight))
        return {"mean": mean, "variance": variance}

    def _prior(self) -> tuple[float, float]:
        n, mean, scatter = self._statistic.of_field(0)
        variance = usable_variance(scatter / n, mean) if n else 1.0
        rate = self.prior_rate or (self.prior_shape + 0.5) * variance
        return mean if self.prior_mean is None else self.prior_mean, rate

    def _parameters(self) -> tuple[float, float, float, float]:
        n, mean, scatter = self._statistic.of_field(0)
        prior_mean, prior_rate = self._prior()
        weight, gap = self.prior_weight + n, prior_mean - mean
        doubt = self.prior_weight / weight
        rate = prior_rate + 0.5 * (scatter + n * doubt * gap * gap)
        return mean + doubt * gap, weight, self.prior_shape + n / 2, rate

    def forecast(self) -> Forecast:
        mean, weight, shape, rate = self._parameters()
        return Forecast(mean, math.sqrt(rate / shape * (1 + 1 / weight)), 2 * shape)

    def _as_settings(self) -> dict[str, Any]:
        names = "prior_mean", "prior_weight", "prior_shape", "prior_rate"
        return dict(zip(names, self._parameters(), strict=True)) if self.n_samples else {}
