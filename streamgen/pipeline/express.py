"""The road's fast lane, for runs of a batch's events that are ordinary in every way.

It gives the results that the road does. An event that is anything else ends a run, and its
transport gives it to the road before asking for the next run.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from streamgen.anomaly.driver.crowd import Crowd
from streamgen.anomaly.driver.wall_clock import WallClock
from streamgen.pipeline.events.batches import Batch
from streamgen.pipeline.ordinary import OrdinaryResults
from streamgen.pipeline.road import Road

if TYPE_CHECKING:
    from streamgen.pipeline.windows.clock import Closing, StreamClock

Source = Callable[[int], dict[str, Any]]


class Express:
    """One batch. Its event i is at `positions[i]` in the log, and comes from `source(i)`."""

    def __init__(self, road: Road, batch: Batch, positions: Sequence[int], source: Source) -> None:
        self._road, self.batch, self._positions, self._source = road, batch, positions, source
        self._owner_of = {key: owner for owner, key in enumerate(dict.fromkeys(batch.keys))}
        self._crowd: Crowd | None = None
        self._evictions, self._next = -1, 0

    def judge(self, start: int) -> OrdinaryResults | None:
        """Judge and learn the run from `start`, if there is one."""
        road, batch = self._road, self.batch
        verdicts, ranges = self._seated(start).learn_ordinary(start)
        self._next = end = start + len(verdicts)
        if end == start:
            return None
        keys = batch.keys[start:end]
        for key, count in self._touch(start, end).items():
            road.table.entries[key].model.count_events(count)
        times = [time for time, _ in batch.moments[start:end]]
        sources = map(self._source, range(start, end))
        shown = batch.names[: road.config.results.ranges]
        return OrdinaryResults(keys, times, sources, verdicts, shown, ranges[:, : len(shown)])

    def gather(self, start: int, clock: "StreamClock | None") -> "tuple[int, Closing | None]":
        """Put the run from `start` in its windows. Return its end, and any closing that ends it."""
        road, (keys, moments, names, values) = self._road, self.batch
        assert road.windows is not None
        if road.table.room.is_tight():
            return start, None
        entries, windows, form = road.table.entries, road.windows, road.windows.format_of(names)
        pack, most_held = form.pack, form.block_rows - 1
        number, last_time, end, closing = 0, None, start, None
        latest: defaultdict[int, dict[Any, int]] = defaultdict(dict)
        for at in range(start, len(keys)):
            key, time = keys[at], moments[at][0]
            if time != last_time:
                number, last_time = windows.grid.number(time), time
                latest_in_window = latest[number]
            entry = entries.get(key)
            window = entry and entry.model.open.get(number)
            # The row that fills a block is left to the road, which folds it.
            if not (window and window.format is form and window.held < most_held):
                break
            window.rows += pack(*values[at])
            window.held += 1
            latest_in_window[key], end = at, at + 1
            if clock and (closing := clock.hear(time, key)):
                break
        for number, ats in latest.items():
            for key, at in ats.items():
                note = self._source(at), moments[at][1], None, None
                entries[key].model.open[number].latest = note
        if end > start:
            self._touch(start, end)
        return end, closing

    def _touch(self, start: int, end: int) -> Counter[Any]:
        """Count a run in the table. Return each key's number of events."""
        keys, table = self.batch.keys[start:end], self._road.table
        counts, lasts = Counter(keys), dict(zip(keys, self._positions[start:end], strict=True))
        for key in sorted(lasts, key=lasts.__getitem__):
            table.touch(key, table.entries[key], lasts[key], counts[key])
        return counts

    def _seated(self, start: int) -> Crowd:
        """Return the crowd, with the keys that the road has had since the last run seated anew."""
        road, keys = self._road, self.batch.keys
        crowd = self._crowd = self._crowd or self._new_crowd()
        is_stale = self._evictions != road.table.evictions
        for key in self._owner_of if is_stale else keys[self._next : start]:
            has_incident = key in road.tracker.cases.items or key in road.tracker.silences.items
            entry = None if has_incident else road.table.entries.get(key)
            crowd.seat(self._owner_of[key], entry.model.engine_for_batches() if entry else None)
        self._evictions = road.table.evictions
        return crowd

    def _new_crowd(self) -> Crowd:
        keys, moments, names, values = self.batch
        clock = WallClock.of(self._road.config.events.timezone)
        offsets = {moment: (moment[0], clock.offset_at(*moment)) for moment in set(moments)}
        cells = chain.from_iterable(map(tuple.__add__, map(offsets.__getitem__, moments), values))
        rows = np.fromiter(cells, np.float64, len(keys) * (2 + len(names))).reshape(len(keys), -1)
        return Crowd(names, rows, list(map(self._owner_of.__getitem__, keys)))
