"""Results for any model's raw surprise."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from streamgen.anomaly import verdicts
from streamgen.anomaly.engine import adapt
from streamgen.anomaly.engine.evidence import Episode
from streamgen.anomaly.engine.features import earlier_bursts
from streamgen.anomaly.engine.predictors.fields import RECORD_MEMORY
from streamgen.anomaly.engine.state import WARM_UP
from streamgen.anomaly.engine.trends import SHORT_EVENTS
from streamgen.anomaly.findings import Evidence, Sign
from streamgen.anomaly.importance import importance_of_surprise
from streamgen.anomaly.migration import calibrator_bursts, migrate_calibrator, stored_policy
from streamgen.anomaly.policy import Policy, decide
from streamgen.anomaly.result import FALSE_ALARM_RATE, Result
from streamgen.core import structs
from streamgen.core.kernels import kernel
from streamgen.core.storage.snapshot import Storable
from streamgen.core.structs import Array, Struct
from streamgen.robust.kernels.ranks import KNOTS, Ranks, learn_rank, rank_surprise
from streamgen.robust.kernels.student import HUGE, clip


class _PastSurprises(Struct):
    episode: Episode
    ranks: Ranks


class Calibrator(Storable):
    """Turns a stream of raw surprises, in any unit, into p-values, scores and alerts.

    >>> calibrator = Calibrator()
    >>> results = [calibrator.judge(s % 7) for s in range(200)]
    >>> calibrator.judge(500.0).alert
    True
    """

    def __init__(self, false_alarm_rate: float = FALSE_ALARM_RATE) -> None:
        verdicts.check_rate(false_alarm_rate)
        self.false_alarm_rate = false_alarm_rate
        self._history = np.zeros(1, _PastSurprises.dtype)
        self._events = 0
        #: As the engine's `Bursts`.
        self._bursts = 0.0, 0.0
        self._policy: Policy | None = None

    def judge(
        self, surprise: float | None, log_likelihood: float | None = None, learn: bool = True
    ) -> Result:
        """Judge `surprise` against earlier ones, then learn it. None stands for no evidence."""
        evidence = self.assess(surprise, log_likelihood, learn)
        self._policy, result = decide(self._policy, evidence, None, {}, learn)
        return result

    def assess(
        self, surprise: float | None, log_likelihood: float | None = None, learn: bool = True
    ) -> Evidence:
        """`judge`, for a pipeline, which adds evidence of its own before a page."""
        event, nats, rate = self._events, 0.0, self.false_alarm_rate
        if surprise is not None and not math.isnan(surprise):
            nats = _calibrate(self._history, float(surprise), float(event), learn)
        self._events += learn
        bursts = earlier_bursts(*self._bursts, event + 1.0, SHORT_EVENTS, RECORD_MEMORY)
        if learn and nats > adapt.OUTLIER:
            self._bursts = bursts, event + 1.0
        importance = importance_of_surprise(max(nats, 0.0), rate, bursts)
        nats = nats if event >= WARM_UP else math.nan
        evidence = Evidence.of(nats, log_likelihood, rate, importance)
        signs = (Sign(None, nats, importance),)
        return evidence._replace(signs=signs) if evidence.anomalous else evidence

    def _state(self) -> dict[str, Any]:
        history = structs.store(self._history, version=1)
        own = {"history": history, "events": self._events, "bursts": self._bursts}
        return own | {"policy": self._policy and asdict(self._policy)}

    def _restore(self, state: dict[str, Any]) -> None:
        if not state.keys() & {"pager", "bursts"}:
            state = migrate_calibrator(state, _PastSurprises.dtype)
        structs.load(state["history"], self._history, version=1)
        if not 0 <= self._history[0]["ranks"]["size"] <= KNOTS:
            raise ValueError("the ranks are inconsistent")
        self._events = int(state["events"])
        earlier, last = state.get("bursts") or calibrator_bursts(state["pager"])
        self._bursts = max(float(earlier), 0.0), min(float(last), float(self._events))
        self._policy = stored_policy(state, pace=0.0)


@kernel
def _calibrate(history: Array[_PastSurprises], raw: float, event: float, learn: bool) -> float:
    episode, ranks, raw = history[0].episode, history[0].ranks, clip(raw, -HUGE, HUGE)
    surprise = rank_surprise(ranks, raw) if event >= WARM_UP else 0.0
    if learn:
        weight = adapt.follow(episode, surprise > adapt.OUTLIER) ** 2
        # Outliers that outlast the patience are the new normal, and count in full.
        learn_rank(ranks, raw, 1.0 if episode.strain > adapt.burst_patience(event) else weight)
    return surprise
