"""The kernels of `Density`: a weighted sum of Gaussian or Student-t components.

`head` is (components, 3) and `body` (components, lines, d), with the columns and lines named
below. From FACTOR on is the Cholesky factor of the scale matrix, or one line if that is diagonal.
"""

import math

import numpy as np

from streamgen.core.kernels import Floats, kernel
from streamgen.stats.kernels.linalg import condition, forward_solve
from streamgen.stats.kernels.logs import log_density, log_sum_exp

LOG_WEIGHT = 0
LOG_DET = 1
FREEDOM = 2  # inf for a Gaussian; INDEPENDENT if each field is a Student-t of its own
INDEPENDENT = 0.0

LOCATION = 0
FIELD_FREEDOM = 1
MUTE = 2  # 1 where the field has one value in all components, and so cannot tell them apart
FACTOR = 3


@kernel
def measure(part: Floats, x: Floats, residual: Floats) -> tuple[float, float, float]:
    """Measure x's observed fields against a component.

    Returns their squared distance, what to add to its log det to get theirs, and their number.
    Where `x` is missing, `residual` receives the conditional mean less the location.
    """
    observed, distance, change = 0.0, 0.0, 0.0
    for j in range(len(x)):
        residual[j] = x[j] - part[LOCATION, j]
        observed += not math.isnan(x[j])
    if len(part) == FACTOR + 1:
        for j in range(len(x)):
            if math.isnan(x[j]):
                residual[j] = 0.0
                change -= 2.0 * math.log(part[FACTOR, j])
            else:
                distance += (residual[j] / part[FACTOR, j]) ** 2
    elif observed == len(x):
        distance = forward_solve(part[FACTOR:], residual)
    else:
        distance, change, _ = condition(part[FACTOR:], residual)
    return distance, change, observed


@kernel
def log_joint(head: Floats, body: Floats, x: Floats, discriminate: bool, out: Floats) -> None:
    """Write log weight + log density for each component.

    To `discriminate`, mute fields are left out: a huge term that all share would round away the
    differences between them.
    """
    row, residual = np.empty(len(x)), np.empty(len(x))
    for j in range(len(x)):
        row[j] = math.nan if discriminate and body[0, MUTE, j] else x[j]
    for g in range(len(head)):
        out[g] = head[g, LOG_WEIGHT]
        if head[g, FREEDOM] == INDEPENDENT:
            for j in range(len(x)):
                if not math.isnan(row[j]):
                    scale = body[g, FACTOR, j]
                    distance = ((row[j] - body[g, LOCATION, j]) / scale) ** 2
                    freedom = body[g, FIELD_FREEDOM, j]
                    out[g] += log_density(distance, 2.0 * math.log(scale), 1.0, freedom)
        elif out[g] > -math.inf:
            distance, change, size = measure(body[g], row, residual)
            if size > 0.0:
                out[g] += log_density(distance, head[g, LOG_DET] + change, size, head[g, FREEDOM])


@kernel
def evaluate(head: Floats, body: Floats, x: Floats, discriminate: bool, shares: Floats) -> float:
    """Return the log density, and write each component's share of it."""
    log_joint(head, body, x, discriminate, shares)
    return log_sum_exp(shares)


@kernel
def evaluate_rows(
    head: Floats, body: Floats, rows: Floats, discriminate: bool, shares: Floats
) -> Floats:
    """Call `evaluate` for each row."""
    logs = np.empty(len(rows))
    for i in range(len(rows)):
        logs[i] = evaluate(head, body, rows[i], discriminate, shares[i])
    return logs
