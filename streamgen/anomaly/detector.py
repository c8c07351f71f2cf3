"""The default detector."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

from river import base

from streamgen.anomaly import verdicts
from streamgen.anomaly.batch import Table
from streamgen.anomaly.engine.common import OUTLIER, WARM_UP
from streamgen.anomaly.engine.state import LOCAL_TIME
from streamgen.anomaly.explanation import blame, departure, explain, signed_size
from streamgen.anomaly.habits import Habits, Moment
from streamgen.anomaly.interests import check_interests, is_of_interest
from streamgen.anomaly.model import Model
from streamgen.anomaly.result import Result
from streamgen.core.snapshot import Storable
from streamgen.core.times import Clock
from streamgen.core.values import find_value


class Detector(base.AnomalyDetector, Storable):
    """A calibrated, explained anomaly detector for any events, which needs no settings.

    Parameters
    ----------
    time
        The field that holds each event's time. With one, events are a time series; without, they
        are independent records.
    false_alarm_rate
        An event is anomalous when its p-value is below this. It changes nothing that is learned.
    timezone
        The zone of daily and weekly cycles, and of times that name none.
    direction
        For some fields, the only direction that matters: "up" or "down".
    min_size
        For some fields, the least distance from the expected value that matters, in their units.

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
        false_alarm_rate: float = 1e-4,
        timezone: str = "UTC",
        direction: Mapping[Any, str] | None = None,
        min_size: Mapping[Any, float] | None = None,
    ) -> None:
        check_interests(direction, min_size)
        self.time = time
        self.false_alarm_rate = false_alarm_rate
        self.timezone = timezone
        self.direction = direction
        self.min_size = min_size
        self._clock = Clock.of(timezone)
        self._model = Model(time)
        self._habits = Habits()
        self._incidents = verdicts.Incidents()
        self._events = 0
        self._scored: tuple[object, object] | None = None

    @property
    def false_alarm_rate(self) -> float:
        return self._rate

    @false_alarm_rate.setter
    def false_alarm_rate(self, rate: float) -> None:
        # Below this surprise an event needs no explanation, and the engine alone deals with it.
        self._ordinary = min(verdicts.threshold(rate), OUTLIER)
        self._rate = rate

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"false_alarm_rate", "direction", "min_size"}

    def score_one(self, x: Mapping[Any, Any]) -> float:
        """Return the `score` of `explain_one`."""
        self._load(x, None)
        surprise, _ = self._model.judge()
        if surprise >= self._ordinary:
            return self._review(learn=False, explained=False).score
        if self._model.is_plain:  # just numbers, which `learn_one` need not read again
            self._scored = x, {**x}
        return verdicts.score(surprise)

    def explain_one(self, x: Mapping[Any, Any]) -> Result:
        """Return the whole judgement of `x`, without learning it."""
        self._load(x, None)
        return self._review(learn=False)

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        """Learn `x`. After `score_one` on the same event, it is not judged again."""
        scored = self._scored
        if not (scored and x is scored[0] and x == scored[1] and self._model.is_judged):
            self._load(x, None)
        if self._model.learn_ordinary(self._ordinary) is None:
            self._review(learn=True, explained=False)
        else:
            self._events += 1

    def score_learn_one(self, x: Mapping[Any, Any], t: float | None = None) -> Result:
        """Judge `x`, then learn it. `t`, in epoch seconds, stands in for the time field."""
        self._load(x, t)
        judged = self._model.learn_ordinary(self._ordinary)
        if judged is None:
            return self._review(learn=True)
        self._events += 1
        surprise, density = judged
        if self._events > WARM_UP and density == density:
            return verdicts.ordinary(surprise, density, self._rate)
        return self._result(self._events - 1, surprise, density, {}, True)

    def score_learn_many(self, X: Any) -> Any:
        """Judge and then learn each row in order, exactly as one event at a time.

        `X` is a pandas or polars frame, or a 2-D numpy array. The same kind comes back, with a
        column for each field of `Result`. A bad time is refused before any row is learned.
        """
        table = Table(X, self.time, self._clock)
        while table.done < len(table):
            self._events += table.learn_ordinary(self._model, self._ordinary, self._events)
            if table.done < len(table):
                table.add(self.score_learn_one(*table.next_event()))
        return table.results(self._rate)

    def ranges(self, limit: int) -> dict[Hashable, list[float]]:
        """Return `[value, low, high]` for the first `limit` numeric fields of the last event."""
        rows, names, named = self._model.ranges, self._model.columns.numbers, {}
        for j, row in enumerate((rows if len(rows) <= limit else rows[:limit]).tolist()):
            if row[1] == row[1]:
                named[names[j]] = row
        return named

    def field_kinds(self) -> dict[Hashable, str]:
        """Say what each field is: "number", "running total", "category" or "identifier"."""
        return self._model.field_kinds()

    def _load(self, x: Mapping[Any, Any], t: float | None) -> None:
        self._scored = None
        if self.time is not None and t is None:
            t = self._clock.parse(find_value(x, self.time))
        if self.time is None or t is None:
            self._model.load(x, math.nan, math.nan)
        else:
            self._model.load(x, t, self._clock.local(t))

    def _review(self, learn: bool, explained: bool = True) -> Result:
        """Judge the loaded event in full: who is to blame, and what excuses or outweighs them."""
        model = self._model
        surprise, log_likelihood = model.judge()
        ranges = model.ranges.copy()
        moment = Moment(self._events, model.row.item(LOCAL_TIME), model.pace)
        blamed = self._blame(surprise)
        sizes: dict[int, float] = {}
        excused: set[int] = set()
        while model.timed and surprise > OUTLIER:
            sizes |= {j: departure(model, j) for j in blamed if j < len(model.columns.numbers)}
            habitual = {j for j in sizes if self._habits.excuses(j, sizes[j], moment)}
            if habitual <= excused:
                break
            excused |= habitual
            blamed = self._blame(surprise := model.judge(excused)[0])
        muted = set(excused)
        while (self.direction or self.min_size) and math.exp(-surprise) < self._rate:
            dull = {j for j in blamed if not self._matters(j)}
            if not dull:
                break
            muted |= dull
            blamed = self._blame(surprise := model.judge(muted)[0])
        reasons = []
        if explained and math.exp(-surprise) < self._rate:
            reasons = [explain(model, place, share) for place, share in blamed.items()]
        if learn:
            model.learn(excused)  # first, as it may refuse a new field
            self._habits.learn(sizes, moment)
        result = self._result(self._events, surprise, log_likelihood, blamed, learn)
        result.explanation = reasons
        model.ranges[: len(ranges)] = ranges
        model.release_state()
        self._events += learn
        return result

    def _blame(self, surprise: float) -> dict[int, float]:
        return blame(self._model) if surprise >= self._ordinary else {}

    def _matters(self, j: int) -> bool:
        reason = explain(self._model, j, 1.0)
        if isinstance(reason.value, str) or reason.aspect == "stuck":  # neither has a size
            return True
        size = signed_size(self._model, j, reason)
        return is_of_interest(reason.field, size, self.direction, self.min_size)

    def _result(
        self, event: int, surprise: float, likelihood: float, blamed: dict[int, float], learn: bool
    ) -> Result:
        density = None if math.isnan(likelihood) else likelihood
        if event < WARM_UP:
            return verdicts.warming_up(density, self._rate)
        return self._incidents.result(event, surprise, density, self._rate, blamed, learn)

    def _state(self) -> dict[str, Any]:
        return {
            "events": self._events,
            "incident": self._incidents.dump(),
            "habits": self._habits.dump(),
            **self._model.dump(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._model.restore(state)
        self._events, self._incidents = int(state["events"]), verdicts.Incidents(*state["incident"])
        self._habits.restore(state["habits"])

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Copy and pickle as the snapshot does, as the arrays share memory and hold scratch."""
        return self._get_params(), self._state()

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        Detector.__init__(self, **state[0])
        self._restore(state[1])
