"""Checks of constructor arguments, which also arrive from pipeline files and snapshots."""

from numbers import Integral, Real
from typing import Any

from streamgen.core.errors import ConfigError
from streamgen.core.limits import MAX_MAGNITUDE


def number(name: str, value: Any, low: float = -MAX_MAGNITUDE, high: float = MAX_MAGNITUDE) -> Any:
    """Return `value` if it is a number from `low` to `high`."""
    numeric = isinstance(value, Real) and not isinstance(value, bool)
    if not (numeric and low <= value <= high):
        raise ConfigError(f"{name} must be a number from {low:g} to {high:g}, not {value!r:.60}")
    return float(value)


def positive(name: str, value: Any) -> Any:
    """Return `value` if it is a number above zero."""
    return number(name, value, 1 / MAX_MAGNITUDE)


def whole(name: str, value: Any, low: int, high: int) -> int:
    """Return `value` if it is an integer from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ConfigError(f"{name} must be an integer from {low} to {high:,}, not {value!r:.60}")
    return int(value)


def choice(name: str, value: Any, *options: Any) -> Any:
    """Return `value` if it is one of `options`."""
    if value not in options:
        raise ConfigError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r:.60}")
    return value


def fading(half_life: float | None) -> float:
    """Return the share of the past that each event keeps."""
    return 1.0 if half_life is None else float(0.5 ** (1 / number("half_life", half_life, 0.1)))
