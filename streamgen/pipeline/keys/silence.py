"""Noticing that a key which reported regularly has stopped, by the stream's own clock."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from streamgen.core.errors import SnapshotError
from streamgen.core.times import format_time

# Stream time is the median of the last 15 event times, taken at every fifth event.
_WINDOW, _STRIDE = 15, 5
# A key is regular once 20 gaps differ from their mean by under a third of it. Random arrivals
# differ by 0.74 of it.
_MIN_GAPS, _MAX_JITTER = 20, 1 / 3
_MEMORY = 32
# A key is suspected after 3 of its intervals, and reported if the stream then runs for 2 more.
# The second wait spares the keys that are about to report after an outage of the whole stream.
_SUSPECT_AFTER, _CONFIRM_AFTER = 3.0, 2.0


@dataclass(slots=True)
class Rhythm:
    """How a key reports.

    `time` is by its own clock and `heard` by the stream's, so a wrong clock is no silence.
    """

    time: float = math.inf
    heard: float = 0.0
    origin: int = 0
    interval: float = 0.0
    jitter: float = 0.0
    gaps: int = 0
    # The position of the last event, and of the last one that a reported silence followed.
    last: int = 0
    reported: int | None = None
    # When the key is next looked at, and whether it was found overdue the last time.
    due: float = math.inf
    is_suspect: bool = False

    def stored(self) -> tuple[float, ...]:
        """Return what was learned, as plain numbers."""
        return self.time, self.heard, self.origin, self.interval, self.jitter, self.gaps, self.last

    @classmethod
    def restored(cls, values: tuple[float, ...] | None, reported: int | None) -> Self:
        """Undo `stored`. `reported` is kept apart, as it changes with no event of the key."""
        if values is None:
            return cls(reported=reported)
        try:
            time, heard, origin, interval, jitter, gaps, last = values
            return cls(time, heard, int(origin), interval, jitter, int(gaps), int(last), reported)
        except (ValueError, OverflowError):
            raise SnapshotError("its rhythm of reporting is malformed") from None


@dataclass(slots=True)
class _Clock:
    now: float
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=_WINDOW))
    countdown: int = _STRIDE
    agenda: list[tuple[float, str]] = field(default_factory=list)


class SilenceWatch:
    """Watches the keys of one partition.

    Each origin, the input partition that an event came from, has its own stream time: while a
    backlog is regrouped by entity, one origin can run hours ahead of another.
    """

    def __init__(self) -> None:
        self.rhythms: dict[str, Rhythm] = {}
        self._clocks: dict[int, _Clock] = {}

    def stream_times(self) -> dict[int, float]:
        """Return the present time of each origin, to be stored."""
        return {origin: clock.now for origin, clock in self._clocks.items()}

    def resume(self, stream_times: dict[int, float]) -> None:
        """Go on from stored times, once `rhythms` has been restored."""
        for origin, now in stream_times.items():
            self._clocks.setdefault(origin, _Clock(now)).now = now
        self._plan()

    def hear(self, key: str, time: float, origin: int, position: int) -> bool:
        """Note a key's event. Return True if some key is due, so `silences` is worth asking."""
        clock = self.overhear(time, origin)
        rhythm = self.rhythms.get(key) or self.rhythms.setdefault(key, Rhythm())
        if (gap := time - rhythm.time) > 0:
            rhythm.gaps = gaps = rhythm.gaps + 1
            weight, interval = 1 / (gaps if gaps < _MEMORY else _MEMORY), rhythm.interval
            if gap > 4 * interval > 0:  # one outage must not change what is usual
                gap = 4 * interval
            rhythm.interval = interval = interval + weight * (gap - interval)
            rhythm.jitter += weight * (abs(gap - interval) - rhythm.jitter)
        has_moved, rhythm.origin = origin != rhythm.origin, origin
        rhythm.time, rhythm.heard, rhythm.last = time, clock.now, position
        rhythm.is_suspect = False
        # A later time needs no new item in the agenda: the old one is put back when it falls due.
        due, agenda = clock.now + _SUSPECT_AFTER * rhythm.interval, clock.agenda
        if (due < rhythm.due or has_moved) and rhythm.gaps >= _MIN_GAPS:
            rhythm.due = due
            heapq.heappush(agenda, (due, key))
            if len(agenda) > 2 * len(self.rhythms) + 100:  # stale items have piled up
                self._plan()
        return bool(agenda) and agenda[0][0] < clock.now

    def overhear(self, time: float, origin: int) -> _Clock:
        """Move stream time by an event, and note nothing of its key."""
        clock = self._clocks.get(origin) or self._clocks.setdefault(origin, _Clock(time))
        clock.recent.append(time)
        clock.countdown -= 1
        if not clock.countdown:
            clock.countdown = _STRIDE
            clock.now = sorted(clock.recent)[len(clock.recent) // 2]
        return clock

    def advance(self, origin: int, now: float) -> None:
        """Take an origin's stream time from one who sees all of its events."""
        clock = self.overhear(now, origin)
        clock.recent.extend([now] * _WINDOW)
        clock.now = now

    def silences(
        self, origin: int, is_planned: Callable[[str, float], bool] = lambda key, now: False
    ) -> Iterator[dict[str, Any]]:
        """Yield a record for each key that has now been silent for too long, once for a silence."""
        clock = self._clocks[origin]
        while clock.agenda and clock.agenda[0][0] < clock.now:
            due, key = heapq.heappop(clock.agenda)
            rhythm = self.rhythms.get(key)
            if rhythm is None or (rhythm.due, rhythm.origin) != (due, origin):
                continue
            rhythm.due = rhythm.heard + _SUSPECT_AFTER * rhythm.interval
            if rhythm.reported == rhythm.last or rhythm.jitter > _MAX_JITTER * rhythm.interval:
                rhythm.due = math.inf
                continue
            if rhythm.is_suspect and is_planned(key, clock.now):
                rhythm.due = clock.now + _CONFIRM_AFTER * rhythm.interval
            elif rhythm.is_suspect:
                rhythm.reported, rhythm.due = rhythm.last, math.inf
                yield _silence(key, rhythm, clock.now)
                continue
            elif rhythm.due < clock.now:
                rhythm.is_suspect = True
                rhythm.due = clock.now + _CONFIRM_AFTER * rhythm.interval
            heapq.heappush(clock.agenda, (rhythm.due, key))

    def _plan(self) -> None:
        for clock in self._clocks.values():
            clock.agenda.clear()
        for key, rhythm in self.rhythms.items():
            if rhythm.gaps >= _MIN_GAPS:
                if not rhythm.is_suspect:
                    rhythm.due = rhythm.heard + _SUSPECT_AFTER * rhythm.interval
                clock = self._clocks.setdefault(rhythm.origin, _Clock(rhythm.heard))
                heapq.heappush(clock.agenda, (rhythm.due, key))


def _silence(key: str, rhythm: Rhythm, now: float) -> dict[str, Any]:
    return {
        "kind": "silence",
        "key": key,
        "time": format_time(now),
        "last_seen": format_time(rhythm.time),
        "interval": rhythm.interval,
    }
