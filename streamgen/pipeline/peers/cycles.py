"""The cycles of one field of a group, learned from the median of its members."""

import math
from typing import Any, Self

import numpy as np

from streamgen.core.durations import DAY, MINUTE
from streamgen.core.storage.snapshot import load_model
from streamgen.pipeline.peers.common import bounded
from streamgen.robust import Cycles

# A member's own model needs about three periods to learn a daily or a weekly cycle.
_FOR_A_DAY, _FOR_A_WEEK = 4.0 * DAY, 22.0 * DAY
#: No round period shorter than a day is a multiple of this, so such samples see all its phases.
_STEP = 23.0 * MINUTE


class FieldCycles:
    """One field's cycles. Those of a field that began positive multiply, and others add."""

    def __init__(self, model: Cycles, multiplies: bool) -> None:
        self._model, self.multiplies = model, multiplies
        #: The cycles' peak-to-peak size, the most that weekdays differ, and when that was measured.
        self._amplitudes, self._measured = (0.0, 0.0), -math.inf

    def effect(self, minute: float) -> tuple[float, float]:
        """Return the log of a factor and an offset, as in `Effects`."""
        effect = self._model.effect(minute)
        return (min(max(effect, -20.0), 20.0), 0.0) if self.multiplies else (0.0, effect)

    def learn(self, minute: float, median: float) -> bool:
        """Learn a minute's median. Return whether the first cycle has just been found."""
        if self.multiplies and median <= 0.0:
            return False
        self._model.update(math.log(median) if self.multiplies else bounded(median), minute)
        had_cycle, is_stale = self._amplitudes[0] > 0.0, abs(minute - self._measured) > DAY / 4.0
        if is_stale or (not had_cycle and self._model.effect(minute)):
            self._measure(minute)
        return self._amplitudes[0] > 0.0 and not had_cycle

    def learning_time(self, noise: float) -> float:
        """Return how long a new member's own model needs for the cycles that exceed `noise`."""
        any_cycle, weekly = self._amplitudes
        return _FOR_A_WEEK if weekly > noise else _FOR_A_DAY if any_cycle > noise else 0.0

    def dump(self) -> list[Any]:
        return [self._model.to_bytes(), self.multiplies, self._amplitudes, self._measured]

    @classmethod
    def restored(cls, stored: list[Any]) -> Self:
        cycles = cls(load_model(stored[0]), bool(stored[1]))
        cycles._amplitudes, cycles._measured = stored[2], float(stored[3])
        return cycles

    def _measure(self, minute: float) -> None:
        """Measure the amplitudes over the coming week."""
        day = [minute + _STEP * step for step in range(round(DAY / _STEP))]
        week = np.array([[self._model.effect(at + DAY * days) for at in day] for days in range(7)])
        self._amplitudes = float(np.ptp(week)), float(np.ptp(week, axis=0).max())
        self._measured = minute
