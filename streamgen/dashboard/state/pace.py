"""How long a stream usually goes without a result."""

import heapq
from itertools import pairwise

_SECONDS_KEPT = 600
#: A stream has stalled once it has missed so many of its turns.
_TURNS = 2.0
_CLOCKS_APART = 60.0


class Arrivals:
    """The latest seconds in which something came, in whatever order they are told."""

    def __init__(self) -> None:
        self.seconds: set[int] = set()

    def add(self, at: float) -> None:
        self.seconds.add(int(at))
        if len(self.seconds) > 2 * _SECONDS_KEPT:
            self.seconds = set(sorted(self.seconds)[-_SECONDS_KEPT:])

    def pause(self) -> float:
        """Return the second longest gap, as the longest may have been an outage."""
        gaps = heapq.nlargest(2, (b - a for a, b in pairwise(sorted(self.seconds))))
        return gaps[1] if len(gaps) == 2 else 0.0


class Pace:
    """When results were written, and when their events happened."""

    def __init__(self) -> None:
        self.written, self.happened = Arrivals(), Arrivals()

    def longest_wait(self) -> float:
        """Return the seconds without a result that are still in keeping with the stream."""
        pause, own = self.written.pause(), self.happened.pause()
        # A backlog is written all at once. Its events tell the pace, unless it is a replay.
        if own and self.written.seconds:
            delay = max(self.written.seconds) - max(self.happened.seconds)
            if -_CLOCKS_APART < delay < own + _CLOCKS_APART:
                pause = max(pause, own)
        return _TURNS * pause
