"""Counts over all entities: how fast results come, and whether p-values keep their promise."""

from collections import Counter
from typing import Any

_SECONDS_KEPT, _SECONDS_AVERAGED = 60, 5
_LEVELS = (0.1, 0.01, 0.001)
_JUDGED_KEPT = 2_000_000


class Throughput:
    """Results in each of the last seconds."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self.latest: float | None = None

    def add(self, count: int, at: float) -> None:
        self._counts[int(at)] += count
        self.latest = max(at, self.latest or at)
        if len(self._counts) > 2 * _SECONDS_KEPT:
            self._counts = Counter(dict(sorted(self._counts.items())[-_SECONDS_KEPT:]))

    def view(self, now: float) -> dict[str, Any]:
        seconds = [self._counts[second] for second in range(int(now) - _SECONDS_KEPT, int(now))]
        started = min(self._counts, default=int(now))
        whole_seconds = min(max(int(now) - started - 1, 1), _SECONDS_AVERAGED)
        return {
            "rate": sum(seconds[-whole_seconds:]) / whole_seconds,
            "rates": seconds,
            "age": None if self.latest is None else max(now - self.latest, 0),
        }


class Calibration:
    """How often p-values fall below each level. If `forgets`, older events count for less."""

    def __init__(self, forgets: bool) -> None:
        self._limit = _JUDGED_KEPT if forgets else float("inf")
        self._mean_threshold = 0.0
        self._judged = self._anomalous = self._alerts = 0
        self._below = [0] * len(_LEVELS)

    def add(self, p_value: float, threshold: float, anomalous: bool, alert: bool) -> None:
        self._judged += 1
        self._mean_threshold += (threshold - self._mean_threshold) / self._judged
        self._anomalous += anomalous
        self._alerts += alert
        if p_value < _LEVELS[0]:
            self._below = [n + (p_value < p) for n, p in zip(self._below, _LEVELS, strict=True)]
        if self._judged >= self._limit:
            self._judged, self._anomalous, self._alerts, *self._below = (
                count // 2 for count in (self._judged, self._anomalous, self._alerts, *self._below)
            )

    def view(self) -> dict[str, Any]:
        return {
            "promised": self._mean_threshold or None,
            "judged": self._judged,
            "anomalous": self._anomalous,
            "alerts": self._alerts,
            "levels": list(zip(_LEVELS, self._below, strict=True)),
        }
