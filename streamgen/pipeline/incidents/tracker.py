"""Keeps each key's alert policy, and writes down what it decides: ids, groups and messages."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from streamgen.anomaly.engine.features import FEATURES
from streamgen.anomaly.findings import NONE, Evidence
from streamgen.anomaly.importance import log_odds
from streamgen.anomaly.policy import OPENINGS, Status, Verdict
from streamgen.anomaly.rules import Rules
from streamgen.core.wording import duration, explain, main_reasons
from streamgen.pipeline.events.batches import Event
from streamgen.pipeline.incidents.accepted import Accepted
from streamgen.pipeline.incidents.commands import Command
from streamgen.pipeline.incidents.feedback import Feedback
from streamgen.pipeline.incidents.grouping import Grouping
from streamgen.pipeline.incidents.incident import IncidentState, incident_id
from streamgen.pipeline.keys.silence import Silence
from streamgen.pipeline.side_state import Section, SideState

#: The record of one change to an incident.
Change: TypeAlias = dict[str, Any]

_SILENT = Evidence(None, 0.0, 1.0, True, False, 1.0, 1.0, is_silent=True)
#: One step of the stream's time counts at most this share of the patience, as it may be a leap.
_LONGEST_STEP = 0.25


class Context(NamedTuple):
    """Where an event stands, as far as its incident needs to know."""

    source: dict[str, Any]
    is_muted: bool
    #: Tells apart a key's events that have the same time, or none.
    serial: int = 0
    origin: int = 0
    #: Names the outage of the whole stream that a window lies in.
    outage: str | None = None


class Tracker:
    """The incidents of one operator's keys.

    Unless it `sees_whole_stream` there are other trackers, which must agree on an outage's group.
    """

    def __init__(self, side: SideState, sees_whole_stream: bool) -> None:
        #: The changes to incidents that have not been taken yet.
        self.changes: list[Change] = []
        #: The keys that have an incident or have just had one, and those that are silent.
        self.incidents = side.section("case", IncidentState.dump, IncidentState.restored)
        self.silences = side.section("silence", IncidentState.dump, IncidentState.restored)
        self._accepted, self._grouping = Accepted(side), Grouping(side)
        self.feedback = Feedback(side)
        self._sees_whole_stream = sees_whole_stream

    def excuse(self, key: str | None, evidence: Evidence) -> Evidence:
        """Note in the evidence what operators have said of its like."""
        if evidence.signs and self.feedback.verdicts.items:
            evidence = self.feedback.reweigh(evidence)
        is_accepted = self._accepted.covers(key, main_reasons({"explanation": evidence.reasons}))
        return evidence._replace(is_excused=True) if is_accepted else evidence

    def review(
        self,
        event: Event,
        evidence: Evidence,
        context: Context,
        rules: Rules | None = None,
        group_clock: float = 0.0,
    ) -> tuple[bool, str | None, int]:
        """Put an event to its key's policy. Return its alert, its incident's id and its severity.

        `group_clock` stands in for the time, when the incidents of peers' records are grouped.
        """
        key, time = event.key, event.time
        if key in self.silences.items:
            self._end_silence(key, time)
        if (own := self.incidents.items.get(key)) is None and not evidence.departs:
            return False, None, NONE
        own = own or IncidentState()
        verdict = own.review(evidence, time, event.fields, context.is_muted, rules)
        facts = {"source": context.source, "entity": event.entity, "peers": event.peers}
        own.facts = {name: fact for name, fact in facts.items() if fact}
        own.origin, own.unheard = context.origin, 0.0
        strongest = own.peak, own.score, own.message, own.explanation, own.weighing
        status, is_strongest = verdict.status, _is_strongest(own, evidence, verdict)
        if is_strongest or status in OPENINGS:  # a page tells of the event that raised it
            own.peak, own.score, own.explanation = time, evidence.score, [*evidence.reasons]
            message = explain({"explanation": evidence.reasons})
            own.message = message or f"an unusual event (p = {evidence.p_value:.1g})"
            own.weighing = _weighing(evidence)
        if status in OPENINGS:
            own.kind = "limit" if own.breaches else "anomaly"
            own.alerts = own.alerts * (status is Status.WORSENED) + verdict.alert
        if status is Status.OPENED:
            own.id = incident_id(key, time, context.serial)
            own.group = self._group_of(own, event, context.outage, group_clock)
        self._write(self.incidents, key, own, status, time if status in OPENINGS else own.heard)
        if not is_strongest:
            own.peak, own.score, own.message, own.explanation, own.weighing = strongest
        return verdict.alert, own.id, verdict.severity

    def open_silence(
        self,
        silence: Silence,
        origin: int,
        facts: Mapping[str, Any],
        outage: str | None,
        rules: Rules | None = None,
    ) -> bool:
        """Open an incident for a key that has stopped reporting. Say whether it is critical."""
        key, now, last, interval = silence
        if key in self.silences.items:
            return bool(self.silences.items[key].alerts)
        own = IncidentState(kind="silence", peak=now, score=1.0, origin=origin)
        verdict = own.review(_SILENT._replace(pace=interval), now, {}, False, rules)
        status, own.alerts = verdict.status, int(verdict.alert)
        own.start, own.message = last + interval, _silent_for(now - last, interval)
        own.id = own.group = incident_id(key, last, "silence")
        own.facts, peers = {name: fact for name, fact in facts.items() if fact}, facts["peers"]
        if outage is not None:
            own.group = self._in_outage(own.id, outage, now)
        elif peers is not None:
            own.group = self._grouping.among_peers(
                own.id, peers, {"aspect": "silence"}, last, interval
            )
        self._write(self.silences, key, own, status, now)
        return verdict.alert

    def accept(self, command: Command) -> None:
        """End the command's incident if it is open, and let nothing like it page again."""
        key, reasons = command.key, list[Any](command.reasons)
        for section in (self.incidents, self.silences):
            if (own := section.items.get(key)) and own.is_open and own.id == command.target:
                reasons += main_reasons({"explanation": own.explanation})
                self._write(section, key, own, own.accept(), own.heard)
        self._accepted.add(key, reasons, command.id)

    def withdraw(self, command: Command) -> None:
        """Take back an accept. If its fault still lasts, that is news again."""
        self._accepted.remove(key := command.key, command.reasons, str(command.target))
        if (own := self.incidents.items.get(key)) and not own.is_open:
            self.incidents.drop(key)

    def close(self, key: str | None, status: Status | None = None) -> None:
        """End a key's incidents. With no `status`, an outage is gone and any other is accepted."""
        for section in (self.incidents, self.silences):
            if own := section.items.get(key):
                is_outage = own.outage is not None or section is self.silences
                how = status or (Status.GONE if is_outage else Status.ACCEPTED)
                self._write(section, key, own, own.finish(how, own.heard), own.heard)

    def forget(self, key: str | None) -> None:
        """`close`, for a key that has lost its model too."""
        self.close(key)
        self._accepted.by_key.drop(key)

    def open_records(self) -> list[Change]:
        """Return a record of each open incident, as if it had just opened."""
        each = (
            item for section in (self.incidents, self.silences) for item in section.items.items()
        )
        return [own.record(key, Status.OPENED, own.heard) for key, own in each if own.is_open]

    def known_keys(self) -> list[str | None]:
        """Return the keys that it knows anything of."""
        return [*self.incidents.items, *self.silences.items, *self._accepted.by_key.items]

    def sweep(self, origin: int, seconds: float, now: float) -> None:
        """Note that an input partition's time has moved on, and give up keys long unheard."""
        for section in (self.incidents, self.silences):
            for key, own in [item for item in section.items.items() if item[1].origin == origin]:
                # The first step began before the key was last heard, so next to none of it counts.
                own.unheard += min(seconds, _LONGEST_STEP * own.patience if own.unheard else 1.0)
                status = own.finish(Status.GONE, own.heard) if own.unheard > own.patience else None
                if status and section is self.silences:
                    _count_silence(own, now)
                self._write(section, key, own, status, now)

    def _end_silence(self, key: str | None, time: float | None) -> None:
        own = self.silences.items[key]
        _count_silence(own, time)
        self._write(self.silences, key, own, own.finish(Status.RESOLVED, time), time)

    def _write(
        self,
        section: Section[IncidentState],
        key: str | None,
        own: IncidentState,
        status: Status | None,
        time: float | None,
    ) -> None:
        if status is not None:
            self.changes.append(own.record(key, status, time))
        if not own.is_open:
            own.id = None
        if own.is_idle:
            section.drop(key)
        else:
            section.put(key, own)

    def _group_of(self, own: IncidentState, event: Event, outage: str | None, clock: float) -> str:
        name, time = str(own.id), clock if event.time is None else event.time
        if outage is not None:
            return self._in_outage(name, outage, time)
        if event.peers is None or not own.explanation:
            return name
        reason: Mapping[str, Any] = own.explanation[0]
        return self._grouping.among_peers(name, event.peers, reason, time, own.pace)

    def _in_outage(self, own: str, outage: str, time: float) -> str:
        if self._sees_whole_stream:
            return self._grouping.in_outage(own, outage, time)
        return incident_id("outage", outage)


def _is_strongest(own: IncidentState, evidence: Evidence, verdict: Verdict) -> bool:
    """A higher severity comes first, then a silence or a limit, and then the higher score."""
    if verdict.status is Status.OPENED or verdict.severity > own.highest:
        return True
    if verdict.severity < own.highest or not own.is_open:
        return False
    # A silence only grows, and says more than the windows that follow it.
    if evidence.is_silent or (evidence.breaches and verdict.status):
        return True
    aspects = {reason.get("aspect") for reason in own.explanation}
    return evidence.score > own.score and aspects.isdisjoint(("silence", "limit"))


def _weighing(evidence: Evidence) -> dict[str, Any]:
    odds = log_odds(evidence.shipped_importance or evidence.importance)
    features = zip(FEATURES, evidence.features, strict=False)
    return {"odds": round(odds, 2), "features": {name: round(x, 2) for name, x in features if x}}


def _count_silence(own: IncidentState, until: float | None) -> None:
    if until is not None and own.start is not None:
        own.peak, own.message = until, _silent_for(until - own.start + own.pace, own.pace)


def _silent_for(seconds: float, interval: float) -> str:
    # A key's own clock may be ahead of the stream's.
    length = duration(seconds) if seconds > interval else "a while"
    return f"silent for {length}; it reported every {duration(interval)}"
