"""From moments to a density, by maximum likelihood or under the default prior."""

import math

import numpy as np

from streamgen.core.kernels import Floats, kernel, subkernel
from streamgen.stats.checks import settings
from streamgen.stats.density import Density
from streamgen.stats.kernels.densities import (
    FACTOR,
    FIELD_FREEDOM,
    FREEDOM,
    INDEPENDENT,
    LOCATION,
    LOG_DET,
    LOG_WEIGHT,
    MUTE,
    evaluate,
)
from streamgen.stats.kernels.linalg import cholesky
from streamgen.stats.kernels.moments import MEAN, PIVOT_FLOOR, ROWS, SCATTER, WEIGHT, MomentTable
from streamgen.stats.moments import Moments

# The default prior is centred on the data, with the weight of PRIOR_WEIGHT rows for the mean, and
# a scale of (PRIOR_FREEDOM + 1) times each field's variance. So it has no units of its own.
PRIOR_WEIGHT = 0.01
PRIOR_FREEDOM = 1.0

# The entries of a `rule`.
DDOF, RIDGE, SHRINKAGE, BAYES, SHARED = range(5)
# Each field's summary over all groups.
_TOTAL, _CENTRE, _WITHIN, _SPREAD, _GROUPS, _ROWS = range(6)


def rule(
    ddof: float = 0,
    ridge: float = 0.0,
    shrinkage: float = 0.0,
    estimate: str = "mle",
    shared: bool = False,
) -> Floats:
    """Check how covariances are to be estimated, and return that as `density_of` takes it."""
    return np.array(
        [
            settings.number("ddof", ddof, 0),
            settings.number("ridge", ridge, 0),
            settings.number("shrinkage", shrinkage, 0, 1),
            settings.choice("estimate", estimate, "mle", "bayes") == "bayes",
            settings.choice("shared", shared, False, True),
        ]
    )


def density_of(moments: Moments, how: Floats) -> Density:
    """Return a component for each group of `moments`. It is kept until they change."""
    if not moments.derived:
        fresh = moments.derived = Density(moments.fields, len(moments.totals), moments.full)
        _estimate(moments.table, moments.totals, how, fresh.head, fresh.body)
    density: Density = moments.derived
    return density


def evaluate_row(
    moments: Moments, how: Floats, row: Floats, discriminate: bool
) -> tuple[float, Floats]:
    """Return a row's log density under `density_of`, and each group's share of it."""
    shares = np.empty(len(moments.totals))
    if moments.derived is None:
        # A stream asks once between changes, so only a second question is worth a `Density`.
        moments.derived = False
        return _evaluate_once(moments.table, moments.totals, how, row, discriminate, shares), shares
    density = density_of(moments, how)
    return evaluate(density.head, density.body, row, discriminate, shares), shares


@kernel
def usable_variance(variance: float, mean: float) -> float:
    """Return `variance`, or for a constant field a spread of a millionth of its value."""
    return variance if _varies(variance, mean) else max(1e-12 * (mean * mean or 1.0), 1e-290)


@subkernel
def _varies(variance: float, mean: float) -> bool:
    return variance > max(1e-33 * mean * mean, 1e-290)


@kernel
def _evaluate_once(
    table: MomentTable, totals: Floats, how: Floats, x: Floats, discriminate: bool, shares: Floats
) -> float:
    head = np.zeros((len(totals), 3))
    body = np.zeros((len(totals), FACTOR + table.shape[1] - SCATTER, len(x)))
    _estimate(table, totals, how, head, body)
    return evaluate(head, body, x, discriminate, shares)


@kernel
def _estimate(table: MomentTable, totals: Floats, how: Floats, head: Floats, body: Floats) -> None:
    size, total = table.shape[2], 0.0
    pooled, scales, floors = _pool(table), np.empty(size), np.empty(size)
    for g in range(len(totals)):
        total += totals[g]
    for g in range(len(totals)):
        part = body[g]
        _estimate_fields(table[g], pooled, how, part, scales)
        head[g, LOG_WEIGHT] = math.log(totals[g] / total) if total > 0.0 else 0.0
        head[g, FREEDOM] = math.inf
        if len(part) == FACTOR + 1:
            for j in range(size):
                head[g, LOG_DET] += math.log(part[FACTOR, j])
                part[FACTOR, j] = math.sqrt(part[FACTOR, j])
            if how[BAYES]:
                head[g, FREEDOM] = INDEPENDENT
            continue
        for j in range(size):
            floors[j] = PIVOT_FLOOR * part[FACTOR + j, j]
        for source in range(len(totals)):
            if source == g or how[SHARED]:
                for j in range(size):
                    for k in range(j):
                        product = table[source, SCATTER + j, k].real
                        part[FACTOR + j, k] += product * scales[j] * scales[k]
        head[g, LOG_DET] = cholesky(part[FACTOR:], floors)
        if how[BAYES]:
            head[g, FREEDOM] = PRIOR_FREEDOM + (total if how[SHARED] else totals[g])


@kernel
def _pool(table: MomentTable) -> Floats:
    pooled = np.zeros((_ROWS + 1, table.shape[2]))
    for j in range(table.shape[2]):
        line, total, centre, between = min(SCATTER + j, table.shape[1] - 1), 0.0, 0.0, 0.0
        for g in range(len(table)):
            weight = table[g, WEIGHT, j].real
            if weight > 0.0:
                delta, step = table[g, MEAN, j].real - centre, weight / (total + weight)
                between += total * step * delta * delta
                centre, total = centre + step * delta, total + weight
                pooled[_WITHIN, j] += table[g, line, j].real
                pooled[_GROUPS, j] += 1.0
                pooled[_ROWS, j] += table[g, ROWS, j].real
        pooled[_TOTAL, j], pooled[_CENTRE, j] = total, centre
        pooled[_SPREAD, j] = (pooled[_WITHIN, j] + between) / total
    return pooled


@subkernel
def _estimate_fields(
    block: MomentTable, pooled: Floats, how: Floats, part: Floats, scales: Floats
) -> None:
    """Write one group's locations and variances.

    The covariance of two fields will be their scatter times both of their `scales`.
    """
    size = len(scales)
    for j in range(size):
        own, centre = block[WEIGHT, j].real, pooled[_CENTRE, j]
        mean = block[MEAN, j].real if own > 0.0 else centre
        weight, scatter = own, block[min(SCATTER + j, len(block) - 1), j].real
        rows, means = block[ROWS, j].real, 1.0
        if how[SHARED]:
            weight, scatter = pooled[_TOTAL, j], pooled[_WITHIN, j]
            rows, means = pooled[_ROWS, j], pooled[_GROUPS, j]
        spread = usable_variance(pooled[_SPREAD, j], centre)
        mute = not _varies(pooled[_SPREAD, j], centre)
        shrinkage, part[FIELD_FREEDOM, j] = how[SHRINKAGE], PRIOR_FREEDOM + weight
        if weight == 0.0:  # this class has not seen the field, so it borrows from the others
            variance, scale = spread, 0.0
        elif how[BAYES]:
            within = pooled[_WITHIN, j] / pooled[_TOTAL, j]
            prior = (PRIOR_FREEDOM + 1.0) * (within if _varies(within, centre) else spread)
            scale = (1.0 + 1.0 / ((own or weight) + PRIOR_WEIGHT)) / (PRIOR_FREEDOM + weight)
            variance = (scatter + prior) * scale
        else:
            spent = how[DDOF] * means
            scale = 1.0 / (weight - spent if weight > spent else weight)
            variance = scatter * scale
            if not _varies(variance, mean):
                # Constant in this class alone: the longer it stays so, the narrower it gets.
                narrowed = spread if mute else max(spread / (weight + 1.0) ** 2, 1e-290)
                variance, scale = 0.0 if how[RIDGE] else narrowed, 0.0
            if rows < size + means and not (how[RIDGE] or shrinkage):
                shrinkage = size / (size + rows)  # too few rows for a likelihood to have a maximum
        part[LOCATION, j], part[MUTE, j] = mean, mute
        part[min(FACTOR + j, len(part) - 1), j] = variance + how[RIDGE]
        scales[j] = math.sqrt(scale * (1.0 - shrinkage))
