"""The stage that keeps each group and its members, has each event judged, and learns it."""

import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from streamgen.anomaly.engine.state import WARM_UP
from streamgen.core.durations import HOUR
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.keys.rhythm import Rhythm
from streamgen.pipeline.peers import offsets
from streamgen.pipeline.peers.group import Group
from streamgen.pipeline.peers.member import Member
from streamgen.pipeline.peers.moments import Moments, MomentStore
from streamgen.pipeline.peers.observations import Observation, without_context
from streamgen.pipeline.peers.together import Comparison
from streamgen.pipeline.peers.verdicts import Judge, is_held
from streamgen.pipeline.results import Judged
from streamgen.pipeline.side_state import SideState
from streamgen.robust import Cycles, StudentT, Tail
from streamgen.robust.kernels.neighbours import GOLDEN
from streamgen.stats.density import Forecast

#: After its first few events, a member's level is compared with its peers' once in so many.
_STRIDE = 8
#: A group has turnover if it has gained so many members in about a day.
_TURNOVER = 2.5
#: Members that stop together have merely left if, for each of them, so many others go on.
_SURVIVORS = 0.25


class Fleet:
    """Every group of one table of keys."""

    def __init__(self, config: PipelineConfig, side: SideState) -> None:
        self.members = side.section("member", Member.dump, Member.restored)
        self._groups = side.section("group", Group.dump, Group.restored)
        self._store, self._judge = MomentStore(side, config.events.timezone), Judge(config)
        self._moments: dict[str, Moments] = {}
        self._context, self._is_indexed = config.events.context, False

    def review(self, judged: Judged, event: Observation, learn: bool, has_paged: bool) -> Judged:
        """Judge an event by its group where its own model cannot yet, and then learn it."""
        self._index()
        event = without_context(event, self._context) if self._context else event
        (evidence, further), (key, name, time, names, numbers, categories) = judged, event
        group = self._groups.items.get(name) or Group()
        moments = self._moments.get(name) or Moments(name, self._store)
        member = self.members.items.get(key)
        if member is None or member.group != name:
            member = _newcomer(event, group, moments)
        if learn and time is not None:
            moments.advance(member.turn, time, group)
        if member.epoch != group.epoch:
            member.start_epoch(group.epoch)
        effects = moments.effects(time)
        adjusted = effects.adjust(names, numbers)
        if member.events < WARM_UP and (
            of_age := group.age_effects(event, adjusted, member, learn)
        ):
            adjusted = of_age.adjust(names, adjusted)
            numbers = np.array([*map(effects.restore, names, adjusted.tolist())])
            effects = effects.then(of_age)
        if evidence.warming_up or member.events < WARM_UP or (time or math.inf) < member.handover:
            evidence, further = self._judge.young(judged, event, group, member, effects, learn)
        elif categories:
            evidence = self._judge.new_values(evidence, categories, group, member)
        if learn:
            if not member.events:
                self.forget(key)  # in the group that it has come from, if any
                self._moments[name], group.size = moments, group.size + 1
            group.learn(event, adjusted, member)
            member.events += 1
            is_due = member.events <= 2 * _STRIDE or not member.events % _STRIDE
            own, comparison = evidence, None
            if moments.shared and time is not None:
                comparison = Comparison(event, numbers, member, group, moments)
            if self._judge.follow(evidence, member, time) and is_due:
                known = effects.restore, comparison.alike() if comparison else ()
                evidence = self._judge.level(evidence, group, member, event, has_paged, *known)
            if comparison and evidence is own:
                evidence = self._judge.at_the_moment(own, comparison, key, group, has_paged)
            if member.rank != member.rank:  # NaN, until it is first needed
                member.rank = zlib.crc32(ascii(key).encode()) * GOLDEN % 1.0
            moments.add(event, numbers, member.rank, group)
            member.calm = 0 if evidence.anomalous else min(member.calm + 1, 1_000)
            self.members.put(key, member)
            self._groups.put(name, group)
        if is_held(member, time):
            evidence = evidence._replace(is_held=True)
        return evidence, further

    def clock_of(self, name: str) -> float:
        """Return a time for a group's records, in which one event of each member takes a minute."""
        group = self._groups.items.get(name)
        return 60.0 * group.events / max(len(group.recent), 1) if group else 0.0

    def group_of(self, key: str | None) -> str | None:
        member = self.members.items.get(key)
        return member.group if member else None

    def has_turnover(self, key: str | None) -> bool:
        """Say whether a key's peers come and go."""
        member = self.members.items.get(key)
        group = self._groups.items.get(member.group) if member else None
        return bool(member and group and group.recent_newcomers(member.time) >= _TURNOVER)

    def has_left(self, key: str | None, rhythm_of: Callable[[Any], Rhythm | None]) -> bool:
        """Say whether a silent key is one of peers that come and go, and they go on without it."""
        if not self.has_turnover(key) or (own := rhythm_of(key)) is None:
            return False
        self._index()
        recent, near = self._groups.items[self.members.items[key].group].recent, own.limit / 2.0
        later = [rhythm.time - own.time for rhythm in map(rhythm_of, {key, *recent}) if rhythm]
        stopped = sum(abs(seconds) <= near for seconds in later)
        return sum(seconds > near for seconds in later) >= _SURVIVORS * stopped

    def forget(self, key: str | None) -> None:
        """Drop a member, and its group if that has no other."""
        self._index()
        if (member := self.members.items.get(key)) is None:
            return
        self.members.drop(key)
        if group := self._groups.items.get(member.group):
            group.recent.pop(key, None)
            group.size -= 1
            if not group.size:
                self._drop_group(member.group)

    def _drop_group(self, name: str) -> None:
        self._groups.drop(name)
        if moments := self._moments.pop(name, None):
            moments.drop()

    def _index(self) -> None:
        """Rebuild what is not stored. It waits for the first use, when any restore is over."""
        if self._is_indexed:
            return
        self._is_indexed, self._moments = True, self._store.by_group()
        members: dict[Any, dict[Any, Member]] = {name: {} for name in self._groups.items}
        for key, member in self.members.items.items():
            members.get(member.group, {})[key] = member
        for name, own in members.items():
            if own:
                self._groups.items[name].index(own)
            else:
                self._drop_group(name)


def _newcomer(event: Observation, group: Group, moments: Moments) -> Member:
    wait = moments.learning_time(group)
    handover = event.time + wait if wait and event.time is not None else -math.inf
    return Member(event.group, group.epoch, handover)


def warm_up_peers() -> None:
    """Compile the kernels that a group needs."""
    tail, cycles = Tail(), Cycles()
    tail.update(tail.calibrate(0.5))
    for day in range(80):  # with a change of level, which is a kernel of its own
        cycles.update(math.sin(day**2) + 100.0 * (day > 40), 24 * HOUR * day)
    cycles.effect(0.0)
    common = StudentT()
    for value in range(32):
        common.update(value)
    common.cdf(0.0), common.interval()
    one = np.ones((1, offsets.WIDTH))
    offsets.look_back(one, np.zeros(1, np.int64), one[0, :1], one[:, :4].copy(), 0, 1.0, one.copy())
    Forecast(0.0, 1.0).log_pdf(0.0)
    Member("", 0, 0.0).learn_numbers(("",), np.ones(1), Group().variance_priors(("",)))
