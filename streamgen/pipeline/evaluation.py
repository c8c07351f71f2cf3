"""How well results agree with labels that no model has seen."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamgen.core.kernels import Floats


@dataclass(slots=True)
class _Run:
    """A key's latest incident: a run of events labelled anomalous."""

    length: int = 0
    since: int = 0  # events after its last one
    found: bool = False


class Evaluation:
    """Takes each result with its label: True for an anomaly, or None if there is none.

    An incident is found if it has an alert, or gets one within `grace` events of its end. Events
    in warm-up count for nothing. It keeps nine bytes for each event.
    """

    def __init__(self, grace: int = 0) -> None:
        self._grace = grace
        self._scores, self._labels = array("d"), array("b")
        self._runs: dict[str | None, _Run] = {}
        self._delays: list[int] = []
        self._counts = dict.fromkeys(
            ("warming_up", "unlabelled", "incidents", "alerts", "false_alerts"), 0
        )

    def add(self, result: Mapping[str, Any], label: bool | None) -> None:
        counts = self._counts
        if result["warming_up"] or label is None:
            counts["warming_up" if result["warming_up"] else "unlabelled"] += 1
            return
        self._scores.append(result["score"])
        self._labels.append(label)
        run = self._runs.get(result["key"])
        if label:
            if run is None or run.since:
                run = self._runs[result["key"]] = _Run()
                counts["incidents"] += 1
            run.length += 1
        elif run:
            run.since += 1
        if result["alert"]:
            counts["alerts"] += 1
            if run is None or run.since > self._grace:
                counts["false_alerts"] += 1
            elif not run.found:
                run.found = True
                self._delays.append(run.length - 1 + run.since)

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
