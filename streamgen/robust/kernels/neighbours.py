"""A random sample of past records, which follows modes and curves of any shape.

The mean of the nearest distances in several small groups is not fooled by a few anomalies in the
sample (Ting et al., 2017).
"""

import math
from typing import Annotated

from streamgen.core.kernels import subkernel
from streamgen.core.structs import Array, Struct

EXAMPLES = 128
_GROUPS = 8
#: Its multiples fall evenly between whole numbers, in step with no pattern of the events.
GOLDEN = math.sqrt(1.25) - 0.5
#: No field adds more to a squared distance, so one heavy tail cannot outweigh the rest.
FARTHEST_PART = 100.0
# The sample is renewed much faster than calibration, so that its luck averages out.
_MEMORY = 1_000.0


class Examples(Struct):
    """One field's value in each sampled record."""

    values: Annotated[Array[float], EXAMPLES]


class Neighbours(Struct):
    distances: Annotated[Array[float], EXAMPLES]
    groups: Annotated[Array[float], _GROUPS]
    # Root mean squares over the fields: to the nearest example, and to a group's nearest.
    nearest: float
    typical: float


@subkernel
def start_neighbours(neighbours: Neighbours) -> None:
    for k in range(EXAMPLES):
        neighbours.distances[k] = 0.0


@subkernel
def add_field(neighbours: Neighbours, examples: Examples, value: float, unit: float) -> None:
    """Add a field's part to the squared distance from each example."""
    inverse = 1.0 / unit
    for k in range(EXAMPLES):
        difference = (value - examples.values[k]) * inverse
        square = difference * difference
        neighbours.distances[k] += square if square < FARTHEST_PART else FARTHEST_PART


@subkernel
def finish_neighbours(neighbours: Neighbours, fields: float) -> None:
    groups = neighbours.groups
    for group in range(_GROUPS):
        groups[group] = math.inf
    for start in range(0, EXAMPLES, _GROUPS):
        for group in range(_GROUPS):
            distance = neighbours.distances[start + group]
            groups[group] = distance if distance < groups[group] else groups[group]
    neighbours.nearest, neighbours.typical = math.inf, 0.0
    for group in range(_GROUPS):
        distance = math.sqrt(groups[group] / fields)
        neighbours.nearest = min(neighbours.nearest, distance)
        neighbours.typical += distance / _GROUPS


@subkernel
def choose_example(offered: float) -> int:
    """Return the example that the record after `offered` others replaces, or -1.

    This is reservoir sampling with a golden-ratio sequence in place of chance.
    """
    draw = offered * GOLDEN % 1.0 * min(offered, _MEMORY)
    if offered < EXAMPLES:
        draw = offered
    return int(draw) if 0.0 <= draw < EXAMPLES else -1
