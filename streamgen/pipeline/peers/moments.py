"""A group's moments: rounds in which each member reports once. Their medians make a series."""

import functools
import json
import math
import statistics
from collections.abc import Collection
from typing import Any, NamedTuple, Self

import numpy as np

from streamgen.core.durations import HOUR, MINUTE
from streamgen.core.kernels import Floats
from streamgen.pipeline.peers import member as m
from streamgen.pipeline.peers.common import Common
from streamgen.pipeline.peers.cycles import FieldCycles
from streamgen.pipeline.peers.effects import Effects
from streamgen.pipeline.peers.group import Group
from streamgen.pipeline.peers.observations import Observation
from streamgen.pipeline.side_state import SideState
from streamgen.robust import Cycles

_MOST_FIELDS = 8
_SMALLEST_SAMPLE, _SAMPLE = 3, 32
#: A moment in which no member reports twice ends after so many of their usual gaps.
_LONGEST = 1.5
_APART = 4.0  # standard deviations of the members


class Middle(NamedTuple):
    """The median of a moment's values, and about their standard deviation."""

    median: float
    spread: float

    @classmethod
    def of(cls, values: Collection[float]) -> Self:
        ordered, quarter = sorted(values), len(values) // 4
        return cls(statistics.median(ordered), 0.75 * (ordered[-1 - quarter] - ordered[quarter]))


class Moment:
    """One field's open moment and the one before, each with the values of a sample of members."""

    def __init__(self, time: float, values: dict[str | None, float], turn: int = 1) -> None:
        #: Its time, and the number of its first event among the group's.
        self.time, self.values, self.turn = time, values, turn
        self.last_values: dict[str | None, float] = {}
        self.last_turn, self.common = turn, Common()
        self.last = Middle(math.nan, math.nan)

    @property
    def now(self) -> Middle | None:
        """The open moment so far, if enough have reported."""
        return Middle.of(self.values.values()) if len(self.values) >= _SMALLEST_SAMPLE else None

    def lay_apart(self, value: float) -> bool:
        """Say whether a value of the last moment lay far from the others."""
        spread = max(self.last.spread, self.common.diversity * abs(self.last.median))
        return abs(value - self.last.median) > _APART * spread

    def is_over(self, turn: int, time: float, longest: float) -> bool:
        is_due = turn >= self.turn or not -HOUR < time - self.time < longest
        return is_due and len(self.values) >= _SMALLEST_SAMPLE

    def close(self, time: float, turn: int, effect: float) -> None:
        """Learn the open one, to whose median the cycles add `effect`, and open the next."""
        before, last, values = self.last.median, self.last_values, self.values
        self.last = Middle.of(values.values())
        median, step = self.last.median, self.last.median - before
        if steps := [abs(own - last[key] - step) for key, own in values.items() if key in last]:
            members = max(turn - self.turn, 1)
            self.common.learn_step(before, median, statistics.median(steps), members)
        self.common.learn_median(median, self.last.spread, self.time, effect)
        self.last_values, self.last_turn = values, self.turn
        self.time, self.values, self.turn = time, {}, turn

    def dump(self) -> list[Any]:
        past = self.last_values, self.last_turn, self.common.dump()
        return [self.time, self.values, self.turn, *past]

    @classmethod
    def restored(cls, stored: list[Any]) -> Self:
        """Format version 2 stored only the first two."""
        moment = cls(*stored[:3])
        if stored[3:]:
            moment.last_values, moment.last_turn, common = stored[3:]
            moment.common = Common.restored(common)
            moment.last = Middle.of(own.values()) if (own := moment.last_values) else moment.last
        return moment


class MomentStore:
    """The side state of all groups' moments and cycles, with an item for each group and field."""

    def __init__(self, side: SideState, timezone: str) -> None:
        self.cycles = side.section("cycles", FieldCycles.dump, FieldCycles.restored)
        self.moments = side.section("ballot", Moment.dump, Moment.restored)  # its stored name
        self.timezone = timezone

    def by_group(self) -> dict[str, "Moments"]:
        """Return the moments of each group that has any stored."""
        groups: dict[str, Moments] = {}
        for name in sorted({*self.moments.items, *self.cycles.items}, key=str):
            group, field = json.loads(str(name))
            own = groups.setdefault(group, Moments(group, self))
            if name in self.moments.items:
                own.fields[field] = self.moments.items[name]
            if name in self.cycles.items:
                own.cycles[field] = self.cycles.items[name]
        for own in groups.values():
            own.index()
        return groups


class Moments:
    """The moments and the cycles of one group's fields. Events that have no time have none."""

    def __init__(self, group: str, store: MomentStore) -> None:
        self._group, self._store = group, store
        self.fields: dict[str, Moment] = {}
        self.cycles: dict[str, FieldCycles] = {}
        #: The fields in which the members move together.
        self.shared: dict[str, Moment] = {}
        # Caches: the effects of one minute, the last moments as a table for some fields' names,
        # the open moments' starts, and the share of the members that they sample.
        self._minute: float | None = None
        self._effects = Effects()
        self._table: tuple[tuple[str, ...], Floats] | None = None
        self._starts = math.inf, math.inf, -math.inf
        self._share = 1.0

    def index(self) -> None:
        """Renew what follows from the moments, after any has been opened."""
        fields, times = sorted(self.fields.items()), [own.time for own in self.fields.values()]
        self.shared = {name: own for name, own in fields if own.common.is_shared}
        turn = min((own.turn for _, own in fields), default=math.inf)
        self._starts = turn, min(times, default=math.inf), max(times, default=-math.inf)
        members = min((own.turn - own.last_turn for _, own in fields), default=1)
        self._table, self._share = None, _SAMPLE / max(members, 1)

    def effects(self, time: float | None) -> Effects:
        """Return what the cycles and the number of members do to each field."""
        if time is None:
            return Effects()
        if (minute := time // MINUTE * MINUTE) != self._minute:
            loads = Effects((name, (-own.common.load, 0.0)) for name, own in self.fields.items())
            every = loads.then(Effects((n, own.effect(minute)) for n, own in self.cycles.items()))
            self._effects = Effects((name, own) for name, own in every.items() if any(own))
            self._minute = minute
        return self._effects

    def table(self, names: tuple[str, ...]) -> Floats:
        """Return each shared field's last median, spread, and first and last turn; or NaN."""
        if self._table is None or self._table[0] != names:
            each = (self.shared.get(name) for name in names)
            rows = [
                (*own.last, own.last_turn, own.turn) if own else (math.nan,) * 4 for own in each
            ]
            self._table = names, np.array(rows).reshape(-1, 4)
        return self._table[1]

    def common_effect(self, field: str, effects: Effects) -> float:
        """Return what the cycles add to a field's median, as `Common` reads it."""
        (log_factor, offset), common = effects.get(field, (0.0, 0.0)), self.fields[field].common
        return offset if common.is_signed else log_factor + common.load

    def advance(self, turn: int, time: float, group: Group) -> None:
        """Close the moments that are over when a member reports whose last event had `turn`."""
        longest, (first_turn, first, last) = _longest(group), self._starts
        if turn < first_turn and last - HOUR < time < first + longest:
            return
        ended = [
            (n, own) for n, own in sorted(self.fields.items()) if own.is_over(turn, time, longest)
        ]
        if not ended:
            return
        # First, as each field that learns makes the cached ones stale.
        effects = [self.common_effect(field, self.effects(own.time)) for field, own in ended]
        for (field, moment), effect in zip(ended, effects, strict=True):
            then, load = moment.time, moment.common.load
            moment.close(time, group.events + 1, effect)
            if moment.common.load != load:
                self._minute = None
            if field in group.priors and then // MINUTE != time // MINUTE:
                self._learn_cycles(field, moment, then // MINUTE * MINUTE, group)
            self.save(field)
        self.index()

    def add(self, event: Observation, numbers: Floats, rank: float, group: Group) -> None:
        """Sample an event that the group has just counted, if its member's `rank` is low enough."""
        # Unless those members have gone, which would keep the moment open for ever.
        if event.time is None or (
            rank >= self._share and event.time < self._starts[2] + _longest(group)
        ):
            return
        values = dict(zip(event.names, numbers.tolist(), strict=True))
        for field in sorted(group.priors or [*values, *event.categories])[:_MOST_FIELDS]:
            if field not in values or field in group.totals:
                continue
            if field not in self.fields:
                self.fields[field] = Moment(event.time, {}, group.events)
                self.index()
            if len(sample := self.fields[field].values) < 2 * _SAMPLE:
                sample[event.key] = values[field]
                self.save(field)

    def save(self, field: str) -> None:
        self._store.moments.put(_stored_name(self._group, field), self.fields[field])

    def learning_time(self, group: Group) -> float:
        """Return how long a new member's own model needs to learn the cycles that matter."""
        times = (
            own.learning_time(math.sqrt(prior.within))
            for field, own in self.cycles.items()
            if (prior := group.priors.get(field, {}).get(m.LOGS if own.multiplies else m.PLAIN))
        )
        return max(times, default=0.0)

    def drop(self) -> None:
        """Remove it from the store."""
        for field in sorted({*self.fields, *self.cycles}):
            self._store.moments.drop(_stored_name(self._group, field))
            self._store.cycles.drop(_stored_name(self._group, field))

    def _learn_cycles(self, field: str, moment: Moment, minute: float, group: Group) -> None:
        """A new cycle changes what is taken out of the members, so the group then restarts."""
        if field not in self.cycles:
            multiplies = m.LOGS in group.priors[field]
            self.cycles[field] = FieldCycles(Cycles(self._store.timezone), multiplies)
        if self.cycles[field].learn(minute, moment.last.median * math.exp(moment.common.load)):
            group.restart()
            if self.cycles[field].multiplies != moment.common.is_signed:  # it is taken out there
                moment.common.restart()
        self._store.cycles.put(_stored_name(self._group, field), self.cycles[field])
        self._minute = None


def _longest(group: Group) -> float:
    return max(_LONGEST * group.pace, MINUTE)


@functools.lru_cache(maxsize=4_096)
def _stored_name(group: str, field: str) -> str:
    return json.dumps([group, field])
