"""Stream time, which decides when a window is over."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.watermark import VOTERS, Watermark
from streamgen.pipeline.windows.grid import Grid

#: Time leaps, ahead or back, once so many events agree. One that disagrees cancels several.
TO_LEAP, _DISSENT = 200, 3
#: Only so many events of one moment count, as they may all be one host's.
_MOST_AT_ONCE = 70
#: An event of the key that sent the one before counts this much toward a leap ahead.
_ALONE = 0.2
#: A clock that has run on for so many windows is believed, and one so far behind is not awaited.
_FAR_WINDOWS = 60
#: A step of up to so many usual gaps between events is no leap.
_USUAL_GAPS = 32.0
_MOST_BUSY = 20_000
_STORED = (
    "ahead", "leapt_to", "run_to", "behind", "speaker", "last_busy", "since", "looked", "strides"
)  # fmt: skip

#: The windows from one number to before another, in which the whole stream stopped, and a name.
Outage = tuple[int, int, str]


class Closing(NamedTuple):
    """The windows before the number `until` are over."""

    until: int
    outages: list[Outage]


class StreamClock:
    """Hears the time of every event of a stream, and says when windows close."""

    def __init__(self, config: PipelineConfig) -> None:
        assert config.window is not None
        self._grid = Grid(config.window.every, config.events.timezone)
        self._grace = config.window.grace_seconds
        self.watermark = Watermark(config.window.every, self._grace)
        self.closed: int | None = None
        #: Events before this time are late.
        self.floor = -math.inf
        #: The window at which the stream began, or to which it last leapt.
        self._since: float = math.inf
        # The events that bear out a leap ahead, where it led at first and lately; and one back.
        self._ahead, self._leapt_to, self._run_to, self._behind = 0.0, 0, 0, 0
        self._speaker: str | None = None
        #: The windows that each of the last two closings ended. Rounds of reports may skip some.
        self._strides = [1, 1]
        #: The open windows that have events, and the last closed one that had.
        self._busy: set[int] = set()
        self._last_busy: int | None = None
        self._busy_from = self._busy_until = 0.0  # the window that was last noted
        # The time that closes the next window, and that at which the keys' votes were last counted.
        self._due = self._looked = -math.inf

    @property
    def is_live(self) -> bool:
        return self.watermark.is_live

    @property
    def horizon(self) -> float:
        """Keys whose clocks are behind this have no vote."""
        return self.floor - _FAR_WINDOWS * self._grid.every

    def hear(
        self, time: float, key: str | None = None, bound: Callable[[], float] | None = None
    ) -> Closing | None:
        """Note an event, and return the closing that it brings about, if any.

        `bound` gives the least watermark of the sources that have more to be read.
        """
        watermark, is_alone, self._speaker = self.watermark, key == self._speaker, key
        if time < self.floor:
            watermark.hear(time, key, is_late=True)
            self._behind += watermark.in_moment <= _MOST_AT_ONCE
            return self._go_back(time) if self._behind >= TO_LEAP else None
        watermark.hear(time, key)
        if not self._busy_from <= time < self._busy_until and len(self._busy) < _MOST_BUSY:
            self._busy.add(number := self._grid.number(time))
            self._busy_from, self._busy_until = map(self._grid.start, (number, number + 1))
        if self._behind and not self._are_most_keys_behind():
            self._behind = max(self._behind - _DISSENT, 0)
        if time < self._due:
            if self._ahead:
                self._ahead = max(self._ahead - _DISSENT, 0)
            if time >= self._looked + self._grace / 2.0:  # to notice soon that keys have stopped
                self._looked = time
                watermark.by_keys(self.horizon)
            return None
        if len(watermark.recent) < VOTERS:
            return None
        return self._advance(watermark.now(self.horizon), is_alone, bound)

    def hear_many(
        self, times: Sequence[float | None], keys: Sequence[str | None], start: int, stop: int
    ) -> tuple[int, Closing | None]:
        """`hear` the events from `start`, until one brings a closing. Return where they end."""
        while start < stop:
            # In a run of events that only vote, the last votes are all that counts.
            low, end = max(self.floor, self._busy_from), start
            high = min(self._due, self._busy_until, self._looked + self._grace / 2.0)
            while end < stop and (time := times[end]) is not None and low <= time < high:
                end += 1
            if end - start > VOTERS and not (self._ahead or self._behind):
                self.watermark.hear_many(times[start:end], keys[start:end])
                self._speaker, start = keys[end - 1], end
            for at in range(start, start := min(end + 1, stop)):
                if (time := times[at]) is not None and (closing := self.hear(time, keys[at])):
                    return at + 1, closing
        return stop, None

    def is_due(self, idle: float) -> bool:
        """Say whether a tick after so many idle seconds would close a window."""
        return self.watermark.after(idle, self.horizon) >= self._due

    def tick(self, idle: float, outage: str | None) -> Closing | None:
        """Move time on by `idle` seconds. `outage` names a stop of the whole stream."""
        target = self._window_closed_by(self.watermark.tick(idle, self.horizon))
        if self.closed is not None and target <= self.closed:
            return None
        self._since = min(self._since, target)
        until, outages = self._close(target)
        return Closing(until, [(first, end, outage) for first, end, _ in outages if outage])

    def finish(self) -> Closing | None:
        """Close every window up to that of the newest time that can be believed."""
        if not (recent := self.watermark.recent):
            return None
        newest, by_keys = self.watermark.newest(), self.watermark.by_keys(self.horizon)
        is_fast = newest - by_keys > self._longest_step() + 2.0 * self._grid.every
        last = self._grid.number(by_keys if is_fast and len(recent) == VOTERS else newest)
        return self._close(last + 1 if self.closed is None else max(last + 1, self.closed))

    def dump(self) -> dict[str, Any]:
        own = {name: getattr(self, f"_{name}") for name in _STORED}
        return own | self.watermark.dump() | {"closed": self.closed, "busy": sorted(self._busy)}

    def restore(self, stored: dict[str, Any]) -> None:
        """Format version 2 does not say where time last leapt, so it may go back any way."""
        self.watermark.restore(stored)
        self._busy = set(stored["busy"])
        for name in _STORED:
            setattr(self, f"_{name}", stored.get(name, getattr(self, f"_{name}")))
        self._run_to = stored.get("run_to", self._leapt_to)
        if stored["closed"] is not None:
            self._stand_at(int(stored["closed"]))

    def _advance(
        self, now: float, is_alone: bool, bound: Callable[[], float] | None
    ) -> Closing | None:
        if bound is not None and now >= self._due:
            now = min(now, bound())
        if now < self._due or now == -math.inf:
            return None
        target, reached = self._window_closed_by(now), self.closed
        if reached is None:  # nothing is late before the first events have had their time
            reached = self._since = int(min(self._since, target))
            reached += 1
        if target <= reached:
            return None
        farthest = reached + max(1 + self._longest_step() / self._grid.every, min(self._strides))
        if target <= farthest:
            return self._close(target)
        # One key may have several producers, most of which are ahead of the rest.
        earliest = self._window_closed_by(min(self.watermark.recent))
        if reached < earliest <= farthest:
            return self._close(earliest)
        if not self._ahead:
            self._leapt_to = self._run_to = target
        if self.watermark.in_moment <= _MOST_AT_ONCE:
            self._ahead += _ALONE if is_alone else 1.0
        # The latest target may be a second leap, which nothing bears out yet.
        believed, self._run_to = min(self._run_to, target), target
        if self._ahead < TO_LEAP and target - self._leapt_to < _FAR_WINDOWS:
            return None
        self._since = min(self._leapt_to, believed)
        return self._close(believed)

    def _go_back(self, time: float) -> Closing | None:
        """Undo a leap, or follow most of the keys. What one host held back is only late."""
        target, self._behind = self._window_closed_by(time), 0
        if target >= self._since and not self._are_most_keys_behind():
            return None
        self._since, self._last_busy = target, None
        self.watermark.recent.extend([time] * VOTERS)
        return self._close(target)

    def _are_most_keys_behind(self) -> bool:
        times, horizon = self.watermark.keys.values(), self.horizon
        return 2 * sum(time < horizon for time in times) > len(times)

    def _longest_step(self) -> float:
        gaps = sorted(b - a for a, b in pairwise(sorted(self.watermark.recent)))
        return _USUAL_GAPS * gaps[len(gaps) // 2] if gaps else 0.0

    def _window_closed_by(self, time: float) -> int:
        return self._grid.number(time - self._grace)

    def _close(self, until: int) -> Closing:
        over = sorted(number for number in self._busy if number < until)
        self._busy.difference_update(over)
        self._busy_until = self._looked = -math.inf
        # The window in which the stream stopped is short of events too, and so is the one in
        # which it came back.
        edges = [*([] if self._last_busy is None else [self._last_busy]), *over]
        edges.append(until if until in self._busy else until + 1)
        outages = [(a, b + 1, str(a)) for a, b in pairwise(edges) if b > a + 1]
        self._last_busy = over[-1] if over else self._last_busy
        self._ahead = self._behind = 0
        if self.closed is not None:
            self._strides = [self._strides[-1], min(until - self.closed, _FAR_WINDOWS)]
        self._stand_at(until)
        return Closing(until, outages)

    def _stand_at(self, closed: int) -> None:
        self.closed, self.floor = closed, self._grid.start(closed)
        self._due = self._grid.start(closed + 1) + self._grace
