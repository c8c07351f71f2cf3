"""Without windows: releasing a backlog in the order of its timestamps, and live events at once."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from streamgen.kafka.records.envelope import LOWEST, Rank, Release
from streamgen.kafka.repartition.reports import EVENTS_A_RELEASE, Report, Run

#: Records that have waited this long are a backlog, however few.
BACKLOG_SECONDS = 0.5


class _Held(NamedTuple):
    """An origin's events before the serial number `end`, none of which outranks `rank`."""

    rank: Rank
    origin: int
    end: int
    nbytes: int
    events: int = 0
    last_offset: int = -1
    read_at: float = math.inf


class TimestampOrder:
    """Releases one worker's events. They wait for each partition that has not reached its end."""

    def __init__(self) -> None:
        self._held: defaultdict[int, deque[_Held]] = defaultdict(deque)
        #: The partitions' end offsets, at the last look.
        self._ends: Mapping[int, int] = {}

    def take_over(self, origin: int, report: Report) -> None:
        """Answer for what an earlier owner may have left held."""
        self._held[origin].append(_Held(report.rank, origin, report.serial, report.held_bytes))

    def add(self, run: Run, now: float) -> Rank:
        """Note forwarded events. Return the highest rank of those that their origin has held."""
        rank: Rank = max(zip(run.timestamps, [time or 0.0 for time in run.times], strict=True))
        if held := self._held[run.origin]:
            rank = max(rank, held[-1].rank)
        held.append(
            _Held(rank, run.origin, run.end, run.nbytes, len(run.keys), run.last_offset, now)
        )
        return rank

    def held_bytes(self, origin: int) -> int:
        return sum(run.nbytes for run in self._held[origin])

    def holds(self, origin: int) -> bool:
        return bool(self._held[origin])

    def expect(self, ends: Mapping[int, int], looked_at: float) -> None:
        """Note the end offsets that the partitions had at a time, or later."""
        self._ends = ends

    def needs_ends(self, now: float) -> bool:
        """Say whether events that came since the last look have become a backlog by waiting."""
        runs = (run for held in self._held.values() for run in held)
        return any(run.read_at < now - BACKLOG_SECONDS and self._is_new(run) for run in runs)

    def release(self, reports: Mapping[int, Report]) -> Iterator[Release]:
        """Yield releases for the events that no unread one precedes."""
        behind = [reports[n].rank for n, end in self._ends.items() if reports[n].position < end]
        bound = min(behind, default=(math.inf, math.inf))
        passed = sorted(run for held in self._held.values() for run in held if run.rank <= bound)
        through, rank, count = dict[int, int](), LOWEST, 0
        for place, run in enumerate(passed, 1):
            self._held[run.origin].popleft()
            through[run.origin], count = run.end, count + run.events
            # A rank lets other workers' events go too. Live events know nothing of those.
            rank = run.rank if behind or not self._is_new(run) else rank
            if count >= EVENTS_A_RELEASE or place == len(passed):
                yield Release(through, rank)
                through, count = {}, 0

    def _is_new(self, run: _Held) -> bool:
        return run.last_offset >= self._ends.get(run.origin, 0)
