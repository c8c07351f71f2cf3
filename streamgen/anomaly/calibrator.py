"""Results for any model's raw surprise."""

import math
from typing import Any

import numpy as np

from streamgen.anomaly import verdicts
from streamgen.anomaly.engine.common import HUGE, WARM_UP, Record, clip, record
from streamgen.anomaly.engine.episodes import EPISODE, follow_episode, rank_weight, record_patience
from streamgen.anomaly.engine.ranks import RANKS, learn_rank, rank_surprise, valid_ranks
from streamgen.anomaly.result import Result
from streamgen.core.kernels import kernel
from streamgen.core.snapshot import Storable

_HISTORY = record(episode=EPISODE, ranks=RANKS)


class Calibrator(Storable):
    """Turns a stream of raw surprises, in any unit, into p-values, scores and alerts.

    >>> calibrator = Calibrator()
    >>> results = [calibrator.judge(s % 7) for s in range(200)]
    >>> calibrator.judge(500.0).alert
    True
    """

    def __init__(self, false_alarm_rate: float | None = None) -> None:
        false_alarm_rate = 1e-4 if false_alarm_rate is None else false_alarm_rate
        verdicts.threshold(false_alarm_rate)
        self.false_alarm_rate = false_alarm_rate
        self._history = np.zeros(1, _HISTORY)
        self._events = 0
        self._incidents = verdicts.Incidents()

    def judge(
        self, surprise: float | None, log_likelihood: float | None = None, learn: bool = True
    ) -> Result:
        """Judge `surprise` against earlier ones, then learn it. None stands for no evidence."""
        event, nats = self._events, 0.0
        if surprise is not None and not math.isnan(surprise):
            nats = _calibrate(self._history, float(surprise), float(event), learn)
        self._events += learn
        rate = self.false_alarm_rate
        if event < WARM_UP:
            return verdicts.warming_up(log_likelihood, rate)
        return self._incidents.result(event, nats, log_likelihood, rate, {}, learn)

    def _state(self) -> dict[str, Any]:
        incident = self._incidents.dump()
        return {"history": self._history.tobytes(), "events": self._events, "incident": incident}

    def _restore(self, state: dict[str, Any]) -> None:
        self._history = np.frombuffer(state["history"], _HISTORY).reshape(1).copy()
        if not valid_ranks(self._history[0]["ranks"]):
            raise ValueError("the ranks are inconsistent")
        self._events, self._incidents = int(state["events"]), verdicts.Incidents(*state["incident"])


@kernel
def _calibrate(history: Record, raw: float, event: float, learn: bool) -> float:
    episode, ranks, raw = history[0].episode, history[0].ranks, clip(raw, -HUGE, HUGE)
    surprise = rank_surprise(ranks, raw) if event >= WARM_UP else 0.0
    if learn:
        follow_episode(episode, surprise, record_patience(event), False)
        learn_rank(ranks, raw, rank_weight(episode))
    return surprise
