"""Noticing that a key has stopped reporting, by the stream's own clock."""

import heapq
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, Self

from streamgen.core.durations import HOUR, MINUTE
from streamgen.core.errors import SnapshotError
from streamgen.core.times import format_time
from streamgen.pipeline.keys.rhythm import MEAN_GAPS, Rhythm
from streamgen.pipeline.watermark import Watermark

# Stream time is worked out after every few events, and less often among many of one moment.
_EVENTS_A_LOOK, _MANY_AT_ONCE = 5, 25
# A key is suspected after this share of its limit, and reported if the stream then runs for the
# rest. The second wait spares the keys that are about to report after a gap in the whole stream.
_SUSPECT_AFTER = 0.6
#: A key whose clock is this far behind the stream's has no vote.
_FAR = HOUR
# An idle source gets a tick once it has been idle for a quarter longer, within these bounds.
_SOONEST_TICK, _LATEST_TICK, _TICK_GROWTH = 1.0, 5.0 * MINUTE, 0.25
_V2_VALUES = 7


class Tick(NamedTuple):
    """The time of the input partition `origin`. `outage` names a stop of the whole input."""

    origin: int
    time: float
    #: It was moved on by the wall clock.
    is_idle: bool = False
    outage: str | None = None


class Silence(NamedTuple):
    """A key that was last seen at `last_seen`, by its own clock, is found silent at `time`."""

    key: str
    time: float
    last_seen: float
    interval: float

    def record(self) -> dict[str, Any]:
        """Return it as the alerts topic has it."""
        times = {"time": format_time(self.time), "last_seen": format_time(self.last_seen)}
        return {"kind": "silence", "key": self.key, **times, "interval": self.interval}


@dataclass(slots=True)
class Reporter:
    """A key that is watched. `heard` is by the stream's clock, so a wrong one is no silence."""

    rhythm: Rhythm = field(default_factory=Rhythm)
    heard: float = 0.0
    origin: int = 0
    # The position of the last event, and of the last one that a reported silence followed. Where
    # events share a position, it is raised so that they can be told apart.
    last: int = -1
    reported: int | None = None
    #: When the key is next looked at.
    due: float = math.inf

    def dump(self) -> tuple[float, ...]:
        return self.heard, self.origin, self.last, *self.rhythm.dump()

    @classmethod
    def restored(cls, values: Sequence[float] | None, reported: int | None) -> Self:
        """Undo `dump`. `reported` is kept apart, as it changes with no event of the key."""
        if values is None:
            return cls(reported=reported)
        try:
            if len(values) == _V2_VALUES:  # the longest of many random gaps is about this long
                time, heard, origin, interval, jitter, gaps, last = values
                rhythm = [
                    time,
                    time,
                    interval,
                    jitter,
                    interval + 8 * jitter,
                    gaps,
                    gaps * interval,
                ]
            else:
                heard, origin, last, *rhythm = values
            return cls(Rhythm.restored(rhythm), heard, int(origin), int(last), reported)
        except (ValueError, TypeError, OverflowError):
            raise SnapshotError("its rhythm of reporting is malformed") from None


class SourceClock:
    """The stream time of one input partition."""

    def __init__(self, origin: int, now: float) -> None:
        self.origin, self.now = origin, now
        self.watermark = Watermark(MINUTE)
        #: When each key is next to be looked at. An item that its key no longer names is stale.
        self.agenda: list[tuple[float, str]] = []
        self._countdown, self._idle, self._counted = _EVENTS_A_LOOK, 0.0, math.inf

    @property
    def is_live(self) -> bool:
        return self.watermark.is_live

    def hear(self, time: float, key: str | None) -> None:
        self.watermark.hear(time, key)
        count = self.watermark.in_moment
        is_needless = time == self.now or (count > _MANY_AT_ONCE and count % _MANY_AT_ONCE)
        if is_needless and not self._idle:
            return
        self._countdown -= 1
        if self._idle or not self._countdown or count > _MANY_AT_ONCE:
            now, self._countdown = self.watermark.now(self.now - _FAR), _EVENTS_A_LOOK
            self.now, self._idle = now, 0.0

    def stand_at(self, time: float) -> None:
        self.now = time
        self.watermark.stand_at(time)

    def dump(self) -> dict[str, Any]:
        return self.watermark.dump() | {"looks": [self._countdown, self._idle, self._counted]}

    def restore(self, stored: dict[str, Any]) -> None:
        self.watermark = Watermark(MINUTE)
        self.watermark.restore(stored)
        self._countdown, self._idle, self._counted = stored["looks"]

    def take_elapsed(self, least: float) -> float:
        """Return the time that has passed since it last returned any, once that is `least`."""
        if 0.0 <= (seconds := self.now - self._counted) < least:
            return 0.0
        self._counted = self.now
        return max(seconds, 0.0)

    def is_due(self, idle: float) -> bool:
        return idle >= min(max(_TICK_GROWTH * self._idle, _SOONEST_TICK), _LATEST_TICK)

    def tick(self, idle: float, outage: str | None) -> Tick:
        """Move time on by `idle` seconds."""
        self._idle += idle
        self.stand_at(self.watermark.tick(idle, self.now - _FAR))
        return Tick(self.origin, self.now, True, outage)


class SilenceWatch:
    """Watches the keys of one operator.

    Each origin, the input partition that an event came from, has its own stream time: while a
    backlog is regrouped by entity, one origin can run hours ahead of another.
    """

    def __init__(self) -> None:
        self.reporters: dict[str, Reporter] = {}
        self.clocks: dict[int, SourceClock] = {}
        #: The keys that were overdue when last looked at, and when their second wait ends.
        self._suspects: dict[str, float] = {}

    def dump(self, most_suspects: int | None = None) -> dict[str, Any]:
        """Return each origin's clock. A suspect that is left out begins its second wait again."""
        return {
            "times": {origin: clock.now for origin, clock in self.clocks.items()},
            "live": [origin for origin, clock in self.clocks.items() if clock.is_live],
            "sources": {origin: clock.dump() for origin, clock in self.clocks.items()},
            "suspects": dict(islice(self._suspects.items(), most_suspects)),
        }

    def restore(self, stored: Mapping[str, Any]) -> None:
        """Go on from stored times, once `reporters` has been restored."""
        for origin, now in stored["times"].items():
            clock = self.clock(origin, now)
            clock.now, clock.watermark.is_live = float(now), origin in stored["live"]
            if origin in stored.get("sources", ()):  # format version 2 has only the times
                clock.restore(stored["sources"][origin])
            elif not clock.watermark.recent:
                clock.stand_at(clock.now)
        suspects = stored.get("suspects", {}).items()
        self._suspects = {key: float(due) for key, due in suspects if key in self.reporters}
        self._plan()

    def clock(self, origin: int, start: float) -> SourceClock:
        """Return an origin's clock, which stands at `start` if it is new."""
        return self.clocks.get(origin) or self.clocks.setdefault(origin, SourceClock(origin, start))

    def hear(
        self, key: str | None, time: float, origin: int, position: int, is_watched: bool = True
    ) -> bool:
        """Note an event. Return True if time has moved, so that `silences` is worth asking."""
        clock = self.clocks.get(origin) or self.clock(origin, time)
        before = clock.now
        clock.hear(time, key)
        if not (key and is_watched):
            return clock.now > before
        own = self.reporters.get(key) or self.reporters.setdefault(key, Reporter())
        own.rhythm.hear(time)
        own.heard, agenda = clock.now, clock.agenda
        own.last = position if position > own.last else own.last + 1
        if self._suspects:
            self._suspects.pop(key, None)
        # A later time needs no new item in the agenda: the old one is put back when it falls due.
        soonest = clock.now + _SUSPECT_AFTER * MEAN_GAPS * own.rhythm.interval
        if own.due <= soonest and origin == own.origin:
            return clock.now > before
        due = clock.now + _SUSPECT_AFTER * own.rhythm.limit
        if due < own.due or origin != own.origin:
            own.origin = origin
            self._schedule(key, own, due)
            if len(agenda) > 2 * len(self.reporters) + 100:  # stale items have piled up
                self._plan()
        return clock.now > before

    def silences(
        self,
        origin: int,
        is_planned: Callable[[str, float], bool] = lambda key, now: False,
        is_idle: bool = False,
    ) -> Iterator[Silence]:
        """Yield each key that has now been silent for too long, once for a silence."""
        clock = self.clocks[origin]
        now, agenda, suspects = clock.now, clock.agenda, self._suspects
        while agenda and agenda[0][0] < now:
            due, key = heapq.heappop(agenda)
            own = self.reporters.get(key)
            if own is None or (own.due, own.origin) != (due, origin):
                continue
            rhythm, limit = own.rhythm, own.rhythm.limit
            # Stream time lags a few events, as it did when the key was heard. Idle time does not.
            heard = rhythm.time if is_idle and own.heard < rhythm.time <= now else own.heard
            due = math.inf if own.reported == own.last else heard + _SUSPECT_AFTER * limit
            if due >= now:
                self._schedule(key, own, due)
            elif key in suspects and not (is_planned(key, now) or rhythm.is_habit(now - heard)):
                own.reported, own.due = own.last, math.inf
                del suspects[key]
                yield Silence(key, now, rhythm.time, rhythm.interval)
            else:
                suspects[key] = now + (1.0 - _SUSPECT_AFTER) * limit
                self._schedule(key, own, suspects[key])

    def forget(self, key: str) -> None:
        self.reporters.pop(key, None)
        self._suspects.pop(key, None)

    def _schedule(self, key: str, own: Reporter, due: float) -> None:
        own.due = due
        if due < math.inf:
            heapq.heappush(self.clock(own.origin, own.heard).agenda, (due, key))

    def _plan(self) -> None:
        for clock in self.clocks.values():
            clock.agenda.clear()
        for key, own in self.reporters.items():
            due = own.heard + _SUSPECT_AFTER * own.rhythm.limit
            self._schedule(key, own, self._suspects.get(key, due))
