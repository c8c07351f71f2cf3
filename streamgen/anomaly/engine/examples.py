"""A random sample of past events, which follows modes and curves of any shape.

It gives a kernel density, and distances to near neighbours. The mean of the nearest distances in
several small groups is not fooled by a few anomalies in the sample (Ting et al., 2017).
"""

import math

from streamgen.anomaly.engine.common import Record, record
from streamgen.anomaly.engine.fields import EXAMPLES, resolution
from streamgen.core.kernels import subkernel

_GROUPS = 8
BANDWIDTHS = 3
# No field adds more to a squared distance, so one heavy tail cannot outweigh the rest. It lies
# beyond the widest kernel's reach, which leaves the density exact.
FARTHEST_PART = 100.0

NEIGHBOURS = record(distances=EXAMPLES, lanes=_GROUPS, size=float, nearest=float, typical=float)


@subkernel
def start_neighbours(neighbours: Record) -> None:
    neighbours.size = 0.0
    for k in range(EXAMPLES):
        neighbours.distances[k] = 0.0


@subkernel
def add_field(neighbours: Record, field: Record, signal: float, unit: float) -> None:
    """Add a field's part to the squared distance from each example."""
    neighbours.size += 1.0
    inverse = 1.0 / unit
    for k in range(EXAMPLES):
        difference = (signal - field.examples[k]) * inverse
        neighbours.distances[k] += min(difference * difference, FARTHEST_PART)


@subkernel
def local_spread(neighbours: Record, field: Record, signal: float) -> float:
    """Return the width of the cluster of the field's examples that is nearest to `signal`."""
    lanes = neighbours.lanes
    for lane in range(_GROUPS):
        lanes[lane] = math.inf
    for start in range(0, EXAMPLES, _GROUPS):
        for lane in range(_GROUPS):
            distance = abs(signal - field.examples[start + lane])
            lanes[lane] = distance if distance < lanes[lane] else lanes[lane]
    nearest, farthest, next_farthest = math.inf, 0.0, 0.0
    for lane in range(_GROUPS):
        nearest = min(nearest, lanes[lane])
        next_farthest = max(next_farthest, min(farthest, lanes[lane]))
        farthest = max(farthest, lanes[lane])
    # One repeated value has no width, and whole numbers none below their step.
    least = max(min(field.step, field.spread), 0.25 * field.spread * (1.0 - field.change_rate))
    return float(next_farthest - nearest + max(least, resolution(field)))


@subkernel
def finish_neighbours(neighbours: Record) -> None:
    """Find the `nearest` distance and the groups' `typical` one, as root mean squares."""
    lanes = neighbours.lanes
    for lane in range(_GROUPS):
        lanes[lane] = 1e300
    for start in range(0, EXAMPLES, _GROUPS):
        for lane in range(_GROUPS):
            distance = neighbours.distances[start + lane]
            lanes[lane] = distance if distance < lanes[lane] else lanes[lane]
    neighbours.nearest, neighbours.typical = math.inf, 0.0
    for lane in range(_GROUPS):
        distance = math.sqrt(lanes[lane] / neighbours.size)
        neighbours.nearest = min(neighbours.nearest, distance)
        neighbours.typical += distance / _GROUPS


@subkernel
def log_kernel_densities(neighbours: Record, logs: Record) -> None:
    """Fill `logs` with the biweight kernel densities of `BANDWIDTHS` widths, in scaled units."""
    half, lanes = neighbours.size / 2.0, neighbours.lanes
    # The kernel (1 - r²/h²)² has variance h² / (d + 6) in each field.
    square = 0.25 * (neighbours.size + 6.0)
    log_norm = math.lgamma(half + 3.0) - half * math.log(math.pi * square) - math.log(2 * EXAMPLES)
    # Each is a quarter as wide as the last, or in many fields has 1/16 of its volume: so few
    # examples support nothing sharper, which would only single out repeated anomalies.
    narrowing = math.log(16.0) / max(half, 1.0)
    for width in range(BANDWIDTHS):
        logs[width] = -math.inf
        if neighbours.nearest**2 * neighbours.size < square:
            inverse, total = 1.0 / square, 0.0
            for lane in range(_GROUPS):
                lanes[lane] = 0.0
            for start in range(0, EXAMPLES, _GROUPS):
                for lane in range(_GROUPS):
                    height = 1.0 - neighbours.distances[start + lane] * inverse
                    lanes[lane] += height * height if height > 0.0 else 0.0
            for lane in range(_GROUPS):
                total += lanes[lane]
            logs[width] = log_norm + math.log(total)
        square /= math.exp(narrowing)
        log_norm += half * narrowing


@subkernel
def choose_example(offered: float, memory: float) -> int:
    """Return the example that the event after `offered` others replaces, or -1.

    This is reservoir sampling with a golden-ratio sequence in place of chance.
    """
    draw = offered * 0.6180339887498949 % 1.0 * max(min(offered, memory), EXAMPLES)
    if offered < EXAMPLES:
        draw = offered
    return int(draw) if 0.0 <= draw < EXAMPLES else -1
