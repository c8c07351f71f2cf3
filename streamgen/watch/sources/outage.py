"""The incident that says that the source cannot be read. No model can raise that one."""

import time
from collections.abc import Iterable

from streamgen.core.durations import MINUTE
from streamgen.core.times import format_time
from streamgen.pipeline.incidents.incident import incident_id
from streamgen.pipeline.incidents.ledger import Incident

KIND = "source"
_SECONDS_TO_OPEN = 5.0 * MINUTE


class SourceOutage:
    """It takes up the incident of its kind among those that an earlier process left open."""

    def __init__(self, still_open: Iterable[Incident]) -> None:
        self._incident = next((own for own in still_open if own["kind"] == KIND), None)
        self._read_at = time.monotonic()

    def change(self, problem: str | None, is_behind: bool) -> Incident | None:
        """Return any change to the incident. It ends only once the gap has been filled."""
        if problem is None:
            self._read_at = time.monotonic()
            if self._incident and not is_behind:
                ended, self._incident, now = self._incident, None, _now()
                return ended | {"status": "resolved", "end": now, "time": now}
        elif not self._incident and time.monotonic() > self._read_at + _SECONDS_TO_OPEN:
            self._incident = _opened(problem)
            return self._incident
        return None


def _opened(problem: str) -> Incident:
    now = _now()
    name = incident_id(KIND, now)
    return {
        "id": name,
        "group": name,
        "key": None,
        "status": "opened",
        "severity": "critical",
        "alerts": 1,
        "kind": KIND,
        "start": now,
        "end": None,
        "time": now,
        "peak": now,
        "score": 1.0,
        "message": f"nothing is being judged: {problem}",
        "explanation": [],
    }


def _now() -> str:
    return format_time(int(time.time()))
