"""What a group's members are like while they start: hot, slow or idle for their first events."""

import math
import statistics
from typing import Any, Self

from streamgen.anomaly.engine.state import WARM_UP
from streamgen.pipeline.peers import member as m
from streamgen.pipeline.peers.effects import Effects
from streamgen.pipeline.peers.member import Member
from streamgen.pipeline.peers.prior import Prior
from streamgen.robust.kernels.student import WINSOR

#: A departure at some age is a habit if so many members have had it, of so many in a row.
_WITNESSES, _RECENT = 3, 16
#: Each of the first events is an age of its own. After them, so many ages make a doubling.
_SINGLE, _IN_A_DOUBLING = 8, 4
_MOST_FIELDS = 32
_MOST = 20.0  # in logs
_AGE_OF = [
    n if n < _SINGLE else _SINGLE + int(_IN_A_DOUBLING * math.log2(n / _SINGLE))
    for n in range(WARM_UP)
]
#: The members that had started when a start ended, its view, and its distance in that.
_Witness = tuple[int, int, float]


class Ages:
    """Only gross departures from the prior are kept, so a group without any costs little."""

    def __init__(self) -> None:
        self._started = 0
        self._witnesses: dict[str, dict[int, list[_Witness]]] = {}

    def review(
        self,
        member: Member,
        values: dict[str, tuple[float, int, Prior]],
        learn: bool,
    ) -> Effects:
        """Return what a member's age explains of each field's value, in its view, given its prior.

        A start is a departure from the first event on. It counts for a habit once it has ended,
        as one that does not end is a fault. A habit only excuses.
        """
        effects, age, start = Effects(), _AGE_OF[member.events], dict(member.start or {})
        self._started += learn and not member.events
        for name, (value, view, prior) in values.items():
            if member.events and name not in start:
                continue
            distance = (math.log(value) if view == m.LOGS else value) - prior.centre
            reach = WINSOR * math.sqrt(prior.between + prior.within)
            if abs(distance) > (reach if not member.events else reach / WINSOR):
                start[name] = [each for each in start.get(name, ()) if each[0] != age]
                if abs(distance) > reach:
                    start[name].append((age, view, distance))
            elif (own := start.pop(name, [])) and learn:
                self._witness(name, own)
            habit = self._habit(name, age, view)
            if habit * distance > 0.0 and abs(distance) < abs(habit) + reach:
                part = habit if abs(distance - habit) < reach / WINSOR else distance
                is_logs = view == m.LOGS
                effects[name] = (min(max(part, -_MOST), _MOST), 0.0) if is_logs else (0.0, part)
        if learn:
            member.start = start if start and member.events + 1 < WARM_UP else None
        return effects

    def _witness(self, name: str, start: list[Any]) -> None:
        if name in self._witnesses or len(self._witnesses) < _MOST_FIELDS:
            ages = self._witnesses.setdefault(name, {})
            for age, view, distance in start:
                ages[age] = [*ages.get(age, ()), (self._started, view, distance)][-_WITNESSES:]

    def dump(self) -> list[Any]:
        return [self._started, self._witnesses]

    @classmethod
    def restored(cls, stored: list[Any]) -> Self:
        ages = cls()
        ages._started = int(stored[0])
        ages._witnesses = {
            name: {int(age): [*map(tuple, each)] for age, each in own.items()}
            for name, own in stored[1].items()
        }
        return ages

    def _habit(self, name: str, age: int, view: int) -> float:
        """Return the usual departure at this age, or 0."""
        each, since = self._witnesses.get(name, {}).get(age, ()), self._started - _RECENT
        distances = [distance for at, own, distance in each if own == view and at > since]
        is_habit = len(distances) == _WITNESSES and min(distances) * max(distances) > 0.0
        return statistics.median(distances) if is_habit else 0.0
