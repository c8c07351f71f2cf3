"""One problem: its incidents, the likeliest origin first, and why."""

import math
from dataclasses import dataclass, field
from typing import Any

from streamgen.core.durations import MINUTE
from streamgen.core.times import format_time
from streamgen.pipeline.incidents.ledger import Incident, event_time, is_open, severity
from streamgen.pipeline.problems.dependencies import Dependencies

#: A problem's id is this, and the id of the incident that was recorded first.
PREFIX = "p-"

# A member loses this much of its log surprise for each e-fold of events that it came later by,
# and at most the second figure, or a faint early blip would outrank every fault.
_LATENESS, _MOST_LATENESS = 0.4, 1.0
#: One member has moved clearly more than another if it is this many times as surprising.
_CLEARLY = 1.25
#: Beyond this, about 50 nats, a surprise tells more of how a tail was fitted than of the fault.
_HIGHEST_SCORE = 0.85


@dataclass(slots=True, eq=False)
class Member:
    """What grouping and ranking need of an incident. Times are epoch seconds."""

    id: str
    key: str | None
    start: float | None
    #: The usual seconds between its key's events.
    pace: float
    #: Each part of its key, with that part's name.
    parts: tuple[tuple[str, str], ...]
    group: str
    end: float | None = None
    is_open: bool = True
    is_critical: bool = False
    #: The log of its greatest surprise so far.
    strength: float = -math.inf
    message: str = ""

    @classmethod
    def of(cls, change: Incident) -> "Member":
        key, entity = change.get("key"), change.get("entity")
        parts = entity.items() if isinstance(entity, dict) and len(entity) > 1 else ()
        return cls(
            change["id"],
            None if key is None else str(key),
            event_time(change, "start"),
            _number(change.get("pace")) or MINUTE,
            tuple((name, str(value)) for name, value in parts),
            str(change.get("group") or change["id"]),
        )

    def update(self, change: Incident) -> None:
        score = min(_number(change.get("score")), _HIGHEST_SCORE)
        self.strength = max(self.strength, math.log(score / (1.0 - score) + 1e-9))
        self.is_open, self.message = is_open(change), str(change.get("message") or "")
        self.end = None if self.is_open else event_time(change, "end", "time")
        self.is_critical |= severity(change) == "critical"


@dataclass(slots=True, eq=False)
class Problem:
    """Whoever changes a member calls `touch`."""

    id: str
    dependencies: Dependencies
    members: list[Member] = field(default_factory=list)
    is_critical: bool = False
    _ranked: tuple[list[Member], str] | None = None

    @property
    def is_open(self) -> bool:
        return any(member.is_open for member in self.members)

    @property
    def ranked(self) -> list[Member]:
        """Its members, the likeliest origin first."""
        return self._ranking()[0]

    @property
    def message(self) -> str:
        """Why the first member is first, and what it did."""
        return self._ranking()[1]

    def touch(self, member: Member) -> None:
        self.is_critical |= member.is_critical
        self._ranked = None

    def record(self) -> dict[str, Any]:
        """Return it as `streamgen problems --json` prints it."""
        starts = [own.start for own in self.members if own.start is not None]
        ends = [] if self.is_open else [own.end for own in self.members if own.end is not None]
        return {
            "id": self.id,
            "severity": "critical" if self.is_critical else "warning",
            "start": format_time(min(starts)) if starts else None,
            "end": format_time(max(ends)) if ends else None,
            "keys": list(dict.fromkeys(own.key for own in self.ranked)),
            "incidents": [own.id for own in self.ranked],
            "message": self.message,
        }

    def _ranking(self) -> tuple[list[Member], str]:
        if self._ranked is None:
            first = min((own.start for own in self.members if own.start is not None), default=0.0)
            own = [(one.is_critical, one.strength - _lateness(one, first)) for one in self.members]
            # What others depend on takes the best of their claims, and then comes before them.
            claims = self.dependencies.inherit([member.key for member in self.members], own)
            order = sorted(range(len(own)), key=lambda at: (claims[at], own[at]), reverse=True)
            ranked = [self.members[at] for at in order]
            self._ranked = ranked, _explain(ranked, self.dependencies)
        return self._ranked


def _lateness(member: Member, first: float) -> float:
    late = 0.0 if member.start is None else member.start - first
    return min(_LATENESS * math.log1p(late / member.pace), _MOST_LATENESS)


def _explain(ranked: list[Member], dependencies: Dependencies) -> str:
    """Claim only what sets the first member apart from the others of its severity."""
    origin, what = ranked[0], ranked[0].message
    if not (others := [own for own in ranked if own.key != origin.key]):
        return what if origin.key is None else f"{origin.key}: {what}"
    rivals = [own for own in others if own.is_critical >= origin.is_critical] or others
    starts = [own.start - own.pace / 2.0 for own in rivals if own.start is not None]
    ways = {
        "first": origin.start is not None and origin.start < min(starts, default=-math.inf),
        "most": origin.strength > max(own.strength for own in rivals) + math.log(_CLEARLY),
    }
    how = " and ".join(way for way, holds in ways.items() if holds)
    if user := next((own for own in others if dependencies.leads(own.key, origin.key)), None):
        moved = f", which moved {how}" if how else ""
        return f"{user.key} depends on {origin.key}{moved}: {what}"
    if how:
        return f"{origin.key} moved {how}: {what}"
    count = len({own.key for own in ranked})
    return f"{count:,} keys moved, and none stands out. {origin.key}: {what}"


def _number(given: object) -> float:
    return float(given) if isinstance(given, int | float) and given > 0 else 0.0
