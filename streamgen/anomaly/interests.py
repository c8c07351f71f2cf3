"""The user's settings on which anomalies matter: each field's direction and minimum size."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from streamgen.core.errors import ConfigError

_SIGNS = {"up": 1.0, "down": -1.0, "both": 0.0}


def check_direction(direction: Any) -> None:
    for field, way in _by_field("direction", direction).items():
        if not isinstance(way, str) or way not in _SIGNS:
            raise ConfigError(f"direction of {field} must be up, down or both, not {way!r}")


def check_min_size(min_size: Any) -> None:
    for field, size in _by_field("min_size", min_size).items():
        if isinstance(size, bool) or not isinstance(size, Real) or not float(size) >= 0.0:
            raise ConfigError(f"min_size of {field} must be a number from 0 up, not {size!r}")


def _by_field(name: str, setting: Any) -> Mapping[Any, Any]:
    if not isinstance(setting, Mapping | None):
        raise ConfigError(f"{name} maps field names to their settings, not {setting!r}")
    return setting or {}


def is_of_interest(
    field: Any,
    size: float,
    direction: Mapping[Any, str] | None,
    min_size: Mapping[Any, float] | None,
) -> bool:
    """Say whether a departure of a signed `size` passes the settings for its field."""
    sign = _SIGNS[(direction or {}).get(field, "both")]
    return (not sign or sign * size > 0.0) and abs(size) >= (min_size or {}).get(field, 0.0)
