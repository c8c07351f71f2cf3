"""The alert policy: the one place that decides a page, and when an incident opens and ends.

docs/incidents.md gives its rules in words. It changes nothing that a model learns.
"""

import copy
import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from streamgen.anomaly.engine.departures import NEAR_NOTHING
from streamgen.anomaly.findings import CRITICAL, NONE, WARNING, Evidence, is_outage
from streamgen.anomaly.result import CRITICAL_FROM, WARNING_FROM, Result
from streamgen.anomaly.rules import Rules
from streamgen.core.durations import DAY, HOUR, MINUTE
from streamgen.core.values import figure_of, read_value

#: Records have no time, so each counts as this many seconds.
SECONDS_A_RECORD = 100.0
# An incident ends after some ordinary events and half an hour, or after many and a minute.
_FEW_EVENTS, _LONG_QUIET = 6, 30.0 * MINUTE
_MANY_EVENTS, _SHORT_QUIET = 60, MINUTE
#: A fault that comes back within this long is a relapse, whose incident needs as long to end.
_RELAPSE_SECONDS = 2.0 * HOUR
#: So many fields that depart together are gross, even if none is anomalous.
_MANY_FIELDS = 3
#: An event is much worse than one that paged if it is this many times as surprising.
_WORSE = 2.0
#: The first ordinary values show whether the field went back, before a cycle can have moved it.
_VALUES_AFTER = 3
#: A time that is over so many usual gaps from the last is believed only once another follows it.
_FAR_GAPS = 8.0
_ORDINARY = Evidence(None, 1.0, 0.0, False, False, 0.0)
#: A silence is a departure of the number of events.
_COUNT = "count"


class Status(StrEnum):
    """A change to an incident."""

    OPENED = "opened"
    WORSENED = "worsened"
    RESOLVED = "resolved"
    ACCEPTED = "accepted"
    GONE = "gone"


#: The changes after which an incident is open.
OPENINGS = frozenset({Status.OPENED, Status.WORSENED})


class Verdict(NamedTuple):
    """The change that an event makes to its key's incident, and the event's own severity."""

    status: Status | None = None
    severity: int = NONE

    @property
    def alert(self) -> bool:
        return self.severity == CRITICAL and self.status in OPENINGS


def grades(evidence: Evidence) -> dict[Hashable, int]:
    """Return the severity of each field that departs, before any rule of the user's."""
    if evidence.is_excused:
        return {}
    own, signs = dict[Hashable, int](), evidence.signs
    is_rare = evidence.p_value < evidence.threshold
    is_gross = sum(sign.importance >= CRITICAL_FROM for sign in signs) >= _MANY_FIELDS
    for name, _, importance, outage, is_blip in signs:
        is_grave = (is_rare or is_gross) and importance >= CRITICAL_FROM and not is_blip
        is_critical = outage or is_grave
        own[name] = CRITICAL if is_critical else WARNING if importance >= WARNING_FROM else NONE
    own |= {name: CRITICAL for name, _ in evidence.breaches}
    return own | {_COUNT: CRITICAL} if evidence.is_silent else own


def is_past_relapse(ordinary_events: float, seconds: float) -> bool:
    """Say whether so much quiet makes the next anomalous event a new matter."""
    return ordinary_events > _FEW_EVENTS and seconds > _RELAPSE_SECONDS


@dataclass(slots=True)
class Policy:
    """Follows one key's incident, from its first event that has a severity.

    Times are None for records. No member is changed in place, so a shallow copy is a trial.
    """

    #: The highest that the open incident has had, or `NONE` if there is none.
    severity: int = NONE
    #: The time of the run's first departing event, and of the first ordinary one since its last.
    start: float | None = None
    end: float | None = None
    # The run's departing events, and the ordinary ones since the last of those.
    length: int = 0
    quiet: int = 0
    #: A critical incident has only just ended, so another is a relapse.
    follows_incident: bool = False
    #: The surprise that only a much worse one passes, or 0; and the fields that have been blamed.
    bar: float = 0.0
    subjects: tuple[Hashable, ...] = ()
    #: The highest level of breach that each field with a limit has paged for.
    breaches: dict[str, int] = field(default_factory=dict)
    #: While the incident is an outage: the field, the most that is near nothing, and since when.
    outage: tuple[Hashable, float, float | None] | None = None
    #: The incident has paged for one, so a field that flickers near nothing does not page again.
    has_had_outage: bool = False
    #: For each field that a rule makes wait: since when it departs, and its highest severity.
    pending: dict[Hashable, tuple[float | None, int]] = field(default_factory=dict)
    #: The latest reason that names a value out of its range, that field's mean departure, and its
    #: first values once the events were ordinary again.
    lead: Mapping[str, Any] | None = None
    departure: float = 0.0
    after: tuple[Any, ...] = ()
    #: The latest time that was believed, the latest at all, and the seconds between events.
    heard: float | None = None
    doubted: float | None = None
    pace: float = 0.0

    @property
    def is_open(self) -> bool:
        return self.severity != NONE

    @property
    def is_idle(self) -> bool:
        """It has nothing to remember, and need not hear of ordinary events."""
        is_busy = self.severity or self.length or self.follows_incident
        return not (is_busy or self.breaches or self.pending)

    @property
    def reads_values(self) -> bool:
        """An ordinary event's fields matter to it, and not only its time."""
        wants_more = self.lead is not None and len(self.after) < _VALUES_AFTER
        return bool(self.outage or self.breaches or wants_more)

    @property
    def patience(self) -> float:
        """The seconds for which a key may stay silent, or at nothing, before it is given up."""
        return max(DAY, 10.0 * self.pace)

    def review(
        self,
        evidence: Evidence,
        time: float | None,
        values: Mapping[Any, Any],
        is_muted: bool = False,
        rules: Rules | None = None,
    ) -> Verdict:
        """Take in the key's next event, whose fields are `values`."""
        time = self._believe(time, evidence.pace)
        if self.outage and _is_back(self.outage, values):
            self.outage = None
        own, since = grades(evidence), time
        if rules or self.pending:
            own, since = self._apply(rules, {} if is_muted else own, time, evidence.is_silent)
        if not is_muted and any(own.values()):
            return self._worsen(evidence, own, time, since)
        if not (self.length or self.follows_incident or self.breaches):
            return Verdict()
        if self.outage and _between(self.outage[2], time, self.length) > self.patience:
            return Verdict(self.finish(Status.GONE, time))
        # A fault matters less as it goes on, and the model may even learn an outage. An operator
        # may have accepted it, too.
        goes_on = (
            evidence.anomalous
            and self.length
            and (
                not self.is_open if evidence.is_excused else is_muted or own.keys() & self.subjects
            )
        )
        if goes_on or self.outage or (evidence.is_held and self.is_open):
            self._extend()
            self._follow_lead(evidence)
            return Verdict()
        if any(is_muted or read_value(values.get(name)) is None for name in self.breaches):
            return Verdict()  # nothing says that it is back within its limits
        return Verdict(self._calm(time, values))

    def accept(self) -> Status | None:
        """End the incident at an operator's word. While its fault lasts, only worse opens one."""
        was_open, self.severity, self.follows_incident = self.is_open, NONE, False
        self.end = self.heard if self.end is None else self.end
        return Status.ACCEPTED if was_open else None

    def finish(self, status: Status, time: float | None) -> Status | None:
        """End the run. Return `status` if it was an incident."""
        was_open, self.end = self.is_open, time if self.end is None else self.end
        self.severity, self.follows_incident = NONE, False
        self.length, self.bar, self.subjects, self.breaches = 0, 0.0, (), {}
        self.outage, self.lead, self.has_had_outage = None, None, False
        return status if was_open else None

    def _believe(self, time: float | None, pace: float) -> float | None:
        """Return the time to go by, so that one wrong clock ends nothing."""
        heard, doubted, self.pace = self.heard, self.doubted, pace or self.pace
        if time is None:
            return None
        self.doubted = time
        if heard is not None and not self.is_idle:
            gap, step = abs(time - heard), abs(time - (heard if doubted is None else doubted))
            if gap > max(_FAR_GAPS * self.pace, _LONG_QUIET) and step > gap / 1.5:
                return heard
            if not pace and step:
                self.pace += (min(step, gap) - self.pace) / (8.0 if self.pace else 1.0)
        self.heard = time
        return time

    def _apply(
        self, rules: Rules | None, own: dict[Hashable, int], time: float | None, is_silent: bool
    ) -> tuple[dict[Hashable, int], float | None]:
        """Return the grades that the rules allow, and when the first of those fields departed."""
        allowed, waiting, self.pending, start = dict[Hashable, int](), self.pending, {}, time
        for name, grade in own.items() if rules else ():
            lasts, ceiling = rules(name)[2:4]  # type: ignore[misc]
            since, highest = waiting.get(name, (time, NONE))
            grade = min(max(grade, highest), ceiling)
            is_told = name in self.subjects or name in self.breaches
            if not (is_silent or is_told) and _between(since, time, 0) < lasts:
                if grade:
                    self.pending[name] = since, grade
                grade = NONE
            allowed[name], start = grade, since if grade and highest else start
        return allowed, start

    def _worsen(
        self, evidence: Evidence, own: dict[Hashable, int], time: float | None, since: float | None
    ) -> Verdict:
        severity = max(own.values())
        if not self.length:
            self.start = since
        self._extend()
        self._follow_lead(evidence)
        if severity < self.severity:
            return Verdict(None, severity)
        is_news = self._note_outage(evidence, own, time) | self._note_breaches(evidence, own)
        is_news |= self._note_signs(evidence, own, is_news or severity > self.severity > NONE)
        status: Status | None = Status.OPENED
        if self.is_open:
            is_worse = severity == CRITICAL and (is_news or self.severity < CRITICAL)
            status = Status.WORSENED if is_worse else None
        elif is_news:
            self.start = since
        else:  # it is what an operator has accepted
            return Verdict()
        self.severity, verdict = severity, Verdict(status, severity)
        self.has_had_outage |= verdict.alert and self.outage is not None
        return verdict

    def _note_outage(
        self, evidence: Evidence, own: dict[Hashable, int], time: float | None
    ) -> bool:
        """Follow a fall to near nothing from its first event, and say whether it is news."""
        falls = [(sign.field, sign.outage) for sign in evidence.signs if sign.outage]
        is_news = any(own[name] for name, _ in falls) and not self.has_had_outage
        if evidence.is_silent:
            falls = [(_COUNT, 0.0)]
        falls += [(r["field"], r["expected"]) for r in evidence.reasons[:1] if is_outage(r)]
        if self.outage or not (falls := [fall for fall in falls if own.get(fall[0])]):
            return is_news
        self.outage = falls[0][0], NEAR_NOTHING * falls[0][1], time
        return is_news or evidence.is_silent or not self.is_open

    def _note_breaches(self, evidence: Evidence, own: dict[Hashable, int]) -> bool:
        each = ((name, level) for name, level in evidence.breaches if own[name])
        raised = {name: level for name, level in each if level > self.breaches.get(name, 0)}
        self.breaches = self.breaches | raised
        return bool(raised)

    def _note_signs(self, evidence: Evidence, own: dict[Hashable, int], is_told: bool) -> bool:
        """Say whether a sign is much worse than the bar, or a strong one is of another field.

        The bar follows an incident that grows slowly, so that only a leap pages again.
        """
        threshold, severity = -math.log(evidence.threshold), max(own.values())
        signs = [sign for sign in evidence.signs if own[sign.field] == severity]
        worst = max([threshold, *(sign.surprise for sign in signs)])
        gross = (sign for sign in signs if sign.surprise > _WORSE * threshold)
        is_news = any(sign.field not in self.subjects for sign in (*signs[:1], *gross))
        is_news |= bool(signs) and worst > _WORSE * self.bar
        self.bar = max(self.bar, worst if is_news or is_told else worst / math.sqrt(_WORSE))
        blamed = (sign.field for sign in evidence.signs if own[sign.field])
        self.subjects = tuple(dict.fromkeys((*self.subjects, *blamed)))
        return is_news

    def _extend(self) -> None:
        self.length, self.quiet, self.end, self.after = self.length + 1, 0, None, ()

    def _follow_lead(self, evidence: Evidence) -> None:
        if not evidence.reasons or not _is_out_of_range(lead := evidence.reasons[0]):
            return
        if not isinstance(lead["value"], str | None):
            is_same = self.lead is not None and self.lead["field"] == lead["field"]
            gap = figure_of(lead) - lead["expected"]
            self.departure += (gap - self.departure) / (self.length if is_same else 1)
        self.lead = lead

    def _calm(self, time: float | None, values: Mapping[Any, Any]) -> Status | None:
        if not self.quiet:
            self.end = time
        self.quiet += 1
        if (lead := self.lead) and len(self.after) < _VALUES_AFTER and lead["field"] in values:
            value = read_value(values[lead["field"]])
            is_other_text = isinstance(value, str) and value != lead["value"]
            self.after = (*self.after, "" if is_other_text else value)  # text may be long
        seconds = _between(self.end, time, self.quiet)
        needed = _SHORT_QUIET if self.quiet >= _MANY_EVENTS else _LONG_QUIET
        is_over = is_past_relapse(self.quiet, seconds)
        if not (
            is_over if self.follows_incident else self.quiet >= _FEW_EVENTS and seconds >= needed
        ):
            return None
        is_normal = self._has_become_normal()
        is_settled = is_normal or self.breaches or seconds > _RELAPSE_SECONDS
        may_return = self.severity == CRITICAL and not is_settled
        status = self.finish(Status.ACCEPTED if is_normal else Status.RESOLVED, time)
        self.follows_incident = may_return
        return status

    def _has_become_normal(self) -> bool:
        """Say whether the values stayed where they had gone, and it was the model that moved."""
        lead = self.lead
        if lead is None or self.length < _FEW_EVENTS or self.breaches:
            return False
        if lead["value"] is None or not self.after:  # a field that went missing may still be
            return lead["value"] is None and all(value is None for value in self.after)
        if isinstance(lead["value"], str) or lead.get("aspect") == "stuck":
            return all(value == lead["value"] for value in self.after)
        gaps = [value - lead["expected"] for value in self.after if isinstance(value, float)]
        return bool(gaps and self.departure) and sum(gaps) / len(gaps) / self.departure > 0.5


def decide(
    policy: Policy | None,
    evidence: Evidence,
    time: float | None,
    values: Mapping[Any, Any],
    learn: bool,
) -> tuple[Policy | None, Result]:
    """Return a model's result, and its policy for the next event. None stands for an idle one."""
    if not (evidence.departs or (policy and learn)):
        return policy, evidence.result()
    trial = Policy() if policy is None else policy if learn else copy.copy(policy)
    verdict = trial.review(evidence, time, values)
    result = evidence.result(verdict.severity, verdict.alert)
    return (policy if not learn else None if trial.is_idle else trial), result


def pass_time(policy: Policy, times: Iterable[float]) -> Policy | None:
    """`decide`, for ordinary events that a policy reads no values of. NaN stands for no time."""
    for time in times:
        policy.review(_ORDINARY, time if time == time else None, {})
        if policy.is_idle:
            return None
    return policy


def _between(start: float | None, time: float | None, events: int) -> float:
    return events * SECONDS_A_RECORD if time is None or start is None else abs(time - start)


def _is_back(outage: tuple[Hashable, float, float | None], values: Mapping[Any, Any]) -> bool:
    value = read_value(values.get(outage[0]))
    return isinstance(value, float) and abs(value) > outage[1]


def _is_out_of_range(reason: Mapping[str, Any]) -> bool:
    value, low, high = figure_of(reason), reason.get("low"), reason.get("high")
    if isinstance(value, str | None):
        return True
    if not isinstance(reason.get("expected"), int | float):
        return False
    return (
        reason.get("aspect") == "stuck" or low is None or high is None or not low <= value <= high
    )
