"""A group's cycles, learned from the median of its members, and taken out of each one's values."""

import math
import statistics
from typing import Any, Self

from streamgen.core.durations import DAY, HOUR, MINUTE
from streamgen.core.storage.snapshot import load_model
from streamgen.robust import Cycles

MOST_FIELDS = 8
_LEAST_VOTES, _MOST_VOTES = 3, 32
# A member's own model needs about three periods to prove a cycle.
_FOR_A_DAY, _FOR_A_WEEK = 4.0 * DAY, 22.0 * DAY
_STEP = 23.0 * MINUTE


class Ballot:
    """The values of one field in the present minute, one for each member."""

    def __init__(self, minute: float, votes: dict[str | None, float]) -> None:
        self.minute, self.votes = minute, votes

    def add(self, key: str | None, value: float, minute: float) -> tuple[float, float] | None:
        """Take a vote. Return the time and the median of a ballot that it brings to an end."""
        ended = None
        if minute > self.minute or minute < self.minute - HOUR:
            if len(self.votes) >= _LEAST_VOTES:
                ended = self.minute, statistics.median(self.votes.values())
                self.votes = {}
            self.minute = minute
        if len(self.votes) < _MOST_VOTES:
            self.votes[key] = value
        return ended


class SharedCycles:
    """One field's cycles. Those of a field that began positive multiply, and others add."""

    def __init__(self, model: Cycles, multiplies: bool) -> None:
        self._model, self.multiplies = model, multiplies
        self._effects: dict[float, float] = {}
        #: How far the cycles swing, how far one day differs from another, and when that was read.
        self._swings, self._surveyed = (0.0, 0.0), -math.inf

    def without(self, value: float, minute: float) -> float:
        """Return `value` as it would be at an average time."""
        effect = self._effect(minute)
        return value * math.exp(-effect) if self.multiplies else value - effect

    def within(self, value: float, minute: float) -> float:
        """Undo `without`."""
        effect = self._effect(minute)
        return value * math.exp(effect) if self.multiplies else value + effect

    def log_slope(self, minute: float) -> float:
        """Return the log of the derivative of `without`."""
        return -self._effect(minute) if self.multiplies else 0.0

    def learn(self, minute: float, median: float) -> bool:
        """Say whether a cycle has just been proved, so that `without` means something else."""
        if self.multiplies and median <= 0.0:
            return False
        self._model.update(math.log(median) if self.multiplies else median, minute)
        self._effects, had_swing = {}, self._swings[0] > 0.0
        if abs(minute - self._surveyed) > DAY / 4.0 or (self._effect(minute) and not had_swing):
            self._survey(minute)
        return self._swings[0] > 0.0 and not had_swing

    def tutelage(self, noise: float) -> float:
        """Return how long a new member's own model would take to learn the cycles that matter."""
        any_cycle, weekly = self._swings
        return _FOR_A_WEEK if weekly > noise else _FOR_A_DAY if any_cycle > noise else 0.0

    def dump(self) -> list[Any]:
        return [self._model.to_bytes(), self.multiplies, self._swings, self._surveyed]

    @classmethod
    def restored(cls, stored: list[Any]) -> Self:
        cycles = cls(load_model(stored[0]), bool(stored[1]))
        cycles._swings, cycles._surveyed = stored[2], float(stored[3])
        return cycles

    def _survey(self, minute: float) -> None:
        """Read the coming week, at a step that keeps time with no cycle shorter than a day."""
        day = [minute + _STEP * step for step in range(round(DAY / _STEP))]
        week = [[self._model.effect(time + DAY * days) for time in day] for days in range(7)]
        weekly = max(max(effects) - min(effects) for effects in zip(*week, strict=True))
        self._swings, self._surveyed = (max(map(max, week)) - min(map(min, week)), weekly), minute

    def _effect(self, minute: float) -> float:
        if minute not in self._effects:
            most = 20.0 if self.multiplies else math.inf
            self._effects = {minute: min(max(self._model.effect(minute), -most), most)}
        return self._effects[minute]


def minute_of(time: float) -> float:
    return time // MINUTE * MINUTE
