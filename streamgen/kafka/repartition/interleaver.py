"""With windows: putting the samples of several input partitions in the order of their times."""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from time import time as wall_time
from typing import NamedTuple, TypeAlias

from streamgen.pipeline.config.window import WindowSettings
from streamgen.pipeline.watermark import VOTERS, Watermark
from streamgen.pipeline.windows.clock import StreamClock

#: A producer sends one partition's batch after another's. So a partition is empty for an event
#: only if it was at its end this many seconds after the event was heard of.
_LINGER_SECONDS = 1.0

#: The rank of a partition's next sample, and the partition.
_Head: TypeAlias = tuple[tuple[float, float], int]


class Sample(NamedTuple):
    """An event that shards hold, the bytes that it stands for, and when it was heard of."""

    serial: int
    timestamp: int
    time: float
    key: str | None
    weight: int
    heard_at: float


class Source:
    """One partition's samples that wait. They go by their times, as far as its votes bear out."""

    def __init__(self, window: WindowSettings, clock: StreamClock) -> None:
        self.queue: deque[Sample] = deque()
        self.nbytes = 0
        #: When it last had an end offset that has since been reached.
        self.empty_at = -math.inf
        #: The oldest and the newest end offset that are still to be reached, with their times.
        self._ends: list[tuple[int, float]] = []
        self._clock, self._reach = clock, window.every + window.grace_seconds
        self.votes, self._now = Watermark(window.every, window.grace_seconds), math.inf
        #: Each waiting sample that no later one precedes in time, so the first is the earliest.
        self._earliest: deque[Sample] = deque()
        #: Samples before this time were left out of those, as late.
        self._floor = -math.inf

    @property
    def has_one_clock(self) -> bool:
        return len(self.votes.keys) == 1 and len(self.votes.recent) == VOTERS

    def expect(self, end: int, looked_at: float) -> None:
        self._ends[1:] = [(end, looked_at)]

    def reach(self, position: int) -> None:
        while self._ends and self._ends[0][0] <= position:
            _, self.empty_at = self._ends.pop(0)

    def add(self, sample: Sample) -> None:
        self.queue.append(sample)
        self.nbytes += sample.weight
        self._note_time(sample)

    def take(self) -> Sample:
        sample = self.queue.popleft()
        self.nbytes -= sample.weight
        if self._earliest and self._earliest[0] is sample:
            self._earliest.popleft()
        self.votes.hear(sample.time, sample.key)
        return sample

    def rank(self) -> tuple[float, float]:
        # A time in the future is a wrong clock's, unless the whole stream is there.
        time = self.queue[0].time
        if -math.inf < self._clock.floor < wall_time() + self._reach < time:
            return -math.inf, time
        if not self._now + self._reach >= time >= self._now or self._clock.floor < self._floor:
            self._now = self.watermark()
        return min(time, self._now + self._reach), 0.0

    def watermark(self) -> float:
        votes = self.votes
        if self._clock.floor < self._floor:  # stream time has gone back
            self._earliest, self._floor = deque(), -math.inf
            for sample in self.queue:
                self._note_time(sample)
        is_known = len(votes.recent) == VOTERS
        now = votes.now(self._clock.horizon) if is_known else min(votes.recent, default=math.inf)
        # If a fast clock is all that it goes by, then sound events may follow.
        if self._earliest and (now > self._clock.floor + 2.0 * self._reach or self.has_one_clock):
            return min(now, self._earliest[0].time)
        return now

    def _note_time(self, sample: Sample) -> None:
        self._floor = max(self._floor, self._clock.floor)
        if sample.time >= self._clock.floor:
            while self._earliest and self._earliest[-1].time >= sample.time:
                self._earliest.pop()
            self._earliest.append(sample)
            if sample.time < self._now:
                self._now = math.inf  # `rank` must ask again


class Interleaver:
    """Merges partitions, each of which keeps its own order.

    Partitions are forwarded at different paces. So a sample waits for each partition that has
    none to compare, until that one's end offset shows it to be empty. A partition that holds its
    `share` of bytes may be paused, so nothing waits for more of it.
    """

    def __init__(
        self, window: WindowSettings, clock: StreamClock, origins: Iterable[int], share: int
    ) -> None:
        self.sources = {origin: Source(window, clock) for origin in origins}
        self._clock, self._share, self._reach = clock, share, window.every + window.grace_seconds
        self._looked_at = -math.inf
        #: When the latest of the released samples was heard of.
        self._released_at = -math.inf

    def expect(self, ends: Mapping[int, int], looked_at: float) -> None:
        """Note the end offsets that the partitions had at a time, or later."""
        self._looked_at = looked_at
        for origin, end in ends.items():
            self.sources[origin].expect(end, looked_at)

    def needs_ends(self, now: float) -> bool:
        """Say whether new end offsets may let a sample go on."""
        firsts = (source.queue[0].heard_at for source in self.sources.values() if source.queue)
        return any(self._looked_at < heard_at + _LINGER_SECONDS <= now for heard_at in firsts)

    def release(self, positions: Mapping[int, int]) -> Iterator[tuple[int, float, Sample]]:
        """Yield the samples that no unread event precedes, each after its origin and its rank."""
        sources = self.sources
        for origin, source in sources.items():
            source.reach(positions[origin])
        heads = sorted((own.rank(), origin) for origin, own in sources.items() if own.queue)
        known_at, unfilled = self._known_at(heads), self._farthest_unfilled(heads)
        while heads:
            (rank, _), origin = heads[0]
            source = sources[origin]
            if known_at < source.queue[0].heard_at or rank < unfilled:
                # It need not wait for longer than any sample that it precedes.
                known_at, unfilled = self._known_at(heads), self._farthest_unfilled(heads)
                if all(known_at < sources[other].queue[0].heard_at for _, other in heads):
                    return
            sample = source.take()
            self._released_at = max(self._released_at, sample.heard_at)
            if source.queue:
                heapq.heapreplace(heads, (following := source.rank(), origin))
                unfilled = max(unfilled, following[0] - self._reach)
            else:
                heapq.heappop(heads)
                if len(sources) > 1:
                    known_at = min(known_at, source.empty_at - _LINGER_SECONDS)
            floor = self._clock.floor
            yield origin, rank, sample
            if self._clock.floor < floor:
                return  # stream time has gone back, so every rank must be asked again

    def watermark(self) -> float:
        """Return the least watermark of the partitions that may have more to give."""
        return min(
            (
                source.watermark()
                for source in (self.sources.values() if len(self.sources) > 1 else ())
                if source.queue or source.empty_at - _LINGER_SECONDS < self._released_at
            ),
            default=math.inf,
        )

    def _known_at(self, heads: list[_Head]) -> float:
        """Return by when a sample must have been heard of, for no unread event to precede it.

        That is decided by the partitions with no sample waiting. It is also by those that are far
        ahead or have one key, until enough is held to show whether that is only a fast clock.
        """
        if len(self.sources) == 1:
            return math.inf
        far = {
            origin for rank, origin in heads if rank[0] - self._reach > heads[0][0][0] > -math.inf
        }
        unknown = (
            source
            for origin, source in self.sources.items()
            if not source.queue
            or ((origin in far or source.has_one_clock) and source.nbytes < self._share)
        )
        return min((source.empty_at for source in unknown), default=math.inf) - _LINGER_SECONDS

    def _farthest_unfilled(self, heads: list[_Head]) -> float:
        ranks = (rank[0] for rank, origin in heads if self.sources[origin].nbytes < self._share)
        return max(ranks, default=-math.inf) - self._reach
