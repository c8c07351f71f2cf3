"""Behaviour that an operator has called normal, and which so does not page again."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from streamgen.pipeline.incidents.behaviour import TOLERANCE, behaviour_of
from streamgen.pipeline.side_state import SideState

_MOST_A_KEY = 64


class _Normal(NamedTuple):
    field: str
    way: str
    size: float
    #: The id of the accept. Format version 2 did not store it.
    command: str = ""


class Accepted:
    """Each key's accepted behaviours."""

    def __init__(self, side: SideState) -> None:
        self.by_key = side.section("accepted", list, _checked)

    def add(self, key: str | None, reasons: Iterable[Mapping[str, Any]], command: str) -> None:
        added = (_Normal(*own[:3], command) for own in filter(None, map(behaviour_of, reasons)))
        if known := [*self.by_key.items.get(key, ()), *added]:
            self.by_key.put(key, known[-_MOST_A_KEY:])

    def remove(self, key: str | None, reasons: Iterable[Mapping[str, Any]], command: str) -> None:
        """Take back the accept `command`, which had `reasons`."""
        ways = {own[:2] for own in filter(None, map(behaviour_of, reasons))}
        kept = [
            own
            for own in self.by_key.items.get(key, ())
            if (own.command != command if own.command else own[:2] not in ways)
        ]
        if kept:
            self.by_key.put(key, kept)
        else:
            self.by_key.drop(key)

    def covers(self, key: str | None, reasons: Sequence[Mapping[str, Any]]) -> bool:
        """Say whether every one of `reasons` has been accepted."""
        known = self.by_key.items.get(key)
        return bool(known and reasons) and all(
            own is not None
            and any(old[:2] == own[:2] and own.size <= TOLERANCE * old.size for old in known or ())
            for own in map(behaviour_of, reasons)
        )


def _checked(data: Any) -> list[_Normal]:
    return [_Normal(str(field), str(way), float(size), *by) for field, way, size, *by in data]
