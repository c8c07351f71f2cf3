"""A key's own time: its usual pace, and whether an event's time can be believed."""

import math

from streamgen.anomaly.engine.common import Record, clip, record
from streamgen.core.kernels import subkernel

_FAR = 1e3  # usual gaps
_FARTHEST = 1e4

CLOCK = record(time=float, doubted=float, pace=float, gaps=float)
TICK = record(time=float, steps=float, believed=bool)


@subkernel
def read_clock(clock: Record, tick: Record, time: float) -> None:
    """Find how many usual gaps have passed. A late or far time is believed once another follows."""
    tick.time, tick.steps, tick.believed = time, 1.0, True
    elapsed = time - clock.time
    if clock.pace > 0.0 and abs(elapsed) > 0.0:
        tick.steps = clip(elapsed / clock.pace, -_FARTHEST, _FARTHEST)
        tick.believed = -1.5 < tick.steps < _FAR or abs(time - clock.doubted) < abs(elapsed)


@subkernel
def seconds_covered(clock: Record, tick: Record) -> float:
    """Return the stretch of time that an event speaks for."""
    return float(clock.pace * clip(tick.steps, 0.0, 4.0)) if tick.time != clock.time else 0.0


@subkernel
def learn_clock(clock: Record, tick: Record) -> None:
    if math.isnan(tick.time):
        return
    clock.doubted = tick.time
    if not tick.believed:
        return
    gap, clock.time = tick.time - clock.time, tick.time
    if clock.gaps == 0.0:
        clock.gaps = 1.0
    elif gap > 0.0:
        clock.gaps += 1.0
        if clock.gaps <= 3.0:  # the lesser of the first two, in case one clock is wrong
            clock.pace = min(gap, clock.pace or gap)
        else:
            clock.pace += max(2.0 / clock.gaps, 0.01) * (min(gap, 8.0 * clock.pace) - clock.pace)
