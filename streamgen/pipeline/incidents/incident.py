"""One key's alert policy, with all that its incident's records say."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from streamgen.anomaly.engine.adapt import OUTLIER
from streamgen.anomaly.findings import CRITICAL, SEVERITIES, WARNING
from streamgen.anomaly.policy import OPENINGS, Policy, Status
from streamgen.core.times import format_time


def incident_id(*facts: object) -> str:
    """Return an id that depends on nothing but `facts`, and so is the same after a replay."""
    return hashlib.blake2b(json.dumps(facts).encode(), digest_size=8).hexdigest()


@dataclass(slots=True)
class IncidentState(Policy):
    """One key's latest incident. It has an `id` only while it is open."""

    id: str | None = None
    group: str | None = None
    kind: str = "anomaly"
    #: How many times it has paged. Until it has, it is a warning.
    alerts: int = 0
    #: The strongest result so far: its time, and what it said.
    peak: float | None = None
    score: float = 0.0
    message: str = ""
    explanation: list[Mapping[str, Any]] = field(default_factory=list)
    #: Its log odds by the shipped weights, and its features, which a verdict on it needs.
    weighing: dict[str, Any] | None = None
    #: The key's `entity` and `peers`, and the `source` of its latest event.
    facts: dict[str, Any] = field(default_factory=dict)
    #: The input partition of the key's latest event, and for how long that has gone on without it.
    origin: int = 0
    unheard: float = 0.0

    @property
    def highest(self) -> int:
        """The highest severity that it has had, which its last record still tells."""
        return CRITICAL if self.alerts else WARNING

    def record(self, key: str | None, status: Status, time: float | None) -> dict[str, Any]:
        """Return the record of a change. docs/results.md defines each field."""
        return {
            "id": self.id,
            "group": self.group,
            "key": key,
            "status": status.value,
            "severity": SEVERITIES[self.highest],
            "alerts": self.alerts,
            "kind": self.kind,
            "start": _spelled(self.start),
            "end": None if status in OPENINGS else _spelled(self.end),
            "time": _spelled(time),
            "peak": _spelled(self.peak),
            "score": self.score,
            "message": self.message,
            "explanation": self.explanation,
            "weighing": self.weighing,
            "pace": self.pace or None,
            **self.facts,
        }

    def dump(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        incident = cls(**stored)
        # In format version 2 the model knew what had paged, which its score and reasons tell too.
        if "severity" not in stored:
            incident.after = tuple(incident.after)
            if incident.id is not None:
                score, incident.severity, incident.alerts = incident.score, CRITICAL, 1
                incident.bar = OUTLIER * score / (1.0 - score) if score < 1.0 else math.inf
                incident.subjects = tuple(reason["field"] for reason in incident.explanation)
        return incident


def _spelled(time: float | None) -> str | None:
    return None if time is None else format_time(time)
