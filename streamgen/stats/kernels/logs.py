"""Densities and sums in logs, as kernels."""

import math

from streamgen.core.kernels import Floats, kernel

LOG_2PI = math.log(2.0 * math.pi)
# Squared distances stop here, so that a log density stays finite and sums of them do too.
_FARTHEST = 1e300
# Beyond this, a difference of log-gammas loses more digits than its expansion does.
_LARGE_FREEDOM = 1e5


@kernel
def log_density(distance: float, log_det: float, size: float, freedom: float) -> float:
    """Return a Student-t log density of `size` fields, or a Gaussian one if `freedom` is inf.

    `distance` is the squared Mahalanobis distance and `log_det` that of the scale matrix.
    """
    if not distance < _FARTHEST:
        distance = _FARTHEST
    gaussian = -0.5 * (size * LOG_2PI + log_det)
    if freedom == math.inf:
        return gaussian - 0.5 * distance
    if freedom > _LARGE_FREEDOM * max(size, 1.0):
        excess = size * (size - 2.0) / (4.0 * freedom)
    else:
        half = 0.5 * freedom
        excess = math.lgamma(half + 0.5 * size) - math.lgamma(half) - 0.5 * size * math.log(half)
    return gaussian + excess - 0.5 * (freedom + size) * math.log1p(distance / freedom)


@kernel
def log_sum_exp(logs: Floats) -> float:
    """Return log Σ exp(logs), and overwrite `logs` with each term's share of that sum.

    If every term is impossible, the result is -inf and the shares are zero.
    """
    largest = -math.inf
    for k in range(len(logs)):
        largest = max(largest, logs[k])
    total = 0.0
    for k in range(len(logs)):
        gap = logs[k] - largest
        logs[k] = math.exp(gap) if gap > -700.0 else 0.0
        total += logs[k]
    if total == 0.0:
        return -math.inf
    for k in range(len(logs)):
        logs[k] /= total
    return largest + math.log(total)


@kernel
def log_count(count: float, mean: float, shape: float) -> float:
    """Return a negative binomial log probability, or a Poisson one if `shape` is inf."""
    if mean == 0.0:
        return 0.0 if count == 0.0 else -math.inf
    poisson = count * math.log(mean) - math.lgamma(count + 1.0)
    if shape == math.inf:
        return poisson - mean
    if shape > _LARGE_FREEDOM:  # Stirling's series, in which nothing large cancels
        rising = (shape + count - 0.5) * math.log1p(count / shape) - count
        rising -= count / (12.0 * shape * (shape + count))
    else:
        rising = math.lgamma(shape + count) - math.lgamma(shape) - count * math.log(shape)
    return poisson + rising - (shape + count) * math.log1p(mean / shape)
