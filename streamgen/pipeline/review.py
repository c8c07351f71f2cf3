"""From a model's evidence to a result: peers, the window and limits add theirs, then the policy."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from streamgen.anomaly.findings import Evidence
from streamgen.anomaly.policy import Status
from streamgen.core.times import format_time
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.config.window import MEASURED
from streamgen.pipeline.events.batches import Event
from streamgen.pipeline.events.labels import labels_of
from streamgen.pipeline.events.spelling import split_key
from streamgen.pipeline.incidents.limits import Limits
from streamgen.pipeline.incidents.tracker import Context
from streamgen.pipeline.keys.rhythm import Rhythm
from streamgen.pipeline.keys.silence import Silence
from streamgen.pipeline.keys.succession import Succession
from streamgen.pipeline.logs.evidence import with_findings, with_quotes
from streamgen.pipeline.logs.logbook import FINDINGS
from streamgen.pipeline.models.kinds import innermost
from streamgen.pipeline.peers.observations import Observation, observe
from streamgen.pipeline.results import Judged, result_record
from streamgen.pipeline.rulebook import Rulebook
from streamgen.pipeline.state import State

if TYPE_CHECKING:
    from streamgen.pipeline.peers.fleet import Fleet
    from streamgen.pipeline.windows.windows import Closed


class Review:
    """The stage after scoring. All that it keeps is side state, so a replay skips it."""

    def __init__(self, config: PipelineConfig, state: State) -> None:
        self._state, self._tracker, self._has_windows = state, state.tracker, bool(config.window)
        self.limits = Limits(config.model.limits, state.side)
        self._rules = Rulebook(config).of
        self._key_fields = config.events.key_fields if config.events.format == "json" else ()
        self._succession = Succession() if config.prometheus.queries else None
        self.fleet: Fleet | None = None
        if config.events.peers:  # late, as it imports SciPy
            from streamgen.pipeline.peers import fleet

            self.fleet = fleet.Fleet(config, state.side)

    def among_peers(self, event: Observation, judged: Judged, is_muted: bool) -> Judged:
        """Let the key's peers add their evidence, and learn the event."""
        assert self.fleet is not None
        own = self._tracker.incidents.items.get(event.key)
        return self.fleet.review(
            judged, event, not is_muted, bool(own and own.is_open and own.alerts)
        )

    def decide(
        self, event: Event, model: Any, judged: Judged, context: Context
    ) -> tuple[Judged, tuple[bool, str | None, int]]:
        """Add limits to what `model` and any peers found. Also return what the tracker does."""
        (evidence, further), key, tracker = judged, event.key, self._tracker
        if evidence.departs and not evidence.is_silent:
            evidence = tracker.excuse(key, evidence)
        if self.limits.bounds and not context.is_muted:
            told = own.breaches if (own := tracker.incidents.items.get(key)) else {}
            evidence = self.limits.review(evidence, event, innermost(model), told)
        is_record = self.fleet and event.time is None and evidence.departs
        clock = self.fleet.clock_of(event.peers or "") if self.fleet and is_record else 0.0
        return (evidence, further), tracker.review(
            event, evidence, context, self._rules(key), clock
        )

    def window(self, closed: "Closed", judged: Judged) -> dict[str, Any]:
        """Return the result of a window whose signals its key's model has judged."""
        event, series, reading, fleet = closed.event, closed.series, closed.reading, self.fleet
        context = Context(series.source, closed.is_muted, outage=closed.outage)
        may_be_leaving = bool(
            fleet and not (closed.is_followed or closed.outage) and fleet.has_turnover(event.key)
        )
        if fleet:
            shared = series.event(event.key, event.time, reading.shared(not may_be_leaving))
            judged = self.among_peers(observe(shared), judged, closed.is_muted)
        evidence, further = series.measurer.translate(judged, reading, closed.summary)
        if closed.logged:
            evidence, further = with_quotes(evidence, series.inner), further | closed.logged
            if FINDINGS in further:
                evidence, further = with_findings((evidence, further))
        if closed.silent and not (
            series.rhythm.is_habit(closed.silent)
            or (fleet and fleet.has_left(event.key, self._rhythm_of))
        ):
            evidence = _with_silence(evidence, closed.silent)
        elif closed.silent or (may_be_leaving and _is_a_drop(evidence)):
            evidence = evidence._replace(is_excused=True)
        measures = {n: own for n, own in reading.measures.items() if n not in reading.partial}
        if event.key in self._tracker.incidents.items:  # a missing field is back in any measure
            measures = {MEASURED.sub("", name): own for name, own in measures.items()} | measures
        measured = series.event(event.key, event.time, measures)
        (evidence, further), verdict = self.decide(measured, series, (evidence, further), context)
        time = None if event.time is None else format_time(event.time)
        return result_record(
            event.key, time, context.source, evidence, further, context.is_muted, *verdict
        )

    def silence(self, silence: Silence, origin: int, outage: str | None) -> bool:
        """Open an incident, unless the key is of a kind that comes and goes. Say if it pages."""
        if self.fleet and self.fleet.has_left(silence.key, self._rhythm_of):
            return False
        if self._succession and self._succession.is_replaced(silence, self._state.watch.reporters):
            self._tracker.close(silence.key, Status.GONE)
            return False
        peers = self.fleet.group_of(silence.key) if self.fleet else None
        facts = {"entity": self._entity_of(silence.key), "peers": peers}
        return self._tracker.open_silence(silence, origin, facts, outage, self._rules(silence.key))

    def settle(self) -> None:
        """Let go of all else that belongs to the keys which have lost their models."""
        departed = self._state.table.departed
        while departed:
            self._tracker.forget(key := departed.pop())
            self.limits.courses.drop(key)
            self._state.watch.forget(key or "")
            if self.fleet:
                self.fleet.forget(key)

    def known_keys(self) -> list[str | None]:
        members = self.fleet.members.items if self.fleet else ()
        return list(dict.fromkeys([*self._tracker.known_keys(), *members]))

    def _entity_of(self, key: str) -> Mapping[str, str | None] | None:
        """A silence has no event to take the parts of its key from."""
        if self._succession:
            return labels_of(key)
        names, parts = self._key_fields, split_key(key)
        return dict(zip(names, parts, strict=True)) if len(names) == len(parts) > 1 else None

    def _rhythm_of(self, key: Any) -> Rhythm | None:
        if self._has_windows:
            return entry.model.rhythm if (entry := self._state.table.entries.get(key)) else None
        return own.rhythm if (own := self._state.watch.reporters.get(key)) else None


def _with_silence(evidence: Evidence, seconds: float) -> Evidence:
    """A quiet key's empty window is ordinary by itself, and a busy key's soon becomes so."""
    reason = {"field": "count", "value": 0, "expected": None, "share": 1.0}
    reason |= {"low": None, "high": None, "aspect": "silence", "seconds": seconds}
    silent = evidence._replace(anomalous=True, importance=1.0, is_silent=True)
    return silent._replace(reasons=(reason,), signs=())


def _is_a_drop(evidence: Evidence) -> bool:
    first = evidence.reasons[0] if evidence.reasons else {}
    return first.get("field") == "count" and (first["value"] or 0.0) < (first["expected"] or 0.0)
