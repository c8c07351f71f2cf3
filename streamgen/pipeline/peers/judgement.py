"""Judging a member by its group's prior: an event while it is young, and its level at any age."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from scipy import special

from streamgen.pipeline.peers import member as m
from streamgen.pipeline.peers.group import Group
from streamgen.pipeline.peers.member import Member
from streamgen.pipeline.peers.prior import Student, level_among_peers, predictive

#: Until it has had so many values, a member's own may be no better a guide than its peers'.
_FIRST_VALUES = 4
_AVERAGE_SPAN, _AVERAGE_SHARE = 6.0, 0.25
#: A range holds the values whose p-value alone would be above this.
_ORDINARY = 1e-4
_ERRORS_TO_KNOW = 200
_TINY = 1e-300
#: Puts the cycles back into a field's value.
Restorer = Callable[[str, float], float]


class Finding(NamedTuple):
    """One field's test. A number's `expected` distribution is in the `view` of it."""

    name: str
    p_value: float
    aspect: str
    expected: Student | None = None
    view: int = m.PLAIN
    usual: str | None = None

    def reason(self, value: Any, restore: Restorer) -> dict[str, Any]:
        expected, low, high = self.ends(restore) if self.expected else (self.usual, None, None)
        reason = {"field": self.name, "value": value, "expected": expected, "share": 1.0}
        return reason | {"low": low, "high": high, "aspect": self.aspect}

    def ends(self, restore: Restorer) -> list[float]:
        """Return the expected value, and the ordinary range."""
        assert self.expected is not None
        ends = self.expected.location, *self.expected.span(_ORDINARY)
        plain = (math.exp(min(end, 700.0)) if self.view == m.LOGS else end for end in ends)
        return [restore(self.name, end) for end in plain]


def judge_number(
    group: Group, member: Member, name: str, value: float, is_series: bool, learn: bool
) -> tuple[Finding, float]:
    """Return a number's finding and its log density."""
    own, view = member.numbers.get(name), group.view_of(name, value)
    count = own[m.COUNT] if own else 0.0
    students, densities = {}, {}
    for each, prior in group.priors[name].items():
        if each == m.PLAIN or value > 0.0:
            mean, squares = own[each : each + 2] if own else (0.0, 0.0)
            students[each] = student = predictive(prior, count, mean, squares)
            seen = _in_view(value, each)
            densities[each] = student.log_pdf(seen) - (seen if each == m.LOGS else 0.0)
    student, seen = students[view], _in_view(value, view)
    plain_p = student.p_value(seen)
    student = student._replace(scale=student.scale * _widening(group, name, student, view, value))
    p_value, density = student.p_value(seen), densities[view]
    if learn and member.calm:
        group.learn_error(name, float(special.ndtri(max(plain_p, _TINY) / 2.0)))
    if learn and len(densities) > 1:
        group.weigh(name, densities[m.LOGS] - densities[m.PLAIN])
    if 0 < count < _FIRST_VALUES and p_value < _ORDINARY:
        afresh = predictive(group.priors[name][view], 0.0, 0.0, 0.0)
        is_astray = own is not None and afresh.p_value(own[view]) < _ORDINARY
        if is_astray and afresh.p_value(seen) > p_value:  # it was the first values that were wrong
            student, p_value, density = afresh, afresh.p_value(seen), density
            if learn:
                member.restart(name)
    if own and is_series and _has_independent_errors(group, name, view):
        z = math.copysign(
            min(-float(special.ndtri(max(p_value, _TINY) / 2.0)), 4.0), seen - student.location
        )
        average = own[m.AVERAGE] + (z - own[m.AVERAGE]) / _AVERAGE_SPAN
        # Once the values are back, their average is no news.
        size = abs(average) * math.sqrt(2.0 * _AVERAGE_SPAN - 1.0) * (z * average > average**2 / 2)
        lasting = math.erfc(size / math.sqrt(2.0)) / _AVERAGE_SHARE
        p_value = min(p_value / (1.0 - _AVERAGE_SHARE / 2.0), lasting, 1.0)
        if learn:
            own[m.AVERAGE] = average
    return Finding(name, p_value, "level" if count else "peers", student, view), density


def judge_value(
    group: Group, member: Member, name: str, value: str
) -> tuple[Finding, float] | None:
    """Return a category's finding and its log probability, if the group knows the field."""
    values = group.categories.get(name)
    if values is None or values.firsts < 5:
        return None
    if member.has_had(name, value):
        return Finding(name, 1.0, "peers"), math.log1p(-values.firsts / (values.events + 1.0))
    chance, p_value = values.chances(value, name not in (member.values or ()))
    usual = max(values.counts, key=values.counts.__getitem__)
    return Finding(name, p_value, "peers", usual=usual), math.log(chance)


def oddest_level(group: Group, member: Member) -> tuple[Finding, float] | None:
    """Return the field whose level lies furthest out among the peers', with that level.

    It must be odd in logs and as it is, or levels that are skewed would all be odd at one end.
    """
    worst, tested = None, 0
    for name, views in group.priors.items():
        own = member.numbers.get(name)
        if own is None or own[m.COUNT] < _FIRST_VALUES - 1:
            continue
        usable = [view for view in views if view == m.PLAIN or not own[m.NOT_POSITIVE]]
        students = {view: level_among_peers(views[view], own[m.COUNT]) for view in usable}
        students = {
            v: s._replace(scale=s.scale * group.widening(name)) for v, s in students.items()
        }
        p_value = max(student.p_value(own[view]) for view, student in students.items())
        tested += 1
        if worst is None or p_value < worst[0].p_value:
            view = group.view_of(name, own[m.PLAIN] * (m.LOGS in usable))
            level = math.exp(own[view]) if view == m.LOGS else own[view]
            worst = Finding(name, p_value, "peers", students[view], view), level
    if worst is None:
        return None
    return worst[0]._replace(p_value=min(worst[0].p_value * tested, 1.0)), worst[1]


def _widening(group: Group, name: str, student: Student, view: int, value: float) -> float:
    """A count's spread grows with it, as if its root were judged."""
    if view == m.LOGS or name not in group.counts or value <= student.location:
        return group.widening(name)
    root = math.sqrt(max(student.location, 0.25))
    return group.widening(name) * max((math.sqrt(value) + root) / (2.0 * root), 1.0)


def _has_independent_errors(group: Group, name: str, view: int) -> bool:
    is_known = group.errors.get(name, (1.0, 0.0))[1] >= _ERRORS_TO_KNOW
    return is_known and not group.priors[name][view].persistence and group.widening(name) == 1.0


def _in_view(value: float, view: int) -> float:
    return math.log(value) if view == m.LOGS else value
