"""Maximum-likelihood distributions of single values. Until one has data, its log_pdf is 0."""

import math
from typing import Any, Self

from scipy import special, stats

from streamgen.mle.families import BinaryData, CategoryData, CountData, RealData, log_share
from streamgen.mle.information import Comparable
from streamgen.stats.checks import settings
from streamgen.stats.density import Forecast
from streamgen.stats.estimate import usable_variance
from streamgen.stats.kernels.logs import LOG_2PI, log_count


class Gaussian(RealData, Comparable):
    """A normal distribution. The variance is the scatter over n - `ddof`.

    >>> from streamgen import mle
    >>> gaussian = mle.Gaussian()
    >>> gaussian.update_many([1.0, 2.0, 3.0, 6.0])
    >>> gaussian.mean, gaussian.variance, round(gaussian.log_pdf(3.0), 3)
    (3.0, 3.5, -1.545)
    """

    def __init__(
        self, ddof: float = 0, half_life: float | None = None, seed: int | None = None
    ) -> None:
        super().__init__(half_life, seed)
        self.ddof = settings.number("ddof", ddof, 0)

    @property
    def mean(self) -> float:
        """The weighted mean."""
        return float(self._statistic.of_field(0)[1])

    @property
    def variance(self) -> float:
        """The variance. Where that is 0, densities use a spread of a millionth of the mean."""
        weight, _, scatter = self._statistic.of_field(0)
        return float(scatter / (weight - self.ddof)) if weight > self.ddof else 0.0

    @property
    def std(self) -> float:
        """The standard deviation."""
        return math.sqrt(self.variance)

    def forecast(self) -> Forecast:
        mean = self.mean
        return Forecast(mean, math.sqrt(usable_variance(self.variance, mean)))

    def _log_pdf(self, value: float) -> float:
        return super()._log_pdf(value) if self.n_samples else 0.0

    def _cross_entropy(self, other: Self) -> float:
        p, q = self.forecast(), other.forecast()
        spread = math.hypot(p.scale, p.location - q.location) / q.scale
        return math.log(q.scale) + 0.5 * (LOG_2PI + spread * spread)


class Bernoulli(BinaryData, Comparable):
    """The share of values that are true.

    >>> from streamgen import mle
    >>> coin = mle.Bernoulli()
    >>> coin.update_many([True, False, True, True])
    >>> coin.p
    0.75
    """

    def __init__(self, half_life: float | None = None, seed: int | None = None) -> None:
        super().__init__(half_life, seed)

    @property
    def p(self) -> float:
        true, false = self._outcomes()
        return true / (true + false) if true + false else 0.5

    def _log_pdf(self, value: bool) -> float:
        return log_share(self._statistic.weight(value), self.n_samples) if self.n_samples else 0.0

    def _cross_entropy(self, other: Self) -> float:
        return -sum(p * other.log_pdf(value) for value in (True, False) if (p := self(value)))


class Categorical(CategoryData, Comparable):
    """The share of each value. An unseen one is impossible; `bayes.DirichletCategorical` allows it.

    Past `max_categories` the rarest values are pooled, and any value not held gets their share.

    >>> from streamgen import mle
    >>> colours = mle.Categorical()
    >>> colours.update_many(["red", "blue", "red", "red"])
    >>> colours.probabilities, colours.log_pdf("green")
    ({'red': 0.75, 'blue': 0.25}, -inf)
    """

    def __init__(
        self, max_categories: int = 10_000, half_life: float | None = None, seed: int | None = None
    ) -> None:
        super().__init__(max_categories, half_life, seed)
        self.max_categories = max_categories

    @property
    def probabilities(self) -> dict[Any, float]:
        total = self.n_samples
        return {value: weight / total for value, weight in self._statistic.as_dict().items()}

    def _log_pdf(self, value: Any) -> float:
        weight = self._statistic.weight(value) or self._statistic.dropped()[0]
        return log_share(weight, self.n_samples) if self.n_samples else 0.0

    def _cross_entropy(self, other: Self) -> float:
        shares = {**self.probabilities, None: math.exp(self._log_pdf(None))}
        return -sum(p * other._log_pdf(value) for value, p in shares.items() if p)


class Poisson(CountData, Comparable):
    """A Poisson distribution, whose rate is the mean count.

    >>> from streamgen import mle
    >>> calls = mle.Poisson()
    >>> calls.update_many([2, 0, 3, 3])
    >>> calls.rate, round(calls(0), 3)
    (2.0, 0.135)
    """

    def __init__(self, half_life: float | None = None, seed: int | None = None) -> None:
        super().__init__(half_life, seed)

    @property
    def rate(self) -> float:
        """The mean count."""
        return max(float(self._statistic.of_field(0)[1]), 0.0)

    @property
    def mode(self) -> int:
        return int(self.rate)

    def _draw(self, n: int) -> Any:
        return self._random.poisson(self.rate, n)

    def _log_pdf(self, value: float) -> float:
        return log_count(value, self.rate, math.inf) if self.n_samples else 0.0

    def _cross_entropy(self, other: Self) -> float:
        rate = self.rate
        if rate > 1_000:  # the sum is long and cancels, and its expansion is good to 1e-13
            entropy = 0.5 * (LOG_2PI + 1 + math.log(rate))
            entropy -= (1 / 12 + (1 / 24 + 19 / 360 / rate) / rate) / rate
        else:
            entropy = special.entr(stats.poisson.pmf(range(int(2 * rate) + 50), rate)).sum()
        return float(entropy + special.kl_div(rate, other.rate))
