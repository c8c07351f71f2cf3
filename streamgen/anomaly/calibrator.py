"""Results for any model's raw surprise."""

import bisect
import math
from typing import Any

import numpy as np

from streamgen.anomaly.result import Result
from streamgen.core.snapshot import Storable, checked_array

_WARM_UP, _WINDOW, _QUIET = 100, 500, 100


class Calibrator(Storable):
    """Turns a stream of raw surprises, in any unit, into p-values, scores and alerts.

    >>> calibrator = Calibrator()
    >>> results = [calibrator.judge(s % 7) for s in range(200)]
    >>> calibrator.judge(500.0).alert
    True
    """

    def __init__(self, false_alarm_rate: float = 1e-4) -> None:
        self.false_alarm_rate = false_alarm_rate
        self._recent: list[float] = []
        self._calm = _QUIET

    def judge(
        self, surprise: float | None, log_likelihood: float | None = None, learn: bool = True
    ) -> Result:
        """Judge `surprise` against earlier ones, then learn it. None stands for no evidence."""
        warming_up = len(self._recent) < _WARM_UP
        nats = 0.0
        if surprise is not None and not warming_up:
            ranked = sorted(self._recent)
            start = ranked[len(ranked) * 9 // 10]
            if surprise > start:
                scale = (ranked[len(ranked) * 19 // 20] - start) / math.log(2) or 1.0
                nats = math.log(10) + (surprise - start) / scale
            else:
                nats = -math.log(1 - bisect.bisect_left(ranked, surprise) / len(ranked))
        p_value = math.exp(-nats)
        anomalous = p_value < self.false_alarm_rate
        alert = anomalous and self._calm >= _QUIET
        if learn and surprise is not None:
            self._recent = [*self._recent[1 - _WINDOW :], surprise]
            self._calm = 0 if anomalous else self._calm + 1
        score = 1 - 1 / (1 + math.log1p(nats))
        return Result(log_likelihood, p_value, score, anomalous, alert, warming_up)

    def _state(self) -> dict[str, Any]:
        return {"recent": np.array(self._recent, float), "calm": self._calm}

    def _restore(self, state: dict[str, Any]) -> None:
        self._recent = checked_array(state["recent"], (len(state["recent"]),)).tolist()
        self._calm = int(state["calm"])
