"""What is common to a group's members: the series of one field's median, moment by moment."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

from streamgen.anomaly.engine.departures import NEAR_NOTHING
from streamgen.core.durations import HOUR
from streamgen.core.limits import MAX_MAGNITUDE
from streamgen.core.storage.snapshot import load_model
from streamgen.robust import StudentT
from streamgen.robust.kernels.student import WINSOR

# Members move together if in this share of moments the median's step is so many times their own.
_TOGETHER, _DOMINANT = 0.4, 2.0
_MEMORY = 100.0  # moments
#: Nothing is known of the median before so many moments, nor of offsets before so many of them.
_LEAST_MOMENTS, _LEAST_OFFSETS = 24, 100
#: Load has moved within so many moments of a change in the number of members.
_SETTLING = 3
# A step is load if it is the first share of what even sharing gives, and from the second, all.
_SOME, _ALL = 0.4, 0.75
# The median rests at an hour as a habit if it has done so on so many of so many earlier days.
_HABIT, _RECENT_DAYS = 3, 8
_MOST_LOAD = 20.0
_FACTS = (
    "moments", "together", "jitter", "load", "members", "waited", "shares_load", "previous",
    "surprise", "offsets", "values", "is_signed", "diversity",
)  # fmt: skip


@dataclass
class Rests:
    """When the median has been near nothing, as that of solar panels is each night."""

    #: The median's largest recent size, and for each hour the last days on which it rested.
    peak: float = 0.0
    days: dict[int, list[int]] = field(default_factory=dict)

    def learn(self, median: float, time: float) -> None:
        self.peak = max(self.peak * (1.0 - 1.0 / _MEMORY**2), abs(median))
        if abs(median) <= NEAR_NOTHING**2 * self.peak:
            day, hour = divmod(int(time // HOUR), 24)
            self.days[hour] = [*(own for own in self.days.get(hour, ()) if own < day), day]
            del self.days[hour][: -_HABIT - 1]

    def is_usual(self, time: float) -> bool:
        day, hour = divmod(int(time // HOUR), 24)
        return sum(0 < day - own <= _RECENT_DAYS for own in self.days.get(hour, ())) >= _HABIT


class Common:
    """Says whether the members move together, and how unusual their median is."""

    def __init__(self) -> None:
        self.moments, self.together = 0, 0.0
        #: The mean size of the median's steps, in logs.
        self.jitter = 0.0
        #: The mean of the members' standard deviation over their median.
        self.diversity = 0.0
        #: The log of the factor that undoes what members' coming and going has done to the median.
        self.load, self.shares_load = 0.0, False
        #: The members that `load` stands for, and the moments for which there have been others.
        self.members = self.waited = 0
        #: The last moment's value in the series, and its surprise in nats.
        self.previous, self.surprise = math.nan, 0.0
        #: The series' values so far, and whether it has been negative.
        self.values, self.is_signed = 0, False
        self.offsets, self.rests = 0, Rests()
        self._levels, self._steps, self._offsets = StudentT(), StudentT(), StudentT()

    @property
    def is_shared(self) -> bool:
        """A member cannot be judged without knowing what the others do."""
        is_together = self.together > _TOGETHER or self.shares_load
        return is_together and self.moments >= _LEAST_MOMENTS

    def learn_step(self, before: float, median: float, own_steps: float, members: int) -> None:
        """Learn a step of the median, beside which the members' were `own_steps` large."""
        if median != before or own_steps:
            is_dominant = abs(median - before) > _DOMINANT * own_steps
            self.together += (is_dominant - self.together) / min(self.moments + 1.0, _MEMORY)
        step = math.log(median) - math.log(before) if median > 0.0 and before > 0.0 else 0.0
        even = math.log((self.members or members) / members)
        is_clear = self.shares_load or abs(step) > WINSOR * self.jitter > 0.0
        moved, self.waited = 0.0, self.waited + 1 if even else 0
        if even and is_clear and step / even > _SOME and self.moments >= _LEAST_MOMENTS:
            moved, self.shares_load = even if step / even > _ALL else step, True
        if moved or not 0 < self.waited < _SETTLING:
            self.members, self.waited = members, 0
        size = min(abs(step - moved), WINSOR * self.jitter or math.inf)
        self.jitter += (size - self.jitter) / min(self.moments + 1.0, _MEMORY)
        self.load = min(max(self.load - moved, -_MOST_LOAD), _MOST_LOAD)
        self.moments += 1

    def surprise_of(self, median: float, time: float, effect: float) -> float:
        """Return the nats of surprise of a moment's median, to which the cycles add `effect`."""
        if self.values < _LEAST_MOMENTS:
            return 0.0
        if math.isnan(value := self._in_view(median, effect)):
            return 0.0 if median == 0.0 and self.rests.is_usual(time) else math.inf
        level = _tail(self._levels, value)
        step = 1.0 if math.isnan(self.previous) else _tail(self._steps, value - self.previous)
        return -math.log(min(2.0 * min(level, step), 1.0))

    def learn_median(self, median: float, spread: float, time: float, effect: float) -> None:
        if median:
            share = min(spread / abs(median), 1.0)
            self.diversity += (share - self.diversity) / min(self.values + 1.0, _MEMORY)
        self.surprise = self.surprise_of(median, time, effect) if self.is_shared else 0.0
        if median < 0.0 and not self.is_signed:
            self.is_signed = True
            self.restart()
        value = self._in_view(median, effect)
        self.values += not math.isnan(value)
        self.rests.learn(median, time)
        self._levels.update(value)
        self._steps.update(bounded(value - self.previous))
        self.previous = value

    def restart(self) -> None:
        """Forget the series, which has come to mean something else."""
        self.previous, self._levels, self._steps = math.nan, StudentT(), StudentT()
        self.values = 0

    def _in_view(self, median: float, effect: float) -> float:
        """What is never negative is judged in logs, where nothing is NaN."""
        if self.is_signed:
            return bounded(median * math.exp(self.load) - effect)
        return math.log(median) + self.load - effect if median > 0.0 else math.nan

    def learn_offset(self, z: float) -> None:
        self._offsets.update(bounded(z))
        self.offsets += 1

    def offset_chance(self, z: float) -> float:
        """Return the p-value of a member's standardised offset, by the offsets of all."""
        return _tail(self._offsets, z) if self.offsets >= _LEAST_OFFSETS else 1.0

    def offset_range(self, level: float) -> tuple[float, float]:
        return self._offsets.interval(level)

    def dump(self) -> list[Any]:
        models = self._levels, self._steps, self._offsets
        facts, rests = [getattr(self, name) for name in _FACTS], [self.rests.peak, self.rests.days]
        return [facts, [own.to_bytes() for own in models], rests]

    @classmethod
    def restored(cls, stored: list[Any]) -> Self:
        common = cls()
        for name, fact in zip(_FACTS, stored[0], strict=True):
            setattr(common, name, type(getattr(common, name))(fact))
        common._levels, common._steps, common._offsets = map(load_model, stored[1])
        common.rests = Rests(*stored[2])
        return common


def bounded(value: float) -> float:
    return math.copysign(MAX_MAGNITUDE, value) if abs(value) > MAX_MAGNITUDE else value


def _tail(model: StudentT, value: float) -> float:
    below = model.cdf(bounded(value))
    return max(2.0 * min(below, 1.0 - below), 1e-16)
