"""Stepwise EM (Cappé and Moulines, 2009; Liang and Klein, 2009), as kernels.

`masses` is (components, 2) and `moments` (components, lines, d), with the columns and lines named
below. `head` and `body` are the `Density` that they gave at the last M-step.
"""

import math

import numpy as np

from streamgen.core.kernels import Floats, kernel
from streamgen.stats.kernels.densities import (
    FACTOR,
    FREEDOM,
    LOCATION,
    LOG_DET,
    LOG_WEIGHT,
    measure,
)
from streamgen.stats.kernels.linalg import cholesky, condition
from streamgen.stats.kernels.logs import log_density, log_sum_exp
from streamgen.stats.kernels.moments import PIVOT_FLOOR
from streamgen.stats.kernels.welford import add_row

MASS = 0  # Σ responsibility
PULL = 1  # the same, with each row scaled down by how far out it is; for a Gaussian, MASS

MEAN = 0
SCATTER = 1  # from here on, a lower triangle or one line for a diagonal

# A `rule` has these entries, then each field's reference variance.
RULE_FREEDOM, SPHERICAL, FLOOR, ROW_WEIGHT, BATCH, DECAY, KEEP, REFERENCE = range(8)

# A row with less responsibility than this is not worth its O(d²).
_NEGLIGIBLE = 1e-8
# Rows whitened at a time: enough to vectorise, and few enough to stay in cache.
_BLOCK = 64


@kernel
def expect(
    masses: Floats,
    moments: Floats,
    head: Floats,
    body: Floats,
    rows: Floats,
    weights: Floats,
    novel: Floats,
) -> float:
    """The E-step: add each row to each component by its responsibility.

    Returns the weighted log-likelihood, and sets `novel` to 1 for rows far from every component.
    """
    count, size = len(head), rows.shape[1]
    shares, residual, distances = np.empty(count), np.empty(size), _distances(head, body, rows)
    total, freedom = 0.0, head[0, FREEDOM]
    for i in range(len(rows)):
        nearest, seen = math.inf, float(size)
        for k in range(count):
            shares[k], log_det = head[k, LOG_WEIGHT], head[k, LOG_DET]
            if shares[k] > -math.inf:
                if math.isnan(distances[k, i]):
                    distances[k, i], change, seen = measure(body[k], rows[i], residual)
                    log_det += change
                shares[k] += log_density(distances[k, i], log_det, seen, freedom)
                nearest = min(nearest, distances[k, i])
        total += weights[i] * log_sum_exp(shares)
        novel[i] = nearest > _far(seen) * (1.0 + 20.0 / freedom)
        for k in range(count):
            if shares[k] > _NEGLIGIBLE:
                mass = pull = weights[i] * shares[k]
                if freedom < math.inf:
                    pull *= (freedom + seen) / (freedom + min(distances[k, i], 1e200))
                block = moments[k]
                row = rows[i] if seen == size else _complete(body[k], block, rows[i], mass)
                masses[k, MASS] += mass
                masses[k, PULL] = add_row(
                    masses[k, PULL], block[MEAN], block[SCATTER:], row, pull, 1.0
                )
    return total


@kernel
def maximise(masses: Floats, moments: Floats, head: Floats, body: Floats, rule: Floats) -> None:
    """The M-step: turn the statistics into a density."""
    size, full, total = moments.shape[2], moments.shape[1] > SCATTER + 1, 0.0
    floors = np.empty(size)
    for k in range(len(masses)):
        total += masses[k, MASS]
    for k in range(len(masses)):
        mass, part = masses[k, MASS], body[k]
        head[k, FREEDOM], head[k, LOG_DET] = rule[RULE_FREEDOM], 0.0
        head[k, LOG_WEIGHT] = math.log(mass / total) if mass > 1e-200 else -math.inf
        if head[k, LOG_WEIGHT] == -math.inf:
            continue
        # A component of very few rows would collapse onto them, so it is kept wide and round.
        few = max(0.0, 1.0 - mass / rule[ROW_WEIGHT] / (2.0 * size + 2.0 if full else 4.0))
        average = 0.0
        for j in range(size):
            part[LOCATION, j] = moments[k, MEAN, j]
            line = j if full else 0
            floor = max(rule[REFERENCE + j] * max(rule[FLOOR], 0.01 * few * few), 1e-290)
            part[FACTOR + line, j] = max(moments[k, SCATTER + line, j] / mass, floor)
            floors[j] = max(floor, PIVOT_FLOOR * part[FACTOR + line, j])
            average += part[FACTOR + line, j] / size
            for other in range(line):
                part[FACTOR + j, other] = moments[k, SCATTER + j, other] * ((1.0 - few) / mass)
        if full:
            head[k, LOG_DET] = cholesky(part[FACTOR:], floors)
            continue
        for j in range(size):
            variance = average if rule[SPHERICAL] else part[FACTOR, j]
            head[k, LOG_DET] += math.log(variance)
            part[FACTOR, j] = math.sqrt(variance)


@kernel
def step(
    masses: Floats,
    moments: Floats,
    head: Floats,
    body: Floats,
    rule: Floats,
    rows: Floats,
    weights: Floats,
    seen: int,
) -> float:
    """Learn rows that follow `seen` others, with an M-step after each mini-batch.

    Stepwise EM sets s to (1 - g) s + g E[s | batch t]. Here each row keeps its own weight and the
    past fades instead, by the factor that gives the next batch a share of g = (t + 2)^-decay.
    Returns how many rows were novel.
    """
    batch, start, novel = int(rule[BATCH]), 0, np.zeros(len(rows))
    while start < len(rows):
        end = min(len(rows), start + batch - (seen + start) % batch)
        expect(masses, moments, head, body, rows[start:end], weights[start:end], novel[start:end])
        start = end
        if (seen + end) % batch == 0:
            maximise(masses, moments, head, body, rule)
            t = (seen + end) // batch + 1.0
            fade(masses, moments, rule[KEEP] or ((t + 1.0) ** rule[DECAY] - 1.0) / t ** rule[DECAY])
    count = 0.0
    for i in range(len(novel)):
        count += novel[i]
    return count


@kernel
def fade(masses: Floats, moments: Floats, keep: float) -> None:
    """Multiply the weight of everything learned by `keep`."""
    for k in range(len(masses)):
        masses[k, MASS] *= keep
        masses[k, PULL] *= keep
        for line in range(SCATTER, moments.shape[1]):
            for j in range(moments.shape[2]):
                moments[k, line, j] *= keep


@kernel
def _far(size: float) -> float:
    """Return the squared distance that one Gaussian row in 1,000 exceeds (Wilson-Hilferty)."""
    spread = 2.0 / (9.0 * size)
    return size * (1.0 - spread + 3.1 * math.sqrt(spread)) ** 3


@kernel
def _distances(head: Floats, body: Floats, rows: Floats) -> Floats:
    """Return squared distances as (components, rows), with NaN for a partial row.

    This is a forward solve turned inside out, so that its inner loops run over rows and vectorise.
    """
    length, size, full = len(rows), rows.shape[1], body.shape[1] > FACTOR + 1
    distances = np.zeros((len(head), length))
    whitened, rest = np.empty((size, min(length, _BLOCK))), np.empty(min(length, _BLOCK))
    for start in range(0, length, _BLOCK):
        block = min(_BLOCK, length - start)
        for k in range(len(head)):
            if head[k, LOG_WEIGHT] == -math.inf:
                continue
            for j in range(size):
                location = body[k, LOCATION, j]
                for i in range(block):
                    rest[i] = rows[start + i, j] - location
                for other in range(j if full else 0):
                    entry = body[k, FACTOR + j, other]
                    for i in range(block):
                        rest[i] -= entry * whitened[other, i]
                inverse = 1.0 / body[k, FACTOR + j if full else FACTOR, j]
                for i in range(block):
                    whitened[j, i] = rest[i] * inverse
                    distances[k, start + i] += whitened[j, i] * whitened[j, i]
    return distances


@kernel
def _complete(part: Floats, block: Floats, x: Floats, mass: float) -> Floats:
    """Return `x` with conditional means filled in, and add their covariance to the scatter."""
    size = len(x)
    row = np.empty(size)
    for j in range(size):
        row[j] = x[j] - part[LOCATION, j]
    if len(part) == FACTOR + 1:
        for j in range(size):
            if math.isnan(x[j]):
                row[j] = 0.0
                block[SCATTER, j] += mass * part[FACTOR, j] ** 2
    else:
        roots = condition(part[FACTOR:], row)[2]
        for a in range(len(roots)):
            for j in range(size):
                for other in range(j + 1):
                    block[SCATTER + j, other] += mass * roots[a, j] * roots[a, other]
    for j in range(size):
        row[j] = row[j] + part[LOCATION, j] if math.isnan(x[j]) else x[j]
    return row
