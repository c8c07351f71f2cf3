"""Reading results and incidents, which may have been written by anything."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypeAlias

from streamgen.core.limits import MAX_KEY_LENGTH, MAX_NAME_LENGTH
from streamgen.core.wording import describe, main_reasons

Record: TypeAlias = Mapping[str, Any]

#: What reading a record of the wrong shape raises.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)

_FIGURES = ("share", "value", "expected", "low", "high", "in_seconds")


def key_of(record: Record) -> str | None:
    key = record["key"]
    if key is not None and (not isinstance(key, str) or len(key) > MAX_KEY_LENGTH):
        raise ValueError("not a key")
    return key


def milliseconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp() * 1000


def place_of(record: Record, field: str = "time") -> tuple[str, float] | None:
    """Return a record's place on a chart, and its unit: "time", or else "line" or "offset"."""
    if (time := record.get(field)) is not None:
        return "time", milliseconds(time)
    source = record.get("source") or {}
    for unit in ("line", "offset"):
        if unit in source and math.isfinite(x := float(source[unit])):
            return unit, x
    return None


def parts_of(record: Record) -> list[dict[str, Any]]:
    """Return the main reasons of a result or an incident, in words and in figures."""
    return [
        {
            "field": str(reason["field"])[:MAX_NAME_LENGTH],
            "aspect": str(reason.get("aspect", "level"))[:40],
            "words": describe(reason),
            **({"sample": str(reason["sample"])[:400]} if "sample" in reason else {}),
            **{name: figure(reason.get(name)) for name in _FIGURES},
        }
        for reason in main_reasons(record)
    ]


def figure(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) else None
