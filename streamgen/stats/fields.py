"""From named values to the rows that kernels take."""

import math
import operator
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats, Ints
from streamgen.core.limits import MAX_FIELDS, MAX_MAGNITUDE
from streamgen.stats.checks.inputs import read_event, read_number

_FLOAT_OR_NONE = {float, type(None)}


class Fields:
    """A fixed set of numeric fields. They are sorted, so no result depends on a dict's order."""

    def __init__(self, names: Iterable[Hashable] = ()) -> None:
        self.names = tuple(sorted(dict.fromkeys(names), key=_rank))
        if len(self.names) > MAX_FIELDS:
            raise BadInput(f"a model is limited to {MAX_FIELDS:,} fields")
        self.index = {name: j for j, name in enumerate(self.names)}
        self._pick: Any = operator.itemgetter(*self.names) if self.names else None
        # An event is usually scored and then learned, so the last one's row is kept.
        self._last: tuple[Any, Any] = None, None

    def __reduce__(self) -> tuple[Any, ...]:
        return Fields, (self.names,)

    def __len__(self) -> int:
        return len(self.names)

    def read(self, x: Mapping[Any, Any], grow: bool = False) -> tuple["Fields", Floats]:
        """Return `x` as a row with NaN for what is missing, and the fields of that row.

        Unknown fields are left out, unless `grow` asks for a wider `Fields` that has them. The
        row must not be changed.
        """
        size = len(self.names)
        if type(x) is dict and len(x) == size:
            try:
                event, row = self._last
                if x == event:
                    return self, row
                values = self._pick(x) if size > 1 else (self._pick(x),)
                # One call finds any value that is missing, too large or no number at all.
                if math.hypot(*values) <= MAX_MAGNITUDE:
                    row = np.fromiter(values, float, size)
                    self._last = x.copy(), row
                    return self, row
            except (KeyError, TypeError, ValueError, OverflowError):
                pass
        if type(x) is dict and self._has_only_holes(x):
            return self, np.array([*map(x.get, self.names)], float)
        numbers = {name: read_number(value, name) for name, value in read_event(x).items()}
        fields = self.union(name for name, v in numbers.items() if v == v) if grow else self
        return fields, np.array([numbers.get(name, math.nan) for name in fields.names], float)

    def _has_only_holes(self, x: dict[Any, Any]) -> bool:
        """Say whether each value is a sound float or None, and of a known field."""
        is_plain = (
            _FLOAT_OR_NONE.issuperset(map(type, x.values())) and x.keys() <= self.index.keys()
        )
        return is_plain and math.hypot(*filter(None, x.values())) <= MAX_MAGNITUDE

    def stack(self, columns: Mapping[Hashable, Floats], size: int) -> Floats:
        """Return `size` rows, with NaN for the fields that `columns` lacks."""
        rows = np.empty((size, len(self)))
        for j, name in enumerate(self.names):
            rows[:, j] = columns.get(name, math.nan)
        return rows

    def gather(
        self, columns: Mapping[Hashable, Floats], weights: Floats
    ) -> tuple["Fields", Floats, Ints]:
        """Return the fields that `columns` need, the rows that have weight, and their places."""
        used = np.flatnonzero(weights)
        if len(used) < len(weights):
            columns = {name: column[used] for name, column in columns.items()}
        new = (name for name in columns if name not in self.index)
        fields = self.union(name for name in new if _has_value(columns[name]))
        return fields, fields.stack(columns, len(used)), used

    def union(self, names: Iterable[Hashable]) -> "Fields":
        """Return these fields and `names`: the same object, if none is new."""
        new = [name for name in names if name not in self.index]
        return Fields([*self.names, *new]) if new else self

    def positions(self, part: "Fields") -> list[int]:
        """Return where each field of `part` is."""
        return [self.index[name] for name in part.names]

    def label(self, row: Floats) -> dict[Any, float]:
        """Return a row as a dict."""
        return dict(zip(self.names, row.tolist(), strict=True))

    def label_matrix(self, matrix: Floats) -> dict[Any, dict[Any, float]]:
        """Return a square matrix as a dict of dicts."""
        return {name: self.label(row) for name, row in zip(self.names, matrix, strict=True)}


def _has_value(column: Floats) -> bool:
    return not (np.isnan(column[:1]).all() and np.isnan(column).all())


def _rank(name: Hashable) -> tuple[bool, Any]:
    return (False, name) if isinstance(name, int | np.integer) else (True, str(name))
