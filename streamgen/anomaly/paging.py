"""Page: which anomalous events alert. This decision changes nothing that a model learns.

Anomalous events that follow closely are one incident. An incident pages if, in some way, it is
larger than any of recent weeks. A gross one also pages the second and the third time. So what keeps
happening uses up its budget, and then pages only when it is worse.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamgen.core.durations import DAY, HOUR
from streamgen.core.storage.snapshot import checked_array

# An incident is over after this much quiet: a duration, and the least number of events.
_QUIET_TIME, _QUIET_EVENTS = 2.0 * HOUR, 6
#: Records have no time, so each counts as this many seconds.
SECONDS_A_RECORD = 100.0
#: A past incident counts half after this long, or sooner if the model was young then.
_HALF_LIFE, _YOUTH = 14.0 * DAY, 2.0
# A past incident up to a tenth smaller is like this one. One ten times as large was another thing.
_LARGER, _UNLIKE = 1.1, 10.0
#: An event is much worse than one that paged if it is this many times as surprising.
_WORSE = 2.0
# One that is half as surprising again as the threshold is gross, and has a budget of pages.
_GROSS, _GROSS_PAGES = 1.5, 3
_MOST_PEAKS = 128


class Sign(NamedTuple):
    """One way in which an event is anomalous. Sizes of the same `kind` can be compared."""

    #: The subject, the test, the side or the category, and the subject's regime.
    kind: tuple[float, float, float, float]
    size: float
    surprise: float


class Pager:
    """One key's open incident, and the peaks of its past ones."""

    def __init__(self) -> None:
        # The latest anomalous event's number and time.
        self._event, self._time = -math.inf, -math.inf
        # The surprise at which the open incident last paged, or 0, and the subjects it blamed.
        self._paged = 0.0
        self._subjects: tuple[float, ...] = ()
        #: Rows of a kind, a size, a time and a half-life. The last `_open` are the open incident's.
        self._peaks: tuple[tuple[float, ...], ...] = ()
        self._open = 0

    def decide(
        self,
        event: int,
        time: float,
        age: float,
        signs: Iterable[Sign],
        threshold: float,
        learn: bool,
    ) -> bool:
        """Say whether an anomalous event alerts. `age` is the model's; `threshold` is in nats."""
        is_over = event - self._event > _QUIET_EVENTS and abs(time - self._time) > _QUIET_TIME
        paged, subjects, own = (
            (0.0, (), 0) if is_over else (self._paged, self._subjects, self._open)
        )
        past = self._peaks[: len(self._peaks) - own]
        peaks = {peak[:4]: peak[4] for peak in self._peaks[len(past) :]}
        alerts, signs = False, sorted(signs, key=lambda sign: -sign.surprise)
        for kind, size, surprise in signs:
            # Another field's fault is an incident of its own, if that field is the worst or gross.
            is_own = kind[0] == signs[0].kind[0] or surprise > _WORSE * threshold
            if not alerts and (surprise > _WORSE * paged or (is_own and kind[0] not in subjects)):
                budget = _GROSS_PAGES if surprise > _GROSS * threshold else 1
                alerts = _times_seen(past, kind, size, time) < budget - 0.5
            peaks[kind] = max(peaks.get(kind, 0.0), size)
        if learn:
            worst = signs[0].surprise if signs else 0.0
            # The bar follows an incident that grows slowly, so that only a leap pages again.
            self._paged = (
                worst
                if alerts and worst > paged
                else paged and max(paged, worst / math.sqrt(_WORSE))
            )
            blamed = {*subjects, *(float(sign.kind[0]) for sign in signs if self._paged)}
            self._event, self._time, self._subjects = event, time, tuple(sorted(blamed))
            half_life = min(_HALF_LIFE, _YOUTH * age)
            rows = [(*kind, size, time, half_life) for kind, size in peaks.items()][-_MOST_PEAKS:]
            self._peaks, self._open = (*past, *rows)[-_MOST_PEAKS:], len(rows)
        return alerts

    def dump(self) -> dict[str, Any]:
        return {
            "event": float(self._event),
            "time": self._time,
            "paged": self._paged,
            "subjects": self._subjects,
            "peaks": np.array(self._peaks, np.float64).reshape(-1, 7),
            "open": self._open,
        }

    def restore(self, stored: dict[str, Any]) -> None:
        self._event, self._time = float(stored["event"]), float(stored["time"])
        self._paged, self._subjects = float(stored["paged"]), tuple(map(float, stored["subjects"]))
        peaks = checked_array(stored["peaks"], (min(len(stored["peaks"]), _MOST_PEAKS), 7))
        self._peaks = tuple(map(tuple, peaks.tolist()))
        self._open = min(max(int(stored["open"]), 0), len(peaks))


def _times_seen(
    past: Iterable[tuple[float, ...]], kind: tuple[float, ...], size: float, time: float
) -> float:
    """Count the past incidents that were like this one, each by its age."""
    least, most = size / _LARGER, size * _UNLIKE
    alike = [peak for peak in past if least < peak[4] < most and peak[:4] == kind]
    return sum(math.exp2(-abs(time - peak[5]) / max(peak[6], 1.0)) for peak in alike)
