"""Folding the records of incidents' changes into the incidents as they stand."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import orjson

from streamgen.core.errors import BadInput
from streamgen.core.times import parse_time
from streamgen.core.wording import main_reasons

#: The record of one change. It is complete in itself, so the latest one is the incident.
Incident: TypeAlias = dict[str, Any]

_OPEN, _ENDED = ("opened", "worsened"), ("resolved", "accepted", "gone")
#: For an incident whose record does not say how it was weighed.
_ODDS_OF_A_PAGE = 4.0


def parse_change(data: bytes) -> Incident:
    """Read one record of the incidents topic, or one line of an incidents file."""
    try:
        change = orjson.loads(data)
    except orjson.JSONDecodeError:
        raise BadInput("it is not JSON") from None
    if not isinstance(change, dict) or not isinstance(change.get("id"), str):
        raise BadInput("it has no incident's id")
    if change.get("status") not in _OPEN + _ENDED:
        raise BadInput("it has no incident's status")
    return change


def is_open(incident: Incident) -> bool:
    """Say whether an incident was still going on after this change."""
    return incident["status"] in _OPEN


def severity(incident: Incident) -> str:
    """Return an incident's highest severity so far. Older releases recorded only critical ones."""
    return "warning" if incident.get("severity") == "warning" else "critical"


def reaches(incident: Incident, least: str) -> bool:
    """Say whether an incident has at least the severity `least`."""
    return least == "warning" or severity(incident) == "critical"


def event_time(incident: Incident, *fields: str) -> float | None:
    """Return the first of `fields` that holds a time, in epoch seconds."""
    for field in fields:
        try:
            if (seconds := parse_time(incident.get(field))) is not None:
                return seconds
        except BadInput:
            continue
    return None


def verdict_on(incident: Incident, verdict: str) -> dict[str, Any]:
    """Return the parts of the command that gives an incident a verdict."""
    weighing = incident.get("weighing") or {"odds": _ODDS_OF_A_PAGE}
    own = {"key": incident["key"], "target": incident["id"], "reasons": main_reasons(incident)}
    return own | {"verdict": verdict, **weighing}


class Ledger:
    """Each incident's latest record. Iteration is by start, with those that have none last.

    >>> ledger = Ledger()
    >>> for name, status in [("a", "opened"), ("b", "opened"), ("a", "resolved")]:
    ...     ledger.add({"id": name, "status": status})
    >>> ledger.get("a")["status"], [incident["id"] for incident in ledger.open()]
    ('resolved', ['b'])
    """

    def __init__(self, changes: Iterable[tuple[Incident, float | None]] = ()) -> None:
        self._latest: dict[str, Incident] = {}
        self._written: dict[str, float | None] = {}
        for change, written in changes:
            self.add(change, written)

    def __len__(self) -> int:
        return len(self._latest)

    def __iter__(self) -> Iterator[Incident]:
        return iter(sorted(self._latest.values(), key=start_of))

    def add(self, change: Incident, written: float | None = None) -> None:
        """Take an incident's next change, and when it entered the topic, in epoch seconds."""
        self._latest[change["id"]] = change
        self._written[change["id"]] = written

    def get(self, incident_id: str) -> Incident | None:
        """Return the incident with this id, if there is one."""
        return self._latest.get(incident_id)

    def written(self, incident_id: str) -> float | None:
        """Return when an incident's latest change entered the topic."""
        return self._written[incident_id]

    def open(self) -> list[Incident]:
        """Return the incidents that have not ended."""
        return [incident for incident in self if is_open(incident)]


def start_of(incident: Incident) -> float:
    """Return a time to sort by."""
    start = event_time(incident, "start")
    return math.inf if start is None else start
