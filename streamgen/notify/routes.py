"""How long an alert must fire before Alertmanager's routes have passed it on."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import yaml

from streamgen.core.durations import DAY, HOUR, MINUTE, WEEK

_DEFAULTS = {"group_wait": "30s", "group_interval": "5m"}
#: The wait of an Alertmanager whose routes are not known.
DEFAULT_WAIT = 5 * MINUTE
# A route for daily digests must not keep every alert firing for a day.
_LONGEST_WAIT = 15 * MINUTE
_UNITS = {"ms": 1e-3, "s": 1.0, "m": MINUTE, "h": HOUR, "d": DAY, "w": WEEK, "y": 365 * DAY}


@functools.lru_cache(maxsize=4)
def longest_wait(configuration: str) -> float:
    """Return the longest `group_wait` or `group_interval` of a route that leads anywhere."""
    try:
        settings = yaml.safe_load(configuration)
        silent = {receiver["name"] for receiver in settings["receivers"] if len(receiver) == 1}
        waits = [
            _seconds(route[name])
            for route in _routes(settings["route"], _DEFAULTS)
            for name in _DEFAULTS
            if route["receiver"] not in silent
        ]
    except (yaml.YAMLError, LookupError, TypeError):
        return DEFAULT_WAIT
    return min(max(waits, default=0.0), _LONGEST_WAIT)


def _routes(route: dict[str, Any], parent: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a route and all below it, each with what it inherits."""
    yield (whole := parent | route)
    for child in route.get("routes") or []:
        yield from _routes(child, whole)


def _seconds(duration: str) -> float:
    return sum(int(n) * _UNITS[unit] for n, unit in re.findall(r"(\d+)(ms|[a-z])", duration))
