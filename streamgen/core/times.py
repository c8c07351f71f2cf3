"""Times as epoch seconds: from ISO 8601 or an epoch of any unit, and back to ISO 8601."""

import functools
import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from streamgen.core.errors import BadInput, ConfigError
from streamgen.core.values import read_value

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
# Years 1 to 9999, less a day at the start so that any zone's offset can be added.
_EARLIEST, _LATEST = -62_135_510_400.0, 253_402_300_799.0
_QUARTER = 900.0
_NAMED_ZONE = re.compile(r"(.+?)(?: ?\[!?([^\]]+)\]| (UTC|GMT|\w+/[\w/+-]+))", re.DOTALL)
_WHOLE_SECONDS = [f"{second:02}+00:00" for second in range(60)]
# 1e11 seconds is the year 5138 and 1e11 milliseconds is 1973, so size tells the unit.
_UNITS = ((1e11, 1.0), (1e14, 1e3), (1e17, 1e6), (float("inf"), 1e9))


def find_zone(name: str) -> tzinfo:
    """Return the IANA time zone called `name`."""
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ConfigError(f"unknown time zone {name!r}; use a name such as Europe/Paris") from None


def parse_time(value: Any, zone: tzinfo = UTC) -> float | None:
    """Return epoch seconds, or None if the time is missing. A time with no zone is in `zone`.

    >>> parse_time("2025-01-06T01:00:00+01:00"), parse_time(1736121600000)
    (1736121600.0, 1736121600.0)
    """
    return parse_moment(value, zone)[0]


def parse_moment(value: Any, zone: tzinfo = UTC) -> tuple[float | None, float]:
    """Return `parse_time`, and the offset from UTC that the time carries, in seconds, or else 0.

    >>> parse_moment("2025-01-06T01:00:00+01:00")
    (1736121600.0, 3600.0)
    """
    if isinstance(value, str) and value[4:5] == "-":
        try:
            return _moment(datetime.fromisoformat(value), zone)
        except ValueError:
            pass
    elif type(value) in (int, float) and 0 <= value < _UNITS[0][0]:
        return float(value), 0.0
    elif type(value) is datetime:
        return _moment(value, zone)
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    plain = read_value(value)
    if plain is None:
        return None, 0.0
    if isinstance(plain, float):
        seconds = next(plain / unit for size, unit in _UNITS if abs(plain) < size)
        if _EARLIEST <= seconds <= _LATEST:
            return seconds, 0.0
    elif isinstance(value, str | date):
        try:
            moment = value if isinstance(value, datetime) else parse_iso(plain)
            return _moment(moment, zone)
        except ValueError:
            pass
    raise BadInput(f"{str(value)[:60]!r} is not an ISO 8601 time or an epoch")


def parse_iso(text: str) -> datetime:
    """Read ISO 8601, which may end in its zone's name, as Java and SQL write it.

    >>> parse_iso("2025-07-06T02:00[Europe/Paris]").isoformat()
    '2025-07-06T02:00:00+02:00'
    """
    if not (named := _NAMED_ZONE.fullmatch(text)):
        return datetime.fromisoformat(text.upper())
    moment = datetime.fromisoformat(named[1].upper())
    if moment.tzinfo is not None and not named[1].endswith("Z"):
        return moment  # the offset says more: it tells the two 02:30s of an autumn night apart
    zone = find_zone(named[2] or named[3])
    try:
        return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
    except OverflowError:
        return moment


def _moment(moment: datetime, zone: tzinfo) -> tuple[float, float]:
    offset = 0.0
    if moment.tzinfo is not None:
        seconds = (moment - _EPOCH).total_seconds()
        if moment.tzinfo is not UTC and (ahead := moment.utcoffset()):
            offset = ahead.total_seconds()
    elif zone is UTC:
        seconds = (moment - _NAIVE_EPOCH).total_seconds()
    else:
        seconds = (moment.replace(tzinfo=zone) - _EPOCH).total_seconds()
    # Placeholders such as 0001-01-01 and 9999-12-31 must still be scored and written.
    if not _EARLIEST <= seconds <= _LATEST:
        seconds = min(max(seconds, _EARLIEST), _LATEST)
    return seconds, offset


def format_time(seconds: float) -> str:
    """Return ISO 8601 in UTC, to the microsecond.

    >>> format_time(1736121600.25)
    '2025-01-06T00:00:00.250000+00:00'
    """
    whole = int(seconds)
    if whole != seconds:  # the fraction is scaled apart, or the last digit would be lost
        carry, fraction = divmod(round((seconds - whole) * 1e6), 1_000_000)
        whole += carry
        if fraction:
            return f"{_format_minute(whole // 60)}{whole % 60:02}.{fraction:06}+00:00"
    return _format_minute(whole // 60) + _WHOLE_SECONDS[whole % 60]


@functools.lru_cache(maxsize=1024)
def _format_minute(minute: int) -> str:
    return (_EPOCH + timedelta(minutes=minute)).isoformat()[:17]


class Clock:
    """Reads times, and tells the time on the wall, in one zone."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._offset = functools.lru_cache(maxsize=64)(self._offset_in)

    @staticmethod
    @functools.cache
    def of(name: str) -> "Clock":
        """Return the clock, which all models share, of the IANA zone `name`."""
        return Clock(find_zone(name))

    def parse(self, value: object) -> float | None:
        return parse_time(value, self._zone)

    def local(self, seconds: float) -> float:
        """Return the epoch at which a clock in UTC would show what this zone's does."""
        return seconds if self._zone is UTC else seconds + self._offset(seconds // _QUARTER)

    def _offset_in(self, quarter: float) -> float:
        # Offsets change on quarter hours. The margin keeps the local date within the calendar.
        seconds = min(max(quarter * _QUARTER, _EARLIEST), _LATEST - 86_400.0)
        offset = (_EPOCH + timedelta(0, seconds)).astimezone(self._zone).utcoffset()
        return offset.total_seconds() if offset else 0.0
