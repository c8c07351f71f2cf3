"""The form that every numeric model takes when it is asked a question."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use, so start-up stays quick

from streamgen.core.kernels import Floats
from streamgen.stats.fields import Fields
from streamgen.stats.kernels import densities as kernels
from streamgen.stats.kernels.densities import (
    FACTOR,
    FIELD_FREEDOM,
    FREEDOM,
    INDEPENDENT,
    LOCATION,
    LOG_DET,
    LOG_WEIGHT,
)
from streamgen.stats.kernels.linalg import cholesky, condition
from streamgen.stats.kernels.logs import LOG_2PI, log_density
from streamgen.stats.kernels.moments import PIVOT_FLOOR

# A generous bound on what any model stores for each entry of a covariance.
_BYTES_A_CELL = 48


class Forecast(NamedTuple):
    """A Student-t distribution of one number, or a Gaussian one."""

    location: float
    scale: float
    freedom: float = math.inf

    def log_pdf(self, value: float) -> float:
        """Return the log density of `value`."""
        steps = (value - self.location) / self.scale
        return log_density(steps * steps, 2 * math.log(self.scale), 1.0, self.freedom)

    def p_value(self, value: float) -> float:
        """Return the chance of a value at least as far off, on either side."""
        steps = abs(value - self.location) / self.scale
        return 2.0 * float(scipy.special.stdtr(self.freedom, -steps))

    def span(self, p_value: float) -> tuple[float, float]:
        """Return the range of the values whose p-value is at least this."""
        reach = -float(scipy.special.stdtrit(self.freedom, 0.5 * p_value)) * self.scale
        return self.location - reach, self.location + reach

    def sample(self, rng: np.random.Generator, n: int) -> Floats:
        """Draw values."""
        is_normal = self.freedom == math.inf
        draws = rng.standard_normal(n) if is_normal else rng.standard_t(self.freedom, n)
        return self.location + self.scale * draws


class Density:
    """Weighted Gaussian or Student-t components: one for a distribution, a class or a cluster.

    Rows have one float for each of `fields`, and NaN where it is missing.
    """

    __slots__ = ("body", "fields", "full", "head")

    def __init__(self, fields: Fields, components: int, full: bool) -> None:
        size = len(fields.names)
        self.fields, self.full = fields, full
        self.head = np.zeros((components, 3))
        self.body = np.zeros((components, FACTOR + (size if full else 1), size))

    @classmethod
    def single(cls, fields: Fields, location: Floats, matrix: Floats, freedom: float) -> "Density":
        """Return one component with the scale matrix `matrix`."""
        density = cls(fields, 1, full=True)
        density.body[0, LOCATION], density.body[0, FACTOR:] = location, np.tril(matrix)
        log_det = cholesky(density.body[0, FACTOR:], PIVOT_FLOOR * np.diag(matrix))
        density.head[0] = 0.0, log_det, freedom
        return density

    def stretched(self, widths: Floats, freedom: float) -> "Density":
        """Return a `single` density about the same centre, `widths` times as wide. O(d²)."""
        density = Density(self.fields, 1, full=True)
        density.body[0, LOCATION] = self.body[0, LOCATION]
        density.body[0, FACTOR:] = self.body[0, FACTOR:] * widths[:, None]
        density.head[0] = 0.0, self.log_det() + 2 * np.log(widths).sum(), freedom
        return density

    def log_pdf(self, row: Floats) -> float:
        """Return the log density of the observed fields."""
        return kernels.evaluate(self.head, self.body, row, False, np.empty(len(self.head)))

    def log_joint(self, row: Floats, discriminate: bool = False) -> Floats:
        """Return log weight + log density for each component."""
        logs = np.empty(len(self.head))
        kernels.log_joint(self.head, self.body, row, discriminate, logs)
        return logs

    def shares(self, row: Floats) -> Floats:
        """Return the probability of each component."""
        shares = np.empty(len(self.head))
        kernels.evaluate(self.head, self.body, row, True, shares)
        return shares

    def evaluate_rows(self, rows: Floats, discriminate: bool = False) -> tuple[Floats, Floats]:
        """Return each row's log density, and the components' shares of it."""
        shares = np.empty((len(rows), len(self.head)))
        return kernels.evaluate_rows(self.head, self.body, rows, discriminate, shares), shares

    def impute(self, row: Floats, shares: Floats) -> Floats:
        """Fill in conditional means, averaged over the components by `shares`."""
        filled, residual = np.zeros(len(row)), np.empty(len(row))
        for g in shares.nonzero()[0].tolist():
            kernels.measure(self.body[g], row, residual)
            filled += shares[g] * (self.body[g, LOCATION] + residual)
        return np.where(np.isnan(row), filled, row)

    def forecast(self, row: Floats, name: Hashable, component: int) -> Forecast:
        """Return a component's distribution of one field, given the row's other fields."""
        j, part = self.fields.index[name], self.body[component]
        freedom = self.head.item(component, FREEDOM)
        if freedom == INDEPENDENT:
            return Forecast(*part[[LOCATION, FACTOR, FIELD_FREEDOM], j].tolist())
        others = row.copy()
        others[j] = math.nan
        residual = others - part[LOCATION]
        if len(part) == FACTOR + 1:
            distance, variance = kernels.measure(part, others, residual)[0], part[FACTOR, j] ** 2
        else:
            distance, _, roots = condition(part[FACTOR:], residual)
            variance = roots[:, j] @ roots[:, j]
        if freedom < math.inf:
            given = int(np.count_nonzero(others == others))
            variance *= (freedom + min(distance, 1e100)) / (freedom + given)
            freedom += given
        return Forecast(float(part[LOCATION, j] + residual[j]), math.sqrt(variance), freedom)

    def distance(self, row: Floats, component: int = 0) -> float:
        """Return the squared Mahalanobis distance of the observed fields from a component."""
        return kernels.measure(self.body[component], row, np.empty(len(row)))[0]

    def usual_surprise(self, row: Floats) -> float:
        """Return about what -log_pdf is for a normal row that has the same fields as this one."""
        total, residual = 0.0, np.empty(len(row))
        for (log_weight, log_det, _), part in zip(self.head.tolist(), self.body, strict=True):
            if log_weight > -math.inf:
                _, change, size = kernels.measure(part, row, residual)
                total += math.exp(log_weight) * 0.5 * (log_det + change + size * (LOG_2PI + 1))
        return total

    def stored_bytes(self, size: int, more_components: int = 0) -> int:
        """Return a bound on what a model stores for a density like this, of `size` fields."""
        return (len(self.head) + more_components) * size * (8 + size * self.full) * _BYTES_A_CELL

    def weights(self) -> Floats:
        """Return each component's weight."""
        return np.exp(self.head[:, LOG_WEIGHT])

    def locations(self) -> Floats:
        """Return each component's centre."""
        return self.body[:, LOCATION].copy()

    def scales(self, component: int) -> Floats:
        """Return the diagonal of `factor`."""
        factor = self.body[component, FACTOR:]
        return np.asarray(factor[0] if len(factor) == 1 else factor.diagonal())

    def factor(self, component: int = 0) -> Floats:
        """Return the (d, d) Cholesky factor of a component's scale matrix."""
        factor = self.body[component, FACTOR:]
        return np.diag(factor[0]) if len(factor) == 1 else factor

    def matrix(self, component: int = 0) -> Floats:
        """Return a component's scale matrix, which for a Gaussian is its covariance."""
        return self.factor(component) @ self.factor(component).T

    def log_det(self, component: int = 0) -> float:
        """Return the log determinant of `matrix`."""
        return self.head.item(component, LOG_DET)

    def sample(self, rng: np.random.Generator, component: int, size: int = 1) -> Floats:
        """Draw rows from a component."""
        part, freedom = self.body[component], self.head[component, FREEDOM]
        draws, factor = rng.standard_normal((size, len(self.fields))), part[FACTOR:]
        draws = draws * factor if len(factor) == 1 else draws @ factor.T
        if freedom < math.inf:
            freedom = part[FIELD_FREEDOM] if freedom == INDEPENDENT else np.array([freedom])
            draws *= np.sqrt(freedom / rng.chisquare(freedom, (size, len(freedom))))
        return np.asarray(part[LOCATION] + draws)
