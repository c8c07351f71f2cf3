"""When a store is revised."""

from typing import Any, NamedTuple

from streamgen.robust.kernels.calendar import ELAPSED, clock_for


class Instant(NamedTuple):
    """The members of `Tick` that a revision needs."""

    time: float
    local_time: float
    pace: float
    day: int

    @classmethod
    def of(cls, tick: Any) -> "Instant":
        return cls(*(tick[name].item() for name in cls._fields))

    @property
    def offset(self) -> float:
        """The origin of slots in whose middle regular events fall."""
        return self.local_time % self.pace - 0.5 * self.pace

    def shift(self, period: float) -> float:
        """Return how far local time is ahead of a timer with this period, or 0 if it is none."""
        return (self.local_time - self.time) * (clock_for(period) == ELAPSED)
