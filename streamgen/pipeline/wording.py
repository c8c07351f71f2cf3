"""A result's explanation in plain words."""

import math
from collections.abc import Mapping
from typing import Any

_ASPECTS = {
    "relation": " given the other fields",
    "change": " (a sudden change)",
    "time of day": " at this time of day",
}
_CATEGORY_ASPECTS = {
    "new category": "never seen before",
    "relation": "odd given the other fields",
    "frequency": "lately far more frequent",
    "stuck": "unchanged for unusually long",
}
_UNITS = ((86_400, "d"), (3_600, "h"), (60, "min"))
_SMALLEST_SHARE, _MOST_REASONS, _LONGEST_TEXT = 0.15, 3, 80


def explain(result: Mapping[str, Any]) -> str:
    """Return the main reasons for a result, or nothing if it has none.

    >>> reason = {"field": "pressure", "value": 9.137, "low": 1.8, "high": 2.3, "share": 1.0}
    >>> explain({"explanation": [reason]})
    'pressure 9.14, expected 1.8 to 2.3'
    """
    return "; ".join(map(describe, main_reasons(result)))


def main_reasons(result: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return the entries of an explanation that are worth a reader's time."""
    reasons: list[Mapping[str, Any]] = result.get("explanation") or []
    return reasons[:1] + [r for r in reasons[1:_MOST_REASONS] if r["share"] >= _SMALLEST_SHARE]


def describe(reason: Mapping[str, Any]) -> str:
    """Return one entry of an explanation in words."""
    field, value = _short(reason["field"]), reason["value"]
    expected, aspect = reason.get("expected"), str(reason.get("aspect"))
    low, high = reason.get("low"), reason.get("high")
    if not isinstance(value, int | float):
        verdict = _CATEGORY_ASPECTS.get(aspect, "which is rare")
        usual = "" if expected in (None, value) else f" (usually \u201c{_short(expected)}\u201d)"
        return f"{field} \u201c{_short(value)}\u201d, {verdict}{usual}"
    if aspect == "stuck":
        return f"{field} stuck at {value:.10g}"
    if aspect == "volatility":  # the recent values are at fault, whatever this one is
        return f"{field} {value:.6g}, lately much calmer or jumpier than usual"
    if low is not None and high is not None:
        # The value must be seen to differ from the nearer bound.
        step = min(high - low, 10 * min(abs(value - low), abs(value - high)) or math.inf)
        norm = " to ".join(dict.fromkeys([_number(low, step), _number(high, step)]))
        is_ordinary = low <= value <= high
    elif isinstance(expected, int | float):
        step = abs(value - expected)
        norm, is_ordinary = f"about {_number(expected, step)}", value == expected
    else:
        return f"{field} {value:.6g}"
    qualifier = _ASPECTS.get(aspect, "")
    if is_ordinary:  # by itself, but not as one of a run of values, or of the event's fields
        context = "" if aspect == "change" else qualifier
        return f"{field} {_number(value, step)}, in an unusual pattern{context} (normally {norm})"
    return f"{field} {_number(value, step)}, expected {norm}{qualifier}"


def duration(seconds: float) -> str:
    """Return a span of time in its handiest unit.

    >>> duration(0.25), duration(300)
    ('0.25 s', '5 min')
    """
    size, unit = next((unit for unit in _UNITS if seconds >= unit[0]), (1, "s"))
    return f"{seconds / size:.3g} {unit}"


def _number(value: float, step: float) -> str:
    """Round to two significant digits of `step`."""
    if not 1e-6 < step < 1e12 or not abs(value) < 1e15:
        return f"{value:.6g}"
    decimals = max(0, 1 - math.floor(math.log10(step)))
    text = f"{value:z,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def _short(value: object) -> str:
    text = str(value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}\u2026"
