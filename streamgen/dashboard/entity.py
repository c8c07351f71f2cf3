"""What the page knows of one key: its state, its incidents and its history."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from streamgen.dashboard.history import ALERT, ANOMALOUS, LONGEST_NAME, NORMAL, WARMING_UP, History
from streamgen.pipeline.wording import describe, duration, explain, main_reasons

# An incident ends after this many ordinary events. It is the detector's figure, which cannot be
# imported without numba; a test holds the two together.
QUIET = 72
_SECONDS_TO_BE_SEEN = 15.0  # a fast entity's incident stays on show this long
_PEAK_EVENTS, _MOST_SPANS = 50, 5_000


@dataclass(slots=True)
class Incident:
    """An alert, and the anomalous events that followed it closely. `x` is its place on a chart."""

    key: str | None
    x: float
    timed: bool
    kind: str
    reason: str
    parts: list[dict[str, Any]]
    score: float = 0.0
    p_value: float | None = None
    events: int = 1
    id: int = 0


class Entity:
    """Slotted, as there are tens of thousands. It may fill `room` times its share of history."""

    __slots__ = (
        "_earlier_peak",
        "_last_labelled",
        "_last_odd",
        "_last_odd_at",
        "_peak",
        "events",
        "history",
        "incidents",
        "key",
        "labelled_spans",
        "room",
        "silence",
        "timed",
        "unjudged",
        "warming_up",
        "x",
    )

    def __init__(self, key: str | None, room: float) -> None:
        self.key, self.room, self.events = key, room, 0
        self.timed = self.warming_up = self.unjudged = False
        self.history = History()
        self.incidents: dict[int, Incident] = {}
        self.silence: Incident | None = None
        self.labelled_spans: list[list[float]] = []
        self.x = self._peak = self._earlier_peak = 0.0
        self._last_odd = self._last_odd_at = self._last_labelled = -math.inf

    def add(self, result: Mapping[str, Any], now: float, forget: bool) -> Incident | None:
        """Take a result, and return the incident that it opens. A malformed one raises.

        With `forget`, the recent score is the peak of the last 50 to 100 events, not of all.
        """
        number, score = self.events + 1, float(result["score"])
        timed = self.timed or result["time"] is not None
        if result["time"] is not None:
            x = _milliseconds(result["time"])
        else:
            x = self.x if timed else float(result.get("source", {}).get("line", number))
        anomalous, warming_up = bool(result["anomalous"]), bool(result["warming_up"])
        # The alert of an incident that is under way may lie before the first result that was read.
        opens = result["alert"] or (anomalous and number - self._last_odd > QUIET)
        incident = self._incident(result, x, timed) if opens else None
        state = (
            ALERT if incident else ANOMALOUS if anomalous else WARMING_UP if warming_up else NORMAL
        )
        row = [number, x, result["log_likelihood"], score, state]
        self.history.append(row, result.get("ranges") or {})

        self.events, self.x, self.timed, self.warming_up = number, x, timed, warming_up
        self.unjudged = "unjudged" in result
        if self.silence and x > self.silence.x:
            self.silence = None
        if forget and number % _PEAK_EVENTS == 0:
            self._earlier_peak, self._peak = self._peak, 0.0
        if score > self._peak:
            self._peak = score
        if incident:
            self.incidents[number] = incident
        elif anomalous and self.incidents:
            next(reversed(self.incidents.values())).events += 1
        else:
            return None
        self._last_odd, self._last_odd_at = number, now
        return incident

    def fall_silent(self, record: Mapping[str, Any]) -> Incident:
        """Take a silence. It has its own topic, so it may come after the event that ended it."""
        reason = f"went silent, after reporting every {duration(record['interval'])}"
        incident = Incident(
            self.key, _milliseconds(record["last_seen"]), True, "silence", reason, []
        )
        if incident.x >= self.x:
            self.silence = incident
        return incident

    def label_latest(self) -> None:
        """Mark the event just added as one that the user's labels call anomalous."""
        if self._last_labelled == self.events - 1:
            self.labelled_spans[-1][1] = self.x
        elif len(self.labelled_spans) < _MOST_SPANS:
            self.labelled_spans.append([self.x, self.x])
        else:
            return
        self._last_labelled = self.events

    def thin(self, size: int, horizon: float) -> None:
        since = self.history.thin(size, self.events - horizon)
        if self.incidents:
            self.incidents = {n: incident for n, incident in self.incidents.items() if n >= since}

    def recent_score(self) -> float:
        return max(self._peak, self._earlier_peak)

    def needs_attention(self, now: float) -> bool:
        return (
            self.silence is not None
            or self.events - self._last_odd < QUIET
            or now - self._last_odd_at < _SECONDS_TO_BE_SEEN
        )

    def latest_incident(self) -> Incident | None:
        return self.silence or next(reversed(self.incidents.values()), None)

    def _incident(self, result: Mapping[str, Any], x: float, timed: bool) -> Incident:
        reasons = main_reasons(result)
        return Incident(
            self.key,
            x,
            timed,
            kind=str(reasons[0].get("aspect", "level"))[:40] if reasons else "unlikely",
            reason=explain(result) or "an unlikely event",
            parts=[_part(reason) for reason in reasons],
            score=float(result["score"]),
            p_value=float(result["p_value"]),
        )


def _part(reason: Mapping[str, Any]) -> dict[str, Any]:
    figures = {name: reason.get(name) for name in ("share", "low", "high")}
    return {
        "field": str(reason["field"])[:LONGEST_NAME],
        "words": describe(reason),
        **{name: None if figure is None else float(figure) for name, figure in figures.items()},
    }


def _milliseconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp() * 1000
