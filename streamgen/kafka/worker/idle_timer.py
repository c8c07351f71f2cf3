"""Ticks: moving time on by the wall clock, once a live stream has stopped bringing events."""

import hashlib
import time
from collections.abc import Mapping

from streamgen.kafka.clients.interface import Client, Interrupted, Partition
from streamgen.pipeline.keys.silence import SourceClock, Tick
from streamgen.pipeline.windows.clock import Closing, StreamClock

_LOOK_SECONDS = 0.5
#: A broker that takes longer to answer has been away, and producers may be holding events back.
_SLOW_SECONDS = 2.0


class IdleTimer:
    """Only the time in which a worker has caught up and Kafka answers counts as idle.

    So a backlog, a stopped worker or a stopped broker is no outage.
    """

    def __init__(self, client: Client, inputs: list[Partition]) -> None:
        self._client, self._inputs = client, inputs
        self._idle_since: dict[frozenset[Partition], float] = {}
        self._positions: dict[frozenset[Partition], Mapping[Partition, int]] = {}
        self._ends: dict[Partition, int] = {}
        self._looked_at, self._is_still = 0.0, False

    def tick(
        self, clock: StreamClock | SourceClock, positions: Mapping[Partition, int]
    ) -> Closing | Tick | None:
        """Return what is due, if anything, to a clock that has heard up to `positions`.

        History that is being replayed gets no tick, or a pause would make the rest of it late.
        """
        now, own = time.monotonic(), frozenset(positions)
        has_heard, self._positions[own] = self._positions.get(own) != positions, positions
        if has_heard or not clock.is_live or own not in self._idle_since:
            self._idle_since[own] = now
            return None
        if now - self._idle_since[own] < _LOOK_SECONDS:
            return None
        if now - self._looked_at >= _LOOK_SECONDS and not self._look():
            self._idle_since.clear()
            return None
        if any(positions[at] < self._ends.get(at, 0) for at in own):
            self._idle_since[own] = now
            return None
        # Only the time up to the last look is known to have been idle.
        idle = self._looked_at - self._idle_since[own]
        if idle <= 0.0 or not clock.is_due(idle):
            return None
        self._idle_since[own] = self._looked_at
        return clock.tick(idle, self._outage() if self._is_still else None)

    def _look(self) -> bool:
        started = time.monotonic()
        try:
            ends = self._client.end_offsets(self._inputs)
        except Interrupted:
            return False
        self._is_still, self._ends, self._looked_at = ends == self._ends, ends, started
        return time.monotonic() - started < _SLOW_SECONDS

    def _outage(self) -> str:
        """Name it by where the input ends, which every worker sees alike."""
        return hashlib.blake2b(repr(sorted(self._ends.items())).encode(), digest_size=8).hexdigest()
