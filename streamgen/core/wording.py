"""Text for people: a result's explanation in plain words, durations, and escaped input."""

import math
from collections.abc import Mapping
from typing import Any

from streamgen.core.values import figure_of

_ASPECTS = {
    "relation": " given the other fields",
    "change": " (a sudden change)",
    "time of day": " at this time of day",
    "date": " on this day",
    "peers": " among its peers",
}
_CATEGORY_ASPECTS = {
    "new category": "never seen before",
    "relation": "odd given the other fields",
    "peers": "which is rare among its peers",
    "frequency": "lately far more frequent",
    "stuck": "unchanged for unusually long",
}
# Here the recent values are at fault, whatever this one is.
_WITHOUT_RANGE = {
    "volatility": "lately much calmer or jumpier than usual",
    "frequency": "lately switching between its levels far more often than usual",
    "stuck": "unchanged for unusually long",
}
_UNITS = ((86_400, "d"), (3_600, "h"), (60, "min"))
_RATE_UNITS = ((1, "/s"), (60, "/min"), (3_600, "/h"))
_SMALLEST_SHARE, _MOST_REASONS, _LONGEST_TEXT = 0.15, 3, 80
_LONGEST_TEMPLATE = 200


def explain(result: Mapping[str, Any]) -> str:
    """Return the main reasons for a result, or nothing if it has none.

    >>> reason = {"field": "pressure", "value": 9.137, "low": 1.8, "high": 2.3, "share": 1.0}
    >>> explain({"explanation": [reason]})
    'pressure 9.14, expected 1.8 to 2.3'
    """
    return "; ".join(map(describe, main_reasons(result)))


def main_reasons(result: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return the entries of an explanation that are worth a reader's time."""
    reasons: list[Mapping[str, Any]] = [*(result.get("explanation") or ())]
    return reasons[:1] + [r for r in reasons[1:_MOST_REASONS] if r["share"] >= _SMALLEST_SHARE]


def describe(reason: Mapping[str, Any]) -> str:
    """Return one entry of an explanation in words."""
    mostly = f", mostly for {_short(reason['mostly'])}" if reason.get("mostly") else ""
    return _describe(reason) + mostly


def _describe(reason: Mapping[str, Any]) -> str:
    field, value = _short(reason["field"]), reason["value"]
    expected, aspect = reason.get("expected"), str(reason.get("aspect"))
    if "template" in reason:
        field = f"\u201c{_short(reason['template'], _LONGEST_TEMPLATE)}\u201d"
        if isinstance(value, str):
            return _describe_lines(field, aspect, reason)
    if aspect == "missing":
        return f"{field} is missing"
    if not isinstance(value, int | float):
        verdict = _CATEGORY_ASPECTS.get(aspect, "which is rare")
        usual = "" if expected in (None, value) else f" (usually \u201c{_short(expected)}\u201d)"
        return f"{field} \u201c{_short(value)}\u201d, {verdict}{usual}"
    if aspect == "silence":
        return f"no events for {duration(reason['seconds'])}"
    if aspect == "no rest":
        return f"{field} has not been at rest for {duration(reason['seconds'])}"
    if aspect == "limit":
        return _describe_limit(field, value, reason)
    if aspect == "stuck" and not (reason.get("rate") or {}).get("value"):
        return f"{field} stuck at {value:.10g}"
    return _describe_number(field, aspect, reason)


def _describe_lines(quoted: str, aspect: str, reason: Mapping[str, Any]) -> str:
    if aspect == "stopped":
        every, seconds = duration(reason["every"]), duration(reason["seconds"])
        return f"{quoted} has not come for {seconds}; it came every {every}"
    others = f", and {reason['others']:,} more kinds" if reason["others"] else ""
    if aspect == "burst":
        return (
            f"{quoted} came {reason['lines']:,} times, usually at most {reason['most']:,}{others}"
        )
    times = f" ({reason['lines']:,} lines)" if reason["lines"] > 1 else ""
    return f"a new kind of line, {quoted}{others}{times}"


def _describe_number(field: str, aspect: str, reason: Mapping[str, Any]) -> str:
    """A range is quoted only beside a figure that lies outside it."""
    figures, scale, unit, of = reason, 1.0, "", ""
    if "of" in reason:  # a window's share
        scale, unit, of = 100.0, "%", "" if "average" in reason else f" of {reason['of']:,}"
    elif rate := reason.get("rate"):
        field, figures, (scale, unit) = f"{field} rate", rate, _rate_unit(rate)
    value, ends = scale * figure_of(figures), map(figures.get, ("expected", "low", "high"))
    expected, low, high = (scale * end if isinstance(end, int | float) else None for end in ends)
    if aspect in _WITHOUT_RANGE:
        return f"{field} {value:.6g}{unit}, {_WITHOUT_RANGE[aspect]}"
    if low is not None and high is not None and not low <= value <= high:
        # The value must be seen to differ from the nearer bound.
        gap = min(abs(value - low), abs(value - high))
        step = gap if high - low < 1e-6 * gap else min(high - low, 10 * gap)
        shown = max(step, gap / 10.0)
        least, most = _bound(low, step) + unit * (unit == "%"), _bound(high, step) + unit
        norm = most if most in (least, least + unit) else f"{least} to {most}"
    elif expected is not None and not math.isclose(expected, value):
        norm = f"about {_number(expected, shown := abs(value - expected))}{unit}"
    else:
        return f"{field} {value:.6g}{unit}"
    figure, qualifier = f"{_number(value, shown)}{unit}{of}", _ASPECTS.get(aspect, "")
    if "average" in reason:
        span = (
            f"over {duration(reason['seconds'], is_rough=True)}"
            if "seconds" in reason
            else "lately"
        )
        return f"{field} averaged {figure} {span}, usually {norm}{qualifier}"
    if of:
        figure = f"{'rose' if value > (expected or 0.0) else 'fell'} to {figure}"
    return f"{field} {figure}, expected {norm}{qualifier}"


def _rate_unit(rate: Mapping[str, Any]) -> tuple[float, str]:
    """Return the shortest span of time in which the rate, or what was expected, comes to 1."""
    if rate["per"] == "event":
        return 1.0, " an event"
    size = max(abs(figure_of(rate)), abs(rate["expected"]))
    return next((unit for unit in _RATE_UNITS if size * unit[0] >= 1.0), _RATE_UNITS[-1])


def _describe_limit(field: str, value: float, reason: Mapping[str, Any]) -> str:
    if (seconds := reason.get("in_seconds")) is not None:
        when = duration(seconds, is_rough=True)
        return f"{field} reaches {reason['expected']:.10g} in about {when}, from {value:.4g}"
    is_over = reason.get("high") is not None and value > reason["high"]
    side, bound = ("over", reason["high"]) if is_over else ("under", reason["low"])
    return f"{field} {value:.10g}, {side} its limit of {bound:.10g}"


def duration(seconds: float, is_rough: bool = False) -> str:
    """Return a span of time in its handiest unit.

    >>> duration(0.25), duration(300)
    ('0.25 s', '5 min')
    """
    size, unit = next((unit for unit in _UNITS if seconds >= unit[0]), (1, "s"))
    return f"{seconds / size:{'.0f' if is_rough else '.3g'}} {unit}"


def printable(text: str) -> str:
    """Escape control characters, so that a file's text cannot steer the terminal."""
    return text if text.isprintable() else "".join(repr(c)[1:-1] if c != "\\" else c for c in text)


def _bound(value: float, step: float) -> str:
    """A range is an estimate, so a wide one is rounded before the decimal point too."""
    is_wide = 1e3 <= step < math.inf and math.isfinite(value)
    return _number(round(value, 1 - math.floor(math.log10(step))) if is_wide else value, step)


def _number(value: float, step: float) -> str:
    """Round to two significant digits of `step`."""
    if not 1e-6 < step < 1e12 or not abs(value) < 1e15:
        digits = 3 + math.log10(max(abs(value) / step, 1.0)) if 0.0 < step < math.inf else 6
        return f"{value:z.{int(min(digits, 17))}g}"
    decimals = max(0, 1 - math.floor(math.log10(step)))
    text = f"{value:z,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def _short(value: object, longest: int = _LONGEST_TEXT) -> str:
    """Long names tend to differ at the end, so it is the middle that gives way."""
    text, half = str(value), longest // 2
    return text if len(text) <= longest else f"{text[:half]}\u2026{text[-half:]}"
