"""A dataframe's way through the detector: runs of ordinary rows never leave the engine."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamgen.anomaly import verdicts
from streamgen.anomaly.driver.engine import Engine
from streamgen.anomaly.driver.wall_clock import WallClock
from streamgen.anomaly.engine import step
from streamgen.anomaly.engine.state import FIRST_FIELD
from streamgen.anomaly.result import Result
from streamgen.core.errors import BadInput
from streamgen.core.kernels import Floats

Table: TypeAlias = Mapping[Hashable, NDArray[Any]]
_CHUNK = 4_096
_BAND = {"expected": step.EXPECTED, "low": step.LOW, "high": step.HIGH}


class FrameRun:
    """The rows of a frame, how many are `done`, and their results, perhaps with `details`."""

    def __init__(
        self, columns: Table, size: int, time: Hashable | None, clock: WallClock, details: bool
    ) -> None:
        self._columns, self._size, self.details = dict(columns), size, details
        self._bands: dict[Hashable, Floats] = {}
        self._times = np.broadcast_to([math.nan, 0.0], (self._size, FIRST_FIELD))
        if time is not None:
            if time not in self._columns:
                raise BadInput(f"the frame has no column {time!r} to take times from")
            times = list(map(clock.read, self._columns.pop(time).tolist()))
            self._times = np.array(times, np.float64).reshape(-1, FIRST_FIELD)
        self._numeric = all(column.dtype == np.float64 for column in self._columns.values())
        self._judged = np.zeros((self._size, step.VERDICT))
        self._results: dict[int, Result] = {}
        self._rows, self._rows_from, self._rows_of = np.empty((0, 0)), 0, 0
        self.done = 0

    def __len__(self) -> int:
        return self._size

    def learn_ordinary(self, model: Engine) -> int:
        """Give the engine the rows up to the next that needs more than it; return their number."""
        if not self._numeric:
            return 0
        if self.done >= self._rows_from + len(self._rows) or self._rows_of != len(
            model.columns.numbers
        ):
            self._pack_chunk(model)
        rows = self._rows[self.done - self._rows_from :]
        if self.details:
            out = np.empty((len(rows), step.VERDICT + step.BAND * len(model.columns.numbers)))
            learned = model.learn_ordinary_rows(rows, out)
            self.note(model, out[:learned])
        else:
            learned = model.learn_ordinary_rows(rows, self._judged[self.done :])
        self.done += learned
        return learned

    def note(self, model: Engine, out: Floats) -> None:
        """Keep the engine's verdicts and bands of the next rows."""
        rows, names = slice(self.done, self.done + len(out)), model.columns.numbers
        self._judged[rows] = out[:, : step.VERDICT]
        bands = out[:, step.VERDICT :].reshape(len(out), len(names), step.BAND)
        for j, name in enumerate(names):
            if name not in self._bands:
                self._bands[name] = np.full((self._size, step.BAND), np.nan)
            self._bands[name][rows] = bands[:, j]

    def last_times(self, count: int) -> list[float]:
        """Return the times of the `count` rows that were done last."""
        times: list[float] = self._times[self.done - count : self.done, 0].tolist()
        return times

    def next_event(self) -> tuple[dict[Hashable, Any], float | None, float]:
        time, offset = self._times[self.done].tolist()
        event = {name: column.item(self.done) for name, column in self._columns.items()}
        return event, None if time != time else time, offset

    def add(self, result: Result) -> None:
        self._results[self.done] = result
        self.done += 1

    def results(self) -> dict[str, NDArray[Any]]:
        surprise, log_likelihood, threshold, importance = self._judged.T.copy()
        warming_up = np.isnan(surprise)
        surprise[warming_up] = 0.0
        columns: dict[str, Any] = {
            "log_likelihood": log_likelihood,
            "p_value": verdicts.p_values(surprise),
            "score": verdicts.score(surprise),
            "anomalous": np.zeros(self._size, bool),
            "alert": np.zeros(self._size, bool),
            "warming_up": warming_up,
            "threshold": threshold,
            "importance": importance,
            "severity": np.full(self._size, None, object),
        }
        rows, results = list(self._results), self._results.values()
        for name, column in columns.items():
            column[rows] = [getattr(result, name) for result in results]
        columns["explanation"] = np.full(self._size, "", object)
        columns["explanation"][rows] = [
            ", ".join(f"{reason.field} ({reason.aspect})" for reason in result.explanation)
            for result in results
        ]
        if self.details:
            columns["message"] = np.full(self._size, "", object)
            columns["message"][rows] = [result.message for result in results]
        for field, band in self._bands.items():
            band[np.isnan(band[:, step.LOW])] = np.nan
            columns |= {f"{field}_{name}": band[:, at].copy() for name, at in _BAND.items()}
        return columns

    def _pack_chunk(self, model: Engine) -> None:
        """Lay out the next rows, up to the first with a value in a field that the model lacks."""
        places, end = model.columns.number_at, min(self.done + _CHUNK, self._size)
        for name, column in self._columns.items():
            if name not in places and (present := np.isfinite(column[self.done : end])).any():
                end = self.done + int(present.argmax())
        self._rows = np.full((end - self.done, model.columns.width), np.nan)
        self._rows[:, :FIRST_FIELD] = self._times[self.done : end]
        for name in self._columns.keys() & places.keys():
            self._rows[:, places[name]] = self._columns[name][self.done : end]
        self._rows_from, self._rows_of = self.done, len(places)
