"""How often a key reports, and so how long a silence of it must be to mean something."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from streamgen.core.durations import DAY, HOUR, MINUTE, WEEK

# A key is regular once 20 gaps differ from their mean by under a third of it. Random arrivals
# differ by 0.74 of it. They come in bursts too, so they need more gaps, over a longer time.
_REGULAR_GAPS, _MOST_JITTER = 20, 1 / 3
#: Less may be a single burst.
_REGULAR_AGE = MINUTE
_RANDOM_GAPS, _RANDOM_AGE, _RANDOM_SILENCE = 50, HOUR, MINUTE
_MEMORY = 32
# A silence is so many mean gaps, and so many times the longest. After n random arrivals, the
# chance that a gap is ever three times the longest is 3 / n².
MEAN_GAPS, _LONGEST_GAPS = 5.0, 3.0
#: The longest gap counts half after this long, and so many gaps.
_HALF_LIFE, _HALF_LIFE_GAPS = 2.0 * WEEK, 1_000.0
#: Until there is a limit, a gap of over so many mean ones is taken for an outage.
_YOUNG_GAPS = 20.0
_MOST_ABSENCES = 24
# An absence is a habit if so many earlier ones began at its time of day. Or else several a day
# must fill a share of the time.
_ON_SCHEDULE, _OFTEN, _SHARE_OF_TIME = 2, 3, 0.2


@dataclass(slots=True)
class Rhythm:
    """All times are by the key's own clock."""

    time: float = math.inf
    previous: float = math.inf
    #: The mean gap, its mean deviation, and the longest gap that was no silence.
    interval: float = 0.0
    jitter: float = 0.0
    longest: float = 0.0
    gaps: int = 0
    age: float = 0.0
    #: The start and the length of each recent silence that ended.
    absences: tuple[tuple[float, float], ...] = ()

    @property
    def limit(self) -> float:
        """The seconds without a report that are a silence. It is infinite until that is known."""
        limit = max(MEAN_GAPS * self.interval, _LONGEST_GAPS * self.longest)
        is_regular = self.gaps >= _REGULAR_GAPS and self.jitter <= _MOST_JITTER * self.interval
        if is_regular and self.age >= _REGULAR_AGE:
            return limit
        is_known = self.gaps >= _RANDOM_GAPS and self.age >= _RANDOM_AGE
        return max(limit, _RANDOM_SILENCE) if is_known else math.inf

    def hear(self, time: float) -> None:
        gap, before = time - self.time, self.previous
        self.previous, self.time = self.time, time
        if gap <= 0.0:
            if gap and self.absences:  # a time that was too far ahead left no absence
                self.absences = tuple(own for own in self.absences if own[0] + own[1] <= time)
            return
        if self.gaps == 1 and _YOUNG_GAPS * gap < self.interval:  # the first time may be wrong
            self.gaps, self.interval, self.jitter, self.age = 0, 0.0, 0.0, 0.0
        interval = self.interval
        if self.longest < gap <= 2.0 * interval:  # every other gap of a regular key
            self.longest = gap
        elif gap > self.longest:
            self._hear_long_gap(min(gap, abs(time - before)))  # or one that was too far back
        else:
            self.longest *= 1.0 - min(gap / _HALF_LIFE, 1.0 / _HALF_LIFE_GAPS) * math.log(2.0)
        if gap > 4.0 * interval > 0.0:  # one outage must not change what is usual
            gap = 4.0 * interval
        self.gaps = gaps = self.gaps + 1
        weight = 1.0 / (gaps if gaps < _MEMORY else _MEMORY)
        self.interval = interval = interval + weight * (gap - interval)
        self.jitter += weight * (abs(gap - interval) - self.jitter)
        self.age += gap

    def is_habit(self, silent: float) -> bool:
        """Say whether the key usually stays away for so many seconds, from its last report."""
        limit, on_schedule, alike = self.limit, 0, []
        for start, length in self.absences:
            leeway, cycle = max(limit, length / 8.0), WEEK if length > DAY else DAY
            miss = abs(math.remainder(self.time - start, cycle))
            on_schedule += miss <= leeway and silent <= length + leeway
            if 2.0 * length >= silent:
                alike.append((start, length))
        if on_schedule >= _ON_SCHEDULE or len(alike) < _OFTEN:
            return on_schedule >= _ON_SCHEDULE
        span, away = self.time - alike[0][0], sum(length for _, length in alike)
        return span < len(alike) * DAY / 2.0 and away >= _SHARE_OF_TIME * span

    def dump(self) -> tuple[float, ...]:
        own = self.time, self.previous, self.interval, self.jitter, self.longest, self.gaps
        return *own, self.age, *(number for absence in self.absences for number in absence)

    @classmethod
    def restored(cls, stored: Sequence[float]) -> Self:
        time, previous, interval, jitter, longest, gaps, age, *rest = map(float, stored)
        absences = tuple(zip(rest[::2], rest[1::2], strict=True))
        return cls(time, previous, interval, jitter, longest, int(gaps), age, absences)

    def _hear_long_gap(self, gap: float) -> None:
        limit = self.limit
        if limit == math.inf:
            limit = _YOUNG_GAPS * self.interval
            self.longest = max(self.longest, min(gap, limit))
        if gap <= limit:
            self.longest = max(self.longest, gap)
        elif self.gaps:
            self.absences = (*self.absences, (self.previous, gap))[-_MOST_ABSENCES:]
