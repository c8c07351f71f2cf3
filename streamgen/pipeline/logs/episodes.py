"""How often something has come lately in a stream, and so how surprising the next time is."""

import math
from dataclasses import dataclass

from streamgen.core.durations import HOUR, MINUTE, WEEK

#: What comes within so long of an episode's start is part of it.
LENGTH = 10.0 * MINUTE
# An episode counts by the square of the stream's age then over its age now, so a young stream's
# soon fade. The counts are then worth a third of the age, or of the memory if that is shorter.
_MEMORY, _PRIOR = 2.0 * WEEK, 0.25
#: A stream is settled if its next episode is expected in no less time, and no fewer lines.
_SETTLED_SECONDS, _SETTLED_LINES = 2.0 * HOUR, 200.0
_LEAST_AGE, _LEAST_LINES = 3.0 * LENGTH, 100
#: The chance that an episode is x times the largest lately falls as this power of x.
_TAIL = 3.0


@dataclass(slots=True)
class Episodes:
    """Ages are the seconds since the stream began. Its first episode is no evidence.

    As in Good and Turing's estimate, the chance of the unseen is the rate at which it has come.
    Here that is the posterior mean of a Poisson rate.
    """

    #: The earlier episodes, and the size of the largest, as they counted at the age `counted`.
    count: float = 0.0
    largest: float = 0.0
    counted: float = 0.0
    #: The latest episode's start and its size so far.
    start: float = 0.0
    size: float = 0.0

    def judge(self, size: float, age: float, lines: int, span: float) -> tuple[float, bool]:
        """Take the size that an episode has reached. Return its chance, and if that was settled.

        `span` is the seconds that this look at the stream covers, or 0 for one line.
        """
        if not self.is_on(age):
            self._count_latest()
            self.start, self.size = age, 0.0
        self.size = max(self.size, size)
        if self.start < _LEAST_AGE or lines < _LEAST_LINES:
            return 1.0, False
        left = _fading(self.counted, self.start)
        rate = (_PRIOR + self.count * left) / (min(self.start, 3.0 * _MEMORY) / 3.0)
        a_line = rate * age / lines
        chance = -math.expm1(-max(rate * span, a_line))
        excess = max(self.size / max(self.largest * math.sqrt(left), 1.0), 1.0)
        return (
            chance / excess**_TAIL,
            rate * _SETTLED_SECONDS < 1.0 and a_line * _SETTLED_LINES < 1.0,
        )

    def is_on(self, age: float) -> bool:
        return age < self.start + LENGTH

    def _count_latest(self) -> None:
        if self.start:
            left = _fading(self.counted, self.start)
            self.count, self.counted = self.count * left + 1.0, self.start
            self.largest = max(self.largest * math.sqrt(left), self.size)


def _fading(then: float, now: float) -> float:
    return math.exp((then - now) / _MEMORY) * (then / now) ** 2
