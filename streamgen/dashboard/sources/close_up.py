"""A stretch of one entity's results in full detail."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from streamgen.dashboard.sources.source import Source
from streamgen.dashboard.state.entity import Entity
from streamgen.dashboard.state.reading import MALFORMED, Record, place_of

_MOST_ROWS = 5_000


class CloseUp:
    """Takes any results, and keeps those of its key and span. The `blamed` fields get charts."""

    def __init__(self, key: str | None, start: float, end: float, blamed: Iterable[str]) -> None:
        self._entity, self._span = Entity(key), (start, end)
        self._entity.history.chart(blamed)

    def add(self, result: Record, x: float) -> None:
        entity = self._entity
        if self._span[0] <= x <= self._span[1] and result["key"] == entity.key:
            entity.add(result)
            if len(entity.history) > _MOST_ROWS:
                entity.thin(_MOST_ROWS // 2)

    def view(self, gap: str | None = None) -> dict[str, Any]:
        entity = self._entity
        return entity.charts() | {"key": entity.key, "span": self._span, "gap": gap}


def blamed_fields(incident: Record | None) -> list[str]:
    parts = incident["parts"] if incident else []
    return [part["field"] for part in parts if part["value"] is not None]


def load_close_up(
    source: Source, key: str | None, start: float, end: float, incident_id: str
) -> dict[str, Any]:
    incident = source.board.incident(incident_id)
    written = incident["written"] if incident and start <= incident["start"] <= end else None
    found = source.results(key, start, end, written)
    close_up = CloseUp(key, start, end, blamed_fields(incident))
    for line in found.lines:
        with suppress(*MALFORMED):  # the board has counted it
            if place := place_of(result := from_json(line, cache_strings="keys")):
                close_up.add(result, place[1])
    return close_up.view(found.gap)
