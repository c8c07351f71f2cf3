"""Telling whether a file was saved in time order."""

import math

# Further keys are not looked at: these are enough to tell how a file is ordered.
_KEYS_FOLLOWED = 100_000
_RUN_OF_A_KEY = 20


class Steps:
    """Counts how each key's time moves from one event to the next."""

    def __init__(self) -> None:
        self.total = self.forward = self.backward = 0
        self._latest: dict[str | None, float] = {}

    def add(self, key: str | None, time: float | None) -> None:
        if time is None:
            return
        if (before := self._latest.get(key)) is not None:
            self.total += 1
            self.forward += time > before
            self.backward += time < before
        elif len(self._latest) == _KEYS_FOLLOWED:
            return
        self._latest[key] = time

    @property
    def are_disordered(self) -> bool:
        """A few late events are not. Coarse times that run backwards seldom step at all."""
        return self.backward > min(self.total / 10, self.forward)


class Stragglers:
    """Counts the events that lie more than `tolerance` seconds behind the stream of all keys."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance, self._now = tolerance, -math.inf
        self._last = self._before_last = -math.inf
        self._events = self._behind = self._run = self._longest_run = 0

    def add(self, time: float | None) -> None:
        if time is None:
            return
        self._events += 1
        if time == self._last == self._before_last == self._now:  # as when many keys report at once
            return
        # The least of three, so that a wrong clock does not put all that follow it behind.
        self._now = max(self._now, min(time, self._last, self._before_last))
        self._last, self._before_last = time, self._last
        if time < self._now - self._tolerance:
            self._behind, self._run = self._behind + 1, self._run + 1
            self._longest_run = max(self._longest_run, self._run)
        else:
            self._run = 0

    @property
    def are_many(self) -> bool:
        """In a file that is grouped by key they come in runs. A few late events do not."""
        return self._longest_run >= _RUN_OF_A_KEY or self._behind > self._events / 10
