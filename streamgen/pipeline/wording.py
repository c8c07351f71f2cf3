"""A result's explanation in plain words."""

import math
from collections.abc import Mapping
from typing import Any

_ASPECTS = {
    "relation": " given the other fields",
    "change": " (a sudden change)",
    "time of day": " at this time of day",
    "volatility": " (unusually jumpy)",
}
_SMALLEST_SHARE, _MOST_REASONS, _LONGEST_TEXT = 0.15, 3, 80


def explain(result: Mapping[str, Any]) -> str:
    """Return the main reasons for a result, or nothing if it has none.

    >>> reason = {"field": "pressure", "value": 9.137, "low": 1.8, "high": 2.3, "share": 1.0}
    >>> explain({"explanation": [reason]})
    'pressure 9.14, expected 1.8 to 2.3'
    """
    reasons = result.get("explanation") or []
    main = reasons[:1] + [r for r in reasons[1:_MOST_REASONS] if r["share"] >= _SMALLEST_SHARE]
    return "; ".join(map(_describe, main))


def _describe(reason: Mapping[str, Any]) -> str:
    field, value = _short(reason["field"]), reason["value"]
    expected, aspect = reason.get("expected"), reason.get("aspect")
    low, high = reason.get("low"), reason.get("high")
    if not isinstance(value, int | float):
        verdict = "never seen before" if aspect == "new category" else "which is rare"
        usual = "" if expected is None else f" (usually \u201c{_short(expected)}\u201d)"
        return f"{field} \u201c{_short(value)}\u201d, {verdict}{usual}"
    if aspect == "stuck":
        return f"{field} stuck at {value:.6g}"
    if low is not None and high is not None:
        # The value must be seen to differ from the nearer bound.
        step = min(high - low, 10 * min(abs(value - low), abs(value - high)) or math.inf)
        norm = _number(low, step) + (f" to {_number(high, step)}" if high > low else "")
    elif isinstance(expected, int | float):
        step = abs(value - expected)
        norm = f"about {_number(expected, step)}"
    else:
        return f"{field} {value:.6g}"
    return f"{field} {_number(value, step)}, expected {norm}{_ASPECTS.get(str(aspect), '')}"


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
