"""The kernels of `Moments`: Welford's rule in extended precision, so that it can be undone.

A table is (groups, lines, d), and a group's block has the lines named below, with one entry for
each field. From SCATTER on is Σ w (x - mean)(x - mean)ᵀ: one line for its diagonal, or d lines for
its lower triangle. Each field has its own weight W, and the covariance of fields j and k is
scatter[j, k] / sqrt(W[j] W[k]), which stays positive semi-definite whatever was missing.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamgen.core.kernels import Floats, Ints, kernel, subkernel
from streamgen.stats.kernels.extended import over, plus, root, times
from streamgen.stats.kernels.linalg import cholesky, condition

MomentTable: TypeAlias = NDArray[np.complex128]

WEIGHT = 0
IMPUTED = 1  # the part of WEIGHT that came from rows where the field was missing
MEAN = 2
ROWS = 3  # how many rows had the field
PEAK = 4  # the largest scatter so far, which sets its rounding error
LAST = 5  # the latest value
STEP = 6  # a typical squared difference of successive values, which a spike hardly moves
SCATTER = 7

REMOVED, NEVER_ADDED, CANCELLED = range(3)

# A field keeps at least this share of its variance, given the others.
PIVOT_FLOOR = 1e-10
# Forgetting stops here, short of underflow.
_FAINTEST = 1e-50
# The rounding error of a scatter, as a share of its peak.
_ROUNDING = 1e-30


@kernel
def add(
    table: MomentTable, totals: Floats, x: Floats, group: int, w: float, keep: float, imputed: Any
) -> bool:
    """Fade every group by `keep`, then add the row `x` to one of them with weight `w` > 0.

    A full scatter takes a partial row only once it is `imputed`; until then this returns False.
    """
    if table.shape[1] > SCATTER + 1 and not imputed:
        for j in range(len(x)):
            if math.isnan(x[j]):
                return False
    if keep < 1.0:
        fade(table, totals, keep)
    totals[group] += w
    block, shifts = table[group], np.zeros(len(x), np.complex128)
    past, gains = -1 + 0j, (0j, 0j, 0j)
    for j in range(len(x)):
        if not math.isnan(x[j]):
            if block[WEIGHT, j] != past:  # usually all fields have one weight
                past = block[WEIGHT, j]
                gains = _gains(past, complex(w))
            step = (x[j] - block[LAST, j].real) ** 2
            if step > 0.0 and block[ROWS, j].real > 0.0:
                block[STEP, j] = min(step, 4.0 * block[STEP, j].real or step)
            block[LAST, j] = x[j]
            block[ROWS, j] += 1.0
            shifts[j] = _move_mean(block, j, complex(x[j]), gains)
    _add_outer(block, shifts, 1.0)
    return True


@kernel
def add_rows(
    table: MomentTable, totals: Floats, rows: Floats, groups: Ints, weights: Floats, keep: float
) -> int:
    """Call `add` for each row until it declines one, and return how many it took."""
    imputed = np.bool_(False)  # numba would compile `add` again for a literal
    for i in range(len(rows)):
        if not add(table, totals, rows[i], groups[i], weights[i], keep, imputed):
            return i
    return len(rows)


@kernel
def fade(table: MomentTable, totals: Floats, keep: float) -> None:
    """Multiply every weight by `keep`."""
    for group in range(len(table)):
        if totals[group] > _FAINTEST:
            totals[group] *= keep
        block = table[group]
        for j in range(block.shape[1]):
            if block[WEIGHT, j].real > _FAINTEST:
                block[WEIGHT, j] *= keep
                block[IMPUTED, j] *= keep
                for line in range(SCATTER + min(j, len(block) - SCATTER - 1), len(block)):
                    block[line, j] *= keep
            elif len(block) > SCATTER + 1:
                # Its products with other fields would outlive their variances.
                for k in range(block.shape[1]):
                    if k != j:
                        block[SCATTER + max(j, k), min(j, k)] = 0.0


@kernel
def impute(block: MomentTable, x: Floats, w: float) -> Floats:
    """Fill in a partial row for a full scatter, as EM would, and add what is uncertain about it.

    A field is left missing once half of its weight is imputed: a rare field would otherwise learn
    almost only from its own first guesses.
    """
    size, seen = len(x), 0
    for j in range(size):
        seen += block[WEIGHT, j].real > 0.0
    factor, floors, residual = np.zeros((size, size)), np.ones(size), np.full(size, np.nan)
    trust = np.zeros(size)
    for j in range(size):
        if block[SCATTER + j, j].real > 0.0:
            factor[j, j] = block[SCATTER + j, j].real / block[WEIGHT, j].real
            floors[j] = max(PIVOT_FLOOR * factor[j, j], 1e-300)
            residual[j] = x[j] - block[MEAN, j].real
            # Correlations from hardly more rows than fields are mostly noise.
            rows = block[ROWS, j].real
            trust[j] = math.sqrt(min(1.0, rows / (4.0 * seen)) / block[WEIGHT, j].real)
            for k in range(j):
                factor[j, k] = block[SCATTER + j, k].real * trust[j] * trust[k]
    cholesky(factor, floors)
    roots = condition(factor, residual)[2]
    filled, used = x.copy(), np.zeros(size)
    for j in range(size):
        imputed = block[IMPUTED, j].real + w
        if math.isnan(x[j]) and 2.0 * imputed <= block[WEIGHT, j].real and trust[j] > 0.0:
            filled[j], used[j] = block[MEAN, j].real + residual[j], math.sqrt(w)
            block[IMPUTED, j] = imputed
    shifts = np.zeros(size, np.complex128)
    for a in range(len(roots)):
        for j in range(size):
            shifts[j] = used[j] * roots[a, j]
        _add_outer(block, shifts, 1.0)
    return filled


@kernel
def remove(block: MomentTable, x: Floats, w: float) -> int:
    """Take the row `x` back out. The block is spoilt unless this returns REMOVED."""
    shifts, before = np.zeros(len(x), np.complex128), np.zeros(len(x))
    for j in range(len(x)):
        if math.isnan(x[j]):
            continue
        left = block[WEIGHT, j].real - w
        if left < -1e-9 * w:
            return NEVER_ADDED
        if left <= 1e-15 * w:
            _clear_scatter(block, j)
            for line in range(SCATTER):
                block[line, j] = 0.0
        else:
            before[j] = block[_diagonal(block, j), j].real
            block[ROWS, j] = max(block[ROWS, j].real - 1.0, 1.0)
            shifts[j] = _move_mean(block, j, complex(x[j]), _gains(block[WEIGHT, j], complex(-w)))
    _add_outer(block, shifts, -1.0)
    for j in range(len(x)):
        if shifts[j].real == 0.0:
            continue
        scatter, noise = block[_diagonal(block, j), j].real, _ROUNDING * block[PEAK, j].real
        if scatter < -1e-9 * before[j] - 100.0 * noise and block[IMPUTED, j].real == 0.0:
            return NEVER_ADDED
        # With only rounding error left, either the rest is constant or its spread was lost.
        constant = block[ROWS, j].real == 1.0 or block[STEP, j].real > 10.0 * noise
        if scatter <= 10.0 * noise and scatter < 1e-9 * before[j] and not constant:
            return CANCELLED
        if scatter <= noise:
            _make_constant(block, j, noise)
    return REMOVED


@kernel
def merge(block: MomentTable, other: MomentTable) -> None:
    """Add another block over the same fields, by the rule of Chan, Golub and LeVeque (1979)."""
    shifts = np.zeros(block.shape[1], np.complex128)
    for j in range(block.shape[1]):
        if other[WEIGHT, j].real > 0.0:
            gains = _gains(block[WEIGHT, j], other[WEIGHT, j])
            shifts[j] = _move_mean(block, j, other[MEAN, j], gains)
            block[IMPUTED, j] += other[IMPUTED, j]
            block[ROWS, j] += other[ROWS, j]
            block[PEAK, j] = max(block[PEAK, j].real, other[PEAK, j].real)
            block[LAST, j] = other[LAST, j]
            block[STEP, j] = other[STEP, j].real or block[STEP, j].real
        for line in range(SCATTER, len(block)):
            block[line, j] = plus(block[line, j], other[line, j])
    _add_outer(block, shifts, 1.0)


@subkernel
def _diagonal(block: MomentTable, j: int) -> int:
    """Return the line that holds field j's own scatter."""
    return min(SCATTER + j, len(block) - 1)


@subkernel
def _gains(past: complex, w: complex) -> tuple[complex, complex, complex]:
    """Return the new total, w / total and sqrt|past w / total|, for `w` of either sign."""
    total = plus(past, w)
    if past.real == 0.0:
        return total, 1 + 0j, 0j
    step = over(w, total)
    return total, step, root(times(past, step if w.real > 0.0 else -step))


@subkernel
def _move_mean(
    block: MomentTable, j: int, x: complex, gains: tuple[complex, complex, complex]
) -> complex:
    """Add weight at `x`, and return u, where the scatter changes by ± u uᵀ."""
    total, step, gain = gains
    delta = plus(x, -block[MEAN, j])
    block[WEIGHT, j], block[MEAN, j] = total, plus(block[MEAN, j], times(step, delta))
    return times(delta, gain)


@subkernel
def _add_outer(block: MomentTable, shifts: MomentTable, sign: float) -> None:
    full = len(block) > SCATTER + 1
    for j in range(len(shifts)):
        if shifts[j].real != 0.0:
            line, signed = SCATTER + j if full else SCATTER, shifts[j] if sign > 0 else -shifts[j]
            for k in range(0 if full else j, j + 1):
                block[line, k] = plus(block[line, k], times(signed, shifts[k]))
            block[PEAK, j] = max(block[PEAK, j].real, block[line, j].real)


@subkernel
def _make_constant(block: MomentTable, j: int, noise: float) -> None:
    """Rid a field that has one value left of the rounding error that others caused."""
    block[MEAN, j] = block[MEAN, j].real
    for likely in (0.0, block[LAST, j].real):
        if (block[MEAN, j].real - likely) ** 2 <= 1e-28 * noise:
            block[MEAN, j] = likely
    _clear_scatter(block, j)


@subkernel
def _clear_scatter(block: MomentTable, j: int) -> None:
    block[PEAK, j] = block[_diagonal(block, j), j] = 0.0
    if len(block) > SCATTER + 1:
        for k in range(block.shape[1]):
            block[SCATTER + max(j, k), min(j, k)] = 0.0
