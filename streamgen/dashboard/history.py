"""One entity's past in bounded memory."""

import math
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgen.core.limits import MAX_NAME_LENGTH

MAX_CHARTED_FIELDS, LONGEST_NAME = 8, 120
NORMAL, WARMING_UP, ANOMALOUS, ALERT = range(4)

_COLUMNS = ("number", "x", "log_likelihood", "score", "state")
_NUMBER, _SCORE, _STATE, _FIRST_VALUE = 0, 3, 4, len(_COLUMNS)
_NO_RANGE = (math.nan,) * 3


class History:
    """A row for each kept event: `_COLUMNS`, then each field's value, low and high."""

    __slots__ = ("_cells", "_fields")

    def __init__(self) -> None:
        self._cells = array("d")
        self._fields: list[str] = []

    def __len__(self) -> int:
        return len(self._cells) // self.width

    @property
    def width(self) -> int:
        return len(_COLUMNS) + 3 * len(self._fields)

    def append(self, row: list[float], ranges: Mapping[str, Sequence[float | None]]) -> None:
        """Add an event. If its ranges are malformed, raise and add nothing."""
        if len(self._fields) < MAX_CHARTED_FIELDS:
            for name in ranges:
                if name not in self._fields and len(self._fields) < MAX_CHARTED_FIELDS:
                    if not isinstance(ranges, Mapping) or len(name) > MAX_NAME_LENGTH:
                        raise ValueError("not the ranges of fields")
                    self._add_field(name)
        cells: list[Any] = row
        for name in self._fields:
            value, low, high = ranges.get(name, _NO_RANGE)
            cells += value, low, high
        if None in cells:
            cells = [math.nan if cell is None else cell for cell in cells]
        self._cells.fromlist(cells)

    def thin(self, size: int, since: float = 0) -> float:
        """Keep at most `size` rows, none before event number `since`. Return the first one kept.

        The newest rows and all alerts stay. Of the rest, each stretch keeps its highest score and
        its extreme values. If alerts alone are too many, the history starts later instead: a
        chart never shows a stretch without one of its alerts.
        """
        rows = self._rows()
        alerts = rows[rows[:, _STATE] == ALERT, _NUMBER]
        if len(alerts) > size // 2:
            since = max(since, alerts[-(size // 2) - 1] + 1)
        rows = rows[rows[:, _NUMBER] >= since]
        if len(rows) > size:
            keep = rows[:, _STATE] == ALERT
            keep[-(size // 4) :] = True
            older = rows[: -(size // 4)]
            keep[_outstanding(older, (size - int(keep.sum())) // 3)] = True
            rows = rows[keep]
        self._cells = array("d", rows.tobytes())
        return since

    def columns(self) -> dict[str, Any]:
        """Return the rows as the page draws them."""
        columns = self._rows().T.tolist()
        fields = [
            {"name": name[:LONGEST_NAME], "value": value, "low": low, "high": high}
            for name, value, low, high in zip(
                self._fields, *(columns[_FIRST_VALUE + part :: 3] for part in range(3)), strict=True
            )
        ]
        return dict(zip(_COLUMNS, columns, strict=False)) | {"fields": fields}

    def _rows(self) -> NDArray[np.float64]:
        return np.array(self._cells).reshape(-1, self.width)

    def _add_field(self, name: str) -> None:
        if self._cells:
            blank = np.full((len(self), 3), np.nan)
            self._cells = array("d", np.hstack([self._rows(), blank]).tobytes())
        self._fields.append(name)


def _outstanding(rows: NDArray[np.float64], stretches: int) -> NDArray[np.intp]:
    """Return the indices of up to three rows from each of `stretches` equal runs of events."""
    numbers = rows[:, _NUMBER] - rows[0, _NUMBER]
    stretch = numbers * max(stretches, 1) // (numbers[-1] + 1)
    starts = np.flatnonzero(np.diff(stretch, prepend=-1))
    value = rows[:, _FIRST_VALUE if rows.shape[1] > _FIRST_VALUE else _SCORE]
    orders = (np.lexsort((merit, stretch)) for merit in (-rows[:, _SCORE], value, -value))
    return np.concatenate([order[starts] for order in orders])
