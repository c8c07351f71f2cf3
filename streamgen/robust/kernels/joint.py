"""A robust Student-t with full covariance: how the fields move together.

A model is one array: its vectors, the scatter matrix, and that matrix's inverse. An event is
another: its vectors, and scratch space for a factor. The inverse is renewed on a schedule, so an
event costs O(d²), amortised.
"""

import math

from streamgen.core.kernels import Floats, seldom, subkernel
from streamgen.core.structs import Struct
from streamgen.robust.kernels.student import HUGE, clip
from streamgen.stats.kernels.linalg import cholesky, forward_solve
from streamgen.stats.kernels.logs import log_density

FREEDOM = 5.0
_RIDGE = 1e-6

# Rows of a model's vectors. UNIT is a field's own scale, or 0 if it is not in the model.
MEAN, UNIT, MODEL_VECTORS = 0, 1, 2
# Rows of an event's vectors. VALUE comes in, with NaN for missing; the rest go out.
VALUE, RESIDUAL, PULL, _MISSING, _SOLVED, EVENT_VECTORS = 0, 1, 2, 3, 4, 5


class Joint(Struct):
    count: float
    members: float
    log_det: float
    #: Events learned since the inverse was renewed.
    stale: float


class Fit(Struct):
    """How one event lies: its squared distance, over `size` observed fields."""

    distance: float
    size: float
    missing: int
    log_density: float


@subkernel
def judge_joint(joint: Joint, model: Floats, event: Floats, fit: Fit) -> None:
    """Find the observed fields' distance and density, integrating out m missing ones in O(m d²).

    Afterwards RESIDUAL holds x - mean in each field's units, with conditional means for missing
    fields, and PULL is precision @ residual: field j lies PULL[j] / precision[j, j] from what the
    others predict.
    """
    width = model.shape[1]
    precision = model[MODEL_VECTORS + width :]
    size = missing = 0
    for j in range(width):
        event[RESIDUAL, j] = event[PULL, j] = 0.0
    for j in range(width):
        if model[UNIT, j] == 0.0:
            continue
        if math.isnan(event[VALUE, j]):
            event[_MISSING, missing] = j
            missing += 1
        else:
            size += 1
            residual = (event[VALUE, j] - model[MEAN, j]) / model[UNIT, j]
            _add_residual(precision, event, j, clip(residual, -HUGE, HUGE))
    fit.size, fit.missing, fit.distance, fit.log_density = size, missing, 0.0, 0.0
    if size == 0:
        return
    log_det = joint.log_det
    if missing:
        log_det += _fill_missing(model, event, fit.missing)
    distance = 0.0
    for j in range(width):
        distance += event[RESIDUAL, j] * event[PULL, j]
    fit.distance = max(distance, 0.0)
    fit.log_density = log_density(fit.distance, log_det, fit.size, FREEDOM)


@subkernel
def conditional(model: Floats, event: Floats, fit: Fit, j: int) -> tuple[float, float]:
    """Return how far field j lies from what the other fields predict, and that gap's scale."""
    precision = model[MODEL_VECTORS + model.shape[1] + j, j]
    column = event[_SOLVED, : fit.missing]  # missing fields are integrated out, and not known
    for a in range(fit.missing):
        column[a] = model[MODEL_VECTORS + model.shape[1] + j, int(event[_MISSING, a])]
    precision = max(precision - forward_solve(event[EVENT_VECTORS:], column), _RIDGE * precision)
    gap = event[PULL, j] / precision
    # As in any Student-t, the further out the other fields are, the less they pin this one down.
    others = max(fit.distance - gap * event[PULL, j], 1e-12 * fit.distance)
    variance = (FREEDOM + others) / (FREEDOM + fit.size - 1.0) / precision
    return model[UNIT, j] * gap, model[UNIT, j] * math.sqrt(variance)


@subkernel
def learn_joint(
    joint: Joint, model: Floats, event: Floats, fit: Fit, weight: float, memory: float
) -> None:
    """Take one step of online EM on the event just judged, whose pull is bounded."""
    if fit.size == 0.0:
        return
    width = model.shape[1]
    scatter = model[MODEL_VECTORS:]
    joint.count = min(joint.count + weight, 2.0 * memory)
    gain = 2.0 * weight / (joint.count + 2.0)
    pull = gain * (FREEDOM + fit.size) / (FREEDOM + fit.distance)
    for i in range(width):
        step = pull * event[RESIDUAL, i]
        model[MEAN, i] += step * model[UNIT, i]
        for j in range(width):
            scatter[i, j] = (1.0 - gain) * scatter[i, j] + step * event[RESIDUAL, j]
    if fit.missing:
        _add_missing_covariance(model, event, fit.missing, gain)
    joint.stale += 1.0


@subkernel
def is_stale(joint: Joint) -> bool:
    due = max(clip(joint.count / 32.0, 4.0, 64.0), min(joint.count / 4.0, joint.members))
    return joint.stale >= due


@subkernel
def is_mature(joint: Joint) -> bool:
    """Say whether there have been enough events to know how the fields are related."""
    return joint.count > 4.0 * joint.members


@subkernel
def set_member(joint: Joint, model: Floats, j: int, mean: float, unit: float) -> None:
    """Start field j afresh, or take it out with a `unit` of 0. `refresh` must follow."""
    width = model.shape[1]
    for i in range(width):
        model[MODEL_VECTORS + i, j] = model[MODEL_VECTORS + j, i] = 0.0
    model[MEAN, j], model[UNIT, j], model[MODEL_VECTORS + j, j] = mean, unit, 1.0
    if unit:  # the past weighs little, so that the newcomer's relations are soon learned
        joint.count = clip(joint.count, 16.0, 100.0 + 4.0 * width)


@subkernel
def rescale(model: Floats, j: int, unit: float) -> None:
    """Measure field j in a new `unit`. `refresh` must follow."""
    if model[UNIT, j] == 0.0:
        return
    ratio = clip(model[UNIT, j] / unit, 1e-6, 1e6)
    model[UNIT, j] = unit
    for i in range(model.shape[1]):
        model[MODEL_VECTORS + i, j] *= ratio
        model[MODEL_VECTORS + j, i] *= ratio


@seldom
def refresh(joint: Joint, model: Floats, event: Floats) -> None:
    """Invert the scatter, shrunk toward its diagonal while young. O(d³); spoils `event`."""
    width = model.shape[1]
    scatter, precision = model[MODEL_VECTORS:], model[MODEL_VECTORS + width :]
    factor, floors, column = event[EVENT_VECTORS:], event[_MISSING], event[_SOLVED]
    joint.members = 0.0
    for j in range(width):
        joint.members += model[UNIT, j] != 0.0
    shrinkage = min((joint.members / max(joint.count, 1.0)) ** 2, 1.0)
    for i in range(width):
        # A Student-t's scale collapses onto a value that most events share.
        variance = max(scatter[i, i], 1e-2) if model[UNIT, i] else 1.0
        scatter[i, i] = variance
        for j in range(i):
            factor[i, j] = (1.0 - shrinkage) * scatter[i, j]
        factor[i, i], floors[i] = (1.0 + _RIDGE) * variance, _RIDGE * variance
    joint.log_det, joint.stale = cholesky(factor, floors), 0.0
    for j in range(width):
        _invert_column(factor, column, j)
        for i in range(width):
            precision[j, i] = column[i]


@subkernel
def _add_residual(precision: Floats, event: Floats, j: int, residual: float) -> None:
    event[RESIDUAL, j] = residual
    for i in range(event.shape[1]):
        event[PULL, i] += precision[j, i] * residual


@seldom
def _fill_missing(model: Floats, event: Floats, missing: int) -> float:
    """Give missing fields their conditional means; return the log det of their precision."""
    precision = model[MODEL_VECTORS + model.shape[1] :]
    factor, solved = event[EVENT_VECTORS:], event[_SOLVED, :missing]
    for a in range(missing):
        i = int(event[_MISSING, a])
        solved[a] = _RIDGE * _RIDGE * precision[i, i]
        for b in range(a + 1):
            factor[a, b] = precision[i, int(event[_MISSING, b])]
    log_det = cholesky(factor, solved)
    for a in range(missing):
        solved[a] = -event[PULL, int(event[_MISSING, a])]
    _solve(factor, solved)
    for a in range(missing):
        _add_residual(precision, event, int(event[_MISSING, a]), solved[a])
    return log_det


@seldom
def _add_missing_covariance(model: Floats, event: Floats, missing: int, gain: float) -> None:
    column = event[_SOLVED, :missing]
    for a in range(missing):
        _invert_column(event[EVENT_VECTORS:], column, a)
        row = MODEL_VECTORS + int(event[_MISSING, a])
        for b in range(missing):
            model[row, int(event[_MISSING, b])] += gain * column[b]


@subkernel
def _invert_column(factor: Floats, column: Floats, j: int) -> None:
    for i in range(len(column)):
        column[i] = i == j
    _solve(factor, column)


@subkernel
def _solve(factor: Floats, vector: Floats) -> None:
    """Overwrite v with (L Lᵀ)⁻¹ v."""
    forward_solve(factor, vector)
    for j in range(len(vector) - 1, -1, -1):
        vector[j] /= factor[j, j]
        for k in range(j):
            vector[k] -= factor[j, k] * vector[j]


@subkernel
def is_explained(model: Floats, j: int, left: float) -> bool:
    """Say whether the other fields leave less than this share of field j's scale."""
    precision = model[MODEL_VECTORS + model.shape[1] + j, j]
    return bool(left * left * precision * model[MODEL_VECTORS + j, j] > 1.0)


@subkernel
def is_as_expected(model: Floats, event: Floats, j: int) -> bool:
    """Say whether field j lies within one scale of what the other fields predict."""
    return bool(event[PULL, j] ** 2 < model[MODEL_VECTORS + model.shape[1] + j, j])
