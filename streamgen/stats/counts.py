"""Weighted counts of categories or words, in bounded memory."""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats
from streamgen.core.limits import MAX_CELLS, MAX_COUNTED_VALUES
from streamgen.core.storage.snapshot import Storable
from streamgen.stats.checks import settings
from streamgen.stats.checks.inputs import read_category, read_weight
from streamgen.stats.checks.stored import checked_numbers
from streamgen.stats.moments import NEVER_LEARNED, NO_REVERT_WITH_FORGETTING

# The first lines of the table; each value has one of those that follow.
_KEPT, _DROPPED, _FIRST = range(3)


class Counts(Storable):
    """The weight of each value, for each group. An event costs only the values that it holds.

    When `capacity` values are held, the lighter half goes and only its total weight is kept.

    >>> counts = Counts()
    >>> for word in ("to", "be", "or", "not", "to", "be"):
    ...     counts.update(word)
    >>> counts.as_dict()
    {'to': 2.0, 'be': 2.0, 'or': 1.0, 'not': 1.0}
    """

    def __init__(self, capacity: int = 10_000, half_life: float | None = None) -> None:
        self.capacity = settings.whole("the number of values kept", capacity, 2, MAX_COUNTED_VALUES)
        self.half_life = half_life
        self.keep = settings.fading(half_life)
        self.values: list[Any] = []
        self._lines: dict[Hashable, int] = {}
        self._table = np.zeros((_FIRST, 1))
        self._text_bytes = 0
        # Forgetting makes new weight count for more, and so need not touch the table.
        self._unit = 1.0

    def __contains__(self, value: Hashable) -> bool:
        return value in self._lines

    def update(self, x: Hashable, w: float = 1.0) -> None:
        """Count `x` with weight `w`."""
        x, w = read_category(x), read_weight(w)
        if w and x is not None:
            self.forget(self.keep)
            self.add({x: 1.0}, 0, w)

    def revert(self, x: Hashable, w: float = 1.0) -> None:
        """Undo `update(x, w)`."""
        x, w = read_category(x), read_weight(w)
        if w and x is not None:
            self.remove({x: 1.0}, 0, w)

    def forget(self, keep: float) -> None:
        """Multiply the weight of everything learned by `keep`."""
        if keep != 1:
            self._unit /= settings.number("keep", keep, 1e-9, 1)
        if self._unit > 1e50:
            self._table /= self._unit
            self._unit = 1.0

    def merge(self, other: "Counts") -> None:
        """Add what `other` has learned."""
        values, theirs, dropped = list(other.values), other.weights(other.values), other.dropped()
        for group, column in enumerate(theirs.T.tolist()):
            self.add({v: w for v, w in zip(values, column, strict=True) if w}, group, 1.0)
        self._table[_DROPPED] += dropped * self._unit

    def weights(self, values: Iterable[Hashable]) -> Floats:
        """Return the weights of values that are held, as (values, groups)."""
        return self._table[[self._lines[value] for value in values]] / self._unit

    def weight(self, value: Hashable) -> float:
        """Return the weight of any value in the first group."""
        line = self._lines.get(value)
        return 0.0 if line is None else self._table.item(line, 0) / self._unit

    def kept(self) -> Floats:
        """Return each group's total weight of the values that are held."""
        return np.asarray(self._table[_KEPT] / self._unit)

    def dropped(self) -> Floats:
        """Return each group's total weight of the values that made room for others."""
        return np.asarray(self._table[_DROPPED] / self._unit)

    def as_dict(self) -> dict[Any, float]:
        """Return the first group's weight of each value."""
        return dict(zip(self.values, self.weights(self.values)[:, 0].tolist(), strict=True))

    def stored_bytes(self) -> int:
        """Return about how much of a snapshot the values and their weights take."""
        return self._text_bytes + len(self.values) * int(self._table[0].nbytes)

    def keep_heaviest(self, count: int) -> None:
        """Drop all but `count` values, and keep only the others' total weight."""
        held = self._table[_FIRST : _FIRST + len(self.values)]
        light, heavy = np.split(np.argsort(held.sum(axis=1), kind="stable"), [len(held) - count])
        heavy.sort()
        totals = [held[heavy].sum(axis=0), self._table[_DROPPED] + held[light].sum(axis=0)]
        self._hold([self.values[i] for i in heavy], np.vstack([totals, held[heavy]]))

    def regroup(self, groups: Sequence[int]) -> None:
        """Reorder the groups. A group that does not exist starts empty."""
        self._make_room(len(groups))
        used = self._table[: _FIRST + len(self.values)]
        self._table = np.pad(used, ((0, 0), (0, 1)))[:, np.minimum(groups, used.shape[1])]

    def add(self, amounts: Mapping[Any, float], group: int, w: float) -> None:
        """Add `w` times each value's amount to a group."""
        w *= self._unit
        for value, amount in amounts.items():
            line = self._lines.get(value) or self._admit(value)
            self._table[line, group] += w * amount
            self._table[_KEPT, group] += w * amount

    def check_removal(self, amounts: Mapping[Any, float], group: int, w: float) -> None:
        """Raise `BadInput` if `remove` would."""
        if self.keep < 1:
            raise BadInput(NO_REVERT_WITH_FORGETTING)
        lacking = 0.0
        for value, amount in amounts.items():
            held = self.weights([value])[0, group] if value in self else 0.0
            lacking += max((1 - 1e-9) * w * amount - held, 0.0)
        if lacking > self.dropped()[group]:
            raise BadInput(NEVER_LEARNED)

    def remove(self, amounts: Mapping[Any, float], group: int, w: float) -> None:
        """Undo `add`, or raise `BadInput` and change nothing."""
        self.check_removal(amounts, group, w)
        for value, amount in amounts.items():
            owed, line = w * amount * self._unit, self._lines.get(value)
            taken = min(owed, self._table[line, group]) if line else 0.0
            for place, part in ((line, taken), (_KEPT, taken), (_DROPPED, owed - taken)):
                if place is not None:
                    left = self._table[place, group] - part
                    self._table[place, group] = left if left > 1e-9 * part else 0.0
            if line and not self._table[line].any():
                self._release(line)

    def _admit(self, value: Hashable) -> int:
        groups = self._table.shape[1]
        self._make_room(groups)
        line = self._lines[value] = _FIRST + len(self.values)
        self.values.append(value)
        self._text_bytes += _text_bytes(value)
        if line == len(self._table):
            self._table = np.concatenate([self._table, np.zeros((line, groups))])
        return line

    def _release(self, line: int) -> None:
        """Move the last value into an empty line."""
        last = _FIRST + len(self.values) - 1
        self._text_bytes -= _text_bytes(self.values[line - _FIRST])
        self._lines[self.values[-1]] = line
        del self._lines[self.values[line - _FIRST]]
        self.values[line - _FIRST] = self.values[-1]
        self.values.pop()
        self._table[line] = self._table[last]
        self._table[last] = 0.0

    def _make_room(self, groups: int) -> None:
        limit = min(self.capacity, MAX_CELLS // groups)
        if len(self.values) >= limit:
            self.keep_heaviest(limit // 2)

    def _hold(self, values: list[Any], table: Floats) -> None:
        self.values, self._table = values, table
        self._lines = {value: line for line, value in enumerate(values, _FIRST)}
        self._text_bytes = sum(map(_text_bytes, values))

    def _state(self) -> dict[str, Any]:
        table = self._table[: _FIRST + len(self.values)]
        return {"values": self.values, "table": table, "unit": self._unit}

    def _restore(self, state: dict[str, Any]) -> None:
        values = list(state["values"])
        shape = _FIRST + len(set(values)), max(state["table"].shape[1], 1)
        if len(values) > self.capacity or len(set(values)) < len(values):
            raise ValueError("the values are repeated or too many")
        self._hold(values, checked_numbers(state["table"], shape, low=0))
        self._unit = settings.number("unit", state["unit"], 1, 1e50)


def _text_bytes(value: Hashable) -> int:
    return len(json.dumps(str(value))) + 1
