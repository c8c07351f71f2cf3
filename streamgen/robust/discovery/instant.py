"""When a store is revised."""

from typing import Any, NamedTuple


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
