"""Putting the events of several input partitions back in the order in which they were sent."""

import heapq
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from streamgen.kafka.clients.interface import Record
from streamgen.kafka.records.outgoing import Place

# Past either limit, events go on without waiting for a partition that has not been read so far.
_MAX_HELD_BYTES, _PATIENCE_SECONDS = 64 << 20, 5.0
_OVERHEAD_BYTES = 400


class Part(NamedTuple):
    """An event of a record: its bytes, and its entity and time, or why it is a dead letter."""

    place: Place
    value: bytes
    entity: str | None = None
    time: float | None = None
    fault: str | None = None
    #: What decides its partition, if that is not its entity.
    peers: str | None = None


class Arrival(NamedTuple):
    """A record of the input. Its `rank` is its timestamp or, with windows, its stream's time.

    Timestamps are only milliseconds, so the event's time breaks ties.
    """

    rank: float
    tiebreak: float
    origin: int
    record: Record
    parts: list[Part]
    size: int
    polled_at: float = 0.0


class Interleaver:
    """Merges partitions, each of which keeps its own order.

    A client hands over a backlog in long runs of one partition. So while a partition is short of
    its end, the events of the others wait for it. They also wait `linger` seconds for one that
    has nothing to give, as a producer sends one partition's batch after another's.
    """

    def __init__(self, linger: float = 0.0) -> None:
        self._linger = linger
        self._queues: defaultdict[int, deque[Arrival]] = defaultdict(deque)
        self._ends: Mapping[int, int] = {}
        self._held_bytes = 0
        self._ahead: set[int] = set()
        self._moved_at = time.monotonic()

    def expect(self, ends: Mapping[int, int]) -> None:
        """Note the offsets that the partitions are known to reach."""
        self._ends = ends

    def add(self, arrival: Arrival) -> None:
        """Take in the next record of a partition."""
        if not self._held_bytes:
            self._moved_at = time.monotonic()
        self._queues[arrival.origin].append(arrival)
        self._held_bytes += arrival.size + _OVERHEAD_BYTES

    def release(self, positions: Mapping[int, int], limit: int) -> Iterator[Arrival]:
        """Yield the records that no unread one precedes, until they hold `limit` events."""
        queues, now = self._queues, time.monotonic()
        if self._held_bytes and now > self._moved_at + _PATIENCE_SECONDS:
            self._ends = {}  # an open transaction upstream can hold a partition back for minutes
        behind = {origin for origin, end in self._ends.items() if positions.get(origin, 0) < end}
        is_waiting = not all(queues[number] for number in behind)
        if not is_waiting:
            self._moved_at = now
        heads = sorted(queue[0] for queue in queues.values() if queue)
        while heads and limit > 0 and (not is_waiting or self._held_bytes > _MAX_HELD_BYTES):
            is_lingering = len(heads) < len(positions) and now < heads[0].polled_at + self._linger
            if is_lingering and self._held_bytes <= _MAX_HELD_BYTES:
                return
            queue = queues[heads[0].origin]
            arrival = queue.popleft()
            if queue:
                heapq.heapreplace(heads, queue[0])
            else:
                heapq.heappop(heads)
                is_waiting |= arrival.origin in behind
            self._held_bytes -= arrival.size + _OVERHEAD_BYTES
            limit -= len(arrival.parts) or 1
            yield arrival

    def far_ahead(self) -> set[int]:
        """Return the partitions to leave unread until what is held of them has been released."""
        lengths = {number: len(queue) for number, queue in self._queues.items() if queue}
        self._ahead = self._ahead & lengths.keys()
        if self._held_bytes > _MAX_HELD_BYTES / 2:
            mean = sum(lengths.values()) / len(self._queues)
            self._ahead |= {number for number, length in lengths.items() if length >= mean}
        return self._ahead

    def first_held(self, number: int) -> int | None:
        """Return the offset of a partition's oldest record that has not been released."""
        queue = self._queues[number]
        return queue[0].record[0] if queue else None
