"""Many keys' detectors, given a batch of their events in one compiled call."""

from collections.abc import Hashable

import numpy as np

from streamgen.anomaly.driver.engine import Engine
from streamgen.anomaly.engine import step
from streamgen.anomaly.engine.state import FIRST_FIELD
from streamgen.core.kernels import Floats

_LEAST_RUN = 4  # fewer rows would not repay the cost of encoding them by the column


class Crowd:
    """Row i of `rows`, a time, an offset and the numbers `names`, is for engine `owners[i]`."""

    def __init__(self, names: tuple[Hashable, ...], rows: Floats, owners: list[int]) -> None:
        self._names, self._rows, self._owners = names, rows, np.array(owners)
        self._engines: list[Engine | None] = [None] * (max(owners) + 1)
        self._addresses = np.zeros(len(self._engines), np.int64)
        self._out = np.empty((len(rows), step.VERDICT + 3 * len(names)))

    def seat(self, owner: int, engine: Engine | None) -> bool:
        """Say which engine an owner has now, after any change to it. Return if the rows fit it."""
        columns = engine and engine.columns
        fits = bool(columns and (columns.numbers, columns.categories) == (self._names, ()))
        if engine is None or not fits or engine.columns.width != FIRST_FIELD + len(self._names):
            self._engines[owner], self._addresses[owner] = None, 0
            return False
        self._engines[owner], self._addresses[owner] = engine, engine.lend()
        return True

    def learn_ordinary(self, start: int) -> tuple[Floats, Floats]:
        """Judge and learn rows from `start`, up to one that is anomalous or has no engine.

        Return each one's verdict, and each field's value, low and high.
        """
        engines = [self._engines[owner] for owner in self._owners[start : start + _LEAST_RUN]]
        if (engine := engines[0]) is None or None in engines:
            return self._out[:0], self._out[:0]
        blocks, out = self._addresses[self._owners[start:]], self._out[start:]
        count = step.advance(
            blocks, self._rows[start:], out, engine.rule, False, step.LEARN_ORDINARY
        )
        ranges = out[:count, step.VERDICT :].reshape(count, len(self._names), 3)
        return out[:count, : step.VERDICT], ranges
