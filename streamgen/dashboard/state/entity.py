"""What the page knows of one key from its results."""

import math
from typing import Any

from streamgen.dashboard.state.history import ALERT, ANOMALOUS, FIRST_FIELDS, NORMAL, History
from streamgen.dashboard.state.incident import incident_of
from streamgen.dashboard.state.reading import Record, figure, parts_of, place_of
from streamgen.dashboard.state.templates import TemplateCounts

_PEAK_EVENTS, _MOST_SPANS = 50, 5_000
# A model whose fields are all ignored, or never vary, scores nothing as high as this.
_LEAST_SURPRISE = 0.001
# The events to show on either side of an incident, and at most within it.
_AROUND, _WITHIN = 150, 1_000


class Entity:
    """Slotted, as there are tens of thousands. It may fill `room` times its share of history."""

    __slots__ = (
        "_earlier_peak",
        "_has_substance",
        "_peak",
        "_spans",
        "alerts",
        "events",
        "has_density",
        "has_windows",
        "history",
        "key",
        "room",
        "standing",
        "templates",
        "unit",
        "x",
    )

    def __init__(self, key: str | None, room: float = 1.0) -> None:
        self.key, self.room, self.events = key, room, 0
        #: What became of its latest event, and that event's place.
        self.standing, self.unit, self.x = "no results", "event", 0.0
        self.history = History()
        self.templates: TemplateCounts | None = None
        #: By the number of their event.
        self.alerts: dict[int, dict[str, Any]] = {}
        # For each kind of stretch to shade: its first and last places, and its last event.
        self._spans: dict[str, list[list[float]]] = {}
        self._peak = self._earlier_peak = 0.0
        self._has_substance = self.has_density = self.has_windows = False

    def add(self, result: Record, forget: bool = False) -> None:
        """Take a result. A malformed one raises.

        With `forget`, the recent score is the peak of the last 50 to 100 events, not of all.
        """
        number, score = self.events + 1, float(result["score"])
        unit, x = place_of(result) or ("event", float(number))
        if self.unit == "time" and unit != "time":  # it stays behind the one before
            unit, x = self.unit, self.x
        anomalous = result["anomalous"] or result.get("severity")
        alert = _alert(result) if result["alert"] else None
        ranges = result.get("ranges") or {}
        self._has_substance = (
            self._has_substance or bool(ranges) or "templates" in result or score > _LEAST_SURPRISE
        )
        standing = _standing(result, self._has_substance)
        if result["log_likelihood"] is not None:
            self.has_density = True
        elif standing == "normal" and self.has_density and not score:
            standing = "no values"
        if anomalous or "measures" in result:
            self.has_windows = "measures" in result
            ranges = self._with_other_values(result, ranges)
        elif "values" in result:
            ranges = {name: (v, None, None) for name, v in result["values"].items()} | ranges
        if texts := result.get("template_counts"):  # templates have their own panel
            ranges = {n: own for n, own in ranges.items() if n.partition("=")[0] not in texts}
        state = ALERT if alert else ANOMALOUS if anomalous else NORMAL
        self.history.append([number, x, result["log_likelihood"], score, state], ranges)
        if self.standing == "warming up" != standing:
            self.history.drop_left_out()

        if "templates" in result or "template_counts" in result:
            self.templates = self.templates or TemplateCounts()
            self.templates.add(result, x, unit == "time")
        self.events, self.x, self.unit, self.standing = number, x, unit, standing
        if alert:
            self.alerts[number] = alert
        if standing in ("warming up", "muted"):
            self._shade(standing)
        if "labelled" in result:
            self._shade("labelled")
        if forget and number % _PEAK_EVENTS == 0:
            self._earlier_peak, self._peak = self._peak, 0.0
        if score > self._peak:
            self._peak = score

    def thin(self, size: int, horizon: float = math.inf) -> None:
        since = self.history.thin(size, self.events - horizon)
        if self.alerts:
            self.alerts = {n: alert for n, alert in self.alerts.items() if n >= since}

    def recent_score(self) -> float:
        return max(self._peak, self._earlier_peak)

    def span_around(self, start: float, end: float, unit: str) -> tuple[float, float]:
        """Return the places between which a stretch is seen with the events before and after."""
        pace = self.history.pace() or (30_000.0 if unit == "time" else 10.0)
        end = min(max(start, end), start + _WITHIN * pace)
        last = max(self.x, end) + _AROUND / 10 * pace if self.events else math.inf
        first = start - _AROUND * pace
        return first if unit == "time" else max(first, 0), min(end + _AROUND * pace, last)

    def charts(self) -> dict[str, Any]:
        return {
            "unit": self.unit,
            "has_windows": self.has_windows,
            "history": self.history.columns(),
            "templates": self.templates and self.templates.view(),
            "alerts": {str(number): alert for number, alert in self.alerts.items()},
            "spans": {kind: [span[:2] for span in own] for kind, own in self._spans.items()},
        }

    def _with_other_values(self, result: Record, ranges: Record) -> Record:
        """Add the values that `ranges` leaves out: a window's, and those that got the blame."""
        charted = self.history.fields
        values = {
            name: (value, None, None)
            for name, value in result.get("measures", {}).items()
            if "=" not in name or name in charted
        }
        blamed = {
            reason["field"]: (reason["value"], reason.get("low"), reason.get("high"))
            for reason in result.get("explanation") or ()
            if figure(reason["value"]) is not None
        }
        if result["alert"]:
            self.history.chart(ranges.keys(), FIRST_FIELDS)
            self.history.chart(list(blamed)[:2])
        return {**ranges, **values, **{n: r for n, r in blamed.items() if n in charted}, **ranges}

    def _shade(self, kind: str) -> None:
        spans = self._spans.setdefault(kind, [])
        if spans and spans[-1][2] == self.events - 1:
            spans[-1][1:] = self.x, self.events
        else:
            spans.append([self.x, self.x, self.events])
            del spans[:-_MOST_SPANS]


def _standing(result: Record, has_substance: bool) -> str:
    if result["warming_up"]:
        return "unjudged" if "unjudged" in result or "refused" in result else "warming up"
    return "muted" if result.get("muted") else "normal" if has_substance else "nothing to judge"


def _alert(result: Record) -> dict[str, Any]:
    return {
        "incident": incident_of(result),
        "parts": parts_of(result),
        "is_false": "false_alert" in result,
    }
