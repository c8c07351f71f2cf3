"""What a group's members are like while they start: hot, slow or idle for their first events."""

import math
import statistics
from typing import Any, Self

from streamgen.anomaly.engine.learn import WARM_UP
from streamgen.pipeline.peers import member as m
from streamgen.pipeline.peers.effects import Effects
from streamgen.pipeline.peers.prior import Prior
from streamgen.robust.kernels.student import WINSOR

#: A departure at some age is a habit if so many members have had it, of so many in a row.
_WITNESSES, _RECENT = 3, 16
#: Each of the first events is an age of its own. After them, so many ages make a doubling.
_SINGLE, _IN_A_DOUBLING = 8, 4
_MOST_FIELDS = 32
_AGE_OF = [
    n if n < _SINGLE else _SINGLE + int(_IN_A_DOUBLING * math.log2(n / _SINGLE))
    for n in range(WARM_UP)
]
#: A member's key, its place among those that reached the age, its view, and its distance in that.
_Witness = tuple[str | None, int, int, float]


class Ages:
    """Only gross departures from the prior are kept, so a group without any costs little."""

    def __init__(self) -> None:
        #: The members that have reached each age.
        self._reached = [0] * (_AGE_OF[-1] + 1)
        self._witnesses: dict[str, dict[int, list[_Witness]]] = {}

    def review(
        self,
        key: str | None,
        events: int,
        values: dict[str, tuple[float, int, Prior]],
        learn: bool,
    ) -> Effects:
        """Return what a member's age explains of each field's value, in its view, given its prior.

        A habit only excuses. A member that starts without it is as ordinary as ever.
        """
        effects, age = Effects(), _AGE_OF[events]
        self._reached[age] += learn and (not events or _AGE_OF[events - 1] != age)
        for name, (value, view, prior) in values.items():
            distance = (math.log(value) if view == m.LOGS else value) - prior.centre
            reach = WINSOR * math.sqrt(prior.between + prior.within)
            if abs(distance) <= reach:
                continue
            habit = self._habit(name, age, view)
            if habit * distance > 0.0 and abs(distance) < abs(habit) + reach:
                part = habit if abs(distance - habit) < reach / WINSOR else distance
                effects[name] = (part, 0.0) if view == m.LOGS else (0.0, part)
            if learn and (name in self._witnesses or len(self._witnesses) < _MOST_FIELDS):
                ages = self._witnesses.setdefault(name, {})
                others = [own for own in ages.get(age, ()) if own[0] != key]
                ages[age] = [*others, (key, self._reached[age], view, distance)][-_WITNESSES:]
        return effects

    def dump(self) -> list[Any]:
        return [self._reached, self._witnesses]

    @classmethod
    def restored(cls, stored: list[Any]) -> Self:
        ages = cls()
        ages._reached = [int(count) for count, _ in zip(stored[0], ages._reached, strict=True)]
        ages._witnesses = {
            name: {int(age): [*map(tuple, each)] for age, each in own.items()}
            for name, own in stored[1].items()
        }
        return ages

    def _habit(self, name: str, age: int, view: int) -> float:
        """Return the usual departure at this age, or 0."""
        each, since = self._witnesses.get(name, {}).get(age, ()), self._reached[age] - _RECENT
        distances = [distance for _, at, own, distance in each if own == view and at > since]
        is_habit = len(distances) == _WITNESSES and min(distances) * max(distances) > 0.0
        return statistics.median(distances) if is_habit else 0.0
