"""What a group knows of one member: a few numbers for each field."""

import math
from array import array
from typing import Any, Self

from streamgen.pipeline.peers.prior import Prior, posterior_variance

# A field's numbers. It is followed as it is and in logs, each with a mean and a sum of squares.
COUNT, PLAIN, _, LOGS, _, LAST, RISES, FALLS, STREAK, AVERAGE, NOT_POSITIVE, FRACTIONS, STEPS = (
    range(13)
)
VIEWS = (PLAIN, LOGS)
_WIDTH = 13
_MEMORY = 200.0  # values
_WINSOR = 3.5
#: After so many outliers in a row on one side, the member's level starts again.
_PATIENCE = 24.0
_MOST_VALUES = 8
_FACTS = (
    "group",
    "epoch",
    "tutored_until",
    "turn",
    "events",
    "time",
    "gap",
    "calm",
    "odd",
    "values",
)


class Member:
    """`numbers` holds its own data only: the prior is added when it is judged."""

    __slots__ = (*_FACTS, "numbers")

    def __init__(self, group: str, epoch: int, tutored_until: float) -> None:
        self.group, self.epoch, self.tutored_until = group, epoch, tutored_until
        self.numbers: dict[str, array[float]] = {}
        #: The recent values of each category.
        self.values: dict[str, list[str]] | None = None
        #: The number of its last event among the group's, and among its own.
        self.turn = self.events = 0
        #: The time of its last event, and the seconds from the one before.
        self.time = self.gap = math.nan
        #: The events since its last anomalous one.
        self.calm = 1_000
        #: Since when it has been unlike its peers, and for how many events.
        self.odd: tuple[float, int] | None = None

    def learn_number(self, name: str, value: float, priors: dict[int, Prior]) -> None:
        own = self.numbers.get(name)
        if own is None:
            own = self.numbers[name] = array("d", bytes(8 * _WIDTH))
        if abs(own[STREAK]) >= _PATIENCE:
            self.restart(name)
        if count := own[COUNT]:
            own[RISES] += value > own[LAST]
            own[FALLS] += value < own[LAST]
            step = value - own[LAST]
            own[STEPS] += step * step - own[STEPS] / _MEMORY * (count == _MEMORY)
        own[LAST] = value
        if value <= 0.0:
            own[NOT_POSITIVE] = 1.0
        if value % 1.0:
            own[FRACTIONS] = 1.0
        own[COUNT] = min(count + 1.0, _MEMORY)
        side = 0.0
        for view in VIEWS:
            seen = value if view == PLAIN else math.log(value) if value > 0.0 else own[view]
            gap = seen - own[view]
            if count and view in priors:
                variance = posterior_variance(priors[view], count, own[view + 1])[0]
                if abs(gap) > (limit := _WINSOR * math.sqrt(variance * (1.0 + 1.0 / count))):
                    gap = side = math.copysign(limit, gap)
            # A lasting change would widen the spread until it no longer showed.
            if not (side and own[STREAK] * side > 0.0):
                own[view] += gap / own[COUNT]
                fading = own[view + 1] / _MEMORY * (count == _MEMORY)
                own[view + 1] += gap * gap * count / (count + 1.0) - fading
        own[STREAK] = own[STREAK] * (own[STREAK] * side > 0.0) + (side > 0.0) - (side < 0.0)

    def restart(self, name: str) -> None:
        """Forget a field's level and spread."""
        own = self.numbers[name]
        for place in (COUNT, PLAIN, PLAIN + 1, LOGS, LOGS + 1, STREAK, AVERAGE, STEPS):
            own[place] = 0.0

    def has_had(self, name: str, value: str) -> bool:
        return self.values is not None and value in self.values.get(name, ())

    def learn_value(self, name: str, value: str) -> None:
        self.values = self.values or {}
        self.values[name] = [*self.values.get(name, ()), value][-_MOST_VALUES:]

    def dump(self) -> list[Any]:
        numbers = {name: own.tolist() for name, own in self.numbers.items()}
        return [numbers, *(getattr(self, name) for name in _FACTS)]

    @classmethod
    def restored(cls, stored: list[Any]) -> Self:
        (numbers, *facts), member = stored, cls("", 0, 0.0)
        for name, fact in zip(_FACTS, facts, strict=True):
            setattr(member, name, fact)
        member.numbers = {name: array("d", own) for name, own in numbers.items()}
        if any(len(own) != _WIDTH for own in member.numbers.values()):
            raise ValueError("a field has the wrong number of statistics")
        return member
