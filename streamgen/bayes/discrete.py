"""Conjugate posteriors for flags, categories and counts."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special, stats

from streamgen.bayes.posterior import Posterior, interval
from streamgen.core.errors import ConfigError
from streamgen.mle.families import BinaryData, CategoryData, CountData, log_share
from streamgen.stats.checks import settings
from streamgen.stats.kernels.logs import log_count


class BetaBernoulli(BinaryData, Posterior):
    """The probability of true, under a Beta(`alpha`, `beta`) prior.

    >>> from streamgen import bayes
    >>> coin = bayes.BetaBernoulli()
    >>> coin.update_many([True, True, True])
    >>> coin.p, coin.map
    (0.8, 1.0)
    """

    def __init__(
        self,
        alpha: float = 1.0,
        beta: float = 1.0,
        half_life: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(half_life, seed)
        self.alpha: float = settings.positive("alpha", alpha)
        self.beta: float = settings.positive("beta", beta)

    @property
    def p(self) -> float:
        return self(True)

    @property
    def posterior(self) -> Any:
        """The distribution of the probability: a frozen `scipy.stats.beta`."""
        return stats.beta(*self._parameters())

    @property
    def predictive(self) -> Any:
        """The next value's distribution: a frozen `scipy.stats.bernoulli`."""
        return stats.bernoulli(self.p)

    @property
    def map(self) -> float:
        return _peak(list(self._parameters()))[0]

    @property
    def log_evidence(self) -> float:
        return float(special.betaln(*self._parameters()) - special.betaln(self.alpha, self.beta))

    def _parameters(self) -> tuple[float, float]:
        true, false = self._outcomes()
        return self.alpha + true, self.beta + false

    def _log_pdf(self, value: bool) -> float:
        true, false = self._parameters()
        return log_share(true if value else false, true + false)

    def _as_settings(self) -> dict[str, Any]:
        return dict(zip(("alpha", "beta"), self._parameters(), strict=True))


class DirichletCategorical(CategoryData, Posterior):
    """The probability of each value, with some kept for values not seen yet.

    `prior` gives known values their pseudo-counts, and `unseen` is the pseudo-count of all others
    together: a Dirichlet process, or with `unseen=0` a Dirichlet over just the values in `prior`.
    Results use None for the unseen values. Past `max_categories`, the rarest values join them.

    >>> from streamgen import bayes
    >>> colours = bayes.DirichletCategorical()
    >>> colours.update_many(["red", "blue", "red", "red"])
    >>> colours.probabilities, round(colours("green"), 3)
    ({'red': 0.6, 'blue': 0.2}, 0.2)
    """

    def __init__(
        self,
        prior: Mapping[Any, float] | None = None,
        unseen: float = 1.0,
        max_categories: int = 10_000,
        half_life: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(max_categories, half_life, seed)
        if not isinstance(prior, Mapping | None):
            raise ConfigError("prior must be a dict from values to their pseudo-counts")
        self._prior = {v: settings.positive(f"prior[{v!r}]", n) for v, n in (prior or {}).items()}
        self.prior = self._prior or None
        self.unseen: float = settings.number("unseen", unseen, 0)
        self.max_categories = max_categories
        self._prior_weight: float = self.unseen + sum(self._prior.values())
        if not self._prior_weight:
            raise ConfigError("with unseen=0, prior must name the possible values")

    @property
    def categories(self) -> list[Any]:
        """The values, in the order that `posterior` has them."""
        return list(self._parameters())

    @property
    def probabilities(self) -> dict[Any, float]:
        total = self._prior_weight + self.n_samples
        return {value: n / total for value, n in self._parameters().items() if value is not None}

    @property
    def posterior(self) -> Any:
        """The distribution of the probabilities: a frozen `scipy.stats.dirichlet`."""
        return stats.dirichlet(list(self._parameters().values()))

    @property
    def predictive(self) -> Any:
        """The next value's place in `categories`: a frozen `scipy.stats.rv_discrete`."""
        shares = np.atleast_1d(self.posterior.mean())
        return stats.rv_discrete(values=(np.arange(len(shares)), shares))

    @property
    def map(self) -> dict[Any, float]:
        counts = self._parameters()
        return dict(zip(counts, _peak(list(counts.values())), strict=True))

    @property
    def log_evidence(self) -> float:
        counts, start = self._statistic.as_dict(), self._prior_weight
        total = math.lgamma(start) - math.lgamma(start + sum(counts.values()))
        for value, n in counts.items():
            if prior := self._prior.get(value):
                total += math.lgamma(prior + n) - math.lgamma(prior)
            elif n:
                total += log_share(self.unseen, 1) + math.lgamma(n)
        return total

    def credible_interval(self, level: float = 0.95) -> dict[Any, tuple[float, float]]:
        counts = self._parameters()
        own = np.array(list(counts.values()))
        marginals = stats.beta(own, np.maximum(own.sum() - own, 1e-100))
        return dict(zip(counts, interval(marginals, level), strict=True))

    def sample_parameters(self) -> dict[Any, float]:
        counts = self._parameters()
        shares = self._random.dirichlet(list(counts.values()))
        return dict(zip(counts, shares.tolist(), strict=True))

    def _parameters(self) -> dict[Any, float]:
        counts = {**self._prior, **self._statistic.as_dict()}
        counts |= {value: n + self._statistic.weight(value) for value, n in self._prior.items()}
        counts[None] = self._unseen_count()
        return {value: n for value, n in counts.items() if n > 0}

    def _unseen_count(self) -> float:
        return self.unseen + float(self._statistic.dropped()[0])

    def _log_pdf(self, value: Any) -> float:
        count = self._prior.get(value, 0.0) + self._statistic.weight(value)
        return log_share(count or self._unseen_count(), self._prior_weight + self.n_samples)

    def _as_settings(self) -> dict[str, Any]:
        counts = self._parameters()
        unseen = counts.pop(None, 0.0)
        return {"prior": {value: max(n, 1e-100) for value, n in counts.items()}, "unseen": unseen}


class GammaPoisson(CountData, Posterior):
    """The rate of Poisson counts, under a Gamma(`prior_shape`, `prior_rate`) prior.

    The default is close to Jeffreys' prior, and so suits counts of any size.

    >>> from streamgen import bayes
    >>> calls = bayes.GammaPoisson(prior_shape=2.0, prior_rate=1.0)
    >>> calls.update_many([2, 0, 3, 3])
    >>> float(calls.posterior.mean()), calls.map
    (2.0, 1.8)
    """

    def __init__(
        self,
        prior_shape: float = 0.5,
        prior_rate: float = 1e-9,
        half_life: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(half_life, seed)
        self.prior_shape: float = settings.positive("prior_shape", prior_shape)
        self.prior_rate: float = settings.positive("prior_rate", prior_rate)

    @property
    def posterior(self) -> Any:
        """The rate's distribution: a frozen `scipy.stats.gamma`."""
        shape, rate = self._parameters()
        return stats.gamma(shape, scale=1 / rate)

    @property
    def predictive(self) -> Any:
        """The next count's distribution: a frozen `scipy.stats.nbinom`."""
        shape, rate = self._parameters()
        return stats.nbinom(shape, rate / (rate + 1))

    @property
    def map(self) -> float:
        shape, rate = self._parameters()
        return max(shape - 1, 0) / rate

    @property
    def mode(self) -> int:
        return int(self.map)

    @property
    def log_evidence(self) -> float:
        shape, rate = self._parameters()
        n, log_factorial, _ = self._statistic.of_field(1)
        before = math.lgamma(self.prior_shape) - self.prior_shape * math.log(self.prior_rate)
        return float(math.lgamma(shape) - shape * math.log(rate) - before - n * log_factorial)

    def _draw(self, n: int) -> Any:
        shape, rate = self._parameters()
        return self._random.poisson(self._random.gamma(shape, 1 / rate, n))

    def _parameters(self) -> tuple[float, float]:
        n, mean, _ = self._statistic.of_field(0)
        return self.prior_shape + n * max(mean, 0), self.prior_rate + n

    def _log_pdf(self, value: float) -> float:
        shape, rate = self._parameters()
        return log_count(value, shape / rate, shape)

    def _as_settings(self) -> dict[str, Any]:
        return dict(zip(("prior_shape", "prior_rate"), self._parameters(), strict=True))


def _peak(counts: list[float]) -> list[float]:
    """Return a Dirichlet's mode, or its mean where it has no single mode."""
    excess = [max(count - 1, 0.0) for count in counts]
    weights = excess if any(excess) else counts
    total = sum(weights)
    return [weight / total for weight in weights]
