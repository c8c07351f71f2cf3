"""What a group knows of one member: a few statistics for each field."""

import functools
import math
from typing import Any, Self

import numpy as np

from streamgen.core.kernels import Floats, Ints, lean_kernel, shared
from streamgen.pipeline.peers import offsets
from streamgen.pipeline.peers.prior import posterior_variance

# A field's statistics. It has two views, plain and in logs, each with a mean and a sum of squares.
COUNT, PLAIN, _, LOGS, _, LAST, RISES, FALLS, STREAK, AVERAGE, NOT_POSITIVE, FRACTIONS, STEPS = (
    range(13)
)
VIEWS = (PLAIN, LOGS)
MOST_FIELDS = 256
_WIDTH = 13
_MEMORY = 200.0  # values
_WINSOR = 3.5
#: After so many outliers in a row on one side, the member's level starts again.
_PATIENCE = 24.0
_MOST_VALUES = 8
_NO_FIELDS, _NO_OFFSETS = np.zeros((0, _WIDTH)), np.zeros((0, offsets.WIDTH))
_FACTS = "group", "epoch", "handover", "turn", "events", "time", "gap", "calm", "unlike", "values"


class Member:
    """`numbers` has a row for each of `names`, from its own data: the prior is added to judge."""

    __slots__ = (*_FACTS, "names", "numbers", "offsets", "rank", "start")

    def __init__(self, group: str, epoch: int, handover: float) -> None:
        #: Until the time `handover` the group judges it, however many events it has had.
        self.group, self.epoch, self.handover = group, epoch, handover
        self.names: tuple[str, ...] = ()
        self.numbers: Floats = _NO_FIELDS
        #: Like `numbers`, its offsets from the median, if its group moves together.
        self.offsets: Floats = _NO_OFFSETS
        #: A hash of its key, from 0 to 1, by which moments sample. It is NaN until it is needed.
        self.rank = math.nan
        #: For each field that has been far from the prior since its first event: how far.
        self.start: dict[str, list[Any]] | None = None
        #: The recent values of each category.
        self.values: dict[str, list[str]] | None = None
        #: The number of its last event among the group's, and among its own.
        self.turn = self.events = 0
        #: The time of its last event, and the seconds from the one before.
        self.time = self.gap = math.nan
        #: The events since its last anomalous one.
        self.calm = 1_000
        #: Since when it has been unlike its peers, and for how many events.
        self.unlike: tuple[float, int] | None = None

    def field(self, name: str) -> Any:
        """Return a writable view of a field's statistics, as Python floats, or None."""
        return self.numbers[self.names.index(name)].data if name in self.names else None

    def learn_numbers(self, names: tuple[str, ...], values: Floats, priors: Floats) -> None:
        """`priors` is the group's `variance_priors` for these names."""
        self.names, rows = _add_names(self.names, names)
        if len(self.names) > len(self.numbers):
            self.numbers = _grown(self.numbers, len(self.names))
        _learn(self.numbers, rows, values, priors)

    def make_room_for_offsets(self, names: tuple[str, ...]) -> Ints:
        """Return the row of each of the names that it has just learned, or -1."""
        if len(self.names) > len(self.offsets):
            self.offsets = _grown(self.offsets, len(self.names))
        return _add_names(self.names, names)[1]

    def start_epoch(self, epoch: int) -> None:
        """Forget the levels, from which its group now takes out other cycles."""
        self.epoch = epoch
        for own in self.numbers:
            restart(own)

    def has_had(self, name: str, value: str) -> bool:
        return self.values is not None and value in self.values.get(name, ())

    def learn_value(self, name: str, value: str) -> None:
        self.values = self.values or {}
        self.values[name] = [*self.values.get(name, ()), value][-_MOST_VALUES:]

    def dump(self) -> list[Any]:
        numbers = dict(zip(self.names, self.numbers.tolist(), strict=True))
        facts = (getattr(self, name) for name in _FACTS)
        return [numbers, *facts, self.offsets.tolist(), self.start]

    @classmethod
    def restored(cls, stored: list[Any]) -> Self:
        (numbers, *facts), member = stored, cls("", 0, 0.0)
        for name, fact in zip(_FACTS, facts[: len(_FACTS)], strict=True):
            setattr(member, name, fact)
        member.names = _add_names((), tuple(numbers))[0]  # which all such members then share
        member.numbers = np.array([*numbers.values()] or _NO_FIELDS, np.float64)
        rows, member.start = facts[len(_FACTS) :] or ([], None)  # format version 2 has neither
        member.offsets = np.array(rows or _NO_OFFSETS, np.float64)
        shapes = member.numbers.shape, member.offsets.shape[1:]
        if shapes != ((len(member.names), _WIDTH), (offsets.WIDTH,)):
            raise ValueError("a field has the wrong number of statistics")
        return member


def _grown(table: Floats, rows: int) -> Floats:
    grown = np.zeros((rows, table.shape[1]))
    grown[: len(table)] = table
    return grown


@shared
def restart(own: Any) -> None:
    """Forget a field's level and spread."""
    for place in (COUNT, PLAIN, PLAIN + 1, LOGS, LOGS + 1, STREAK, AVERAGE, STEPS):
        own[place] = 0.0


@functools.lru_cache(maxsize=256)
def _add_names(known: tuple[str, ...], names: tuple[str, ...]) -> tuple[tuple[str, ...], Ints]:
    """Return `known` with the new `names`, and each one's row, or -1 if there is no room for it."""
    every = tuple(dict.fromkeys(known + names))[:MOST_FIELDS]
    row_of = {name: row for row, name in enumerate(every)}
    return every, np.array([row_of.get(name, -1) for name in names], np.int64)


@lean_kernel
def _learn(numbers: Floats, rows: Ints, values: Floats, priors: Floats) -> None:
    """Add values[j] to numbers[rows[j]], by Welford's update with outliers winsorised."""
    for j in range(len(rows)):
        if rows[j] < 0:
            continue
        own, value = numbers[rows[j]], values[j]
        if abs(own[STREAK]) >= _PATIENCE:
            restart(own)
        count, side = own[COUNT], 0.0
        if count:
            own[RISES] += value > own[LAST]
            own[FALLS] += value < own[LAST]
            step = value - own[LAST]
            own[STEPS] += step * step - own[STEPS] / _MEMORY * (count == _MEMORY)
        own[LAST], own[COUNT] = value, min(count + 1.0, _MEMORY)
        if value <= 0.0:
            own[NOT_POSITIVE] = 1.0
        if value % 1.0:
            own[FRACTIONS] = 1.0
        for k in range(len(VIEWS)):
            view, freedom, within = VIEWS[k], priors[j, k, 0], priors[j, k, 1]
            seen = value if view == PLAIN else math.log(value) if value > 0.0 else own[view]
            gap = seen - own[view]
            if count and freedom:
                variance = posterior_variance(freedom, within, count, own[view + 1])[0]
                limit = _WINSOR * math.sqrt(variance * (1.0 + 1.0 / count))
                if abs(gap) > limit:
                    gap = side = math.copysign(limit, gap)
            # Only the first outlier of a streak is learned, or a lasting change would widen the
            # spread until it no longer showed.
            if not own[STREAK] * side > 0.0:
                own[view] += gap / own[COUNT]
                fading = own[view + 1] / _MEMORY * (count == _MEMORY)
                own[view + 1] += gap * gap * count / (count + 1.0) - fading
        own[STREAK] = own[STREAK] * (own[STREAK] * side > 0.0) + (side > 0.0) - (side < 0.0)
