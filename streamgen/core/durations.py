"""Spans of time, as settings spell them."""

import math
import re
from datetime import timedelta
from numbers import Real

from streamgen.core.errors import ConfigError

MINUTE, HOUR, DAY, WEEK = 60.0, 3_600.0, 86_400.0, 604_800.0
#: By default, a series may raise one false alert in this long.
FALSE_ALARM_INTERVAL = 90 * DAY

_UNITS = {"": 1.0, "s": 1.0, "m": MINUTE, "h": HOUR, "d": DAY}
_SPELLING = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([smhd]?)\s*")


def parse_duration(value: object) -> float:
    """Return the seconds in `30s`, `5m`, `6h`, `30d`, a bare number of seconds or a timedelta.

    >>> parse_duration("1.5h"), parse_duration(30)
    (5400.0, 30.0)
    """
    seconds = math.nan
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, Real) and not isinstance(value, bool):
        seconds = float(value) if value < 1e300 else math.inf
    elif isinstance(value, str) and (match := _SPELLING.fullmatch(value)):
        seconds = float(match[1]) * _UNITS[match[2]]
    if not 0.0 < seconds < math.inf:
        raise ConfigError(f"should be a duration such as 30s, 5m, 6h or 30d, not {value!r:.60}")
    return seconds
