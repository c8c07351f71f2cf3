"""Cholesky factors, as kernels. Of a symmetric matrix only the lower triangle is used."""

import math

import numpy as np

from streamgen.core.kernels import Floats, kernel


@kernel
def cholesky(matrix: Floats, floors: Floats) -> float:
    """Overwrite `matrix` (d, d) with L, where L Lᵀ = matrix, and return log det. O(d³).

    The variance of field j given the earlier ones is raised to `floors[j]` > 0, so a singular
    matrix has a factor too and a well-conditioned one is left exact.
    """
    log_det = 0.0
    for j in range(len(floors)):
        pivot = matrix[j, j]
        for k in range(j):
            pivot -= matrix[j, k] * matrix[j, k]
        if not pivot > floors[j]:
            pivot = floors[j]
        log_det += math.log(pivot)
        matrix[j, j] = math.sqrt(pivot)
        inverse = 1.0 / matrix[j, j]
        for i in range(j + 1, len(floors)):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = rest * inverse
    return log_det


@kernel
def rank_one_update(factor: Floats, keep: float, vector: Floats) -> float:
    """Turn L into the factor of keep L Lᵀ + v vᵀ, and return its log det. Spoils v. O(d²)."""
    scale, log_det = math.sqrt(keep), 0.0
    for j in range(len(vector)):
        old = scale * factor[j, j]
        new = math.sqrt(old * old + vector[j] * vector[j])
        cosine, sine = old / new, vector[j] / new
        factor[j, j] = new
        log_det += 2.0 * math.log(new)
        for i in range(j + 1, len(vector)):
            entry = scale * factor[i, j]
            factor[i, j] = cosine * entry + sine * vector[i]
            vector[i] = cosine * vector[i] - sine * entry
    return log_det


@kernel
def forward_solve(factor: Floats, vector: Floats) -> float:
    """Overwrite v with L⁻¹ v, and return its squared length: the Mahalanobis distance. O(d²)."""
    distance = 0.0
    for j in range(len(vector)):
        rest = vector[j]
        for k in range(j):
            rest -= factor[j, k] * vector[k]
        vector[j] = rest / factor[j, j]
        distance += vector[j] * vector[j]
    return distance


@kernel
def condition(factor: Floats, residual: Floats) -> tuple[float, float, Floats]:
    """Integrate out the m fields where `residual` = x - mean is NaN. O(m d²).

    Each NaN is overwritten with its conditional mean. Returns the observed fields' squared
    distance, what to add to log det to get theirs, and `roots` (m, d), where rootsᵀ roots is the
    conditional covariance.

    In whitened space the missing fields span a subspace, and conditioning projects it out.
    """
    size, missing = len(residual), 0
    for j in range(size):
        missing += math.isnan(residual[j])
    roots, basis, whitened = np.zeros((missing, size)), np.zeros((missing, size)), np.zeros(size)
    missing = 0
    for j in range(size):
        if math.isnan(residual[j]):
            roots[missing, j] = basis[missing, j] = 1.0
            residual[j] = 0.0
            missing += 1
        whitened[j] = residual[j]
    forward_solve(factor, whitened)
    log_det_change = 0.0
    for a in range(missing):
        direction, root = basis[a], roots[a]
        forward_solve(factor, direction)
        for b in range(a):
            _project_out(basis[b], roots[b], direction, root)
        length = math.sqrt(_dot(direction, direction))
        log_det_change += 2.0 * math.log(length)
        for j in range(size):
            direction[j] /= length
            root[j] /= length
        _project_out(direction, root, whitened, residual)
    return _dot(whitened, whitened), log_det_change, roots


@kernel
def _project_out(direction: Floats, root: Floats, whitened: Floats, plain: Floats) -> None:
    """Take the unit `direction` = L⁻¹ `root` out of `whitened` = L⁻¹ `plain`."""
    overlap = _dot(direction, whitened)
    for j in range(len(direction)):
        whitened[j] -= overlap * direction[j]
        plain[j] -= overlap * root[j]


@kernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total
