"""What kind of number a field holds, and so which signal is modelled: its value, or its rate."""

import math
from typing import Annotated

import numpy as np

from streamgen.core.kernels import subkernel
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels.clock import Tick
from streamgen.robust.kernels.student import HUGE, MEAN_TO_SIGMA, WINSOR, clip, gain

#: The number of independent records that an estimate averages over.
RECORD_MEMORY = 8_000.0
# Noise rises so many times in a row about once in six billion tries.
_RISES = 12.0
_RESTART = 0.1  # a total that falls below this share of itself has started again from 0
#: No narrower view of a field takes less than this share of its spread for a scale.
LEAST_SHARE = 0.01
#: Differences below this share of a value are float error.
FLOAT_ERROR = 1e-12
_MOST_EXTREME = 13.0  # nats: two in a million. A fast stream sets records too often to page on them
_LEAST_EXTREME = 4.5  # units: nearer records are ordinary in Gaussian noise


class Field(Struct):
    #: A field that only rises is a running total, and its signal is its rate.
    is_total: bool
    #: It only numbers the events.
    is_ignored: bool
    last_value: float
    last_time: float
    last_signal: float
    events: float
    # The recent numbers of its steps that rise, that fall, and that rise by exactly 1.
    rises: float
    falls: float
    unit_rises: float
    presence: float
    # The signal with no regard to time or states, as the joint model measures it.
    centre: float
    spread: float
    changes: float
    count: float
    # How far above and below the centre it has been: in two generations, and in the newer.
    extremes: Annotated[Array[float], 2]
    newer_extremes: Annotated[Array[float], 2]
    generation: float


class Signal(Struct):
    """What is modelled of a value: value = base + unit * size."""

    size: float
    base: float
    unit: float
    #: The context's effect, which has been moved from `size` to `base`.
    shift: float


@subkernel
def read_signal(field: Field, signal: Signal, value: float, tick: Tick) -> None:
    """Fill in `signal`. Its size is NaN if the value says nothing of a total's rate."""
    signal.size, signal.base, signal.unit, signal.shift = clip(value, -HUGE, HUGE), 0.0, 1.0, 0.0
    if not field.is_total:
        return
    pace = tick.pace or 1.0
    elapsed = pace if math.isnan(tick.time - field.last_time) else tick.time - field.last_time
    # A short gap only nudges the previous rate, as its own would be mostly noise.
    signal.unit = max(elapsed, pace) if field.count or elapsed <= 0.0 else elapsed
    signal.base = field.last_value + field.last_signal * (elapsed - signal.unit) * (field.count > 0)
    signal.size = clip((signal.size - signal.base) / signal.unit, -HUGE, HUGE)
    if _has_restarted(field, value, signal.unit) or not tick.is_believed:
        signal.size = math.nan


@subkernel
def _has_restarted(field: Field, value: float, elapsed: float) -> bool:
    made = 2.0 * elapsed * field.centre if field.is_total else 0.0
    return 0.0 <= value < min(max(_RESTART * field.last_value, made), field.last_value)


@subkernel
def learn_kind(field: Field, signal: Signal, value: float, time: float, is_alone: bool) -> bool:
    """Follow the raw values, and say whether the field has turned out to be of another kind."""
    value = clip(value, -HUGE, HUGE)
    step = (value - field.last_value) * (-1.0 if time < field.last_time else 1.0)
    if field.events and not (field.is_total and _has_restarted(field, value, signal.unit)):
        keep = 1.0 - 1.0 / RECORD_MEMORY
        field.rises = keep * field.rises + (step > 0.0)
        field.falls = keep * field.falls + (step < 0.0)
        field.unit_rises = keep * field.unit_rises + (step == 1.0)
    field.events = (1.0 - 1.0 / RECORD_MEMORY) * field.events + 1.0
    field.last_value, field.last_time, was_total = value, time, field.is_total
    # A sawtooth falls too often to be a total. It is harder to become one than to stay one.
    field.is_total = field.rises > _RISES * (
        3.0 * field.falls if was_total else 6.0 * field.falls + 0.99
    )
    # Row numbers are ignored, and so are serial numbers and clocks where order is all there is.
    is_numbering = field.unit_rises > 0.9 * (field.events - 1.0)
    is_numbering |= math.isnan(time) and (step == np.floor(step) or value > 1e9)
    field.is_ignored = bool(field.is_total) and is_numbering and not is_alone
    return bool(field.is_total != was_total)


@subkernel
def unit_of(field: Field) -> float:
    """Return the signal's plain scale."""
    scale = MEAN_TO_SIGMA * field.spread * max(field.changes / max(field.count, 1.0), LEAST_SHARE)
    return (
        max(scale, FLOAT_ERROR * abs(field.centre), 1.0 / HUGE)
        if scale or field.centre
        else FLOAT_ERROR
    )


@subkernel
def extreme_surprise(field: Field, size: float, memory: float, margin: float) -> float:
    """Return the surprise of a signal `margin` times as far out as all recent ones, or else NaN.

    One in `memory` is a record. Further out the chance falls fast, as no past value vouches for it.
    """
    deviation = size - field.centre
    extreme = max(field.extremes[int(deviation < 0.0)], _LEAST_EXTREME * unit_of(field))
    ratio, count = min(abs(deviation) / (margin * extreme), 2.0), min(field.count, memory)
    return min(math.log(count) * ratio**4, _MOST_EXTREME) if ratio > 1.0 else math.nan


@subkernel
def learn_unit(field: Field, size: float, weight: float, memory: float) -> None:
    """Learn the plain centre and spread, and the extremes of the last `memory` events or more."""
    limit, deviation = WINSOR * MEAN_TO_SIGMA * field.spread, size - field.centre
    field.count += 1.0
    for side in range(2 if memory else 0):
        reach = max(field.newer_extremes[side], deviation * (1.0 - 2.0 * side))
        field.extremes[side], field.newer_extremes[side] = max(field.extremes[side], reach), reach
        if field.generation >= memory:
            field.extremes[side], field.newer_extremes[side] = reach, 0.0
    field.generation = 0.0 if field.generation >= memory else field.generation + 1.0
    if size != field.last_signal:  # repeats would shrink the spread to nothing
        field.changes += 1.0
        if field.spread:
            step = weight * gain(field.changes, RECORD_MEMORY)
            field.spread += step * (min(abs(deviation), limit) - field.spread)
        elif field.changes > 2.0:  # a constant's first departure may be a spike of any size
            field.spread = abs(deviation)
    field.centre += weight * gain(field.count, RECORD_MEMORY) * clip(deviation, -limit, limit)
    field.last_signal = size
    if field.count > 2.0 * RECORD_MEMORY:
        field.count, field.changes = 0.5 * field.count, 0.5 * field.changes
