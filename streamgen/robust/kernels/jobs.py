"""A job: a run of about one size and length, which comes once in each period.

Its start may wander. While it may be running, a value that has moved its way is judged as the
job's. Once it is overdue the job is expected, so its absence is a departure like any other.
"""

import math
from typing import Annotated

import numpy as np

from streamgen.core.durations import DAY
from streamgen.core.kernels import seldom, shared, subkernel
from streamgen.core.structs import Array, Single, Small, Struct
from streamgen.robust.kernels.calendar import ELAPSED, WALL, WORKDAY, time_by
from streamgen.robust.kernels.clock import Tick
from streamgen.robust.kernels.runs import WANDER, Runs, rate_of
from streamgen.robust.kernels.student import WINSOR, clip

# A job is found with the first number of runs, and is missed from the second on.
FIRST_RUNS, PROVEN_RUNS = 3.0, 5.0
#: It is missed on a kind of day while so many recent runs there speak for it.
_RELIABLE = 2.0
_MEMORY = 16.0  # runs
_SIZE_MEMORY = 64.0  # values
#: A run gains at most these nats over chance, and a miss loses them. A proven job has as many.
NATS = 3.0
_MOST_NATS = 4.0 * NATS
#: It is given up after so many periods without a run, or on the wall clock so many days.
_PATIENCE = 4.0


class Job(Struct):
    period: float
    #: When the present period's run usually starts, by its clock.
    due: float
    #: What it adds to a value, and the variance of that.
    size: float
    variance: float
    clock: Small
    # How long it lasts, and the variances of that and of its start.
    seconds: Single
    seconds_variance: Single
    start_variance: Single
    runs: Single
    values: Single
    #: How much better than chance it has predicted its runs, since it was found.
    nats: Single
    #: Its recent runs, less its misses: on working days, and on others.
    record: Annotated[Array[float], 2, np.float32]
    # The present period's first and last value of it, from `due`; or NaN.
    first: Single
    last: Single
    #: The kind of day on which it ran or was due in this period, or -1 if no event has told.
    day: Small
    #: The periods since it last ran.
    idle: Single
    #: When it last began to stay away. A job that stops at that time each day has working hours.
    lapse: float


class Shift(Struct):
    """What a job says of an event."""

    #: The periods since the job's present one, and the seconds from that period's usual start.
    ahead: float
    offset: float
    #: The value has moved the job's way, at about its time.
    is_running: bool
    #: It should be running by now.
    is_due: bool
    #: The chance that it is running, before the value is seen.
    chance: float
    #: The value is judged as the job's.
    is_expected: bool


@subkernel
def read_job(job: Job, tick: Tick, distance: float, noise: float, out: Shift) -> None:
    """Fill in `out` for a value that lies `distance` from where the series has just been.

    With NaN, the job is expected at its usual times.
    """
    pace, lead = tick.pace, 0.5 * (job.period - job.seconds)
    elapsed = time_by(job.clock, tick.time, tick.local_time) - job.due
    out.ahead = np.floor((elapsed + lead) / job.period)
    out.offset = offset = elapsed - out.ahead * job.period
    reach, slack = _reach(job, pace), _tolerance(job, job.seconds_variance)
    least = max(job.seconds - slack, pace)
    if out.ahead == 0.0 and not math.isnan(job.first):
        lasted = offset - job.first + 0.5 * pace
        out.is_due, out.chance = 0.0 < lasted < least, 0.5 * (0.0 < lasted < job.seconds + slack)
        is_unbroken = 0.0 < offset - job.last < 1.5 * pace
        is_near = out.chance > 0.0 or (is_unbroken and lasted < 2.0 * job.seconds + slack + pace)
    else:
        out.is_due = 0.0 <= offset - reach + pace < least
        out.chance = min(pace / (reach - offset), 0.5) if abs(offset) < reach else 0.5 * out.is_due
        is_near = out.chance > 0.0 or abs(offset) < WANDER * job.period
    # The threshold between two Gaussians, in proportion to their widths.
    out.is_running = is_near and distance / job.size > noise / (noise + math.sqrt(job.variance))
    is_owed = bool(out.is_due) and _is_reliable(job, tick, elapsed + job.due)
    # A period of no clock is one of many, so it must have predicted a run before it excuses one.
    is_believed = job.clock != ELAPSED or job.runs > FIRST_RUNS
    out.is_expected = is_owed or (bool(out.is_running) and out.chance > 0.0 and is_believed)
    out.chance = 1.0 if is_owed else out.chance * is_believed
    if math.isnan(distance):
        out.is_expected = (
            0.0 <= offset + 0.5 * pace < job.seconds and job.record[_day(job, tick)] > 0
        )


@subkernel
def _tolerance(job: Job, variance: float) -> float:
    return WINSOR * (1.0 + 1.0 / job.runs) * math.sqrt(variance)


@subkernel
def _reach(job: Job, pace: float) -> float:
    """Return how far from its usual time it may start."""
    return min(_tolerance(job, job.start_variance), 0.25 * (job.period - job.seconds)) + 0.5 * pace


@shared
def is_proven(runs: float, nats: float) -> bool:
    return runs >= PROVEN_RUNS and nats >= NATS


@subkernel
def _day(job: Job, tick: Tick) -> int:
    return int(job.period <= DAY and tick.day != WORKDAY)


@subkernel
def _is_reliable(job: Job, tick: Tick, time: float) -> bool:
    has_record = is_proven(job.runs, job.nats) and job.record[_day(job, tick)] >= _RELIABLE
    return has_record and not _is_closing_time(job, time)


@subkernel
def _is_closing_time(job: Job, time: float) -> bool:
    days = (time - job.lapse) / DAY
    is_recent = job.period < DAY and 0.5 < days < _PATIENCE
    return is_recent and abs(days - np.floor(days + 0.5)) * DAY < 0.5 * job.period


@subkernel
def learn_job(job: Job, shift: Shift, tick: Tick, distance: float, others: Runs) -> None:
    if shift.ahead < 0.0:
        return
    offset = shift.offset
    if shift.ahead:
        rate = rate_of(others, job.size, tick, PROVEN_RUNS * job.period)
        offset -= _close_period(job, shift.ahead, tick.pace, rate)
    if shift.is_running or shift.is_due:
        job.day = _day(job, tick)
    if shift.is_running:
        job.first, job.last = offset if math.isnan(job.first) else job.first, offset
        job.values = min(job.values + 1.0, _SIZE_MEMORY)
        limit = WINSOR * math.sqrt(job.variance)
        error = clip(distance - job.size, -limit, limit)
        job.size += error / job.values
        job.variance += (error * error - job.variance) / job.values


@seldom
def _close_period(job: Job, ahead: float, pace: float, rate: float) -> float:
    """Learn from the period that has ended, when its like came by chance at this `rate`.

    Return how much later than thought the next run is due.
    """
    day, delay = job.day & 1, 0.0
    if not math.isnan(job.first):
        chance = 2.0 * rate * max(_reach(job, pace), abs(job.first))
        job.nats = min(job.nats + min(-math.log(min(2.0 * chance, 2.0)), NATS), _MOST_NATS)
        job.runs, job.idle = min(job.runs + 1.0, _MEMORY), 0.0
        job.record[day] = min(job.record[day] + 1.0, 0.5 * _MEMORY)
        longer = job.last - job.first + pace - job.seconds
        job.seconds = min(job.seconds + longer / job.runs, 0.5 * job.period)
        job.seconds_variance += (longer * longer - job.seconds_variance) / job.runs
        job.start_variance += (job.first * job.first - job.start_variance) / job.runs
        delay = job.first / job.runs
        if job.clock == ELAPSED:  # a timer drifts, and its period was only estimated
            delay = job.first * max(2.0 / job.runs, 0.25)
            job.period += job.first * max(2.0 / job.runs**2, 1.0 / (2.0 * _MEMORY))
    elif job.day >= 0:
        is_closed = _is_closing_time(job, job.due)
        job.nats -= NATS * (job.record[day] > 0.0 and not is_closed)
        job.record[day] = 0.0 if is_closed else max(0.5 * job.record[day] - 1.0, 0.0)
        job.lapse, job.idle = job.lapse if job.idle else job.due, job.idle + 1.0
    job.due += ahead * job.period + delay
    job.first, job.last, job.day = math.nan, math.nan, -1
    return delay


@shared
def has_stopped(period: float, clock: int, nats: float, idle: float) -> bool:
    """A job on the wall clock may rest for a long weekend."""
    rest = _PATIENCE * DAY / period if clock == WALL else 0.0
    return nats < 0.0 or idle > max(_PATIENCE, rest)
