"""A shard's side of the repartition step: putting what several workers wrote back in order."""

import math
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import accumulate
from operator import itemgetter
from typing import TypeAlias

from streamgen.kafka.clients.interface import Record
from streamgen.kafka.records.envelope import HELD, HELD_VERSION, Rank, Release, read_release

#: An event's serial number and rank, and its record.
_Held: TypeAlias = tuple[int, Rank, Record]
_first, _second = itemgetter(0), itemgetter(1)


class Merger:
    """Holds each origin's events until a release. With `by_time`, only their times rank them.

    Events take the offset of their release, as if they were in its record. So offsets still rise,
    and a replay that reads from `first_needed` gives the same events at the same offsets.
    """

    def __init__(self, by_time: bool) -> None:
        self._by_time = by_time
        self._held: defaultdict[int, list[_Held]] = defaultdict(list)
        #: The offset of each release that a replay may meet, and of the oldest record held then.
        self._releases: deque[tuple[int, int]] = deque()

    def take(self, records: Iterable[Record]) -> list[Record]:
        """Return the records whose turn has come, of these and of those that were held."""
        ready: list[Record] = []
        held, unpack, by_time = self._held, HELD.unpack_from, self._by_time
        for record in records:
            value = record[2] or b""
            if len(value) >= HELD.size and value[0] == HELD_VERSION:
                _, origin, _, timestamp, _, serial, time = unpack(value)
                held[origin].append((serial, (0 if by_time else timestamp, time), record))
            elif release := read_release(value):
                ready += self._release(release, record[0])
            else:
                ready.append(record)
        return ready

    def first_needed(self, position: int) -> int:
        """Return where to read from, to meet every event from `position` on. That never falls."""
        releases = self._releases
        while releases and releases[0][0] < position:
            releases.popleft()
        return min(releases[0][1] if releases else self._oldest_held(position), position)

    def _release(self, release: Release, offset: int) -> list[Record]:
        oldest, ranked = self._oldest_held(offset), list[tuple[Rank, _Held]]()
        for origin, queue in self._held.items():
            if count := _count_released(queue, origin, release):
                own = queue[:count]
                del queue[:count]
                # No event overtakes an earlier one of its own partition.
                ranked += zip(accumulate(map(_second, own), max), own, strict=True)
        if ranked:
            self._releases.append((offset, oldest))
        ranked.sort(key=_first)
        return [
            (offset, key, value, at, headers) for _, (_, _, (_, key, value, at, headers)) in ranked
        ]

    def _oldest_held(self, default: int) -> int:
        return min((queue[0][2][0] for queue in self._held.values() if queue), default=default)


def _count_released(queue: list[_Held], origin: int, release: Release) -> int:
    through, rank, before = release
    count = bisect_left(queue, through.get(origin, 0), key=_first)
    most = bisect_left(queue, math.inf if before is None else before.get(origin, 0), key=_first)
    while count < most and queue[count][1] <= rank:
        count += 1
    return count
