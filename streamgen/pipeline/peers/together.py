"""Judging a member by what its peers do at the same moment, in fields where they move together."""

import math
from typing import Any

import numpy as np

from streamgen.anomaly.findings import Evidence
from streamgen.anomaly.result import Reason
from streamgen.core.durations import HOUR
from streamgen.core.kernels import Floats
from streamgen.pipeline.peers import offsets as o
from streamgen.pipeline.peers.group import Group
from streamgen.pipeline.peers.member import Member
from streamgen.pipeline.peers.moments import Moment, Moments
from streamgen.pipeline.peers.observations import Observation
from streamgen.robust.kernels.neighbours import GOLDEN

#: Within so many standard deviations of its usual offset, a member is like its peers.
_ALIKE = 4.0
#: A new offset is the member's own after this long, and after so many events.
_PATIENCE, _PATIENCE_EVENTS = 6.0 * HOUR, 24.0
#: The group learns the distribution of its members' offsets from this share of their events.
_SAMPLED = 0.125
_ORDINARY = 1e-4
#: A change in the number of members may shift so many times the load on to each.
_MOST_SHIFTED = 2.5
#: This test's share of a member's false alarms.
_SHARE = 0.25
#: The departures that a movement of the whole group can explain.
_MOVEMENTS = frozenset(
    {"level", "change", "time of day", "date", "volatility", "peers", "relation"}
)


class Comparison:
    """One event beside its moment, and the member's last event beside the last moment."""

    def __init__(
        self, event: Observation, numbers: Floats, member: Member, group: Group, moments: Moments
    ) -> None:
        """Learn the last event's offsets. The group has just counted this one."""
        self._event, self._numbers, self._member, self._moments = event, numbers, member, moments
        self._last = np.empty((len(numbers), 2))
        rows = member.make_room_for_offsets(event.names)
        patience = max(_PATIENCE / (group.pace or math.inf), _PATIENCE_EVENTS)
        table = moments.table(event.names)
        o.look_back(member.offsets, rows, numbers, table, group.events, patience, self._last)
        self._rows, self._z = rows, self._last[:, 0].tolist()
        if group.events * GOLDEN % 1.0 < _SAMPLED:
            for j, (name, z) in enumerate(zip(event.names, self._z, strict=True)):
                if z and math.isfinite(z) and self._is_known(j) and abs(self._own(j)[o.STREAK]) < 2:
                    moments.shared[name].common.learn_offset(z)
                    moments.save(name)

    def departure(self) -> tuple[float, Reason] | None:
        """Return the p-value of the field in which the member was furthest off, and its reason."""
        far = [j for j, z in enumerate(self._z) if abs(z) > _ALIKE and self._is_known(j)]
        if not far:
            return None
        names, shared = self._event.names, self._moments.shared
        p_value, j = min((shared[names[j]].common.offset_chance(self._z[j]), j) for j in far)
        p_value *= len(shared) / _SHARE
        return (p_value, self._reason(j)) if p_value < 1.0 else None

    def alike(self) -> list[str]:
        """Return the shared fields in which the member lay among its peers in the last moment."""
        shared, each = self._moments.shared, zip(self._event.names, self._last[:, 1], strict=True)
        return [
            name for name, value in each if name in shared and not shared[name].lay_apart(value)
        ]

    def explains(self, evidence: Evidence) -> bool:
        """Say whether the member departs only as its peers do, and that is usual for them."""
        falls = (sign.field for sign in evidence.signs if sign.outage)
        if not evidence.reasons or not all(map(self._is_time_to_rest, falls)):
            return False
        blamed = {sign.field for sign in evidence.signs if sign.importance}
        blamed |= {reason["field"] for reason in evidence.reasons}
        are_movements = all(
            reason["aspect"] in _MOVEMENTS
            or (reason["aspect"] == "stuck" and self._is_time_to_rest(reason["field"]))
            for reason in evidence.reasons
        )
        most = -math.log(evidence.threshold)
        return are_movements and all(self._is_explained(name, most) for name in blamed)

    def _is_explained(self, name: Any, most: float) -> bool:
        """The first to report cannot know what the others will. They get one moment's grace."""
        moment, names = self._moments.shared.get(name), self._event.names
        if moment is None or name not in names or self._rows[j := names.index(name)] < 0:
            return False
        own, z, value = self._own(j), self._z[j], self._numbers.item(j)
        if moment.common.surprise > most or abs(z) >= _ALIKE:
            return False
        if (now := moment.now) is None:
            # One that missed the last moment may miss the next, and so gets no second grace.
            may_wait = not math.isnan(z) or self._member.calm
            return bool(may_wait) and self._is_plausible(name, moment, own, value, most)
        # The median of the first few is less sure than the whole moment's, which has the last word.
        is_alike = abs(o.standardised(own, value, *now)) < 2.0 * _ALIKE
        return is_alike and self._surprise_now(name, moment, now.median) <= most

    def _is_plausible(self, name: str, moment: Moment, own: Any, value: float, most: float) -> bool:
        """Say whether the median would be ordinary, if the others did as this member has."""
        is_ratio = o.is_in_use(own, o.RATIO) and value >= 0.0 and not moment.common.is_signed
        median = value * math.exp(-own[o.RATIO]) if is_ratio else value - own[o.DIFFERENCE]
        if moment.common.shares_load:
            return bool(median / _MOST_SHIFTED < moment.last.median < median * _MOST_SHIFTED)
        return self._surprise_now(name, moment, median) <= most

    def _is_time_to_rest(self, name: Any) -> bool:
        moment = self._moments.shared.get(name)
        return moment is not None and moment.common.rests.is_usual(self._event.time or 0.0)

    def _surprise_now(self, name: str, moment: Moment, median: float) -> float:
        if moment.common.shares_load:  # only the moment's end tells how many share it
            return 0.0
        effect = self._moments.common_effect(name, self._moments.effects(self._event.time))
        return moment.common.surprise_of(median, moment.time, effect)

    def _own(self, j: int) -> Any:
        return self._member.offsets[self._rows[j]]

    def _is_known(self, j: int) -> bool:
        return bool(self._own(j)[o.COUNT] > o.LEAST_COUNT)

    def _reason(self, j: int) -> Reason:
        """Quote the last value, as the average since then, and the range of the views in use."""
        name, own = self._event.names[j], self._own(j)
        moment, value = self._moments.shared[name], self._event.numbers.item(j)
        median, zs = moment.last.median, np.array([0.0, *moment.common.offset_range(1 - _ORDINARY)])
        ends = [median + own[o.DIFFERENCE] + zs * o.scale_in(own, o.DIFFERENCE, median)]
        is_positive = median > 0.0 and self._last[j, 1] >= 0.0
        if is_positive and o.is_in_use(own, o.RATIO):
            logs = np.minimum(own[o.RATIO] + zs * o.scale_in(own, o.RATIO, median), 100.0)
            ends = [median * np.exp(logs), *(ends if o.is_in_use(own, o.DIFFERENCE) else ())]
        expected, low, high = ends[0].item(0), float(np.min(ends)), float(np.max(ends))
        low = max(low, 0.0) if is_positive else low
        last, gap = self._last.item(j, 1), self._member.gap
        return Reason(name, value, expected, 1.0, low, high, "peers", last, gap)
