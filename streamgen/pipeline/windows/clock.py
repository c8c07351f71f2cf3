"""Stream time, which decides when a window is over."""

import math
from collections import deque
from itertools import pairwise
from typing import Any, NamedTuple

from streamgen.core.durations import DAY
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.windows.grid import Grid

#: Stream time is just under the median of this many votes, so two keys in turn must both agree.
_VOTERS = 15
# Time leaps ahead only once so many events agree, and goes back only after more. An event that
# disagrees cancels several.
_TO_LEAP, _TO_RETURN, _DISSENT = 200, 1_000, 3
#: An event of the key that sent the last counts this much, unless they fill so many windows.
_ALONE, _WINDOWS_TO_LEAP = 0.2, 60
_VOTES_A_WINDOW = 8
_STORED = ("ahead", "leapt_to", "behind", "speaker", "voted", "solo", "last_busy", "ticked", "mark")
#: At the stream's end, a time is believed if it lies within so many windows of a believed one.
_NEAR, _NEAR_AT_FIRST = 3, 60
_MOST_BUSY = 20_000
_LIVE_SECONDS = 5.0

#: The windows from one number to before another, in which the whole stream stopped, and a name.
Outage = tuple[int, int, str]


class Closing(NamedTuple):
    """The windows before the number `until` are over."""

    until: int
    outages: list[Outage]


class StreamClock:
    """Hears the time of every event of a stream. One wrong clock moves nothing."""

    def __init__(self, config: PipelineConfig) -> None:
        assert config.window is not None
        self._grid = Grid(config.window.every, config.events.timezone)
        self._grace = config.window.patience
        self._recent: deque[float] = deque(maxlen=_VOTERS)
        self.closed: int | None = None
        #: The key that was heard last, the time of its last vote, and its votes in a row.
        self._speaker: str | None = None
        self._voted, self._solo = 0.0, _VOTERS
        # The events that bear out a leap, and where it led at first; and those that are late.
        self._ahead, self._leapt_to, self._behind = 0.0, 0, 0
        #: The open windows that have events, and the last closed one that had.
        self._busy: set[int] = set()
        self._last_busy: int | None = None
        self._busy_from = self._busy_until = 0.0  # the window that was last noted
        #: Where ticks have taken the time, while no event came.
        self._ticked = -math.inf
        #: Whether events come as they happen, and an earlier time with how late it arrived.
        self.is_live = False
        self._mark: tuple[float, float] | None = None
        # Times between these neither close a window nor are late.
        self._floor = self._due = -math.inf

    def hear(self, time: float, key: str | None = None) -> Closing | None:
        """Note an event, and return the closing that it brings about, if any."""
        # Producers send in batches, so beside other keys a key's run has few votes.
        is_run = key == self._speaker and self._solo < _VOTERS
        if is_run and self._recent and abs(time - self._voted) < self._grid.every / _VOTES_A_WINDOW:
            self._recent[-1] = time
        else:
            self._solo = self._solo + 1 if key == self._speaker or not self._recent else 0
            self._speaker, self._voted = key, time
            self._recent.append(time)
        if time < self._floor:
            self._behind += 1
            return self._close(self._median_window()) if self._behind >= _TO_RETURN else None
        if not self._busy_from <= time < self._busy_until and len(self._busy) < _MOST_BUSY:
            self._busy.add(number := self._grid.number(time))
            self._busy_from, self._busy_until = map(self._grid.start, (number, number + 1))
        if self._behind:
            self._behind = max(self._behind - _DISSENT, 0)
        if time < self._due:
            if self._ahead:
                self._ahead = max(self._ahead - _DISSENT, 0)
            return None
        if len(self._recent) < _VOTERS:
            return None
        target = self._median_window()
        if self.closed is None or (target > self.closed and self._believes(target)):
            return self._close(target)
        return None

    def note_arrival(self, arrived: float, now: float) -> None:
        """Judge whether the stream is live, by when its latest event entered its topic."""
        if not self._recent:
            return
        newest, every = self.newest(), self._grid.every
        lag, mark = arrived - newest, self._mark or (newest, arrived - newest)
        if now - arrived > DAY:
            self.is_live = False
        elif abs(lag) <= 2.0 * every + self._grace + _LIVE_SECONDS:
            self.is_live = True
        elif abs(newest - mark[0]) >= every:  # it may be late, and yet keep pace
            self.is_live = abs(lag - mark[1]) <= 0.5 * (newest - mark[0])
        if self._mark is None or abs(newest - mark[0]) >= every:
            self._mark = newest, lag

    def is_due(self, idle: float) -> bool:
        """Say whether a tick after so many idle seconds would close a window.

        History that is being replayed gets no tick, or a pause would make the rest of it late.
        """
        return self.is_live and (self.closed is None or self._idle_time(idle) >= self._due)

    def tick(self, idle: float, outage: str | None) -> Closing | None:
        """Move time on by `idle` seconds. `outage` names a stop of the whole stream."""
        self._ticked = self._idle_time(idle)
        target = self._grid.number(self._ticked - self._grace)
        if self.closed is not None and target <= self.closed:
            return None
        until, outages = self._close(target)
        return Closing(until, [(first, end, outage) for first, end, _ in outages if outage])

    def finish(self) -> Closing | None:
        """Close every window up to that of the newest time that can be believed."""
        if not self._recent:
            return None
        return self._close(max(self._grid.number(self.newest()) + 1, self.closed or -(2**62)))

    def newest(self) -> float:
        """Return the latest recent time that others bear out."""
        times = sorted(self._recent)
        middle = (len(times) - 1) // 2
        near = _NEAR if len(times) == _VOTERS else _NEAR_AT_FIRST
        reach = max(near * self._grid.every, times[middle] - times[middle // 2])
        gaps = (before for before, time in pairwise(times[middle:]) if time - before > reach)
        return next(gaps, times[-1])

    def dump(self) -> dict[str, Any]:
        plain = {name: getattr(self, f"_{name}") for name in _STORED}
        return plain | {
            "closed": self.closed,
            "is_live": self.is_live,
            "recent": list(self._recent),
            "busy": sorted(self._busy),
        }

    def restore(self, stored: dict[str, Any]) -> None:
        self._recent.extend(map(float, stored["recent"]))
        self._busy, self.is_live = set(stored["busy"]), bool(stored["is_live"])
        for name in _STORED:
            setattr(self, f"_{name}", stored[name])
        if stored["closed"] is not None:
            self._stand_at(int(stored["closed"]))

    def _believes(self, target: int) -> bool:
        times = sorted(self._recent)
        usual = 8.0 * (times[_VOTERS * 3 // 4] - times[_VOTERS // 2]) / self._grid.every
        if not self._ahead:
            self._leapt_to = target
        self._ahead += _ALONE if self._solo else 1.0
        is_borne_out = self._ahead >= _TO_LEAP or target - self._leapt_to >= _WINDOWS_TO_LEAP
        return is_borne_out or target - (self.closed or 0) <= 1 + usual

    def _idle_time(self, idle: float) -> float:
        return max(self.newest(), self._ticked) + idle

    def _median_window(self) -> int:
        return self._grid.number(sorted(self._recent)[(len(self._recent) - 3) // 2] - self._grace)

    def _close(self, until: int) -> Closing:
        if self.closed is not None and until < self.closed:
            self._last_busy, self._ticked = None, -math.inf
        over = sorted(number for number in self._busy if number < until)
        self._busy.difference_update(over)
        self._busy_until = -math.inf
        # The window in which the stream stopped is short of events too, and so is the one in
        # which it came back.
        edges = [*([] if self._last_busy is None else [self._last_busy]), *over]
        edges.append(until if until in self._busy else until + 1)
        outages = [(a, b + 1, str(a)) for a, b in pairwise(edges) if b > a + 1]
        self._last_busy = over[-1] if over else self._last_busy
        self._ahead = self._behind = 0
        self._stand_at(until)
        return Closing(until, outages)

    def _stand_at(self, closed: int) -> None:
        self.closed, self._floor = closed, self._grid.start(closed)
        self._due = self._grid.start(closed + 1) + self._grace
