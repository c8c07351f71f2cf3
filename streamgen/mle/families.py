"""One base class for each kind of data: how it is read, and which statistic it goes into.

An MLE distribution and its Bayesian twin share one of these, and differ only in how they read
the statistic.
"""

import abc
import math
from collections.abc import Hashable, Mapping
from typing import Any, NoReturn

import numpy as np
from river.proba import base
from scipy import special, stats

from streamgen.core import frames
from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats
from streamgen.core.values import read_value
from streamgen.stats import Counts, Moments
from streamgen.stats.checks import inputs
from streamgen.stats.density import Forecast
from streamgen.stats.kernels.densities import FREEDOM
from streamgen.stats.model import NOTHING_LEARNED, Blame, Model, NumericModel, not_a_step
from streamgen.stats.sampling import drawn


class _NoStep:
    @property
    def _supervised(self) -> NoReturn:
        """A river pipeline asks this of each step."""
        raise AttributeError(not_a_step(self))


class Univariate(Model, _NoStep, base.Distribution):
    """A distribution of single values. A missing value teaches nothing, and has log_pdf 0."""

    reads = "number"

    def __init__(self, statistic: Any, seed: int | None) -> None:
        Model.__init__(self, seed)
        self._statistic, self.half_life = statistic, statistic.half_life

    def update(self, x: Any, w: float = 1.0) -> None:
        """Learn `x` with weight `w`."""
        value, w = self._read(x), inputs.read_weight(w)
        if value is not None:
            self._statistic.update(self._entry(value), w)

    def revert(self, x: Any, w: float = 1.0) -> None:
        """Undo `update(x, w)`."""
        value, w = self._read(x), inputs.read_weight(w)
        if value is not None:
            self._statistic.revert(self._entry(value), w)

    def update_many(self, X: Any, w: Any = None) -> None:
        """Learn a series, array or list, exactly as `update` would."""
        values = [self._read(x) for x in frames.read_list(X)]
        for value, weight in zip(values, inputs.read_weights(w, len(values)).tolist(), strict=True):
            self.update(value, weight)

    def log_pdf(self, x: Any) -> float:
        """Return the log density or log probability of `x`."""
        value = self._read(x)
        return 0.0 if value is None else self._log_pdf(value)

    def log_pdf_many(self, X: Any) -> Any:
        """Return `log_pdf` of each value, as a column of the same kind as `X`."""
        logs = np.array([self.log_pdf(x) for x in frames.read_list(X)], float)
        return frames.series_like(X, "log_pdf", logs)

    def impute(self, x: Any) -> Any:
        """Return `x`, or the likeliest value if it is missing."""
        return self.mode if self._read(x) is None else x

    def __call__(self, x: Any) -> float:
        return math.exp(self.log_pdf(x))

    @property
    def n_samples(self) -> float:
        return float(self._statistic.totals[0])

    def from_event(self, x: Mapping[Any, Any]) -> Any:
        """Return the value of a one-field event."""
        if len(x) > 1:
            raise BadInput(f"{type(self).__name__} models one field, but the event has {len(x)}")
        return next(iter(x.values()), None)

    def blame(self, x: Mapping[Any, Any], name: Hashable) -> Blame:
        return Blame(name, x[name], self.mode, 1.0)

    def sample(self, n: int | None = None) -> Any:
        """Draw a value, or an array of `n`. Categories come as a list, with None for unknown."""
        if not (self.n_samples or self._has_prior):
            raise BadInput(NOTHING_LEARNED)
        return drawn(n, self._draw)

    @abc.abstractmethod
    def _draw(self, n: int) -> Any: ...

    def _entry(self, value: Any) -> Any:
        """Return `value` as the statistic takes it."""
        return value

    @abc.abstractmethod
    def _read(self, x: Any) -> Any:
        """Return a valid value, or None for a missing one."""

    @abc.abstractmethod
    def _log_pdf(self, value: Any) -> float: ...


class RealData(Univariate, base.ContinuousDistribution):
    """Real numbers."""

    def __init__(self, half_life: float | None, seed: int | None) -> None:
        super().__init__(Moments(half_life=half_life), seed)

    def update_many(self, X: Any, w: Any = None) -> None:
        values = inputs.read_numbers(frames.read_column(X), "x")
        weights = inputs.read_weights(w, len(values)) * ~np.isnan(values)
        self._statistic.add_columns({0: values}, weights)

    def cdf(self, x: float) -> float:
        """Return the probability of a value at or below `x`."""
        location, scale, freedom = self.forecast()
        limit = x if isinstance(x, float) else inputs.read_number(x)
        return float(special.stdtr(freedom, (limit - location) / scale))

    def expect(self, x: Mapping[Any, Any], limit: int | None = None) -> dict[Hashable, Forecast]:
        return dict.fromkeys(x, self.forecast())

    def _draw(self, n: int) -> Floats:
        return self.forecast().sample(self._random, n)

    @property
    def mode(self) -> float:
        return self.forecast().location

    def _read(self, x: Any) -> float | None:
        value = inputs.read_number(x)
        return None if math.isnan(value) else value

    def _entry(self, value: float) -> dict[int, float]:
        return {0: value}

    def _log_pdf(self, value: float) -> float:
        return self.forecast().log_pdf(value)

    @abc.abstractmethod
    def forecast(self) -> Forecast:
        """Return the distribution of the next value."""


class CountData(Univariate, base.DiscreteDistribution):
    """Counts: 0, 1, 2..."""

    def __init__(self, half_life: float | None, seed: int | None) -> None:
        super().__init__(Moments(half_life=half_life), seed)

    def _read(self, x: Any) -> float | None:
        value = inputs.read_count(x)
        if value > 2**53:
            raise BadInput(f"a count is limited to 2**53, not {value:g}")
        return None if math.isnan(value) else value

    def _entry(self, value: float) -> dict[int, float]:
        return {0: value, 1: math.lgamma(value + 1)}  # the evidence needs Σ log x!


class CategoryData(Univariate, base.DiscreteDistribution):
    """Any hashable values."""

    reads = "category"

    def __init__(self, capacity: int, half_life: float | None, seed: int | None) -> None:
        super().__init__(Counts(capacity, half_life), seed)

    @property
    def n_samples(self) -> float:
        return float(self._statistic.kept()[0] + self._statistic.dropped()[0])

    @property
    @abc.abstractmethod
    def probabilities(self) -> dict[Any, float]:
        """The probability of each known value. Whatever is left over is for unknown ones."""

    @property
    def mode(self) -> Any:
        probabilities = self.probabilities
        return max(probabilities, key=probabilities.__getitem__, default=None)

    def _draw(self, n: int) -> list[Any]:
        shares = {**self.probabilities, None: math.exp(self._log_pdf(None))}
        values = list(shares)
        return [values[i] for i in self._choose(list(shares.values()), n).tolist()]

    def _read(self, x: Any) -> Hashable:
        category: Hashable = inputs.read_category(x)
        return category


class BinaryData(Univariate, base.BinaryDistribution):
    """True or false, also given as 1 or 0."""

    reads = "category"

    def __init__(self, half_life: float | None, seed: int | None) -> None:
        super().__init__(Counts(3, half_life), seed)

    @property
    @abc.abstractmethod
    def p(self) -> float:
        """The probability that the next value is true."""

    @property
    def n_samples(self) -> float:
        return sum(self._outcomes())

    @property
    def mode(self) -> bool:
        return self.p > 0.5

    def _draw(self, n: int) -> Any:
        return self._random.random(n) < self.p

    def _outcomes(self) -> tuple[float, float]:
        return self._statistic.weight(True), self._statistic.weight(False)

    def _read(self, x: Any) -> bool | None:
        value = read_value(x)
        if isinstance(value, str):
            value = {"true": 1.0, "false": 0.0}.get(value.lower(), value)
        if value not in (None, 0.0, 1.0):
            raise BadInput(f"x must be true or false, or 1 or 0, not {x!r:.60}")
        return None if value is None else value == 1.0


class VectorData(NumericModel, _NoStep, base.MultivariateContinuousDistribution):
    """Events with numeric fields, which may be missing, appear and vanish."""

    def __init__(self, full: bool, half_life: float | None, seed: int | None) -> None:
        NumericModel.__init__(self, seed)
        self._statistic, self.half_life = Moments(full, half_life), half_life

    def update(self, x: Mapping[Any, Any], w: float = 1.0) -> None:
        """Learn the event `x` with weight `w`."""
        self._statistic.update(x, w)

    def revert(self, x: Mapping[Any, Any], w: float = 1.0) -> None:
        """Undo `update(x, w)`."""
        self._statistic.revert(x, w)

    def update_many(self, X: Any, w: Any = None) -> None:
        """Learn the rows of a frame or array, exactly as `update` would."""
        self._statistic.update_many(X, w)

    def cdf(self, x: Mapping[Any, Any]) -> float:
        """Return the probability that no field exceeds its value in `x`, by SciPy's integration."""
        density = self._density()
        row = self._read_row(x)
        seen = ~np.isnan(row)
        if not seen.any():
            return 1.0
        matrix = density.matrix()[np.ix_(seen, seen)]
        scales = np.sqrt(np.diag(matrix))
        limits: Floats = (row - density.locations()[0])[seen] / scales
        shape, freedom = matrix / np.outer(scales, scales), density.head[0, FREEDOM]
        standard = stats.multivariate_t(shape=shape, df=freedom, allow_singular=True, seed=0)
        return float(standard.cdf(limits))

    def __call__(self, x: Mapping[Any, Any]) -> float:
        log_pdf = self.log_pdf(x)
        return math.exp(log_pdf) if log_pdf < 709 else math.inf

    @property
    def n_samples(self) -> float:
        return float(self._statistic.totals[0])

    @property
    def fields(self) -> tuple[Hashable, ...]:
        """The fields, in the order that arrays and SciPy distributions have them."""
        return self._density().fields.names

    @property
    def mode(self) -> dict[Any, float]:
        density = self._density()
        return density.fields.label(density.locations()[0])


def log_share(part: float, whole: float) -> float:
    """Return log(part / whole), which is -inf for no part."""
    return math.log(part) - math.log(whole) if part > 0 else -math.inf
