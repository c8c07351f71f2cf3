"""Everything that the page shows, kept from a stream of results in bounded memory."""

import heapq
import math
import threading
import time
import uuid
from codecs import BOM_UTF8
from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic_core import from_json

from streamgen.core.durations import DAY
from streamgen.core.errors import BadInput
from streamgen.dashboard.state.catalogue import Catalogue
from streamgen.dashboard.state.entity import Entity
from streamgen.dashboard.state.in_force import InForce
from streamgen.dashboard.state.incident import Incident
from streamgen.dashboard.state.pace import Pace
from streamgen.dashboard.state.reading import MALFORMED, Record, key_of
from streamgen.dashboard.state.tallies import Calibration, Throughput
from streamgen.pipeline.incidents.commands import Command, Confirmation
from streamgen.pipeline.incidents.ledger import parse_change

MAX_ENTITIES, FEWEST_ROWS = 50_000, 24

# All histories share these cells of 8 bytes, but for those of the entities that were last
# viewed or alerted, which get a full chart.
_SHARED_CELLS, _FAVOURED = 20_000_000, 100
# Entities that report in step would all be thinned at one moment, which stalls the page.
_STAGGERED_ROOM = [1 - step / 64 for step in range(16)]
_INCIDENTS_A_VIEW = 20_000


@dataclass(frozen=True)
class Scope:
    """How much of each entity's past is kept: `rows` points that span `horizon` events."""

    live: bool
    rows: int
    horizon: float


LIVE = Scope(live=True, rows=1_500, horizon=20_000)
WHOLE_FILE = Scope(live=False, rows=12_000, horizon=math.inf)


@dataclass
class Condition:
    """What the source of the results knows, and they cannot say themselves."""

    #: Why nothing can be read just now.
    problem: str | None = None
    #: It has not yet read all that was there when it began.
    loading: bool = False
    #: It has results from before those that it gave.
    has_earlier: bool = False
    workers: int | None = None
    #: The least seconds without a result after which the page is not live.
    stale_after: float = 60.0
    #: What went unjudged, and so rules out an all-clear; and what is only worth knowing.
    gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Board:
    """One thread adds results while others take views. A view shares nothing that changes.

    `has_log` says that the pipeline's records of its incidents will be added too.
    """

    def __init__(
        self,
        title: str,
        scope: Scope = LIVE,
        depends_on: Mapping[str, Sequence[str]] | None = None,
        has_log: bool = False,
    ) -> None:
        self._title, self._scope, self.condition = title, scope, Condition()
        self._depends_on, self._has_log = depends_on, has_log
        self._lock = threading.Lock()
        self.clear()

    def clear(self) -> None:
        with self._lock:
            # A page that finds another epoch forgets the incidents that it holds.
            self._epoch = uuid.uuid4().hex
            self._entities: OrderedDict[str | None, Entity] = OrderedDict()
            self._favoured: OrderedDict[str | None, None] = OrderedDict()
            self._incidents = Catalogue(self._depends_on, self._has_log)
            self._in_force, self._pace = InForce(), Pace()
            self._throughput, self._calibration = Throughput(), Calibration(self._scope.live)
            self._events = self._alerts = self._unnamed = self._unreadable = self._evicted = 0
            self._empty = self._untimed = 0
            self._share_among = 1
            self._latest_time: float | None = None

    def add_lines(self, lines: Iterable[bytes], at: float | None = None) -> tuple[float, float]:
        """Take results as JSON, made at the time `at` or just now. Return their places' bounds."""
        places = []
        with self._lock:
            for line in lines:
                try:
                    result = from_json(line.removeprefix(BOM_UTF8), cache_strings="keys")
                    places.append(self._add(result).x)
                except MALFORMED:
                    self._unreadable += 1
            if places:
                self._throughput.add(len(places), at := time.time() if at is None else at)
                self._pace.written.add(at)
        return min(places, default=math.inf), max(places, default=-math.inf)

    def add_write_times(self, seconds: Iterable[float]) -> None:
        """Take further times at which results were written, which tell the stream's pace."""
        with self._lock:
            for second in seconds:
                self._pace.written.add(second)

    def add(self, result: Record) -> None:
        """Take a result straight from a pipeline."""
        with self._lock:
            self._add(result)

    def add_change_lines(self, lines: Iterable[tuple[bytes, float | None]]) -> None:
        """Take changes to incidents as JSON, each with the time when it was written."""
        for line, written in lines:
            try:
                self.add_change(parse_change(line.removeprefix(BOM_UTF8)), written)
            except (BadInput, *MALFORMED):
                self._unreadable += 1

    def add_change(self, change: dict[str, Any], written: float | None = None) -> None:
        incident = Incident.recorded(change, written)
        with self._lock:
            self._incidents.record(incident, change)
            if incident.key not in self._entities and len(self._entities) < MAX_ENTITIES:
                self._admit(self._new_entity(incident.key))

    def add_commands(self, records: Iterable[Command | Confirmation]) -> None:
        with self._lock:
            for record in records:
                self._in_force.add(record)

    def overview(self, search: str = "", limit: int = 50) -> dict[str, Any]:
        """Return the totals, and the first entities that match `search`."""
        now, needle = time.time(), search.casefold()
        with self._lock:
            entities, urgent = list(self._entities.values()), set(self._urgent())
            view = {
                "title": self._title,
                "live": self._scope.live,
                **asdict(self.condition),
                "events": self._events,
                "alerts": self._alerts,
                "unnamed_alerts": self._unnamed,
                "unreadable": self._unreadable,
                "empty": self._empty,
                "untimed": self._untimed,
                "evicted": self._evicted,
                "dropped": self._incidents.dropped,
                **self._in_force.summary(now),
                "stale_after": max(self.condition.stale_after, self._pace.longest_wait()),
                "latest_time": self._latest_time,
                **self._throughput.view(now),
                "calibration": self._calibration.view(),
                "keys": len(entities),
                "urgent": len(urgent),
            }
        # Ranking takes longest, and needs no lock.
        view["standings"] = Counter(entity.standing for entity in entities if entity.events)
        if needle:
            entities = [entity for entity in entities if needle in (entity.key or "").casefold()]

        def rank(entity: Entity) -> float:
            is_named = needle and (entity.key or "").casefold() == needle
            lead = self._lead(entity.key) if entity.key in urgent else None
            return (
                entity.recent_score() + (1 + lead.rank[0] if lead else 0) + (4 if is_named else 0)
            )

        top = heapq.nlargest(limit, entities, rank)
        with self._lock:
            return view | {"matches": len(entities), "entities": list(map(self._standing, top))}

    def news(self, epoch: str = "", revision: int = 0) -> dict[str, Any]:
        """Return the next incidents that have changed since an earlier answer's `revision`."""
        with self._lock:
            changed = self._incidents.changed_since(revision if epoch == self._epoch else 0)
            sent = changed[:_INCIDENTS_A_VIEW]
            return {
                "epoch": self._epoch,
                "revision": sent[-1].revision if sent else self._incidents.revision,
                "more": len(changed) > len(sent),
                "incidents": [incident.row() for incident in sent],
                "problems": self._incidents.shared_problems(sent),
            }

    def in_force(self, known: str = "", awaited: str = "") -> dict[str, Any]:
        """Return what is in force, unless its stamp is `known`, and the state of one command."""
        now = time.time()
        with self._lock:
            stamp = self._in_force.summary(now)["orders"]
            return {
                "in_force": None if stamp == known else self._in_force.view(now) | {"stamp": stamp},
                "awaited": {"id": awaited, "state": self._in_force.state_of(awaited)},
            }

    def entity(self, key: str | None, rows: int | None = None) -> dict[str, Any] | None:
        """Return one entity's charts, first thinned for good to any `rows`."""
        with self._lock:
            if (entity := self._entities.get(key)) is None:
                return None
            if rows is None:
                self._favour(key)
            else:
                entity.thin(max(rows, 2 * len(entity.alerts), FEWEST_ROWS))
            orders = self._in_force.about(key, time.time())
            return self._standing(entity) | entity.charts() | {"orders": orders}

    def incident(self, name: str) -> dict[str, Any] | None:
        """Return an incident, with its reasons and the `span` of places that shows it."""
        with self._lock:
            if (incident := self._incidents.get(name)) is None:
                return None
            entity = self._entities.get(incident.key) or Entity(incident.key)
            end = entity.x if incident.status == "open" else incident.end or 0.0
            span = entity.span_around(incident.start, end, incident.unit)
            return incident.row() | {
                "parts": incident.parts(),
                "span": span,
                "written": incident.written,
                "is_recorded": incident.is_recorded,
            }

    def held(self, key: str | None) -> Entity | None:
        """Return an entity itself, which may change while it is read."""
        return self._entities.get(key)

    def _add(self, result: Record) -> Entity:
        known = self._entities.get(key := key_of(result))
        entity = known or self._new_entity(key)
        p_value, threshold = float(result["p_value"]), float(result.get("threshold") or 0)
        entity.add(result, self._scope.live)
        self._events += 1
        if known:
            self._entities.move_to_end(key)
        else:
            self._admit(entity)
        if entity.unit == "time":
            self._note_time(entity.x)
            self._untimed += not result.get("time")
        if result["log_likelihood"] is None and entity.has_density and not result["warming_up"]:
            self._empty += not result.get("ranges")
        if alert := bool(result["alert"]):
            self._alerts += 1
            self._unnamed += "incident" not in result
            self._favour(key)
        if entity.standing == "normal":
            self._calibration.add(p_value, threshold, bool(result["anomalous"]), alert)
        if alert or result.get("incident") or key in self._incidents.derived:
            self._incidents.hear(result, entity.unit, entity.x)
        self._trim(entity)
        return entity

    def _note_time(self, x: float) -> None:
        latest = self._latest_time
        if self._scope.live:
            self._pace.happened.add(x / 1000)
        # A file may be grouped by key, so its last row need not be its end. A wrong clock is not.
        elif latest is not None and max(x, latest) < 1000 * (time.time() + DAY):
            x = max(x, latest)
        elif latest is not None:
            x = min(x, latest)
        self._latest_time = x

    def _new_entity(self, key: str | None) -> Entity:
        return Entity(key, _STAGGERED_ROOM[len(self._entities) % len(_STAGGERED_ROOM)])

    def _admit(self, entity: Entity) -> None:
        if len(self._entities) == MAX_ENTITIES:
            self._entities.popitem(last=False)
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
        if rows > FEWEST_ROWS:
            room = self._scope.rows
            if entity.key not in self._favoured:
                share = _SHARED_CELLS // (self._share_among * entity.history.width)
                room = int(min(share, room) * entity.room)
            if rows > room:
                entity.thin(max(room, FEWEST_ROWS) * 2 // 3, self._scope.horizon)

    def _urgent(self) -> Iterable[str | None]:
        return self._incidents.open if self._scope.live else self._incidents.strongest

    def _lead(self, key: str | None) -> Incident | None:
        """Return a stream's newest open incident, or a file's strongest. Warnings come last."""
        if not self._scope.live:
            return self._incidents.strongest.get(key)
        still_open = self._incidents.open.get(key, {}).values()
        return max(still_open, key=lambda own: (own.rank[0], own.start), default=None)

    def _standing(self, entity: Entity) -> dict[str, Any]:
        lead = self._lead(entity.key)
        silent = "silent" if lead and lead.status == "open" else "was silent"
        state = lead and (silent if lead.aspects == ["silence"] else "alert")
        if lead and lead.severity == "warning":
            state = "warning"
        return {
            "key": entity.key,
            "state": state or entity.standing,
            "score": entity.recent_score(),
            "events": entity.events,
            "incident": lead and lead.id,
        }
