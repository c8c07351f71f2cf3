"""One entity's past in bounded memory."""

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgen.core.limits import MAX_NAME_LENGTH

#: The first fields are charted, and there is further room for those that get the blame.
FIRST_FIELDS, MOST_FIELDS = 8, 16
#: A row is an event, or else the lowest or the highest figures of a stretch of events.
NORMAL, ANOMALOUS, ALERT, LOWEST, HIGHEST = range(5)

_COLUMNS = ("number", "x", "log_likelihood", "score", "state")
_NUMBER, _X, _STATE, _FIRST_VALUE = 0, 1, 4, len(_COLUMNS)
_NO_RANGE = (math.nan,) * 3
_GAPS_TO_A_PACE = 50


class History:
    """Rows of `_COLUMNS`, each followed by every field's value, low and high."""

    __slots__ = ("_cells", "fields")

    def __init__(self) -> None:
        self._cells = array("d")
        self.fields: list[str] = []

    def __len__(self) -> int:
        return len(self._cells) // self.width

    @property
    def width(self) -> int:
        return len(_COLUMNS) + 3 * len(self.fields)

    def chart(self, names: Iterable[str], room: int = MOST_FIELDS) -> None:
        """Keep these fields from now on, while there are fewer than `room`."""
        for name in names:
            if name not in self.fields and len(self.fields) < room:
                if not isinstance(name, str) or len(name) > MAX_NAME_LENGTH:
                    raise ValueError("not the name of a field")
                if self._cells:
                    blank = np.full((len(self), 3), np.nan)
                    self._cells = array("d", np.hstack([self._rows(), blank]).tobytes())
                self.fields.append(name)

    def append(self, row: list[float], ranges: Mapping[str, Sequence[float | None]]) -> None:
        """Add an event. If its ranges are malformed, raise and add nothing."""
        if len(self.fields) < FIRST_FIELDS:
            self.chart(ranges.keys(), FIRST_FIELDS)
        cells: list[Any] = row
        for name in self.fields:
            value, low, high = ranges.get(name, _NO_RANGE)
            cells += value, low, high
        if None in cells:
            cells = [math.nan if cell is None else cell for cell in cells]
        self._cells.fromlist(cells)

    def drop_left_out(self) -> None:
        """Stop charting fields, such as row numbers, that had first values but never a range."""
        rows = self._rows()
        fields = rows[:, _FIRST_VALUE:].reshape(len(rows), len(self.fields), 3)
        is_kept = ~(np.isnan(fields[-1, :, 0]) & np.isnan(fields[:, :, 1]).all(axis=0))
        kept = np.hstack([rows[:, :_FIRST_VALUE], fields[:, is_kept].reshape(len(rows), -1)])
        self._cells, self.fields = array("d", kept.tobytes()), list(compress(self.fields, is_kept))

    def thin(self, size: int, since: float = 0) -> float:
        """Keep at most `size` rows, none before event number `since`. Return the first one kept.

        The newest events and all alerts stay. Of the rest, each stretch keeps only its bounds, as
        a sample would show patterns that are not there. If alerts alone are too many, the history
        starts later instead: a chart never shows a stretch without one of its alerts.
        """
        rows = self._rows()
        alerts = rows[rows[:, _STATE] == ALERT, _NUMBER]
        if len(alerts) > size // 2:
            since = max(since, alerts[-(size // 2) - 1] + 1)
        rows = rows[rows[:, _NUMBER] >= since]
        if len(rows) > size:
            keep = rows[:, _STATE] == ALERT
            keep[-(size // 4) :] |= rows[-(size // 4) :, _STATE] < LOWEST
            bounds = _bounds(rows[~keep], (size - int(keep.sum())) // 2)
            rows = np.vstack([bounds, rows[keep]])
            rows = rows[np.argsort(rows[:, _NUMBER], kind="stable")]
        self._cells = array("d", rows.tobytes())
        return since

    def pace(self) -> float:
        """Return the usual gap between the latest events, or 0 if there is none."""
        rows = np.array(self._cells[-_GAPS_TO_A_PACE * self.width :]).reshape(-1, self.width)
        gaps = np.diff(np.unique(rows[rows[:, _STATE] < LOWEST, _X]))
        return float(np.median(gaps)) if len(gaps) else 0.0

    def columns(self) -> dict[str, Any]:
        """Return the rows as the page draws them."""
        whole = self._rows().T
        columns = [whole[_NUMBER].tolist(), whole[_X].tolist(), *map(_rounded, whole[_X + 1 :])]
        fields = [
            {"name": name, "value": value, "low": low, "high": high}
            for name, value, low, high in zip(
                self.fields, *(columns[_FIRST_VALUE + part :: 3] for part in range(3)), strict=True
            )
        ]
        return dict(zip(_COLUMNS, columns, strict=False)) | {"fields": fields}

    def _rows(self) -> NDArray[np.float64]:
        return np.array(self._cells).reshape(-1, self.width)


def _bounds(rows: NDArray[np.float64], stretches: int) -> NDArray[np.float64]:
    """Return a `LOWEST` and a `HIGHEST` row for each of at most `stretches` runs of events."""
    numbers = rows[:, _NUMBER]
    # Each stretch lies inside one of the next thinning, as their lengths are powers of two.
    length = 2 ** math.ceil(math.log2((numbers[-1] - numbers[0] + 1) / max(stretches - 1, 1)))
    starts = np.flatnonzero(np.diff(numbers // length, prepend=-1))
    lowest, highest = np.fmin.reduceat(rows, starts), np.fmax.reduceat(rows, starts)
    # Not the extreme times, or one wrong clock would stretch it across the chart.
    lowest[:, _X], highest[:, _X] = rows[starts, _X], rows[np.append(starts[1:], 0) - 1, _X]
    lowest[:, _STATE], highest[:, _STATE] = LOWEST, HIGHEST
    highest[:, _NUMBER] = lowest[:, _NUMBER]
    return np.vstack([lowest, highest])


def _rounded(column: NDArray[np.float64]) -> list[float]:
    """Drop the digits that no chart can show, which are half of a report's size."""
    distinct = np.unique(column[np.isfinite(column)])
    with np.errstate(all="ignore"):
        step = float(np.median(np.diff(distinct))) if len(distinct) > 1 else 0.0
        if 1e-12 < step < 1e12 and np.abs(distinct).max() < 1e15:
            column = column.round(max(3 - math.floor(math.log10(step)), 3))
    rounded: list[float] = column.tolist()
    return rounded
