"""Behaviour that an operator has called normal, and which so does not page again."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from streamgen.anomaly.findings import is_outage
from streamgen.core.values import figure_of
from streamgen.pipeline.side_state import SideState

# A field, the way in which it was odd, and how far it went.
_Behaviour: TypeAlias = tuple[str, str, float]

#: The same thing never comes back at just the same size.
_TOLERANCE = 1.5
_MOST_A_KEY = 64
_WITHOUT_SIZE = ("stuck", "volatility", "missing", "no rest")


class Accepted:
    """Each key's accepted behaviours."""

    def __init__(self, side: SideState) -> None:
        self.by_key = side.section("accepted", list, _checked)

    def add(self, key: str | None, reasons: Iterable[Mapping[str, Any]]) -> None:
        known = [*self.by_key.items.get(key, ()), *filter(None, map(_behaviour, reasons))]
        if known:
            self.by_key.put(key, known[-_MOST_A_KEY:])

    def covers(self, key: str | None, reasons: Sequence[Mapping[str, Any]]) -> bool:
        """Say whether every one of `reasons` has been accepted."""
        known = self.by_key.items.get(key)
        return bool(known and reasons) and all(
            behaviour is not None
            and any(
                old[:2] == behaviour[:2] and behaviour[2] <= _TOLERANCE * old[2]
                for old in known or ()
            )
            for behaviour in map(_behaviour, reasons)
        )


def _behaviour(reason: Mapping[str, Any]) -> _Behaviour | None:
    field, value, expected = str(reason.get("field")), figure_of(reason), reason.get("expected")
    # A limit is changed in the settings, and an outage is never normal.
    if reason.get("aspect") == "limit" or is_outage(reason):
        return None
    if isinstance(value, str):
        return field, f"={value}", 0.0
    if reason.get("aspect") in _WITHOUT_SIZE:
        return field, reason["aspect"], 0.0
    if not (isinstance(value, int | float) and isinstance(expected, int | float)):
        return None
    size = abs(value - expected)
    return (field, "up" if value > expected else "down", size) if math.isfinite(size) else None


def _checked(data: Any) -> list[_Behaviour]:
    return [(str(field), str(way), float(size)) for field, way, size in data]
