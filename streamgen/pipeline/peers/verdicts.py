"""From a group's findings to evidence, under the pipeline's thresholds."""

import math
from collections.abc import Collection
from typing import Any

from streamgen.anomaly.engine.departures import gravity
from streamgen.anomaly.engine.features import MOST_SURPRISE
from streamgen.anomaly.engine.state import WARM_UP
from streamgen.anomaly.explanation import apportion
from streamgen.anomaly.findings import Evidence, Sign
from streamgen.anomaly.importance import importance_of_surprise
from streamgen.anomaly.result import CRITICAL_FROM, FALSE_ALARM_RATE, LOOSEST_RATE
from streamgen.anomaly.rules import Rules
from streamgen.core.durations import HOUR
from streamgen.core.values import figure_of
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.peers.effects import Effects
from streamgen.pipeline.peers.group import Group
from streamgen.pipeline.peers.judgement import (
    Finding,
    Restorer,
    judge_level,
    judge_number,
    judge_value,
)
from streamgen.pipeline.peers.member import Member
from streamgen.pipeline.peers.observations import Observation
from streamgen.pipeline.peers.together import Comparison
from streamgen.pipeline.results import Judged
from streamgen.pipeline.rulebook import Rulebook

#: The incident of a member that is unlike its peers stays open this long, and for so many events.
_HELD_SECONDS, _HELD_EVENTS = 6.0 * HOUR, 24


class Judge:
    """Each method takes the evidence so far, and returns it or what the peers make of it."""

    def __init__(self, config: PipelineConfig) -> None:
        self._model, self._ranges = config.model, config.results.ranges
        self._is_series, self._rules = config.events.time is not None, Rulebook(config).of

    def young(
        self,
        judged: Judged,
        event: Observation,
        group: Group,
        member: Member,
        effects: Effects,
        learn: bool,
    ) -> Judged:
        """Judge an event of a member whose own model has not taken over yet."""
        adjusted = effects.adjust(event.names, event.numbers).tolist()
        numbers = [
            judge_number(group, member, name, value, self._is_series, learn)
            for name, value in zip(event.names, adjusted, strict=True)
            if name in group.priors
        ]
        each = (judge_value(group, member, *item) for item in event.categories.items())
        findings = [*numbers, *filter(None, each)]
        if not (findings if set(event.names).issubset(group.totals) else numbers):
            return judged
        (evidence, further), restore = judged, effects.restore
        values = dict(zip(event.names, event.numbers.tolist(), strict=True)) | event.categories
        log_likelihood = sum(finding.log_density for finding in findings)
        if effects:  # the Jacobian of the adjustment
            log_likelihood -= sum(effects[f.name][0] for f in numbers if f.name in effects)
        if self._ranges:
            ranges = {
                f.name: [values[f.name], *f.ends(restore)[1:]] for f in numbers[: self._ranges]
            }
            further = further | {"ranges": ranges}
        tests = max(len(numbers) + sum(finding.usual is not None for finding in findings), 1)
        raw = strongest = _strongest(findings, tests)
        if rules := self._rules(event.key):
            findings = [f for f in findings if _matters(rules, f, values[f.name], restore)]
            strongest = _strongest(findings, tests)
        p_value, threshold = group.tail.calibrate(strongest), self._threshold(evidence, group)
        if learn and member.calm and numbers:  # of an incident, only the first event is learned
            group.tail.update(raw)
        reasons = _explain(findings, values, restore) if p_value < threshold else []
        return _evidence(p_value, log_likelihood, threshold, reasons, group), further

    def new_values(
        self, evidence: Evidence, categories: dict[str, str], group: Group, member: Member
    ) -> Evidence:
        """A value that is new to a member is rarer still if none of its peers has had it."""
        for name, value in () if _is_grave(evidence) else categories.items():
            if member.has_had(name, value):
                continue
            finding, threshold = judge_value(group, member, name, value), evidence.threshold
            if finding and finding.p_value < threshold:
                own = evidence.log_likelihood, threshold, _explain([finding], categories)
                evidence = _evidence(finding.p_value, *own, group)
        return evidence

    def follow(self, evidence: Evidence, member: Member, time: float | None) -> bool:
        """Update `member.unlike`. Return False if the event has itself been blamed on the peers."""
        if member.unlike:
            member.unlike = member.unlike[0], member.unlike[1] + 1
        elif evidence.reasons and evidence.reasons[0]["aspect"] == "peers":
            is_number = isinstance(evidence.reasons[0]["value"], float)
            member.unlike = (time or 0.0, 0) if is_number else None
            return False
        return True

    def level(
        self,
        evidence: Evidence,
        group: Group,
        member: Member,
        event: Observation,
        has_paged: bool,
        restore: Restorer,
        alike: Collection[str],
    ) -> Evidence:
        """Say, once, that a member's level is unlike its peers'."""
        if member.epoch != group.epoch:
            return evidence
        is_tested, furthest = judge_level(group, member, alike)
        if furthest is None:
            member.unlike = None if is_tested else member.unlike
            return evidence
        (finding, level), threshold = furthest, self._threshold(evidence, group)
        if member.unlike or finding.p_value >= threshold:
            return evidence
        level, member.unlike = restore(finding.name, level), (event.time or 0.0, 0)
        matters = _matters(self._rules(event.key), finding, level, restore)
        if matters and not (has_paged or _is_grave(evidence)):
            reasons = _explain([finding], {finding.name: level}, restore)
            return _evidence(finding.p_value, evidence.log_likelihood, threshold, reasons, group)
        # A young member's incident is about its level, so it is held open. An older member's
        # incident comes from its own detector, and ends by the usual rules.
        if not matters or member.events >= WARM_UP:
            member.unlike = -math.inf, _HELD_EVENTS
        return evidence

    def at_the_moment(
        self,
        evidence: Evidence,
        comparison: Comparison,
        key: str | None,
        group: Group,
        has_paged: bool,
    ) -> Evidence:
        """Excuse a member that moves with its peers, and blame one that has not."""
        if evidence.departs and not has_paged and comparison.explains(evidence):
            return evidence._replace(is_excused=True)
        if _is_grave(evidence) or (departure := comparison.departure()) is None:
            return evidence
        (p_value, reason), rules = departure, self._rules(key)
        threshold, record = self._threshold(evidence, group), reason.record()
        size, expected = record["average"] - record["expected"], record["expected"]
        if p_value >= threshold or (rules and not rules(reason.field).admits(size, expected)):
            return evidence
        if has_paged:
            return evidence._replace(is_held=True)
        return _evidence(p_value, evidence.log_likelihood, threshold, [record], group)

    def _threshold(self, evidence: Evidence, group: Group) -> float:
        """A member that has no pace of its own yet takes its group's."""
        if self._model.false_alarm_rate or not evidence.warming_up:
            return float(self._model.false_alarm_rate or evidence.threshold)
        return min(group.pace / self._model.false_alarm_interval, LOOSEST_RATE) or FALSE_ALARM_RATE


def is_held(member: Member, time: float | None) -> bool:
    """Say whether the incident of a member that is unlike its peers is still to stay open."""
    if member.unlike is None:
        return False
    since, events = member.unlike
    # A young member has no normal of its own yet, so its level cannot have become that.
    is_young = member.events < WARM_UP and since > -math.inf
    return is_young or events < _HELD_EVENTS or (time or math.inf) - since < _HELD_SECONDS


def _is_grave(evidence: Evidence) -> bool:
    """The peers could add nothing to what the member's own model has found."""
    return evidence.anomalous and evidence.importance >= CRITICAL_FROM


def _matters(rules: Rules | None, finding: Finding, value: Any, restore: Restorer) -> bool:
    if rules is None or finding.expected is None:
        return True
    expected = finding.ends(restore)[0]
    return rules(finding.name).admits(value - expected, expected)


def _strongest(findings: list[Finding], tests: int) -> float:
    """Return the chance that one of so many independent tests is as extreme (Šidák)."""
    least = min((finding.p_value for finding in findings), default=1.0)
    return -math.expm1(tests * math.log1p(-least)) if least < 1.0 else 1.0


def _surprise(p_value: float) -> float:
    return -math.log(max(p_value, 5e-324))


def _explain(
    findings: list[Finding], values: dict[str, Any], restore: Restorer = lambda _, value: value
) -> list[dict[str, Any]]:
    """Blame the fields that are at least half as surprising as the worst."""
    nats = [_surprise(finding.p_value) for finding in findings]
    least = max(nats, default=0.0) / 2.0
    shares = apportion({at: own for at, own in enumerate(nats) if own >= least}, drop_slight=True)
    blamed = ((findings[at], share) for at, share in shares.items())
    return [own.reason(values[own.name], share, restore).record() for own, share in blamed]


def _evidence(
    p_value: float,
    log_likelihood: float | None,
    threshold: float,
    reasons: list[dict[str, Any]],
    group: Group,
) -> Evidence:
    evidence = Evidence.of(surprise := _surprise(p_value), log_likelihood, threshold)
    if not evidence.anomalous:
        return evidence
    signs, most = [], -MOST_SURPRISE * math.log(threshold)
    for own in reasons:
        value, expected = figure_of(own), own["expected"]
        nats = surprise * own["share"] / reasons[0]["share"]
        size = gravity(abs(value - expected), value, expected) if isinstance(value, float) else 1.0
        importance = importance_of_surprise(size * min(nats, most), threshold)
        signs.append(Sign(own["field"], nats, importance))
    importance = max((sign.importance for sign in signs), default=0.0)
    found = evidence._replace(importance=importance, reasons=tuple(reasons), signs=tuple(signs))
    return found._replace(pace=group.pace)
