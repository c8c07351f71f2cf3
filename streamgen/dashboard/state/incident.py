"""An incident as the page shows it, from the pipeline's record or else from its results."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Self

import orjson

from streamgen.core.times import format_time
from streamgen.core.wording import explain
from streamgen.dashboard.state.reading import Record, key_of, milliseconds, parts_of, place_of
from streamgen.pipeline.incidents.ledger import is_open, severity

_LONGEST_ID, _LONGEST_MESSAGE = 64, 1_000
_IN_A_ROW = (
    "id", "key", "status", "severity", "unit", "start", "end", "peak", "score", "message",
    "aspects",
)  # fmt: skip


@dataclass(slots=True)
class Incident:
    """`status` is open, resolved, accepted or gone, or ended where only results tell of it."""

    id: str
    key: str | None
    unit: str
    start: float
    #: When its first record was written, in epoch seconds, which finds its results in a topic.
    written: float | None = None
    is_recorded: bool = False
    status: str = "open"
    end: float | None = None
    severity: str = "critical"
    #: Where its message comes from, if that is known.
    peak: float | None = None
    score: float = 0.0
    message: str = ""
    aspects: list[str] = field(default_factory=list)
    #: Counts the changes to all incidents, up to this one's latest.
    revision: int = 0
    _parts: bytes = b"[]"  # as JSON, which takes a quarter of the memory

    @classmethod
    def recorded(cls, change: dict[str, Any], written: float | None) -> Self:
        """Read the record of a change. A malformed one raises."""
        unit, start = place_of(change, "start") or ("event", 0.0)
        incident = cls(_id(change["id"]), key_of(change), unit, start, written, is_recorded=True)
        if not is_open(change):
            incident.status = change["status"]
            end_unit, end = place_of(change, "end") or (unit, start)
            incident.end = end if end_unit == unit else start
        if unit == "time" and change.get("peak"):
            incident.peak = milliseconds(change["peak"])
        incident.explain(change)
        return incident

    def explain(self, record: Record) -> None:
        """Take the score and the reasons of a record or a result."""
        parts, score = parts_of(record), float(record.get("score") or 0.0)
        message = record.get("message") or explain(record) or "an unlikely event"
        aspects = ["silence"] if record.get("kind") == "silence" else [p["aspect"] for p in parts]
        self._parts = memoryview(orjson.dumps(parts)).tobytes()  # without orjson's spare buffer
        self.severity = severity(dict(record))
        self.score, self.message = score, str(message)[:_LONGEST_MESSAGE]
        self.aspects = list(dict.fromkeys(aspects)) or ["unlikely"]

    @property
    def rank(self) -> tuple[bool, float]:
        return self.severity == "critical", self.score

    def parts(self) -> list[dict[str, Any]]:
        parts: list[dict[str, Any]] = orjson.loads(self._parts)
        return parts

    def as_change(self) -> dict[str, Any]:
        """Return as much of the pipeline's record as results have told."""
        times = {"start": self.start, "end": self.end} if self.unit == "time" else {}
        return {
            **{name: getattr(self, name) for name in ("id", "key", "severity", "score", "message")},
            **{name: format_time(x / 1000) for name, x in times.items() if x is not None},
            "status": "opened" if self.status == "open" else "resolved",
        }

    def row(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _IN_A_ROW}


def incident_of(result: Record) -> str | None:
    """Return the id of a result's incident. An alert from before there were ids is given one."""
    if (named := result.get("incident")) is not None:
        return _id(named)
    if result["alert"]:
        facts = [result.get(name) for name in ("key", "time", "source", "score")]
        return hashlib.blake2b(ascii(facts).encode(), digest_size=8).hexdigest()
    return None


def _id(name: object) -> str:
    if not isinstance(name, str) or len(name) > _LONGEST_ID:
        raise ValueError("not an incident's id")
    return name
