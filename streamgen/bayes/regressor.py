"""What a regression answers, given its predictive distribution of the target."""

import abc
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from river import base
from scipy import stats

from streamgen.core import frames
from streamgen.core.errors import ConfigError
from streamgen.stats import Moments
from streamgen.stats.checks import inputs
from streamgen.stats.density import Forecast
from streamgen.stats.model import Model
from streamgen.stats.sampling import drawn


class Regressor(Model, base.MiniBatchRegressor):
    """A model of y given `x`. Where a method's `y` is left out, it is read from `x[target]`."""

    _statistic: Moments

    def __init__(self, target: str, half_life: float | None, seed: int | None) -> None:
        super().__init__(seed)
        if not isinstance(target, str):
            raise ConfigError(f"target must be a field's name, not {target!r:.60}")
        self.target = target
        self._statistic, self.half_life = Moments(True, half_life), half_life

    @property
    def n_samples(self) -> float:
        return float(self._statistic.totals.sum())

    @abc.abstractmethod
    def forecast(self, x: Mapping[Any, Any], limit: int | None = None) -> dict[Any, Forecast]:
        """Return the Student-t predictive of y, under the name `target`."""

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        """Return the predictive mean of y, which is 0 before any data."""
        return self.forecast(x)[self.target].location

    def predict_many(self, X: Any) -> Any:
        """Return `predict_one` of each row, as a column of the same kind as `X`."""
        features = [name for name in self.field_kinds() if name != self.target]
        inputs.check_columns(frames.read_columns(X), features)
        means = np.array([self.predict_one(x) for x in frames.read_rows(X)], float)
        return frames.series_like(X, self.target, means)

    def predictive(self, x: Mapping[Any, Any]) -> Any:
        """Return the distribution of y given `x`: a frozen `scipy.stats.t`."""
        location, scale, freedom = self.forecast(x)[self.target]
        return stats.t(freedom, location, scale)

    def log_pdf(self, x: Mapping[Any, Any], y: Any = None) -> float:
        """Return log p(y | x), or 0 if y is missing."""
        forecast, y = self.forecast(x)[self.target], self._join(x, y)[1]
        return forecast.log_pdf(y) if y == y else 0.0

    def sample(self, x: Mapping[Any, Any], n: int | None = None) -> Any:
        """Draw y given `x`, or an array of `n`."""
        return drawn(n, lambda size: self.forecast(x)[self.target].sample(self._random, size))

    def expect(self, x: Mapping[Any, Any], limit: int | None = None) -> dict[Hashable, Forecast]:
        return self.forecast(x)

    def knows(self, x: Mapping[Any, Any]) -> bool:
        return bool(self.n_samples) and self.target in x

    def surprise(self, x: Mapping[Any, Any], log_pdf: float) -> float:
        forecast = self.forecast(x)[self.target]
        return forecast.log_pdf(forecast.location) - log_pdf

    def _join(self, x: Mapping[Any, Any], y: Any) -> tuple[dict[Any, Any], float]:
        event = dict(inputs.checked_mapping(x))
        target = inputs.read_number(event.get(self.target) if y is None else y, "y")
        return event | {self.target: target}, target
