"""A shard's side of the repartition step: putting what several workers wrote back in order."""

import math
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from streamgen.kafka.clients.interface import Record
from streamgen.kafka.records.envelope import HELD, HELD_VERSION, Rank, Release, read_release

#: An event's serial number and rank, and its record.
_Event: TypeAlias = tuple[int, Rank, Record]
_first, _second = itemgetter(0), itemgetter(1)


class Bookmark(NamedTuple):
    """Where a merger stood at `offset`: each origin's events before `passed` had been released.

    Those that it held lie from `read_from` on.
    """

    read_from: int
    offset: int
    passed: dict[int, int]


class Merger:
    """Holds each origin's events until a release. With `by_time`, only their times rank them.

    Events take the offset of their release, as if they were in its record. So offsets still rise,
    and a replay from a bookmark gives the same events at the same offsets.
    """

    def __init__(self, by_time: bool) -> None:
        self._by_time = by_time
        self._held: defaultdict[int, list[_Event]] = defaultdict(list)
        self._passed: dict[int, int] = {}
        #: One from just before each release that a replay may meet, and the one that it began at.
        self._bookmarks: deque[Bookmark] = deque()
        self._start = Bookmark(0, 0, {})

    def take(self, records: Iterable[Record]) -> list[Record]:
        """Return the records whose turn has come, of these and of those that were held."""
        ready: list[Record] = []
        held, unpack, by_time = self._held, HELD.unpack_from, self._by_time
        _, start, passed = self._start
        for record in records:
            value = record[2] or b""
            if len(value) >= HELD.size and value[0] == HELD_VERSION:
                _, origin, _, timestamp, _, serial, time = unpack(value)
                if record[0] >= start or serial >= passed.get(origin, 0):
                    held[origin].append((serial, (0 if by_time else timestamp, time), record))
            elif record[0] < start:
                continue
            elif release := read_release(value):
                ready += self._release(release, record[0])
            else:
                ready.append(record)
        return ready

    def bookmark(self, position: int) -> Bookmark:
        """Return where to start, to meet every event from `position` on. That must never fall."""
        bookmarks, position = self._bookmarks, max(position, self._start.offset)
        while bookmarks and bookmarks[0].offset < position:
            bookmarks.popleft()
        read_from, _, passed = bookmarks[0] if bookmarks else self._bookmark(position)
        return Bookmark(min(read_from, position), position, passed)

    def start_at(self, bookmark: Bookmark) -> None:
        """Expect the records from its `read_from` on."""
        self._start, self._passed = bookmark, dict(bookmark.passed)

    def _release(self, release: Release, offset: int) -> list[Record]:
        before, ranked = self._bookmark(offset), list[tuple[Rank, _Event]]()
        for origin, queue in self._held.items():
            if count := _count_released(queue, origin, release):
                own = queue[:count]
                del queue[:count]
                self._passed[origin] = own[-1][0] + 1
                # No event overtakes an earlier one of its own partition.
                ranked += zip(accumulate(map(_second, own), max), own, strict=True)
        if ranked:
            self._bookmarks.append(before)
        ranked.sort(key=_first)
        return [
            (offset, key, value, at, headers) for _, (_, _, (_, key, value, at, headers)) in ranked
        ]

    def _bookmark(self, offset: int) -> Bookmark:
        oldest = min((queue[0][2][0] for queue in self._held.values() if queue), default=offset)
        return Bookmark(oldest, offset, dict(self._passed))


def _count_released(queue: list[_Event], origin: int, release: Release) -> int:
    through, rank, before = release
    count = bisect_left(queue, through.get(origin, 0), key=_first)
    most = bisect_left(queue, math.inf if before is None else before.get(origin, 0), key=_first)
    while count < most and queue[count][1] <= rank:
        count += 1
    return count
