"""A series' own time: its usual pace, and whether an event's time can be believed."""

import math

from streamgen.core.durations import DAY
from streamgen.core.kernels import subkernel
from streamgen.core.structs import Struct
from streamgen.robust.kernels.calendar import kind_of_day

_FAR = 1e3  # usual gaps
_OUTAGE = 8.0  # usual gaps
# The pace is a whole day's, so that it does not follow the day's own cycle.
_PACE_TIME, _PACE_EVENTS = DAY, 200.0
#: Gaps within this share of each other are the same.
_JITTER = 0.1
LEAST_PACE = 1e-9
# A series is regular after so many usual gaps, and has a new pace after so many of another.
_REGULAR, _NEW_PACE = 16.0, 8.0
#: A pace is another if it is this many times as fast or as slow.
_OTHER = 1.4
#: One early event may be a retry, so it counts as at most this many times as fast.
_FASTEST_AT_ONCE = 9.0


class Clock(Struct):
    time: float
    #: The last event's time, believed or not.
    doubted: float
    #: The mean seconds between events, or 0.
    pace: float
    #: The longest recent gap.
    longest: float
    events: float
    #: The recent gaps that were the usual one.
    regular: float
    #: The last unusual gap, and how many in a row have been like it.
    other_gap: float
    others: float


class Tick(Struct):
    """When an event came."""

    time: float
    local_time: float
    pace: float
    #: Usual gaps since the last believed time. It is negative for a late event.
    steps: float
    is_believed: bool
    #: `WORKDAY`, `WEEKEND` or `HOLIDAY`.
    day: int
    #: How much noisier it may be, if a regular series has sped up: a shorter mean is noisier.
    widening: float
    #: With this event a regular series takes `steps` times its old gap for its pace.
    is_new_pace: bool


@subkernel
def read_clock(clock: Clock, tick: Tick, time: float, local_time: float) -> None:
    """Fill in `tick`. A late or far time is believed once another follows it.

    The first of any events with no time is judged at the time when it was due.
    """
    is_guessed = math.isnan(time) and clock.pace > 0.0 and clock.doubted == clock.time
    if is_guessed:
        time = local_time = clock.time + clock.pace
    tick.time, tick.local_time, tick.pace = time, local_time, clock.pace
    tick.steps, tick.is_believed = 1.0, not is_guessed
    tick.day, tick.widening, tick.is_new_pace = kind_of_day(local_time), 1.0, False
    elapsed = time - clock.time
    if clock.pace > 0.0 and abs(elapsed) > 0.0 and not is_guessed:
        tick.steps = elapsed / clock.pace
        is_near = -1.5 * clock.pace < elapsed < max(_FAR * clock.pace, 2.0 * clock.longest)
        tick.is_believed = is_near or abs(time - clock.doubted) < 0.5 * abs(elapsed)
    if clock.regular > _REGULAR and tick.steps > 0.0 and not 1.0 / _OTHER < tick.steps < _OTHER:
        others = clock.others * (abs(elapsed - clock.other_gap) < _JITTER * elapsed)
        faster = 1.0 / tick.steps if others else min(1.0 / tick.steps, _FASTEST_AT_ONCE)
        tick.widening, tick.is_new_pace = math.sqrt(max(faster, 1.0)), others >= _NEW_PACE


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
    if tick.is_new_pace:
        clock.pace = clock.longest = gap
    if abs(gap - clock.pace) < _JITTER * gap:
        clock.regular, clock.others = min(clock.regular + 1.0, 8.0 * _REGULAR), 0.0
    elif clock.others and abs(gap - clock.other_gap) < _JITTER * gap:
        clock.others += 1.0
    else:
        clock.regular, clock.other_gap, clock.others = 0.5 * clock.regular, gap, 1.0
    # One outage does not change the pace, but the pauses between bursts do.
    memory = max(_PACE_TIME / clock.pace, _PACE_EVENTS)
    step, limit = max(2.0 / clock.events, 1.0 / memory), max(_OUTAGE * clock.pace, clock.longest)
    clock.pace += min(step, 0.5) * (min(max(gap, -clock.pace), limit) - clock.pace)
    clock.pace = max(clock.pace, LEAST_PACE)
    clock.longest = max(gap, clock.longest * (1.0 - 1.0 / memory))


@subkernel
def events_in(seconds: float, least: float, tick: Tick) -> float:
    """Return how many events a duration holds, but at least `least`."""
    return max(seconds / tick.pace, least) if tick.pace else least
