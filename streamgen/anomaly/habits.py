"""Spikes that come at the same time every day or week, such as a nightly job's.

They are too brief for a half-hourly profile, and learning them as ordinary peaks would hide the
same spike at any other hour. So they are remembered by the clock, and excused there alone.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

_SLOT = 900.0  # seconds; two slots on either side match too
_DAY = 96
# So many times in so many periods. The second rule is for weekends, and for jobs that vary.
_RULES = ((2, 3, _DAY), (3, 14, _DAY), (2, 3, 7 * _DAY))
_MOST_SIGHTINGS = 128


class Moment(NamedTuple):
    """When an event came: its number, its local time, and the usual seconds between events."""

    event: int
    local_time: float
    pace: float


class Habits:
    """The recent outliers of each numeric field, by quarter hour: the largest, and how many."""

    def __init__(self) -> None:
        self._sightings: dict[tuple[int, int], tuple[float, int]] = {}
        # The latest outlier, and the time since which every event up to it had been one.
        self._last, self._since = -2, 0.0

    def excuses(self, field: int, size: float, moment: Moment) -> bool:
        """Say whether the like has been seen at this time by any of the `_RULES`."""
        if math.isnan(moment.local_time) or not self._sightings:
            return False
        now = int(moment.local_time // _SLOT)
        # What lasts half a period is a change, though it too is there at this time every day.
        lasted = (moment.local_time - self._unbroken_since(moment) + moment.pace) / _SLOT
        # A job's length varies, so a run of outliers goes by the time when it began.
        began = self._edge(field, now, -1)
        so_far = sum(count for _, count in self._between(field, began, now))
        return any(
            sum(self._seen(field, began - back * period, size, so_far) for back in range(1, of + 1))
            >= times
            for times, of, period in _RULES
            if lasted < period / 2
        )

    def learn(self, sizes: Mapping[int, float], moment: Moment) -> None:
        if math.isnan(moment.local_time) or not sizes:
            return
        self._last, self._since = moment.event, self._unbroken_since(moment)
        for field, size in sizes.items():
            place = field, int(moment.local_time // _SLOT)
            largest, count = self._sightings.get(place, (0.0, 0))
            self._sightings[place] = max(largest, size, key=abs), count + 1
            if len(self._sightings) > _MOST_SIGHTINGS:
                del self._sightings[next(iter(self._sightings))]

    def dump(self) -> list[object]:
        rows = [(*place, *seen) for place, seen in self._sightings.items()]
        return [self._last, self._since, np.array(rows, np.float64)]

    def restore(self, stored: list[Any]) -> None:
        last, since, rows = stored
        self._last, self._since = int(last), float(since)
        self._sightings = {
            (int(field), int(slot)): (float(size), int(count))
            for field, slot, size, count in rows[:_MOST_SIGHTINGS].tolist()
        }

    def _unbroken_since(self, moment: Moment) -> float:
        return self._since if moment.event == self._last + 1 else moment.local_time

    def _seen(self, field: int, slot: int, size: float, so_far: int) -> bool:
        """Say whether a run of outliers near `slot` was at least half as large and half as long."""
        run = self._between(field, slot - 2, self._edge(field, slot + 1, 1))
        count = sum(n for then, n in run if then and 0.0 <= size / then <= 2.0)
        return count > 0 and so_far <= 2 * count + 2

    def _edge(self, field: int, slot: int, step: int) -> int:
        while (field, slot + step) in self._sightings:
            slot += step
        return slot

    def _between(self, field: int, first: int, last: int) -> list[tuple[float, int]]:
        places = ((field, slot) for slot in range(first, last + 1))
        return [self._sightings[place] for place in places if place in self._sightings]
