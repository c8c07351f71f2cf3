"""A series' last few runs: its sudden departures from where it just was, and their schedules.

Runs that keep a period more closely than chance would are a job. Under chance they are a Poisson
process of some rate r, and one falls in a window of width w with the probability r w. The gaps'
probabilities are combined by Fisher's method.
"""

import math
from typing import Annotated

from streamgen.core.durations import DAY, HOUR, WEEK
from streamgen.core.kernels import seldom, subkernel
from streamgen.core.structs import Array, Single, Small, Struct
from streamgen.robust.kernels.calendar import MONTH, YEAR, clock_for, time_by, weekday
from streamgen.robust.kernels.clock import Tick, events_in
from streamgen.robust.kernels.profiles import LARGEST, ORDINARY
from streamgen.robust.kernels.student import MEAN_TO_SIGMA, clip, double, whole

RUNS = 12
#: A run starts so many standard deviations out, and lasts while half of its mean size is left.
_START = 5.0
#: What lasts longer, by both measures, is a new level.
_LONGEST_TIME, _LONGEST_EVENTS = 12.0 * HOUR, 48.0
_BASE_GAIN, _NOISE_GAIN = 0.25, 1.0 / 64.0
#: The noise is at least the whole forecast's scale over this.
_CALMEST = 48.0
#: Runs are alike if neither is so many times as large as the other.
_ALIKE = 3.0
#: A run is brief if it fills less than this share of the time.
BRIEF = 0.2
#: A job's start wanders by at most this share of its period.
WANDER = 1.0 / 12.0
#: A schedule needs so many nats. A period of the calendar is one guess, and any other one of many.
_ANY_NATS = 8.0
_KNOWN, _KNOWN_NATS = (DAY, WEEK, MONTH, YEAR), (5.5, 5.0, 4.0, 4.0)


class Run(Struct):
    start: float  # local time
    seconds: Single
    size: Single


class Runs(Struct):
    #: Where the series has just been, and its mean distance from there.
    base: float
    noise: float
    #: The events of the run in progress.
    events: Single
    count: Small
    #: The run in progress, and then `count` that have ended, the latest first.
    each: Annotated[Array[Run], RUNS + 1]


@subkernel
def sigma(runs: Runs) -> float:
    return MEAN_TO_SIGMA * runs.noise


@subkernel
def present_level(runs: Runs) -> float:
    return runs.base + (runs.each[0].size if runs.events else 0.0)


@subkernel
def learn_runs(runs: Runs, tick: Tick, value: float, factor: float, scale: float) -> bool:
    """Learn a value, at a time when the noise is `factor` times the usual. Say if a run has ended.

    `scale` is the whole forecast's.
    """
    if not runs.noise or math.isnan(runs.base):
        runs.base, runs.noise, runs.events = value, runs.noise or scale, 0.0
    run, distance, has_ended = runs.each[0], clip(value - runs.base, -LARGEST, LARGEST), False
    if runs.events and distance / run.size > 0.5 and tick.local_time > run.start:
        runs.events += 1.0
        run.size += (distance - run.size) / runs.events
        run.seconds = tick.local_time - run.start + tick.pace
        if runs.events > events_in(_LONGEST_TIME, _LONGEST_EVENTS, tick):
            runs.base, runs.events = value, 0.0
        return False
    if runs.events:
        runs.count, runs.events, has_ended = min(max(runs.count, 0) + 1, RUNS), 0.0, True
        for k in range(RUNS, 0, -1):
            runs.each[k] = runs.each[k - 1]
    size = abs(distance) / factor
    if size > _START * sigma(runs) and abs(distance) > 1.0 / LARGEST:
        run.start, run.seconds, run.size, runs.events = tick.local_time, tick.pace, distance, 1.0
    else:
        runs.base += _BASE_GAIN * distance
    runs.noise += _NOISE_GAIN * (min(size, ORDINARY * runs.noise) - runs.noise)
    runs.noise = max(runs.noise, scale / factor / _CALMEST)
    return has_ended


@subkernel
def is_isolated(runs: Runs, since: float) -> bool:
    """Say whether the latest run was brief beside the calm before it, and few have come `since`."""
    run, calm_from = runs.each[1], since
    if runs.count > 1:
        calm_from = runs.each[2].start + runs.each[2].seconds
    are_few = runs.count < RUNS or runs.each[RUNS].start < since
    return are_few and run.seconds < BRIEF * (run.start + run.seconds - calm_from)


@seldom
def find_schedule(runs: Runs, pace: float) -> tuple[float, int]:
    """Return the period that the latest run best keeps, and a bit for each of its runs; or 0."""
    count, latest, like, oldest = min(whole(runs.count), RUNS), runs.each[1], 0, 1
    for k in range(2, count + 1):
        if _are_alike(runs.each[k].size, latest.size):
            like, oldest = like | 1 << k, k
    rate = _count_bits(like) / (latest.start - runs.each[oldest].start + pace)
    is_proven, found, members = False, 0.0, 0
    for k in range(len(_KNOWN) + oldest - 1 if _count_bits(like) > 1 else 0):
        is_known, other = k < len(_KNOWN), k - len(_KNOWN) + 2
        period = _KNOWN[k] if is_known else latest.start - runs.each[other].start
        if (is_known or like >> other & 1) and period > max(2.0 * latest.seconds, 3.5 * pace):
            total, chain = _follow(runs, like, period, pace, rate)
            if not is_known:  # the first gap gave the period
                total += math.log(min(rate * pace, 1.0))
            nats = _fisher(total, _count_bits(chain) - 2 + is_known)
            if _count_bits(chain) > 2 and nats > (_KNOWN_NATS[k] if is_known else _ANY_NATS):
                is_proven = True
            # A job keeps each multiple of its period too, so the period with most runs wins.
            if nats > _KNOWN_NATS[-1] and _count_bits(chain) > max(_count_bits(members), 2):
                found, members = period, chain
    return found * is_proven, members


@subkernel
def _are_alike(size: float, other: float) -> bool:
    return 1.0 / _ALIKE < size / other < _ALIKE


@subkernel
def _fisher(total: float, count: int) -> float:
    """Return -ln P(the logs of `count` uniform values sum to less than -`total`)."""
    term = series = 1.0
    for k in range(1, count):
        term *= total / k
        series += term
    return total - math.log(series) if total > 0.0 else 0.0


@seldom
def rate_of(runs: Runs, size: float, tick: Tick, least_span: float) -> float:
    """Return how many runs of about this size have lately come in a second."""
    count, like = min(max(whole(runs.count), 0), RUNS), 0.0
    for k in range(1, count + 1):
        like += _are_alike(double(runs.each[k].size), size)
    return like / max(tick.local_time - runs.each[count].start, least_span * (count < RUNS), 1e-9)


@subkernel
def _follow(runs: Runs, like: int, period: float, pace: float, rate: float) -> tuple[float, int]:
    """Go back from the latest run, a period at a time. Return the nats, and the runs met."""
    clock, nats, chain, last = clock_for(period), 0.0, 1 << 1, 1
    while True:
        start = runs.each[last].start
        due, nearest, error = time_by(clock, start, start) - period, 0, WANDER * period + 1.5 * pace
        for skipped in range(2 if period == DAY and weekday(start) == 0 else 1):  # a weekend
            for k in range(last + 1, RUNS + 1):
                other = runs.each[k].start
                own = abs(time_by(clock, other, other) + 2.0 * DAY * skipped - due)
                if like >> k & 1 and own < error and not (skipped and 0 < nearest < k):
                    nearest, error = k, own
        if not nearest:
            return nats, chain
        nats -= math.log(min(rate * max(2.0 * error, pace), 1.0))
        chain, last = chain | 1 << nearest, nearest


@subkernel
def _count_bits(bits: int) -> int:
    count = 0
    for k in range(RUNS + 1):
        count += bits >> k & 1
    return count
