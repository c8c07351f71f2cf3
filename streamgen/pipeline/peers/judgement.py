"""Judging a member by its group's prior: an event while it is young, and its level at any age."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from scipy import special

from streamgen.anomaly.result import Reason
from streamgen.pipeline.peers import member as m
from streamgen.pipeline.peers.group import Group
from streamgen.pipeline.peers.member import Member
from streamgen.pipeline.peers.prior import level_among_peers, predictive
from streamgen.stats.density import Forecast

#: Until it has had so many values, a member's own may be no better a guide than its peers'.
_FIRST_VALUES = 4
_AVERAGE_SPAN, _AVERAGE_SHARE = 6.0, 0.25
#: A range holds the values whose p-value alone would be above this.
_ORDINARY = 1e-4
#: A level is like its peers' above this p-value, which a Student-t has within so many scales.
_ALIKE, _ALIKE_SCALES = 0.01, 2.5
_ERRORS_TO_KNOW = 200
_TINY = 1e-300
#: Puts the cycles back into a field's value.
Restorer = Callable[[str, float], float]


class Finding(NamedTuple):
    """One field's test. A number's `expected` distribution is in the `view` of it."""

    name: str
    p_value: float
    aspect: str
    log_density: float = 0.0
    expected: Forecast | None = None
    view: int = m.PLAIN
    #: For a category's value that is new to the member, the peers' commonest.
    usual: str | None = None
    #: The least that may be expected.
    least: float = -math.inf

    def reason(self, value: Any, share: float, restore: Restorer) -> Reason:
        if self.expected is None:
            return Reason(self.name, value, self.usual, share, aspect=self.aspect)
        expected, low, high = self.ends(restore)
        return Reason(self.name, value, expected, share, low, high, self.aspect)

    def ends(self, restore: Restorer) -> list[float]:
        """Return the expected value, and the ordinary range."""
        assert self.expected is not None
        ends = self.expected.location, *self.expected.span(_ORDINARY)
        plain = (math.exp(min(end, 700.0)) if self.view == m.LOGS else end for end in ends)
        return [max(restore(self.name, end), self.least) for end in plain]


def judge_number(
    group: Group, member: Member, name: str, value: float, is_series: bool, learn: bool
) -> Finding:
    """Test a number against the member's posterior predictive."""
    own, view = member.field(name), group.view_of(name, value)
    count = own[m.COUNT] if own else 0.0
    forecasts, densities = {}, {}
    for each, prior in group.priors[name].items():
        if each == m.PLAIN or value > 0.0:
            mean, squares = own[each : each + 2] if own else (0.0, 0.0)
            forecasts[each] = forecast = predictive(prior, count, mean, squares)
            seen = _in_view(value, each)
            densities[each] = forecast.log_pdf(seen) - (seen if each == m.LOGS else 0.0)
    forecast, seen = forecasts[view], _in_view(value, view)
    p_value = plain_p = forecast.p_value(seen)
    if (widening := _widening(group, name, forecast, view, value)) != 1.0:
        forecast = forecast._replace(scale=forecast.scale * widening)
        p_value = forecast.p_value(seen)
    if learn and member.calm:
        group.learn_error(name, float(special.ndtri(max(plain_p, _TINY) / 2.0)))
    if learn and len(densities) > 1:
        group.weigh(name, densities[m.LOGS] - densities[m.PLAIN])
    if 0 < count < _FIRST_VALUES and p_value < _ORDINARY:
        afresh = predictive(group.priors[name][view], 0.0, 0.0, 0.0)
        is_astray = own is not None and afresh.p_value(own[view]) < _ORDINARY
        if is_astray and afresh.p_value(seen) > p_value:  # it was the first values that were wrong
            forecast, p_value = afresh, afresh.p_value(seen)
            if learn:
                m.restart(own)
    if own and is_series and _has_independent_errors(group, name, view):
        z = math.copysign(
            min(-float(special.ndtri(max(p_value, _TINY) / 2.0)), 4.0), seen - forecast.location
        )
        average = own[m.AVERAGE] + (z - own[m.AVERAGE]) / _AVERAGE_SPAN
        # The moving average counts only while the latest value is still on its side.
        size = abs(average) * math.sqrt(2.0 * _AVERAGE_SPAN - 1.0) * (z * average > average**2 / 2)
        lasting = math.erfc(size / math.sqrt(2.0)) / _AVERAGE_SHARE
        p_value = min(p_value / (1.0 - _AVERAGE_SHARE / 2.0), lasting, 1.0)
        if learn:
            own[m.AVERAGE] = average
    aspect, least = "level" if count else "peers", _least(group, name, value)
    return Finding(name, p_value, aspect, densities[view], forecast, view, least=least)


def judge_value(group: Group, member: Member, name: str, value: str) -> Finding | None:
    """Test a category's value, if the group knows the field."""
    values = group.categories.get(name)
    if values is None or values.firsts < 5:
        return None
    if member.has_had(name, value):
        return Finding(name, 1.0, "peers", math.log1p(-values.firsts / (values.events + 1.0)))
    chance, p_value = values.chances(value, name not in (member.values or ()))
    usual = max(values.counts, key=values.counts.__getitem__)
    return Finding(name, p_value, "peers", math.log(chance), usual=usual)


def judge_level(
    group: Group, member: Member, alike: Collection[str]
) -> tuple[bool, tuple[Finding, float] | None]:
    """Return whether any level was tested, and the one that is most unlike the peers', if any is.

    It must be unlike in both views, or the long tail of skewed levels would always be. In the
    fields that are `alike` at the moment, a mean of other times says nothing.
    """
    worst, tested = None, 0
    rows = dict(zip(member.names, member.numbers.tolist(), strict=True))
    for name, views in group.priors.items():
        if (own := rows.get(name)) is None or own[m.COUNT] < _FIRST_VALUES - 1:
            continue
        tested += 1
        if name in alike or views[m.PLAIN].is_within(own[m.PLAIN], _ALIKE_SCALES):
            continue  # as most are, which saves computing their p-values
        usable = [view for view in views if view == m.PLAIN or not own[m.NOT_POSITIVE]]
        widening = group.widening(name)
        forecasts = {v: level_among_peers(views[v], own[m.COUNT], widening) for v in usable}
        p_value = max(forecast.p_value(own[view]) for view, forecast in forecasts.items())
        if worst is None or p_value < worst[0].p_value:
            view = group.view_of(name, own[m.PLAIN] * (m.LOGS in usable))
            level = math.exp(own[view]) if view == m.LOGS else own[view]
            least = _least(group, name, level)
            worst = Finding(name, p_value, "peers", 0.0, forecasts[view], view, least=least), level
    if worst is None or (p_value := worst[0].p_value * tested) > _ALIKE:
        return tested > 0, None
    return True, (worst[0]._replace(p_value=p_value), worst[1])


def _least(group: Group, name: str, value: float) -> float:
    """Counts, and what the group can read in logs, are not expected to be negative."""
    is_positive = name in group.counts or m.LOGS in group.priors[name]
    return 0.0 if is_positive and value >= 0.0 else -math.inf


def _widening(group: Group, name: str, forecast: Forecast, view: int, value: float) -> float:
    """Return a factor for the scale. A count's grows with the count, as if its root were judged."""
    if view == m.LOGS or name not in group.counts or value <= forecast.location:
        return group.widening(name)
    root = math.sqrt(max(forecast.location, 0.25))
    return group.widening(name) * max((math.sqrt(value) + root) / (2.0 * root), 1.0)


def _has_independent_errors(group: Group, name: str, view: int) -> bool:
    is_known = group.errors.get(name, (1.0, 0.0))[1] >= _ERRORS_TO_KNOW
    return is_known and not group.priors[name][view].persistence and group.widening(name) == 1.0


def _in_view(value: float, view: int) -> float:
    return math.log(value) if view == m.LOGS else value
