"""`model.limits`: bounds that hold whatever has been learned, and breaches that are foreseen."""

import math
from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np

from streamgen.anomaly import Detector
from streamgen.anomaly.findings import Evidence
from streamgen.core.values import read_column, read_value
from streamgen.pipeline.config.on_call import Limit
from streamgen.pipeline.events.batches import Batch, Event
from streamgen.pipeline.side_state import Section, SideState

FORESEEN, BREACHED = 1, 2
_Points = list[tuple[float, float]]

_STEPS_AHEAD = 12
#: A warning stands until the breach is this many times as far off, so that it does not flap.
_HYSTERESIS = 1.5
# A line is followed once it fits so many points this well. A single step fits to 0.75 at best.
_LEAST_POINTS, _MOST_POINTS, _LEAST_FIT = 8, 24, 0.9
#: The points span this much of the horizon, however fast the events come.
_SPAN, _SLOW_SPAN = 0.25, 2.0
_LEAST_SLOW_FIT = 0.8


class Limits:
    """A field that has left its forecast may be on a line, which is followed while it fits."""

    def __init__(self, bounds: Mapping[str, Limit], side: SideState) -> None:
        self.bounds = bounds
        #: For each such key and field, its recent times and values.
        self.courses: Section[dict[str, _Points]] = side.section("course", dict, dict)

    @property
    def look_ahead(self) -> bool:
        """Whether a model must be asked for its forecast, after each event."""
        return any(limit.within is not None for limit in self.bounds.values())

    def rows_to_check(self, batch: Batch) -> set[int]:
        """Return the rows in which `review` may find something."""
        rows: set[int] = set()
        for name, limit in self.bounds.items():
            low = -math.inf if limit.min is None else limit.min
            high = math.inf if limit.max is None else limit.max
            for own, columns in (block for block in batch.blocks if name in block.columns):
                # A total's measure is filled in only as it is judged.
                if limit.within is not None or "totals" in batch.extras:
                    rows.update(own)
                    continue
                cells = zip(own, read_column(columns[name]), strict=True)
                rows.update(row for row, v in cells if type(v) is float and not low <= v <= high)
        return rows

    def review(
        self, evidence: Evidence, event: Event, model: Any, told: Container[str]
    ) -> Evidence:
        """Add each breach to the evidence. `told` are the fields whose breach has paged."""
        if not (found := list(self._check(event, model, evidence.departs, told))):
            return evidence
        breaches = {reason["field"]: level for level, reason in found}
        others = [reason for reason in evidence.reasons if reason["field"] not in breaches]
        reasons = [*(reason for _, reason in found), *others]
        total = sum(reason["share"] for reason in reasons)
        # The model's own signs of the same field would only repeat the limit.
        has_signs = others and not evidence.is_excused
        return evidence._replace(
            anomalous=True,
            importance=1.0,
            reasons=tuple({**reason, "share": reason["share"] / total} for reason in reasons),
            signs=tuple(
                sign for sign in evidence.signs if has_signs and sign.field not in breaches
            ),
            breaches=tuple(breaches.items()),
            is_excused=False,
        )

    def _check(
        self, event: Event, model: Any, is_anomalous: bool, told: Container[str]
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield each field that is, or soon will be, out of bounds. `model` may forecast."""
        for name, limit in self.bounds.items():
            if not isinstance(value := read_value(event.fields.get(name)), float):
                continue
            reason = {"field": name, "value": value, "expected": None, "share": 1.0}
            reason |= {"low": limit.min, "high": limit.max, "aspect": "limit"}
            if _is_beyond(value, limit):
                yield BREACHED, reason
            elif limit.within is not None and event.time is not None:
                horizon = limit.within * (_HYSTERESIS if name in told else 1.0)
                steps = np.linspace(0.0, horizon, _STEPS_AHEAD + 1)
                course = self._course(event, name, value, model, is_anomalous, steps)
                if breach := _first_breach(steps, [value, *course[1:]], limit):
                    yield FORESEEN, reason | {"expected": breach[1], "in_seconds": breach[0]}

    def _course(
        self, event: Event, name: str, value: float, model: Any, is_anomalous: bool, steps: Any
    ) -> list[float]:
        now = event.time or 0.0
        # A total's rate comes in lumps, as whole percents do, and a share is not what is forecast.
        if "=" in name or (
            isinstance(model, Detector) and model.field_kinds().get(name) == "running total"
        ):
            points = self._follow(event.key, name, (now, value), True, _SLOW_SPAN)
            is_long = now - points[0][0] >= steps[-1] / 2.0
            return (_line(points, now, steps, _LEAST_SLOW_FIT) if is_long else None) or []
        points = self._follow(event.key, name, (now, value), is_anomalous, _SPAN)
        return _line(points, now, steps) or _forecast(model, name, now + steps)

    def _follow(
        self,
        key: str | None,
        name: str,
        point: tuple[float, float],
        is_anomalous: bool,
        span: float,
    ) -> _Points:
        courses = self.courses.items.get(key, {})
        points = courses.get(name, [])
        step = (self.bounds[name].within or 0.0) * span / _MOST_POINTS
        if point[0] - points[-1][0] < step if points else not is_anomalous:
            return points
        courses[name] = points = [*points, point][-_MOST_POINTS:]
        is_bent = len(points) == _MOST_POINTS and not _line(points, 0.0, np.zeros(1))
        if is_bent and not is_anomalous:
            del courses[name]
        if courses:
            self.courses.put(key, courses)
        else:
            self.courses.drop(key)
        return points


def _is_beyond(value: float, limit: Limit) -> bool:
    return (limit.max is not None and value > limit.max) or (
        limit.min is not None and value < limit.min
    )


def _line(points: _Points, now: float, steps: Any, fit: float = _LEAST_FIT) -> list[float] | None:
    if len(points) < _LEAST_POINTS:
        return None
    with np.errstate(all="ignore"):
        times, values = np.array(points).T
        (spread, covariance), (_, variance) = np.cov(times, values)
        if not covariance**2 > fit * spread * variance:
            return None
        return list(values.mean() + covariance / spread * (now + steps - times.mean()))


def _forecast(model: Any, name: str, times: Any) -> list[float]:
    if not isinstance(model, Detector):
        return []
    forecasts = model.predict_ahead(times.tolist())
    return [ahead[name].expected if name in ahead else math.nan for ahead in forecasts]


def _first_breach(steps: Any, values: list[float], limit: Limit) -> tuple[float, float] | None:
    """Return the seconds until `values` cross a bound, and that bound."""
    for k, value in enumerate(values):
        if _is_beyond(value, limit):
            bound = limit.max if limit.max is not None and value > limit.max else limit.min or 0.0
            share = (bound - values[k - 1]) / (value - values[k - 1])
            return float(steps[k - 1] + share * steps[1]), bound
    return None
