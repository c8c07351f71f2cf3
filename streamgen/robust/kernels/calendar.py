"""The kinds of day, and the three clocks that a cycle can keep."""

import numpy as np

from streamgen.core.durations import DAY
from streamgen.core.kernels import shared

WORKDAY, WEEKEND, HOLIDAY = range(3)
#: A timer counts the seconds that have passed, a habit follows the wall clock, and a month or a
#: year the calendar.
ELAPSED, WALL, CALENDAR = range(3)
#: In calendar time every month has 31 days.
MONTH, YEAR = 31.0 * DAY, 372.0 * DAY
#: Their mean lengths in real time.
MEAN_YEAR = 365.25 * DAY
MEAN_MONTH = MEAN_YEAR / 12.0
_LAST_DAY = 1e8  # since 1970: far beyond any time that can be written


@shared
def weekday(local_time: float) -> int:
    """Return 0 for a Monday. 1970 began on a Thursday."""
    return (day_number(local_time) + 3) % 7


@shared
def day_number(local_time: float) -> int:
    days = np.floor(local_time / DAY)
    return int(days) if abs(days) < _LAST_DAY else 0


@shared
def kind_of_day(local_time: float) -> int:
    return WEEKEND if weekday(local_time) > 4 else WORKDAY


@shared
def clock_for(period: float) -> int:
    if period in (MONTH, YEAR):
        return CALENDAR
    return ELAPSED if DAY % period and period % DAY else WALL


@shared
def time_by(clock: int, time: float, local_time: float) -> float:
    if clock != CALENDAR:
        return local_time if clock == WALL else time
    days = day_number(local_time)
    return local_time + (calendar_day(days) - days) * DAY


@shared
def calendar_day(days: int) -> int:
    """Number a day as if each month since 1970 had 31. The last three count from a month's end."""
    month, day = _month_and_day(days)
    for left in range(1, 4 * (day > 23)):
        if _month_and_day(days + left)[0] != month:
            return 31 * (month + 1) - left
    return 31 * month + day


@shared
def _month_and_day(days: int) -> tuple[int, int]:
    # Years are counted from March, so that a leap day comes last, in eras of 400 years.
    era, in_era = divmod(days + 719_468, 146_097)
    year = (in_era - in_era // 1_460 + in_era // 36_524 - in_era // 146_096) // 365
    in_year = in_era - (365 * year + year // 4 - year // 100)
    month = (5 * in_year + 2) // 153
    return 12 * (400 * era + year - 1970) + month + 2, in_year - (153 * month + 2) // 5


def mean_seconds(period: float) -> float:
    """Return how long a period lasts in real time."""
    return {MONTH: MEAN_MONTH, YEAR: MEAN_YEAR}.get(period, period)
