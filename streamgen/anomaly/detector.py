"""The default detector."""

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import timedelta
from typing import Any

import numpy as np
from river import base

from streamgen.anomaly import verdicts
from streamgen.anomaly.driver.batch import FrameRun, Table
from streamgen.anomaly.driver.engine import Engine
from streamgen.anomaly.driver.wall_clock import WallClock
from streamgen.anomaly.engine.features import FEATURES
from streamgen.anomaly.engine.predictors.predict import SEEDS
from streamgen.anomaly.explanation import Review
from streamgen.anomaly.findings import Evidence
from streamgen.anomaly.forecasts import forecast_fields
from streamgen.anomaly.importance import Importance
from streamgen.anomaly.migration import (
    migrate_arrays,
    migrate_bursts,
    migrate_detector,
    stored_policy,
)
from streamgen.anomaly.policy import Policy, decide, pass_time
from streamgen.anomaly.result import WARNING_FROM, Forecast, Result
from streamgen.anomaly.rules import Rule, Rules
from streamgen.anomaly.settings import MutableSettings
from streamgen.core.durations import FALSE_ALARM_INTERVAL
from streamgen.core.errors import BadInput, ConfigError, SnapshotError
from streamgen.core.frames import frame_like, read_columns
from streamgen.core.storage.snapshot import Storable
from streamgen.core.values import find_value
from streamgen.robust.discovery.store import Period

_VERSION = 3
#: A resting block is about this many times smaller.
_COMPRESSION = 24


class Detector(MutableSettings, base.AnomalyDetector, Storable):
    """A calibrated, explained anomaly detector for any events, which needs no settings.

    Parameters
    ----------
    time
        The field that holds each event's time. With one, events are a time series; without, they
        are independent records.
    false_alarm_rate
        An event is anomalous when its p-value is below this. By default that follows
        `false_alarm_interval` in a series, and is 0.0001 for records. Neither changes what is
        learned.
    timezone
        The zone of the cycles, and of times that name none. With UTC, a time that carries an
        offset falls in the cycles by its own clock.
    direction
        For some fields, the only direction that matters: "up" or "down".
    min_size
        For some fields, the least distance from the expected value that matters: in their units, or
        as a percentage of that value, such as "50%".
    false_alarm_interval
        A series may raise one false alert in this long, on average: seconds, or text such as "30d".
    importance
        The model of which events matter. By default its weights are the shipped ones.
    holidays
        A country whose public holidays count, such as "US", or one with a region, such as "DE-BY".
    context
        The fields that explain the others, and are never judged themselves.

    One thread at a time may use a detector, even to score.

    Examples
    --------
    >>> import random
    >>> rng = random.Random(0)
    >>> detector = Detector()
    >>> for _ in range(1000):
    ...     flow = rng.gauss(50, 5)
    ...     detector.learn_one({"flow": flow, "power": 2 * flow + rng.gauss(0, 1)})
    >>> result = detector.explain_one({"flow": 45, "power": 110})
    >>> result.alert, result.explanation[0].aspect
    (True, 'relation')
    """

    def __init__(
        self,
        time: Hashable | None = None,
        false_alarm_rate: float | None = None,
        timezone: str = "UTC",
        direction: Mapping[Any, str] | None = None,
        min_size: Mapping[Any, float | str] | None = None,
        false_alarm_interval: float | str | timedelta = FALSE_ALARM_INTERVAL,
        importance: Importance | None = None,
        holidays: str | None = None,
        context: Sequence[Hashable] | None = None,
    ) -> None:
        super().__init__(time)
        self.timezone = timezone
        self._clock = WallClock.of(timezone)
        self.false_alarm_interval = false_alarm_interval
        self.false_alarm_rate = false_alarm_rate
        self.direction = direction
        self.min_size = min_size
        self.importance = importance
        self.holidays = holidays
        self.context = context
        self._policy: Policy | None = None
        self._events = self._selection = 0
        self._scored: tuple[object, object] | None = None

    @property
    def nbytes(self) -> int:
        """About the memory that its arrays take. They are compressed for the first few events."""
        size = self._model.columns.layout.size // (1 if self._events >= SEEDS else _COMPRESSION)
        return size + self._model.nbytes

    @property
    def pace(self) -> float:
        """The usual seconds between a series' events, or 0."""
        return self._model.pace

    @property
    def expects_aggregates(self) -> bool:
        """Whether `expect_aggregates` was called."""
        return bool(self._model.array("key")["is_aggregated"][0])

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(self._get_params()) - {"time", "timezone"}

    def expect_aggregates(self) -> None:
        """Say that each event sums up many, as a window does, before the first is learned.

        A small, lasting shift is then found sooner, as averages need not prove to be Gaussian.
        A field named "count" says how many. Where it is 0 or absent, no field counts as missing.
        """
        self._model.array("key")["is_aggregated"] = True

    def stop_expecting(self, fields: Collection[Hashable]) -> None:
        """Say that `fields` are left out on purpose from now on, and so are not missing."""
        self._model.stop_expecting(fields)

    def note_selection(self, selection: int) -> None:
        """Take a checksum of how fields are selected. Those that a change drops are not missing."""
        if selection != self._selection and self._events:
            self.stop_expecting({*self._model.columns.numbers, *self._model.columns.categories})
        self._selection = selection

    def score_one(self, x: Mapping[Any, Any]) -> float:
        """Return the `score` of `explain_one`."""
        model = self._model
        self._load(x)
        model.judge()
        if self._rules:
            return self._assess(learn=False).score
        if model.is_plain:  # just numbers, which `learn_one` need not read again
            self._scored = x, {**x}
        surprise = model.work.verdict[0]
        return verdicts.score(surprise) if surprise == surprise else 0.0

    def explain_one(
        self, x: Mapping[Any, Any], t: float | None = None, offset: float = 0.0
    ) -> Result:
        """Return the whole judgement of `x`, without learning it. See `score_learn_one` for `t`."""
        self._load(x, t, offset)
        return self._decide(self._assess(learn=False), x, learn=False)

    def features_one(
        self, x: Mapping[Any, Any], t: float | None = None, offset: float = 0.0
    ) -> dict[str, float]:
        """Return the features of `x` as `Importance` takes them, without learning it."""
        self._load(x, t, offset)
        is_judged = not self._assess(learn=False).warming_up
        features = self._model.array("notes")["features"][0] * is_judged
        return dict(zip(FEATURES[1:], features[1:].tolist(), strict=True))

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        """Learn `x`. After `score_one` on the same event, it is not judged again."""
        scored = self._scored
        if not (scored and x is scored[0] and x == scored[1] and self._model.is_judged):
            self._load(x)
        policy, model = self._policy, self._model
        if (policy and policy.reads_values) or self._events < SEEDS or not model.learn_ordinary():
            self._decide(self._assess(learn=True), x)
            return
        self._events += 1
        if policy:
            self._policy = pass_time(policy, [model.work.row.item(0)])

    def score_learn_one(
        self, x: Mapping[Any, Any], t: float | None = None, offset: float = 0.0
    ) -> Result:
        """Judge `x`, then learn it.

        `t`, in epoch seconds, stands in for the time field, and `offset` for its offset from UTC.
        """
        return self._decide(self.assess(x, t, offset), x)

    def assess(
        self,
        x: Mapping[Any, Any],
        t: float | None = None,
        offset: float = 0.0,
        learn: bool = True,
        rules: Rules | None = None,
    ) -> Evidence:
        """Judge `x` and learn it, for a pipeline, which adds evidence of its own before a page.

        `rules` stand in for `direction` and `min_size`.
        """
        self._load(x, t, offset)
        if learn and self._events >= SEEDS and self._model.learn_ordinary():
            self._events += 1
            return Evidence.of(*self._model.work.verdict)
        return self._assess(learn, rules=rules)

    def score_learn_many(self, X: Any, details: bool = False) -> Any:
        """Judge and then learn each row in order, exactly as one event at a time.

        `X` is a pandas or polars frame, or a 2-D numpy array. The same kind comes back, with a
        column for each field of `Result`. A bad time is refused before any row is learned.
        `details` adds `message`, and for each numeric field `FIELD_expected`, `_low` and `_high`.
        """
        return frame_like(X, self.run_frame(self.prepare_frame(read_columns(X), len(X), details)))

    def prepare_frame(self, columns: Table, size: int, details: bool) -> FrameRun:
        """Read and check the times of a frame's columns, for `run_frame`. Nothing is learned."""
        return FrameRun(columns, size, self.time, self._clock, details)

    def run_frame(self, table: FrameRun) -> dict[str, Any]:
        """Judge and learn the prepared rows, and return the columns of their results."""
        while self._events < SEEDS and table.done < len(table):
            self._load(*(event := table.next_event()))
            evidence = self._assess(learn=True, may_rest=table.done + 1 == len(table))
            table.add(self._decide(evidence, event[0]))
        while table.done < len(table):
            if self._policy is None or not self._policy.reads_values:
                self._events += (count := table.learn_ordinary(self._model))
                self._policy = self._policy and pass_time(self._policy, table.last_times(count))
            if table.done < len(table):
                event = table.next_event()
                if table.details:
                    self._load(*event)
                    table.note(self._model, self._model.judge_with_bands())
                table.add(self.score_learn_one(*event))
        return table.results()

    def predict_ahead(
        self, times: Iterable[Any], level: float = 0.95
    ) -> list[dict[Hashable, Forecast]]:
        """Return, for each of `times`, every numeric field's expected value and range.

        A range holds the value with probability `level`. A field with under 16 values is left out.

        >>> detector = Detector(time="t")
        >>> for h in range(500):
        ...     detector.learn_one({"t": 3600 * h, "users": 80 * (9 <= h % 24 < 17) + h % 5})
        >>> night, noon = detector.predict_ahead(["1970-02-01T03:00", "1970-02-01T12:00"])
        >>> round(night["users"].expected, -1), round(noon["users"].expected, -1)
        (0.0, 80.0)
        """
        if self.time is None:
            raise ConfigError("only a series has later times: give the detector a time field")
        if not 0.0 < level < 1.0:
            raise ConfigError(f"level must lie between 0 and 1, not {level!r}")
        if isinstance(times, str) or not isinstance(times, Iterable):
            raise BadInput(f"expected a list of times, not {times!r:.60}")
        rows = np.array([self._clock.read(time) for time in times], np.float64).reshape(-1, 2)
        if np.isnan(rows).any():
            raise BadInput("a time to predict for is missing")
        return forecast_fields(self._model, rows, level)

    def ranges(self, limit: int) -> dict[Hashable, list[float]]:
        """Return `[value, low, high]` for the first `limit` numeric fields of the last event."""
        rows, names, named = self._model.ranges, self._model.columns.numbers, {}
        for j, row in enumerate((rows if len(rows) <= limit else rows[:limit]).tolist()):
            if row[1] == row[1]:
                named[names[j]] = row
        return named

    def first_values(self, limit: int) -> dict[Hashable, float]:
        """Return the last event's first `limit` numbers, while it is too early for ranges."""
        if self._events > SEEDS:
            return {}
        names = enumerate(self._model.columns.numbers[:limit])
        return {name: v for j, name in names if not math.isnan(v := self._model.value_at(j))}

    def field_kinds(self) -> dict[Hashable, str]:
        """Name each field a "number", "running total", "category", "identifier" or "context"."""
        return self._model.field_kinds()

    def cycles(self) -> dict[Hashable, list[Period]]:
        """Return the cycles and the jobs that it has found in each field, the shortest first.

        >>> detector = Detector(time="t")
        >>> for step in range(1_000):
        ...     detector.learn_one({"t": 300 * step, "cpu": 10 + 50 * (step % 60 < 3)})
        >>> print(*detector.cycles()["cpu"])
        a job every 5 hours
        """
        return self._model.periods()

    def engine_for_batches(self) -> Engine | None:
        """Return the engine, once it can learn rows unaided. Tell `count_events` of them."""
        return self._model if self._events > SEEDS else None

    def count_events(self, count: int) -> None:
        self._events += count

    def _load(self, x: Mapping[Any, Any], t: float | None = None, offset: float = 0.0) -> None:
        self._scored = None
        if self.time is None:
            self._model.load(x, math.nan, 0.0)
        elif t is None:
            self._model.load(x, *self._clock.read(find_value(x, self.time)))
        else:
            self._model.load(x, t, self._clock.offset_at(t, offset))

    def _decide(self, evidence: Evidence, x: Mapping[Any, Any], learn: bool = True) -> Result:
        if self._policy is None and not evidence.departs:
            return evidence.result()
        model = self._model
        time, values = model.work.row.item(0), x if model.is_plain else model.work.values
        self._policy, result = decide(
            self._policy, evidence, time if time == time else None, values, learn
        )
        return result

    def _assess(self, learn: bool, may_rest: bool = True, rules: Rules | None = None) -> Evidence:
        """Judge the loaded event in full: who is to blame, and whether that matters."""
        model = self._model
        model.judge()
        log_likelihood, ranges, muted = model.work.verdict[1], model.ranges.copy(), set[int]()
        while True:
            surprise, _, threshold, importance = model.work.verdict
            evidence = Evidence.of(surprise, log_likelihood, threshold, importance)
            if evidence.warming_up or not (
                evidence.anomalous or importance >= WARNING_FROM or model.has_outage
            ):
                break
            review = Review(model, surprise, -math.log(threshold))
            if dull := {
                place for place in review.shares if not self._matters(review, place, rules)
            }:
                model.judge(muted := muted | dull)
                continue
            reasons = tuple(review.reason(place).record() for place in review.shares)
            signs = review.signs(importance)
            importance = max([importance, *(sign.importance for sign in signs)])
            features = tuple(model.array("notes")["features"][0].tolist())
            evidence = evidence._replace(
                importance=importance,
                reasons=reasons,
                signs=signs,
                features=features,
                pace=self.pace,
            )
            break
        if learn:
            model.learn()
            self._events += 1
        model.ranges[: len(ranges)] = ranges
        if learn and may_rest and self._events < SEEDS:
            model.rest()
        return evidence

    def _matters(self, review: Review, place: int, rules: Rules | None) -> bool:
        if not (rules or self._rules) or (distance := review.distance(place)) is None:
            return True
        name = self._model.columns.numbers[place]
        return (rules(name) if rules else (self._rules or {}).get(name, Rule())).admits(*distance)

    def _state(self) -> dict[str, Any]:
        own: dict[str, Any] = {"version": _VERSION, "events": self._events}
        own |= {"policy": self._policy and asdict(self._policy), "selection": self._selection}
        return own | self._model.dump()

    def _restore(self, state: dict[str, Any]) -> None:
        if "version" not in state:
            state = migrate_detector(state, self.time, self.timezone)
        elif state["version"] not in (2, _VERSION):
            raise SnapshotError("the detector was stored by a newer streamgen: upgrade")
        elif state["version"] == 2:
            state = migrate_arrays(state, self.time)
        self._model.restore(state)
        if "pager" in state:
            migrate_bursts(state["pager"], self._model)
        self._policy = stored_policy(state, self.pace)
        self._events, self._selection = int(state["events"]), int(state.get("selection", 0))
        if self._events < SEEDS:
            self._model.rest()

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Copy and pickle as the snapshot does, so that a pickle opens in later releases too."""
        return self._get_params(), self._state()

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        Detector.__init__(self, **state[0])
        self._restore(state[1])
