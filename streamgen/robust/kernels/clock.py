"""A series' own time: its usual pace, and whether an event's time can be believed."""

import math

from streamgen.core.durations import DAY
from streamgen.core.kernels import subkernel
from streamgen.core.structs import Struct

_FAR = 1e3  # usual gaps
_OUTAGE = 8.0  # usual gaps
# The pace is a whole day's, so that it does not follow the day's own cycle.
_PACE_TIME, _PACE_EVENTS = DAY, 200.0


class Clock(Struct):
    time: float
    #: The last event's time, believed or not.
    doubted: float
    #: The mean seconds between events, or 0.
    pace: float
    #: The longest recent gap.
    longest: float
    events: float


class Tick(Struct):
    """When an event came."""

    time: float
    local_time: float
    pace: float
    #: Usual gaps since the last believed time. It is negative for a late event.
    steps: float
    is_believed: bool


@subkernel
def read_clock(clock: Clock, tick: Tick, time: float, local_time: float) -> None:
    """Fill in `tick`. A late or far time is believed once another follows it."""
    tick.time, tick.local_time, tick.pace = time, local_time, clock.pace
    tick.steps, tick.is_believed = 1.0, True
    elapsed = time - clock.time
    if clock.pace > 0.0 and abs(elapsed) > 0.0:
        tick.steps = elapsed / clock.pace
        is_near = -1.5 * clock.pace < elapsed < max(_FAR * clock.pace, 2.0 * clock.longest)
        tick.is_believed = is_near or abs(time - clock.doubted) < 0.5 * abs(elapsed)


@subkernel
def learn_clock(clock: Clock, tick: Tick) -> None:
    if math.isnan(tick.time):
        return
    clock.doubted = tick.time
    if not tick.is_believed:
        return
    gap = tick.time - clock.time if clock.events else 0.0
    clock.time = tick.time
    clock.events += 1.0
    if clock.pace == 0.0:
        clock.pace = max(gap, 0.0) / max(clock.events - 1.0, 1.0)
        return
    if clock.events <= 4.0 and gap > 0.0:  # the least of the first gaps, in case a clock is wrong
        clock.pace = min(clock.pace, gap)
    # One outage does not change the pace, but the pauses between bursts do.
    memory = max(_PACE_TIME / clock.pace, _PACE_EVENTS)
    step, limit = max(2.0 / clock.events, 1.0 / memory), max(_OUTAGE * clock.pace, clock.longest)
    clock.pace += min(step, 0.5) * (min(max(gap, -clock.pace), limit) - clock.pace)
    clock.pace = max(clock.pace, 1e-9)
    clock.longest = max(gap, clock.longest * (1.0 - 1.0 / memory))


@subkernel
def events_in(seconds: float, least: float, tick: Tick) -> float:
    """Return how many events a duration holds, but at least `least`."""
    return max(seconds / tick.pace, least) if tick.pace else least
