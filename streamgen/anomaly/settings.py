"""The settings of a `Detector` that may change while it runs."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from streamgen.anomaly import verdicts
from streamgen.anomaly.driver.engine import Engine
from streamgen.anomaly.importance import SHIPPED_WEIGHTS, Importance
from streamgen.anomaly.rules import rules_by_field
from streamgen.core.durations import FALSE_ALARM_INTERVAL, parse_duration
from streamgen.core.errors import ConfigError


class MutableSettings:
    """Checks each setting when it is assigned, and hands it to the engine.

    `Detector` documents them, and assigns each once in its constructor.
    """

    def __init__(self, time: Hashable | None) -> None:
        self.time = time
        self._model = Engine(time, verdicts.threshold_rule(None, FALSE_ALARM_INTERVAL))
        # Two pairs of setters read each other's value, so one of each pair starts unset.
        self._rate: float | None = None
        self._min_size: Mapping[Any, float | str] | None = None

    @property
    def false_alarm_rate(self) -> float | None:
        return self._rate

    @false_alarm_rate.setter
    def false_alarm_rate(self, rate: float | None) -> None:
        self._rate = None if rate is None else verdicts.check_rate(rate)
        self._model.rule = verdicts.threshold_rule(self._rate, parse_duration(self._interval))

    @property
    def false_alarm_interval(self) -> float | str | timedelta:
        return self._interval

    @false_alarm_interval.setter
    def false_alarm_interval(self, interval: float | str | timedelta) -> None:
        try:
            seconds = parse_duration(interval)
        except ConfigError as error:
            raise ConfigError(f"false_alarm_interval {error}") from None
        self._interval = seconds if isinstance(interval, timedelta) else interval
        self._model.rule = verdicts.threshold_rule(self._rate, seconds)

    @property
    def direction(self) -> Mapping[Any, str] | None:
        return self._direction

    @direction.setter
    def direction(self, direction: Mapping[Any, str] | None) -> None:
        self._rules = rules_by_field(direction, self._min_size) or None
        self._direction = direction

    @property
    def min_size(self) -> Mapping[Any, float | str] | None:
        return self._min_size

    @min_size.setter
    def min_size(self, min_size: Mapping[Any, float | str] | None) -> None:
        self._rules = rules_by_field(self._direction, min_size) or None
        self._min_size = min_size

    @property
    def importance(self) -> Importance | None:
        return self._importance

    @importance.setter
    def importance(self, importance: Importance | None) -> None:
        if not isinstance(importance, Importance | None):
            raise ConfigError(f"importance must be an anomaly.Importance, not {importance!r:.60}")
        self._importance = importance
        self._model.weights = SHIPPED_WEIGHTS if importance is None else importance.mean

    @property
    def holidays(self) -> str | None:
        return self._holidays

    @holidays.setter
    def holidays(self, holidays: str | None) -> None:
        if not isinstance(holidays, str | None):
            raise ConfigError(f"holidays must be a code such as US or DE-BY, not {holidays!r:.60}")
        if holidays is not None and self.time is None:
            raise ConfigError("holidays need the events' time: give the detector a time field")
        self._model.set_holidays(holidays)
        self._holidays = holidays

    @property
    def context(self) -> Sequence[Hashable] | None:
        return self._context

    @context.setter
    def context(self, context: Sequence[Hashable] | None) -> None:
        is_list = isinstance(context, list | tuple) and all(
            isinstance(n, Hashable) for n in context
        )
        if not (is_list or context is None):
            raise ConfigError(f"context must be a list of fields, not {context!r:.60}")
        self._model.set_context(tuple(context or ()))
        self._context = context
