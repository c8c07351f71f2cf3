"""What makes two departures alike, for accepts and verdicts."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from streamgen.anomaly.findings import is_outage
from streamgen.core.values import figure_of

#: The same thing never comes back at just the same size.
TOLERANCE = 1.5
_WITHOUT_SIZE = ("stuck", "volatility", "missing", "no rest")


class Behaviour(NamedTuple):
    """A field, the way in which it was odd, and how far it went: in its units, and in ranges."""

    field: str
    way: str
    size: float = 0.0
    ranges: float = 0.0


def behaviour_of(reason: Mapping[str, Any]) -> Behaviour | None:
    """Return None for a limit, which is changed in the settings, and for an outage."""
    field, value, expected = str(reason.get("field")), figure_of(reason), reason.get("expected")
    if reason.get("aspect") == "limit" or is_outage(reason):
        return None
    if isinstance(value, str) and "template" in reason:
        size = float(reason["lines"]) if reason["aspect"] == "burst" else 0.0
        return Behaviour(field, f"={value} {reason['aspect']}", size, size / reason.get("most", 1))
    if isinstance(value, str):
        return Behaviour(field, f"={value}")
    if reason.get("aspect") in _WITHOUT_SIZE:
        return Behaviour(field, reason["aspect"])
    if not (isinstance(value, int | float) and isinstance(expected, int | float)):
        return None
    if not math.isfinite(size := abs(value - expected)):
        return None
    way, end = ("up", reason.get("high")) if value > expected else ("down", reason.get("low"))
    reach = abs(end - expected) if isinstance(end, int | float) else 0.0
    return Behaviour(field, way, size, size / reach if reach else 0.0)
