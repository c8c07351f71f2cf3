"""Spikes that come at the same time every day or week, such as a nightly job's.

They are too brief for a half-hourly profile, and learning them as ordinary peaks would hide the
same spike at any other hour. So they are remembered by the clock, and excused there alone.
"""

import math
from collections.abc import Mapping

import numpy as np

from streamgen.core.kernels import Floats

_SLOT = 900.0  # seconds; the slots on either side match too
_DAY = 96
# So many times in so many periods. The second rule carries a habit over a weekend.
_RULES = ((2, 3, _DAY), (3, 7, _DAY), (2, 3, 7 * _DAY))
_MOST_SIGHTINGS = 128


class Habits:
    """The recent outliers of each numeric field: their quarter hour, and their signed size."""

    def __init__(self) -> None:
        self._sightings: dict[tuple[int, int], float] = {}

    def excuses(self, field: int, local_time: float, size: float) -> bool:
        """Say whether the like has been seen at this time by any of the `_RULES`."""
        if math.isnan(local_time) or not self._sightings:
            return False
        now = int(local_time // _SLOT)
        return any(
            sum(self._seen(field, now - back * period, size) for back in range(1, of + 1)) >= times
            for times, of, period in _RULES
        )

    def learn(self, local_time: float, sizes: Mapping[int, float]) -> None:
        if math.isnan(local_time):
            return
        for field, size in sizes.items():
            place = field, int(local_time // _SLOT)
            self._sightings[place] = max(self._sightings.get(place, 0.0), size, key=abs)
            if len(self._sightings) > _MOST_SIGHTINGS:
                del self._sightings[next(iter(self._sightings))]

    def dump(self) -> Floats:
        return np.array([(*place, size) for place, size in self._sightings.items()], np.float64)

    def restore(self, stored: Floats) -> None:
        rows = stored[:_MOST_SIGHTINGS].tolist()
        self._sightings = {(int(field), int(slot)): float(size) for field, slot, size in rows}

    def _seen(self, field: int, slot: int, size: float) -> bool:
        past = (self._sightings.get((field, near)) for near in (slot - 1, slot, slot + 1))
        return any(then and -0.5 <= size / then <= 2.0 for then in past)
