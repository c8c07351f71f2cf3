"""The stage that lets each entity learn from its peers, and be compared with them."""

import json
import math
from typing import Any, NamedTuple

from streamgen.anomaly import verdicts
from streamgen.anomaly.engine.learn import WARM_UP
from streamgen.anomaly.interests import is_of_interest
from streamgen.anomaly.result import FALSE_ALARM_RATE
from streamgen.core.durations import HOUR
from streamgen.core.limits import MAX_MAGNITUDE
from streamgen.core.values import read_value
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.decoding import Event
from streamgen.pipeline.peers import member as m
from streamgen.pipeline.peers.cycles import MOST_FIELDS, Ballot, SharedCycles, minute_of
from streamgen.pipeline.peers.group import Group
from streamgen.pipeline.peers.judgement import (
    Finding,
    Restorer,
    judge_number,
    judge_value,
    oddest_level,
)
from streamgen.pipeline.peers.member import Member
from streamgen.pipeline.peers.verdicts import reasons_of, set_verdict, strongest_of
from streamgen.pipeline.side_state import SideState
from streamgen.robust import Cycles, Tail

_LONGEST_TEXT, _MOST_FIELDS = 80, 256
#: A young member alerts again only after so many ordinary events.
_CALM = 6
#: An odd member's incident stays open this long, and for so many events, and is then accepted.
_ODD_SECONDS, _ODD_EVENTS = 6.0 * HOUR, 24
#: It is like its peers again above this p-value.
_ALIKE = 0.01
#: A member that is past its first events is compared with its peers at one event in so many.
_STRIDE = 8
#: A group that has had so many newcomers in about a day replaces its members as a matter of course.
_TURNOVER = 2.5


class Standing(NamedTuple):
    """`is_odd` while an entity's incident for being unlike its peers should stay open."""

    is_odd: bool
    #: The group's events so far, in units that make a round of its members last about a minute.
    group_clock: float


class Fleet:
    """Every group of one table of keys."""

    def __init__(self, config: PipelineConfig, side: SideState) -> None:
        self.members = side.section("member", Member.dump, Member.restored)
        self._groups = side.section("group", Group.dump, Group.restored)
        self._cycles = side.section("cycles", SharedCycles.dump, SharedCycles.restored)
        self._ballots = side.section("ballot", _dump_ballot, lambda data: Ballot(*data))
        self._model, self._ranges = config.model, config.results.ranges
        self._timezone, self._is_series = config.events.timezone, config.events.time is not None
        extra = config.model.model_extra or {}
        self._interests = extra.get("direction"), extra.get("min_size")
        self._is_seated = False
        self._names: dict[tuple[str, str], str] = {}

    def review(self, result: dict[str, Any], event: Event, is_troubled: bool) -> Standing:
        """Judge an event by its group where its own model cannot yet, and then learn it.

        `is_troubled` says that the key has an open incident, which explains an odd level.
        """
        if not self._is_seated:
            self._seat_panels()
        name, learn = event.peers or "", not result["muted"]
        group = self._groups.items.get(name) or Group()
        member = self._member(event, group)
        minute = None if event.time is None else minute_of(event.time)
        values = _values(event)
        cycles = {} if minute is None else self._cycles_of(name, values)
        steady = values | {n: own.without(values[n], minute or 0.0) for n, own in cycles.items()}

        def restore(field: str, value: float) -> float:
            return cycles[field].within(value, minute or 0.0) if field in cycles else value

        is_young = result["warming_up"] or member.events < WARM_UP
        if is_young or (event.time or math.inf) < member.tutored_until:
            slopes = {n: own.log_slope(minute or 0.0) for n, own in cycles.items()}
            self._judge(result, group, member, values, steady, slopes, restore)
        elif not result["anomalous"]:
            self._judge_new_values(result, group, member, values, restore)
        if learn:
            self._learn(event, group, member, steady)
            if minute is not None:
                self._vote(event, group, values, minute)
            self._compare(result, event, group, member, is_troubled, restore)
            member.calm = 0 if result["anomalous"] else min(member.calm + 1, 1_000)
            self.members.put(event.key, member)
            self._groups.put(name, group)
        since, events = member.odd or (-math.inf, _ODD_EVENTS)
        is_held = events < _ODD_EVENTS or (event.time or math.inf) - since < _ODD_SECONDS
        return Standing(is_held, 60.0 * group.events / max(len(group.panel), 1))

    def has_turnover(self, key: str | None) -> bool:
        """Say whether a key's peers come and go, so that its own going is no news."""
        member = self.members.items.get(key)
        group = self._groups.items.get(member.group) if member else None
        return bool(member and group and group.recent_newcomers(member.time) >= _TURNOVER)

    def forget(self, key: str | None) -> None:
        if member := self.members.items.get(key):
            self._leave(key, member)
            self.members.drop(key)

    def _leave(self, key: str | None, member: Member) -> None:
        if group := self._groups.items.get(member.group):
            group.panel.pop(key, None)

    def _seat_panels(self) -> None:
        groups = self._groups.items
        seated = [
            (member.turn, key)
            for key, member in self.members.items.items()
            if member.group in groups and member.turn >= groups[member.group].first_turn
        ]
        for _, key in sorted(seated, key=lambda seat: seat[0]):
            groups[self.members.items[key].group].panel[key] = self.members.items[key]
        self._is_seated = True

    def _member(self, event: Event, group: Group) -> Member:
        name, member = event.peers or "", self.members.items.get(event.key)
        if member is None or member.group != name:
            if member is not None:
                self._leave(event.key, member)
            tutelage = max(self._tutelages(name, group), default=0.0)
            until = event.time + tutelage if tutelage and event.time is not None else -math.inf
            return Member(name, group.epoch, until)
        if member.epoch != group.epoch:
            member.epoch = group.epoch
            for field in member.numbers:
                member.restart(field)
        return member

    def _tutelages(self, name: str, group: Group) -> list[float]:
        return [
            cycles.tutelage(math.sqrt(group.priors[field][view].within))
            for field, cycles in self._cycles_of(name, dict.fromkeys(group.priors, 0.0)).items()
            if (view := m.LOGS if cycles.multiplies else m.PLAIN) in group.priors[field]
        ]

    def _cycles_of(self, name: str, values: dict[str, Any]) -> dict[str, SharedCycles]:
        numbers = [field for field, value in values.items() if type(value) is float]
        found = {field: self._cycles.items.get(self._name(name, field)) for field in numbers}
        return {field: cycles for field, cycles in found.items() if cycles is not None}

    def _name(self, group: str, field: str) -> str:
        if (group, field) not in self._names:
            if len(self._names) > 100_000:
                self._names.clear()
            self._names[group, field] = json.dumps([group, field])
        return self._names[group, field]

    def _judge(
        self,
        result: dict[str, Any],
        group: Group,
        member: Member,
        values: dict[str, Any],
        steady: dict[str, Any],
        slopes: dict[str, float],
        restore: Restorer,
    ) -> None:
        findings: list[Finding] = []
        learn, log_likelihood = not result["muted"], 0.0
        for field, value in steady.items():
            if type(value) is not float:
                judged = judge_value(group, member, field, value)
            elif field in group.priors:
                judged = judge_number(group, member, field, value, self._is_series, learn)
            else:
                continue
            if judged:
                findings.append(judged[0])
                log_likelihood += judged[1] + slopes.get(field, 0.0)
        numbers = [finding for finding in findings if finding.expected]
        has_numbers = any(type(v) is float and n not in group.totals for n, v in values.items())
        if not (numbers if has_numbers else findings):
            return
        if self._ranges:
            shown = numbers[: self._ranges]
            result["ranges"] = {f.name: [values[f.name], *f.ends(restore)[1:]] for f in shown}
        least, tests = min(finding.p_value for finding in findings), max(len(numbers), 1)
        tests += sum(f.usual is not None for f in findings) - (not numbers)
        raw = strongest_of(least, max(tests, 1))
        if any(self._interests):
            findings = [f for f in findings if self._matters(f, values[f.name], restore)]
            least = min((finding.p_value for finding in findings), default=1.0)
        p_value = group.tail.calibrate(strongest_of(least, max(tests, 1)))
        if learn and member.calm and numbers:  # an incident's first event alone teaches the tail
            group.tail.update(raw)
        set_verdict(result, p_value, self._threshold(result, member))
        result["log_likelihood"] = log_likelihood
        result["alert"] = result["anomalous"] and member.calm >= _CALM
        result["explanation"] = reasons_of(findings, values, restore) if result["anomalous"] else []

    def _judge_new_values(
        self,
        result: dict[str, Any],
        group: Group,
        member: Member,
        values: dict[str, Any],
        restore: Restorer,
    ) -> None:
        """A value that is new to a member is rarer still if none of its peers has had it."""
        for field, value in values.items():
            judged = judge_value(group, member, field, value) if type(value) is not float else None
            if judged and (p_value := judged[0].p_value) < result["threshold"]:
                set_verdict(result, p_value, result["threshold"])
                result["explanation"] = [judged[0].reason(value, restore)]
                result["alert"] = member.calm >= _CALM

    def _matters(self, finding: Finding, value: Any, restore: Restorer) -> bool:
        if finding.expected is None:
            return True
        return is_of_interest(finding.name, value - finding.ends(restore)[0], *self._interests)

    def _threshold(self, result: dict[str, Any], member: Member) -> float:
        """A member that has no pace of its own yet takes its group's."""
        if self._model.false_alarm_rate or not result["warming_up"]:
            return float(self._model.false_alarm_rate or result["threshold"])
        pace = self._groups.items[member.group].pace if member.group in self._groups.items else 0.0
        rate = min(pace / self._model.false_alarm_interval, verdicts.LOOSEST_RATE)
        return rate or FALSE_ALARM_RATE

    def _learn(self, event: Event, group: Group, member: Member, steady: dict[str, Any]) -> None:
        for field, value in steady.items():
            if type(value) is float:
                if field in member.numbers or len(member.numbers) < _MOST_FIELDS:
                    member.learn_number(field, value, group.priors.get(field, {}))
            elif values := group.values_of(field):
                is_first = not member.has_had(field, value)
                values.learn(value, is_first, field not in (member.values or ()))
                if is_first:
                    member.learn_value(field, value)
        if event.time is not None:
            if not member.events:
                group.welcome(event.time)
            member.gap, member.time = event.time - member.time, event.time
        group.hear(event.key, member)

    def _vote(self, event: Event, group: Group, values: dict[str, Any], minute: float) -> None:
        for field in sorted(group.priors)[:MOST_FIELDS] or sorted(values)[:MOST_FIELDS]:
            if type(value := values.get(field)) is not float or field in group.totals:
                continue
            name = self._name(event.peers or "", field)
            ballot = self._ballots.items.get(name) or Ballot(minute, {})
            ended = ballot.add(event.key, value, minute)
            self._ballots.put(name, ballot)
            if ended and field in group.priors:
                cycles = self._cycles.items.get(name) or SharedCycles(
                    Cycles(self._timezone), m.LOGS in group.priors[field]
                )
                if cycles.learn(*ended):
                    group.start_again()
                self._cycles.put(name, cycles)

    def _compare(
        self,
        result: dict[str, Any],
        event: Event,
        group: Group,
        member: Member,
        is_troubled: bool,
        restore: Restorer,
    ) -> None:
        """Alert, once, for a member whose level is unlike its peers'."""
        time, member.events = event.time or 0.0, member.events + 1
        if member.odd:
            member.odd = member.odd[0], member.odd[1] + 1
        elif result["anomalous"] and result["explanation"][0]["aspect"] == "peers":
            member.odd = (time, 0) if isinstance(result["explanation"][0]["value"], float) else None
            return
        if member.events > 2 * _STRIDE and member.events % _STRIDE:
            return
        if member.epoch != group.epoch or (oddest := oddest_level(group, member)) is None:
            return
        finding, threshold = oddest[0], self._threshold(result, member)
        if finding.p_value > _ALIKE:
            member.odd = None
        elif finding.p_value < threshold and member.odd is None:
            level = restore(finding.name, oddest[1])
            matters = self._matters(finding, level, restore)
            if is_troubled or result["anomalous"] or not matters:
                # A young member's incident is about this, and so lasts. An older one's is its own.
                is_about_this = matters and member.events < WARM_UP
                member.odd = (time, 0) if is_about_this else (-math.inf, _ODD_EVENTS)
                return
            member.odd = time, 0
            set_verdict(result, finding.p_value, threshold)
            result["alert"], result["explanation"] = True, [finding.reason(level, restore)]


def warm_up_peers() -> None:
    """Compile the kernels that a group needs."""
    tail, cycles = Tail(), Cycles()
    tail.update(tail.calibrate(0.5))
    for day in range(80):  # with a change of level, which is a kernel of its own
        cycles.update(math.sin(day**2) + 100.0 * (day > 40), 24 * HOUR * day)
    cycles.effect(0.0)


def _values(event: Event) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name in sorted(event.fields):
        if type(value := read_value(event.fields[name])) is float:
            values[name] = min(max(value, -MAX_MAGNITUDE), MAX_MAGNITUDE)
        elif isinstance(value, str):
            values[name] = value[:_LONGEST_TEXT]
    return values


def _dump_ballot(ballot: Ballot) -> list[Any]:
    return [ballot.minute, ballot.votes]
