"""The maximum-likelihood Gaussian over several fields."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import linalg

from streamgen.core.errors import BadInput
from streamgen.mle.families import VectorData
from streamgen.mle.information import Comparable
from streamgen.stats import estimate
from streamgen.stats.checks import settings
from streamgen.stats.checks.inputs import read_table, read_weight, read_weights
from streamgen.stats.density import Density
from streamgen.stats.running_factor import RunningFactor


class MultivariateGaussian(VectorData, Comparable):
    """A normal distribution over dicts, with a "full" or "diag" covariance.

    The covariance is the scatter over n - `ddof`, with its correlations multiplied by
    1 - `shrinkage`, and `ridge` added to its diagonal. Densities stay finite where it is singular.

    >>> from streamgen import mle
    >>> gaussian = mle.MultivariateGaussian()
    >>> for a, b in [(1, 2), (2, 5), (3, 5), (4, 8)]:
    ...     gaussian.update({"a": a, "b": b})
    >>> gaussian.covariance["a"]
    {'a': 1.25, 'b': 2.25}
    >>> round(gaussian.log_pdf({"a": 2, "b": 4}), 3), round(gaussian.impute({"a": 5})["b"], 3)
    (-1.661, 9.5)
    """

    def __init__(
        self,
        covariance_type: str = "full",
        ridge: float = 0.0,
        shrinkage: float = 0.0,
        ddof: float = 0,
        half_life: float | None = None,
        seed: int | None = None,
    ) -> None:
        settings.choice("covariance_type", covariance_type, "full", "diag", "diagonal")
        super().__init__(covariance_type == "full", half_life, seed)
        self.covariance_type = covariance_type
        self.ridge = ridge
        self.shrinkage = shrinkage
        self.ddof = ddof
        self._rule = estimate.rule(ddof, ridge, shrinkage)
        self._running = RunningFactor(self._statistic, self._rule)

    def update(self, x: Mapping[Any, Any], w: float = 1.0) -> None:
        fields, row = self._statistic.fields.read(x, True)
        if w := read_weight(w):
            self._running.add(fields, row, 0, w, self._statistic.keep)

    def update_many(self, X: Any, w: Any = None) -> None:
        columns, weights = read_table(X), read_weights(w, len(X))
        if not self._running.serves(columns):
            self._statistic.add_columns(columns, weights)
            return
        fields, rows, used = self._statistic.fields.gather(columns, weights)
        for row, weight in zip(rows, weights[used], strict=True):
            self.update(fields.label(row), weight)

    def log_pdf(self, x: Mapping[Any, Any]) -> float:
        moments = self._statistic
        return estimate.evaluate_row(moments, self._rule, moments.fields.read(x)[1], False)[0]

    @property
    def mean(self) -> dict[Any, float]:
        """The mean of each field."""
        return dict(self._statistic.fields.label(self._statistic.means()[0]))

    @property
    def variance(self) -> dict[Any, float]:
        """The variance of each field."""
        return {name: row[name] for name, row in self.covariance.items()}

    @property
    def covariance(self) -> dict[Any, dict[Any, float]]:
        """The covariance of each pair of fields."""
        matrix = self._statistic.covariance(self.ddof)
        variances = np.diag(matrix) + self.ridge
        matrix *= 1 - self.shrinkage
        np.fill_diagonal(matrix, variances)
        return dict(self._statistic.fields.label_matrix(matrix))

    def _density(self) -> Density:
        return estimate.density_of(self._statistic, self._rule)

    def _cross_entropy(self, other: Self) -> float:
        if self.fields != other.fields:
            raise BadInput("cannot compare Gaussians that have different fields")
        p, q = self._density(), other._density()
        trace = np.square(linalg.solve_triangular(q.factor(), p.factor(), lower=True)).sum()
        return float(0.5 * trace - q.log_pdf(p.locations()[0]))

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"running": self._running.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._running.restore(state["running"])
