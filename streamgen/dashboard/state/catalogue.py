"""Every incident and its problem, and what has changed since a page last asked."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from streamgen.dashboard.state.incident import Incident, incident_of
from streamgen.dashboard.state.reading import Record
from streamgen.pipeline.problems.problems import Problems

MAX_INCIDENTS = 200_000


class Catalogue:
    """The pipeline decides what an incident is. Its record replaces whatever results have told."""

    def __init__(self, depends_on: Mapping[str, Sequence[str]] | None, has_log: bool) -> None:
        # It forgets a tenth at a time, and must still know every incident that is held here.
        self._problems = Problems(depends_on, most=MAX_INCIDENTS * 9 // 8)
        self._has_log = has_log
        self.revision = self.dropped = 0
        self.open: dict[str | None, dict[str, Incident]] = {}
        self.strongest: dict[str | None, Incident] = {}
        #: Each key's incident that its results are telling of, for want of a record.
        self.derived: dict[str | None, Incident] = {}
        self._by_change: OrderedDict[str, Incident] = OrderedDict()

    def __len__(self) -> int:
        return len(self._by_change)

    def get(self, name: str) -> Incident | None:
        return self._by_change.get(name)

    def changed_since(self, revision: int) -> list[Incident]:
        """Return the incidents that have changed, the latest change last."""
        newest_first = reversed(self._by_change.values())
        return list(takewhile(lambda incident: incident.revision > revision, newest_first))[::-1]

    def shared_problems(self, incidents: Iterable[Incident]) -> list[dict[str, Any]]:
        """Return the problems of these incidents. The page needs no word of an incident alone."""
        each = filter(None, (self._problems.get(incident.id) for incident in incidents))
        return [
            {"id": own.id, "message": own.message, "incidents": [one.id for one in own.ranked]}
            for own in dict.fromkeys(each)
            if len(own.members) > 1
        ]

    def record(self, incident: Incident, change: dict[str, Any]) -> None:
        self._problems.add(change)
        if known := self.get(incident.id):
            if known.is_recorded:
                incident.written = known.written
            if incident.unit != "time":  # such a record names only its latest event
                incident.start = min(incident.start, known.start)
            if self.derived.get(known.key) is known:
                del self.derived[known.key]
        self._put(incident)

    def hear(self, result: Record, unit: str, x: float) -> None:
        """Take a result that has an incident, or whose key is in `derived`."""
        key, name = result["key"], incident_of(result)
        incident = self.derived.get(key)
        if incident and name is None and result["anomalous"] and "incident" not in result:
            return  # before there were ids, a run of anomalous results had only its first alert
        if incident and incident.id != name:
            incident.status, incident.end = "ended", x if incident.end is None else incident.end
            self._derive(self.derived.pop(key), result)
            incident = None
        if name is None or (incident is None and name in self._by_change):
            return
        is_new = incident is None
        incident = incident or Incident(name, key, unit, x)
        if departs := result["anomalous"] or result.get("severity"):
            incident.end = None
        elif incident.end is None:
            incident.end = x
        # Releases that had no severities told only of critical incidents.
        grade = result.get("severity", "critical")
        is_stronger = departs and grade == incident.severity and result["score"] > incident.score
        if is_new or is_stronger or (result["alert"] and incident.severity == "warning"):
            incident.explain(result)
            incident.peak = x
            self.derived[key] = incident
            self._derive(incident, result)

    def _derive(self, incident: Incident, result: Record) -> None:
        # Where there is a log, only its order gives the problems that the notifier has sent.
        if not self._has_log:
            self._problems.add(incident.as_change() | {"entity": result.get("entity")})
        self._put(incident)

    def _put(self, incident: Incident) -> None:
        name, key = incident.id, incident.key
        self.revision = incident.revision = self.revision + 1
        self._by_change[name] = incident
        self._by_change.move_to_end(name)
        if incident.status == "open":
            self.open.setdefault(key, {})[name] = incident
        elif self.open.get(key, {}).pop(name, None) and not self.open[key]:
            del self.open[key]
        strongest = self.strongest.get(key)
        if strongest is None or strongest.id == name or incident.rank > strongest.rank:
            self.strongest[key] = incident
        if len(self) > MAX_INCIDENTS:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        ended = (one for one in self._by_change.values() if one.status != "open")
        if oldest := next(ended, None):
            del self._by_change[oldest.id]
            self.dropped += 1
            if self.strongest.get(oldest.key) is oldest:
                del self.strongest[oldest.key]
