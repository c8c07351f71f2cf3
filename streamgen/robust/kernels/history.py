"""A small, coarse history of what a series' known cycles leave, and the search for a period in it.

A window holds the means of equal stretches of time. When it is full, neighbours are merged, so it
sees ever longer periods; in the end it starts again. The short window finds periods of up to
16 days, and the long one those of up to a year. The idea is from Elastic's ml-cpp.
"""

import math
from typing import Annotated, Any

import numpy as np

from streamgen.core.durations import DAY, HOUR, MINUTE, WEEK
from streamgen.core.kernels import Floats, Ints, seldom, shared, subkernel
from streamgen.core.structs import Array, Single, Small, Struct
from streamgen.robust.kernels.calendar import MEAN_MONTH, MEAN_YEAR
from streamgen.robust.kernels.clock import Tick
from streamgen.robust.kernels.profiles import VISITS
from streamgen.robust.kernels.student import WINSOR, clip

SHORT, LONG = range(2)
#: Where each window's buckets start. The short one holds just over two days of ten minutes.
STARTS = (0, 296, 456)
#: A bucket is stored as this times the asinh of its distance, which keeps three digits of any.
_DIGITS, EMPTY = 400.0, -32_768
_FINEST = 1e-6  # of a window's range
# For each window: its buckets start at least this wide, and end this wide.
_NARROWEST, _WIDEST = (0.0, DAY), (4.0 * HOUR, 8.0 * DAY)
#: Buckets are merged so that they come to fit each of these in turn.
_ROUND = (MINUTE, 5.0 * MINUTE, HOUR, DAY, MEAN_MONTH)
#: These periods are likely beforehand, so two rounds of one are enough. Others need three.
KNOWN = (DAY, WEEK, MEAN_YEAR)
# A window is searched at so many buckets, and then whenever its span has grown by this factor.
_FIRST_SEARCH, _GROWTH = 48.0, 1.5
_LONGEST_LAG, _LEAST_PAIRS = 64, 6.0
# The normal scores at which a known period gets a trial, and any period is believed.
_TRIAL_Z, PROVEN_Z = 3.5, 5.5
#: A series whose errors have grown so many times may have gained a short cycle.
_TROUBLE = 2.0
#: The short window then starts again, if a bucket holds more than so many events.
_COARSE = 4.0
#: The noise has a daily cycle if its hours differ by so much in logs, beyond chance.
_LEAST_SWING = 0.25
_F_RATIO = 4.0  # of the hours' variance, to what chance gives


class Window(Struct):
    #: Of a bucket in seconds, or 0 before the first event.
    width: float
    #: The local time at which the first bucket starts.
    origin: float
    # What the buckets are measured from, and in.
    centre: float
    unit: float
    #: The values in the open bucket, summed.
    total: float
    events: Single
    open: Small
    #: The span at which it is next searched.
    due: Single
    #: The forecast's least scale since a week could have been found.
    scale: float


class History(Struct):
    windows: Annotated[Array[Window], 2]
    buckets: Annotated[Array[int], STARTS[-1], np.int16]


class Hours(Struct):
    """The mean log of a series' steps in each hour of the day, which shows noisy hours."""

    previous: float
    logs: Annotated[Array[float], 24, np.float32]
    #: The variance of one hour's mean from day to day, and the hours that have ended.
    variance: Single
    count: Single
    # The open hour.
    hour: Small
    total: Single
    events: Single


class Search(Struct):
    """Scratch space, and then what was found: a period or 0, its score and its precision.

    A score of 0 is a guess that a series' first day is its daily cycle.
    """

    values: Annotated[Array[float], STARTS[1]]
    errors: Annotated[Array[float], STARTS[1]]
    period: float
    z: float
    width: float
    has_searched: bool


@subkernel
def learn_history(
    history: History, w: int, tick: Tick, value: float, scale: float, search: Search
) -> None:
    """Add a value to window w, and search that if it is due."""
    window, size = history.windows[w], STARTS[w + 1] - STARTS[w]
    at = (tick.local_time - window.origin) / window.width
    search.has_searched = False
    if not (window.open <= at < window.open + 1 and window.open < size):
        if 0.0 <= at < window.open:  # late
            return
        _move_on(history, w, tick, value, scale, search)
    window.total += value
    window.events += 1.0


@seldom
def _move_on(history: History, w: int, tick: Tick, value: float, scale: float, out: Search) -> None:
    """Close the open bucket and open the one of `tick`. Search, merge or start again as is due."""
    window, size, pace = history.windows[w], STARTS[w + 1] - STARTS[w], _rounded(tick.pace)
    at = (tick.local_time - window.origin) / window.width
    is_over = not (0.0 <= at < 2.0 * size and 0 <= window.open < size)
    if not is_over:
        if window.events:
            mean = window.total / window.events
            if abs(mean - window.centre) > window.unit / _FINEST**2:  # a constant has come to life
                _merge(history, w, 1, mean, scale)
            history.buckets[STARTS[w] + window.open] = encode(mean, window.centre, window.unit)
        span, is_full = (window.open + 1) * window.width, at >= size
        if is_full or span >= window.due:
            _search(history, w, out)
            window.due = _next_search(span, _GROWTH * span)
            is_first_day = w == SHORT and DAY <= span < _GROWTH * DAY and window.width <= HOUR
            if is_first_day and not out.period and history.windows[LONG].open <= 1:
                out.period, out.z, out.width = DAY * _swings(history), 0.0, window.width
        window.scale = min(window.scale, scale) if span > 2.0 * WEEK else scale
        is_over = w == SHORT and scale > _TROUBLE * window.scale and window.width > _COARSE * pace
        is_over |= is_full and window.width >= max(_WIDEST[w], pace * (1.0 + 7.0 * w))
        if out.has_searched and out.period:  # it must stay as it is, until that has been fitted
            is_over = False
        if is_full and not is_over:
            _merge(history, w, _factor(window.width), value, scale)
    if is_over:
        window.width = width = max(pace, _NARROWEST[w])
        # Regular events then fall in the middle of their buckets.
        window.origin = tick.local_time - tick.local_time % width + tick.local_time % pace
        window.origin -= 0.5 * pace
        window.centre, window.unit, window.scale = value, scale, scale
        window.due = _next_search(WINSOR * width, _FIRST_SEARCH * width)
        for k in range(STARTS[w], STARTS[w + 1]):
            history.buckets[k] = EMPTY
    window.open = int(clip((tick.local_time - window.origin) / window.width, 0.0, size - 1.0))
    window.total = window.events = 0.0


@subkernel
def _next_search(span: float, due: float) -> float:
    due = min(due, DAY) if span < DAY else due
    for period in KNOWN:
        due = min(due, 2.0 * period) if span < 2.0 * period else due
    return due


@seldom
def _swings(history: History) -> bool:
    """Say whether the short window's values vary far more than their steps do."""
    window, last = history.windows[SHORT], math.nan
    count = total = squares = steps = 0.0
    for k in range(window.open + 1):
        if history.buckets[k] != EMPTY:
            value = (_decode(history.buckets[k], window) - window.centre) / window.unit
            steps += 0.0 if math.isnan(last) else (value - last) ** 2
            count, total, squares, last = count + 1.0, total + value, squares + value**2, value
    return count > 0.9 * window.open and squares - total * total / count > steps


@subkernel
def _rounded(pace: float) -> float:
    """Return the nearby pace that fits the clock, if there is one."""
    for whole in _ROUND:
        parts = np.floor(whole / pace + 0.5)
        if parts and 60.0 % parts == 0.0 and abs(whole / parts - pace) < 0.05 * pace:
            return float(whole / parts)
    whole_hours: float = np.floor(pace / HOUR + 0.5) * HOUR
    return whole_hours if abs(whole_hours - pace) < 0.05 * pace else pace


@shared
def encode(value: float, centre: float, unit: float) -> int:
    code = _DIGITS * math.asinh((value - centre) / unit)
    return int(np.floor(code + 0.5)) if abs(code) < -EMPTY - 1 else EMPTY


@subkernel
def _decode(code: int, window: Window) -> float:
    return math.nan if code == EMPTY else window.centre + window.unit * math.sinh(code / _DIGITS)


def buckets_of(history: Any, w: int) -> tuple[Ints, Floats]:
    """Return a view of window w's codes in a `History` record, and their middles in local time."""
    window, codes = history["windows"][w], history["buckets"][STARTS[w] : STARTS[w + 1]]
    return codes, window["origin"] + window["width"] * (np.arange(len(codes)) + 0.5)


def decoded(codes: Ints, centre: float, unit: float) -> Floats:
    """Return buckets' means, with NaN for the empty ones."""
    return np.where(codes == EMPTY, math.nan, centre + unit * np.sinh(codes / _DIGITS))


@subkernel
def _factor(width: float) -> int:
    for whole in _ROUND[:-1]:
        for prime in (2, 3, 5):
            if whole % (prime * width) == 0.0:
                return prime
    return 2


@seldom
def _merge(history: History, w: int, factor: int, centre: float, unit: float) -> None:
    """Merge each `factor` buckets, and measure them from `centre`, in at least this `unit`."""
    window, start, size = history.windows[w], STARTS[w], STARTS[w + 1] - STARTS[w]
    width, unit = factor * window.width, max(unit, _FINEST * abs(centre - window.centre))
    for k in range(start, start + size):
        if history.buckets[k] != EMPTY:
            unit = max(unit, _FINEST**2 * abs(_decode(history.buckets[k], window) - centre))
    # The wider buckets keep to the clock too, so the first few narrow ones may go.
    skipped = int(-np.floor(window.origin / window.width + 0.5)) % factor
    for k in range(size):
        total = count = 0.0
        for at in range(skipped + k * factor, min(skipped + (k + 1) * factor, size)):
            if history.buckets[start + at] != EMPTY:
                total, count = total + _decode(history.buckets[start + at], window), count + 1.0
        history.buckets[start + k] = encode(total / count, centre, unit) if count else EMPTY
    window.origin += skipped * window.width
    window.width, window.centre, window.unit = width, centre, unit


@subkernel
def erase(history: History, start: float, end: float) -> None:
    """Take a stretch of time out of the short window."""
    window = history.windows[SHORT]
    first, last = (start - window.origin) / window.width, (end - window.origin) / window.width
    if -1.0 < first <= last < STARTS[1]:
        for at in range(int(first), int(last) + 1):
            history.buckets[at] = EMPTY
        if last >= window.open:
            window.total = window.events = 0.0


@seldom
def _search(history: History, w: int, out: Search) -> None:
    """Find the lag at which the buckets correlate best, merging pairs of them again and again."""
    window, values = history.windows[w], out.values
    count, width, best = window.open + 1, window.width, 0.0
    out.period, out.has_searched = 0.0, True
    for k in range(count):
        values[k] = (_decode(history.buckets[STARTS[w] + k], window) - window.centre) / window.unit
    while count >= 2.0 * _LEAST_PAIRS:
        present, sum_of_shorter = _whiten(values, count, out.errors), 0.0
        for lag in range(1, count // 2 + 1):
            is_known = False
            for period in KNOWN:
                is_known |= abs(lag * width - period) <= min(0.5 * width, 0.02 * period)
            if not (is_known or (lag <= _LONGEST_LAG and 3 * lag <= count)):
                continue
            r, pairs = _correlation(out.errors, count, lag), (count - 1 - lag) * present**2
            # What merely changes slowly correlates at the shorter lags too.
            usual = max(sum_of_shorter / min(max(lag - 1, 1), _LONGEST_LAG), 0.0)
            sum_of_shorter += r
            if lag == 1 or pairs < _LEAST_PAIRS or not r > usual:
                continue
            z = math.atanh(min((r - usual) / (1.0 - usual), 0.9999)) * math.sqrt(pairs - 3.0)
            margin = z - (_TRIAL_Z if is_known else PROVEN_Z)
            if margin > best and (is_known or _recurs(out.errors, count, lag, r)):
                best, out.period, out.z, out.width = margin, lag * width, z, width
        odd = count % 2
        count, width = count // 2, 2.0 * width
        for k in range(count):
            a, b = values[odd + 2 * k], values[odd + 2 * k + 1]
            values[k] = b if math.isnan(a) else a if math.isnan(b) else 0.5 * (a + b)


@subkernel
def _whiten(values: Array[float], count: int, errors: Array[float]) -> float:
    """Leave what each value's last does not predict, or 0. Return the share that have one."""
    n = a = b = aa = ab = 0.0
    for k in range(1, count):
        if not math.isnan(values[k] + values[k - 1]):
            n, a, b = n + 1.0, a + values[k - 1], b + values[k]
            aa, ab = aa + values[k - 1] ** 2, ab + values[k - 1] * values[k]
    slope = clip((ab - a * b / n) / (aa - a * a / n), 0.0, 1.0)
    mean, squares, errors[0] = (b - slope * a) / n, 0.0, 0.0
    for k in range(1, count):
        error = values[k] - slope * values[k - 1] - mean
        errors[k] = 0.0 if math.isnan(error) else error
        squares += errors[k] ** 2
    limit = WINSOR * math.sqrt(squares / n)
    for k in range(count):
        errors[k] = clip(errors[k], -limit, limit)
    return math.sqrt(n / (count - 1.0))


@subkernel
def _recurs(errors: Array[float], count: int, lag: int, r: float) -> bool:
    """Two like spikes make a peak at their distance, but none near twice that."""
    for twice in range(2 * lag - 1, 2 * lag + 2):
        if _correlation(errors, count, twice) > 0.4 * r:
            return True
    return False


@seldom
def _correlation(errors: Array[float], count: int, lag: int) -> float:
    product = early = late = 0.0
    for k in range(1, count - lag):
        product += errors[k] * errors[k + lag]
        early, late = early + errors[k] ** 2, late + errors[k + lag] ** 2
    return product / math.sqrt(early * late) if product else 0.0


@subkernel
def learn_hours(hours: Hours, tick: Tick, value: float, factor: float) -> None:
    """Learn the size of a step, in noise that other cycles make `factor` times the usual."""
    step, hours.previous = abs(value - hours.previous) / factor, value
    hour = int(np.floor(tick.local_time / HOUR)) % 24
    if hour != hours.hour and hours.events:
        at, mean = hours.hour % 24, hours.total / hours.events
        if hours.logs[at]:
            miss, hours.count = mean - hours.logs[at], min(hours.count + 1.0, 24.0 * VISITS)
            hours.variance += (miss * miss - hours.variance) / hours.count
            mean -= miss * (1.0 - 1.0 / (2.0 + hours.count / 24.0))
        hours.logs[at], hours.total, hours.events = mean, 0.0, 0.0
    if step and (hour == hours.hour or tick.pace >= 0.5 * HOUR):
        hours.total += math.log(step)
        hours.events += 1.0
    hours.hour = hour


@seldom
def has_noisy_hours(hours: Hours) -> bool:
    """Say whether the hours differ by far more than the days do, as an F-test would."""
    count = total = squares = 0.0
    for at in range(24):
        if hours.logs[at]:
            count, total, squares = count + 1, total + hours.logs[at], squares + hours.logs[at] ** 2
    between = (squares - total * total / count) / (count - 1.0)
    chance = hours.variance / (1.0 + hours.count / 24.0)
    return hours.count >= 20.0 and count >= 12.0 and between > _F_RATIO * chance + _LEAST_SWING**2
