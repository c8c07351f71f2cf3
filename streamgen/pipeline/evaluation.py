"""How well results agree with labels that no model has seen."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamgen.core.kernels import Floats
from streamgen.pipeline.incidents.commands import Command, new_command
from streamgen.pipeline.incidents.ledger import Incident, is_open, verdict_on

#: A verdict is given between batches, which then have at most so many rows.
VERDICT_DELAY = 32
_MOST_LISTED = 2_000
_COUNTS = (
    "warming_up", "unlabelled", "incidents", "alerts", "false_alerts", "incidents_noticed",
    "openings", "false_openings",
)  # fmt: skip


@dataclass(slots=True)
class Labelled:
    """A run of one key's events that are labelled anomalous.

    `first`, `last` and `alert` say where those events are. `outcome` is "found", "warned of" or
    "missed", or "not counted" if all of it lies in warm-up.
    """

    key: str | None
    first: dict[str, Any]
    last: dict[str, Any]
    outcome: str = "not counted"
    #: Its first event in a critical incident, or failing that in any.
    alert: dict[str, Any] | None = None
    #: The events from its first judged one to that.
    delay: int | None = None
    #: Its judged events, and the events after its last one.
    length: int = 0
    since: int = 0


class Evaluation:
    """Takes each result with its label: True for an anomaly, or None if there is none.

    A labelled incident is found if a critical one is open during it, or within `grace` events of
    its end, and noticed if one of either severity is. Events in warm-up count for nothing.
    It keeps nine bytes for each event.
    """

    def __init__(self, grace: int = 0) -> None:
        #: The first labelled incidents and false alerts, and the number of further ones.
        self.labelled: list[Labelled] = []
        self.false_alerts: list[dict[str, Any]] = []
        self.unlisted = 0
        self._grace = grace
        self._scores, self._labels = array("d"), array("b")
        self._runs: dict[str | None, Labelled] = {}
        self._delays: list[int] = []
        #: For each key that has an open incident: its id, and whether it has paged.
        self._open: dict[str | None, tuple[str, bool]] = {}
        self._counts = dict.fromkeys(_COUNTS, 0)
        #: For each incident that has met a label, whether one was of an anomaly.
        self._is_true: dict[str, bool] = {}

    def add(self, result: Mapping[str, Any], label: bool | None) -> bool:
        """Take a result, and say whether it is a false alert."""
        counts, (is_opening, is_critical) = self._counts, self._track(result)
        run = None if label is None else self._follow(result, label)
        if result["warming_up"] or label is None:
            counts["warming_up" if result["warming_up"] else "unlabelled"] += 1
            return False
        self._scores.append(result["score"])
        self._labels.append(label)
        if run and label:
            if not run.length:
                run.outcome = "missed"
                counts["incidents"] += 1
            run.length += 1
        if run is None or not run.length or run.since > self._grace:
            run = None
        elif result["incident"] is not None:
            self._credit(run, result, is_critical)
        if (incident := result["incident"]) is not None:
            self._is_true[incident] = self._is_true.get(incident, False) or run is not None
        for name, is_one in (("openings", is_opening), ("alerts", result["alert"])):
            counts[name] += is_one
            counts[f"false_{name}"] += is_one and run is None
        if is_false := result["alert"] and run is None:
            self._list(self.false_alerts, _whereabouts(result))
        return bool(is_false)

    def verdicts(self, changes: Iterable[Incident]) -> Iterator[Command]:
        """Yield what the labels say of the incidents that have just ended."""
        for change in changes:
            if not is_open(change) and change["id"] in self._is_true:
                verdict = "useful" if self._is_true.pop(change["id"]) else "noise"
                yield new_command("feedback", **verdict_on(change, verdict))

    def series(self) -> tuple[Floats, Any]:
        """Return the scores and the labels of the events that count, in order."""
        return np.array(self._scores), np.array(self._labels, bool)

    def figures(self) -> dict[str, Any]:
        """Return every figure. Those that the labels leave undefined are None."""
        scores, labels = self.series()
        both = labels.any() and not labels.all()
        auc, precision = ranking_quality(scores, labels) if both else (None, None)
        return {
            "events": len(labels),
            "anomalies": int(labels.sum()),
            "roc_auc": auc,
            "average_precision": precision,
            "incidents_found": len(self._delays),
            "median_delay": float(np.median(self._delays)) if self._delays else None,
            **self._counts,
        }

    def _track(self, result: Mapping[str, Any]) -> tuple[bool, bool]:
        """Say whether a result opens an incident, and whether it lies in a critical one."""
        key, name = result["key"], result["incident"]
        earlier, has_paged = self._open.pop(key, (None, False))
        if name is None:
            return False, False
        self._open[key] = name, result["alert"] or (has_paged and name == earlier)
        return name != earlier, self._open[key][1]

    def _credit(self, run: Labelled, result: Mapping[str, Any], is_critical: bool) -> None:
        if run.outcome == "found" or (run.alert and not is_critical):
            return
        self._counts["incidents_noticed"] += run.alert is None
        run.outcome = "found" if is_critical else "warned of"
        run.alert, run.delay = _whereabouts(result), run.length - 1 + run.since
        if is_critical:
            self._delays.append(run.delay)

    def _follow(self, result: Mapping[str, Any], label: bool) -> Labelled | None:
        """Return the key's latest labelled incident, with this event taken into account."""
        run = self._runs.get(key := result["key"])
        if label:
            place = _whereabouts(result)
            if run is None or run.since:
                run = self._runs[key] = Labelled(key, place, place)
                self._list(self.labelled, run)
            run.last = place
        elif run:
            run.since += 1
        return run

    def _list(self, listed: list[Any], item: object) -> None:
        if len(listed) < _MOST_LISTED:
            listed.append(item)
        else:
            self.unlisted += 1


def _whereabouts(result: Mapping[str, Any]) -> dict[str, Any]:
    return {name: result.get(name) for name in ("key", "time", "source", "incident")}


def ranking_quality(scores: Floats, labels: Any) -> tuple[float, float]:
    """Return the ROC AUC and the average precision. Tied scores share one threshold.

    >>> ranking_quality(np.array([0.1, 0.4, 0.35, 0.8]), np.array([False, False, True, True]))
    (0.75, 0.8333333333333333)
    """
    _, threshold = np.unique(-scores, return_inverse=True)
    hits, misses = np.bincount(threshold, labels), np.bincount(threshold, ~labels)
    found, false = hits.cumsum(), misses.cumsum()
    auc = (misses * (found - hits / 2)).sum() / (found[-1] * false[-1])
    return float(auc), float((hits * found / (found + false)).sum() / found[-1])
