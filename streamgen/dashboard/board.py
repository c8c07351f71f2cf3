"""Everything that the page shows, kept from a stream of results in bounded memory."""

import heapq
import math
import threading
import time
from codecs import BOM_UTF8
from collections import OrderedDict, deque
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

from pydantic_core import from_json

from streamgen.core.limits import MAX_KEY_LENGTH
from streamgen.dashboard.entity import Entity, Incident
from streamgen.dashboard.tallies import Calibration, Throughput

MAX_ENTITIES, MAX_INCIDENTS = 50_000, 500

_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)
# All histories share these cells of 8 bytes, but for those of the entities that were last
# viewed or alerted, which get a full chart.
_SHARED_CELLS, _FEWEST_ROWS, _FAVOURED = 20_000_000, 24, 100
# Entities that report in step would all be thinned at one moment, which stalls the page.
_STAGGERED_ROOM = [1 - step / 64 for step in range(16)]


@dataclass(frozen=True)
class Scope:
    """How much of each entity's past is kept: `rows` points that span `horizon` events."""

    live: bool
    rows: int
    horizon: float


LIVE = Scope(live=True, rows=1_500, horizon=20_000)
WHOLE_FILE = Scope(live=False, rows=12_000, horizon=math.inf)


class Board:
    """One thread adds results while others take views. A view shares nothing that changes."""

    def __init__(self, title: str, scope: Scope = LIVE, note: str = "") -> None:
        self._title, self._scope, self.note = title, scope, note
        self._lock = threading.Lock()
        self.problem: str | None = None
        self.clear()

    def clear(self) -> None:
        with self._lock:
            self._entities: OrderedDict[str | None, Entity] = OrderedDict()
            self._favoured: OrderedDict[str | None, None] = OrderedDict()
            self._incidents: deque[Incident] = deque(maxlen=MAX_INCIDENTS)
            # Few entities have had an incident, and only they can need attention.
            self._troubled: dict[str | None, Entity] = {}
            self._throughput, self._calibration = Throughput(), Calibration(self._scope.live)
            self._events = self._alerts = self._unreadable = self._evicted = 0
            self._share_among = 1
            self._strongest: Incident | None = None
            self._latest_time: float | None = None

    def add_lines(self, lines: Iterable[bytes], at: float | None = None) -> None:
        """Take results as JSON, which were made at the time `at`, or else just now."""
        at = time.time() if at is None else at
        with self._lock:
            before = self._events
            for line in lines:
                try:
                    self._add(from_json(line.removeprefix(BOM_UTF8), cache_strings="keys"), at)
                except _MALFORMED:
                    self._unreadable += 1
            if self._events > before:
                self._throughput.add(self._events - before, at)

    def add(self, result: Mapping[str, Any], labelled: bool = False) -> None:
        """Take a result straight from a pipeline."""
        with self._lock:
            entity = self._add(result, 0.0)
            if labelled:
                entity.label_latest()

    def overview(self, search: str = "", limit: int = 50) -> dict[str, Any]:
        """Return the totals, and the first entities and incidents that match `search`."""
        now, needle = time.time(), search.casefold()
        with self._lock:
            entities = list(self._entities.values())
            urgent = {key for key, entity in self._troubled.items() if self._is_urgent(entity, now)}
            incidents = (
                incident
                for incident in reversed(self._incidents)
                if not needle or needle in f"{incident.key or ''} {incident.reason}".casefold()
            )
            view = {
                "title": self._title,
                "note": self.note,
                "live": self._scope.live,
                "problem": self.problem,
                "events": self._events,
                "alerts": self._alerts,
                "unreadable": self._unreadable,
                "evicted": self._evicted,
                "latest_time": self._latest_time,
                **self._throughput.view(now),
                "calibration": self._calibration.view(),
                "keys": len(entities),
                "urgent": len(urgent),
                "headline": self._headline(urgent),
                "incidents": [self._incident_view(i, urgent) for i in islice(incidents, limit)],
            }
        # Ranking takes longest, and needs no lock.
        view["warming_up"] = sum(entity.warming_up for entity in entities)
        if needle:
            entities = [entity for entity in entities if needle in (entity.key or "").casefold()]
        top = heapq.nlargest(limit, entities, lambda e: e.recent_score() + (e.key in urgent))
        ranked = [_standing(entity, entity.key in urgent) for entity in top]
        return view | {"matches": len(entities), "entities": ranked}

    def entity(self, key: str | None, rows: int | None = None) -> dict[str, Any] | None:
        """Return one entity's history and incidents, first thinned for good to any `rows`."""
        with self._lock:
            if (entity := self._entities.get(key)) is None:
                return None
            if rows is None:
                self._favour(key)
            else:
                entity.thin(max(rows, 2 * len(entity.incidents), _FEWEST_ROWS), math.inf)
            urgent = self._is_urgent(entity, time.time())
            incidents = [*entity.incidents.values(), *filter(None, [entity.silence])]
            return _standing(entity, urgent) | {
                "timed": entity.timed,
                "history": entity.history.columns(),
                "incidents": [asdict(incident) for incident in reversed(incidents)],
                "labelled": [list(span) for span in entity.labelled_spans],
            }

    def _add(self, result: Mapping[str, Any], at: float) -> Entity:
        key = result["key"]
        if key is not None and (not isinstance(key, str) or len(key) > MAX_KEY_LENGTH):
            raise ValueError("not a key")
        known = self._entities.get(key)
        entity = known or Entity(key, _STAGGERED_ROOM[len(self._entities) % len(_STAGGERED_ROOM)])
        incident: Incident | None
        if result.get("kind") == "silence":
            incident = entity.fall_silent(result)
        else:
            p_value, threshold = float(result["p_value"]), float(result.get("threshold") or 0)
            incident = entity.add(result, at, self._scope.live)
            self._events += 1
            if entity.timed:
                self._latest_time = entity.x
            if not entity.warming_up:
                anomalous, alert = bool(result["anomalous"]), incident is not None
                self._calibration.add(p_value, threshold, anomalous, alert)
        if known:
            self._entities.move_to_end(key)
        else:
            self._admit(entity)
        if incident:
            self._alerts = incident.id = self._alerts + 1
            self._incidents.append(incident)
            self._troubled[key] = entity
            self._strongest = max(self._strongest or incident, incident, key=lambda i: i.score)
            self._favour(key)
        self._trim(entity)
        return entity

    def _admit(self, entity: Entity) -> None:
        if len(self._entities) == MAX_ENTITIES:
            oldest, _ = self._entities.popitem(last=False)
            self._troubled.pop(oldest, None)
            self._evicted += 1
        self._entities[entity.key] = entity
        if len(self._entities) > self._share_among:
            self._share_among = math.ceil(len(self._entities) * 1.25)
            for other in self._entities.values():
                self._trim(other)

    def _favour(self, key: str | None) -> None:
        self._favoured[key] = None
        self._favoured.move_to_end(key)
        if len(self._favoured) > _FAVOURED * LIVE.rows // self._scope.rows:
            former, _ = self._favoured.popitem(last=False)
            if former in self._entities:
                self._trim(self._entities[former])

    def _trim(self, entity: Entity) -> None:
        rows = len(entity.history)
        if rows > _FEWEST_ROWS:
            room = self._scope.rows
            if entity.key not in self._favoured:
                share = _SHARED_CELLS // (self._share_among * entity.history.width)
                room = int(min(share, room) * entity.room)
            if rows > room:
                entity.thin(max(room, _FEWEST_ROWS) * 2 // 3, self._scope.horizon)

    def _is_urgent(self, entity: Entity, now: float) -> bool:
        return entity.needs_attention(now) if self._scope.live else entity.key in self._troubled

    def _headline(self, urgent: set[str | None]) -> dict[str, Any] | None:
        """Return the newest open incident of a stream, or the strongest of a file."""
        if self._scope.live:
            latest = filter(None, (self._troubled[key].latest_incident() for key in urgent))
            chosen = max(latest, key=lambda incident: incident.id, default=None)
        else:
            chosen = self._strongest
        return asdict(chosen) if chosen else None

    def _incident_view(self, incident: Incident, urgent: set[str | None]) -> dict[str, Any]:
        is_open = (
            incident.key in urgent and self._troubled[incident.key].latest_incident() is incident
        )
        return asdict(incident) | {"open": is_open and self._scope.live}


def _standing(entity: Entity, urgent: bool) -> dict[str, Any]:
    calm = "unjudged" if entity.unjudged else "warming up" if entity.warming_up else "normal"
    return {
        "key": entity.key,
        "state": "silent" if entity.silence else "alert" if urgent else calm,
        "score": entity.recent_score(),
        "events": entity.events,
    }
