"""The user's settings on which anomalies matter: each field's direction and minimum size."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from streamgen.anomaly.result import Reason
from streamgen.core.errors import ConfigError

_SIGNS = {"up": 1.0, "down": -1.0, "both": 0.0}


def check_interests(direction: Any, min_size: Any) -> None:
    for name, setting in (("direction", direction), ("min_size", min_size)):
        if not isinstance(setting, Mapping | None):
            raise ConfigError(f"{name} maps field names to their settings, not {setting!r}")
    for field, way in (direction or {}).items():
        if not isinstance(way, str) or way not in _SIGNS:
            raise ConfigError(f"direction of {field} must be up, down or both, not {way!r}")
    for field, size in (min_size or {}).items():
        if isinstance(size, bool) or not isinstance(size, Real) or not float(size) >= 0.0:
            raise ConfigError(f"min_size of {field} must be a number from 0 up, not {size!r}")


def is_of_interest(
    reason: Reason,
    baseline: float | None,
    direction: Mapping[Any, str] | None,
    min_size: Mapping[Any, float] | None,
) -> bool:
    """Say whether a reason passes the settings. A stuck sensor has neither direction nor size.

    A value must also depart from its `baseline`, or the recovery from an ignored dip would count.
    """
    if isinstance(reason.value, str) or reason.aspect == "stuck":
        return True
    sign = _SIGNS[(direction or {}).get(reason.field, "both")]
    least = (min_size or {}).get(reason.field, 0.0)
    for usual in (reason.expected, baseline):
        if isinstance(usual, float):
            departure = reason.value - usual
            if (sign and sign * departure <= 1e-9 * abs(usual)) or abs(departure) < least:
                return False
    return True
