"""The default detector."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

from river import base

from streamgen.anomaly.calibrator import Calibrator
from streamgen.anomaly.result import Reason, Result
from streamgen.core.snapshot import Storable, describe, rebuild
from streamgen.core.values import flatten, read_value

_FREEDOM = 4.0


class Detector(base.AnomalyDetector, Storable):
    """A robust Student-t density over independent numeric fields."""

    def __init__(
        self,
        time: str | None = None,
        false_alarm_rate: float = 1e-4,
        timezone: str = "UTC",
        direction: Mapping[str, str] | None = None,
        min_size: Mapping[str, float] | None = None,
    ) -> None:
        self.time = time
        self.false_alarm_rate = false_alarm_rate
        self.timezone = timezone
        self.direction = direction
        self.min_size = min_size
        self._moments: dict[Hashable, list[float]] = {}
        self._calibrator = Calibrator(false_alarm_rate)
        self._ranges: dict[Hashable, list[float]] = {}

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"false_alarm_rate", "direction", "min_size"}

    def score_one(self, x: Mapping[Any, Any]) -> float:
        return self._step(x, learn=False).score

    def explain_one(self, x: Mapping[Any, Any]) -> Result:
        return self._step(x, learn=False)

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        self._step(x, learn=True)

    def score_learn_one(self, x: Mapping[Any, Any], t: float | None = None) -> Result:
        """Judge `x`, then learn it. `t`, in epoch seconds, stands in for the time field."""
        return self._step(x, learn=True)

    def ranges(self, limit: int) -> dict[Hashable, list[float]]:
        """Return `[value, low, high]` for up to `limit` numeric fields of the event just judged."""
        return dict(list(self._ranges.items())[:limit])

    def field_kinds(self) -> dict[Hashable, str]:
        """Say how each field is modelled: "number", "category" or "identifier" (ignored)."""
        return dict.fromkeys(self._moments, "number")

    def _step(self, x: Mapping[Any, Any], learn: bool) -> Result:
        reasons, density, self._ranges = [], 0.0, {}
        for name, raw in flatten(x).items():
            value = read_value(raw)
            if name == self.time or not isinstance(value, float):
                continue
            n, mean, spread = self._moments.get(name, (0.0, value, 0.0))
            weight = 1.0
            if n > 5 and spread > 0:
                scale = math.sqrt(spread / n)
                distance = min(abs(value - mean) / scale, 1e100) ** 2
                nats = (_FREEDOM + 1) / 2 * math.log1p(distance / _FREEDOM)
                density += math.log(3 / 8 / scale) - nats
                weight = (_FREEDOM + 1) / (_FREEDOM + distance)
                self._ranges[name] = [value, mean - 4 * scale, mean + 4 * scale]
                reasons.append(Reason(name, value, mean, nats, mean - 4 * scale, mean + 4 * scale))
            if learn:
                step = weight / (n + weight) * (value - mean)
                self._moments[name] = [n + weight, mean + step, spread + n * step * (value - mean)]
        total = sum(reason.share for reason in reasons)
        self._calibrator.false_alarm_rate = self.false_alarm_rate
        result = self._calibrator.judge(total, density if reasons else None, learn)
        if result.anomalous:
            for reason in reasons:
                reason.share /= total
            result.explanation = sorted(reasons, key=lambda reason: -reason.share)[:5]
        return result

    def _state(self) -> dict[str, Any]:
        return {"moments": self._moments, "calibrator": describe(self._calibrator)}

    def _restore(self, state: dict[str, Any]) -> None:
        self._moments = state["moments"]
        self._calibrator = rebuild(state["calibrator"])
