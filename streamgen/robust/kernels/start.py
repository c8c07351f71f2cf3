"""Starting a Student-t from its first values, in whatever unit they have."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from streamgen.core.kernels import Floats, kernel, subkernel
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels.student import HUGE, MAD_TO_SIGMA, Student, start_side
from streamgen.robust.stored import check_finite

FIRST_VALUES = 16
_MAD_EFFICIENCY = 0.37  # beside a standard deviation
_ROUNDING = 1e-15


class Start(Struct):
    size: int
    values: Annotated[Array[float], FIRST_VALUES]
    weights: Annotated[Array[float], FIRST_VALUES]


def keep_first(start: NDArray[Any], student: Any, value: float, weight: float) -> bool:
    """If `value` is one of the first, refit `student` by their median and MAD, and say so."""
    size = int(start["size"][0])
    if size == FIRST_VALUES:
        return False
    values, weights = start["values"][0], start["weights"][0]
    # A constant says nothing of the scale, so however long it lasts it takes one place.
    if size != 1 or value != values[0]:
        values[size], weights[size] = value, 0.0
        start["size"] = size = size + 1
    weights[size - 1] += weight
    values, weights = values[:size], weights[:size]
    centre, scale = _median(values, weights), 0.0
    if (differs := values != centre).any():
        scale = MAD_TO_SIGMA * _median(abs(values[differs] - centre), weights[differs])
    _start(student, centre, scale, _MAD_EFFICIENCY * size)
    return True


def check_start(start: NDArray[Any], student: NDArray[Any]) -> None:
    """Refuse what `keep_first` and learning cannot have left."""
    check_finite(start)
    check_finite(start["weights"], low=0.0)
    check_finite(student["centre"])
    check_finite(student["sides"], low=0.0)
    if not 0 <= start["size"][0] <= FIRST_VALUES:
        raise ValueError("the number of first values is impossible")


@subkernel
def least_scale(student: Student) -> float:
    """Return the scale below which distances from the centre are only rounding."""
    return max(_ROUNDING * abs(student.centre), 1.0 / HUGE)


def _median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    low, high = np.argmax(below >= below[-1] / 2), np.argmax(below > below[-1] / 2)
    return float(values[order[low]] + values[order[high]]) / 2


@kernel
def _start(record: Array[Student], centre: float, scale: float, count: float) -> None:
    student = record[0]
    student.centre = centre
    for k in range(2):
        start_side(student.sides[k], max(scale, least_scale(student)), count, 1.0)
