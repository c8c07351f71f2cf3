"""Without windows: releasing a backlog in the order of its timestamps, and live events at once."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from streamgen.kafka.records.envelope import LOWEST, Rank, Release
from streamgen.kafka.repartition.reports import EVENTS_A_RELEASE, Named, Report, Run

#: Records that have waited this long are a backlog, however few.
BACKLOG_SECONDS = 0.5


class _HeldRun(NamedTuple):
    """An origin's events before the serial number `end`, none of which outranks `rank`."""

    rank: Rank
    origin: int
    end: int
    nbytes: int
    events: int
    last_offset: int = -1
    read_at: float = math.inf

    @property
    def reported(self) -> tuple[Any, ...]:
        return self.rank, self.origin, self.end, self.nbytes, self.events


class TimestampOrder:
    """Releases the events of `own` origins, which wait for each one that is short of its end.

    It answers for what their earlier owners have reported as held.
    """

    clock = None

    def __init__(self, own: Mapping[int, Report]) -> None:
        self._held = {n: deque(_HeldRun(*run) for run in report.held) for n, report in own.items()}
        #: The partitions' end offsets, as far as they are known, and the last rank released.
        self._ends: dict[int, int] = {}
        self._released = LOWEST
        self._is_behind = False

    def hear(self, records: Named, now: float) -> None:
        """Reports tell it all."""

    def add(self, run: Run, now: float) -> None:
        rank: Rank = max(zip(run.timestamps, [time or 0.0 for time in run.times], strict=True))
        if held := self._held[run.origin]:
            rank = max(rank, held[-1].rank)
        size = run.nbytes, len(run.keys)
        held.append(_HeldRun(rank, run.origin, run.end, *size, run.last_offset, now))

    def holds(self, origin: int) -> bool:
        """While another partition is behind, a key that seems silent may only be waiting there."""
        return origin in self._held and (self._is_behind or bool(self._held[origin]))

    def held_bytes(self, origin: int) -> int:
        return sum(run.nbytes for run in self._held[origin])

    def expect(self, ends: Mapping[int, int], looked_at: float) -> None:
        self._ends = {origin: max(end, self._ends.get(origin, 0)) for origin, end in ends.items()}

    def needs_ends(self, now: float) -> bool:
        """Events that came since the last look become a backlog by waiting."""
        runs = (run for held in self._held.values() for run in held)
        return any(run.read_at < now - BACKLOG_SECONDS and self._is_new(run) for run in runs)

    def release(self, reports: Mapping[int, Report]) -> Iterator[Release]:
        ranks = [
            self._rank(n, reports[n]) for n in self._ends if reports[n].position < self._ends[n]
        ]
        self._is_behind, bound = bool(ranks), min(ranks, default=(math.inf, math.inf))
        passed = [run for held in self._held.values() for run in held if run.rank <= bound]
        # A rank lets other workers' events go too. Live events know nothing of those.
        top = max((run.rank for run in passed if ranks or not self._is_new(run)), default=LOWEST)
        others = (_HeldRun(*run) for n in reports if n not in self._held for run in reports[n].held)
        passed += [run for run in others if self._released < run.rank < top]
        through, count = dict[int, int](), 0
        for place, run in enumerate(sorted(passed), 1):
            if run.origin in self._held:
                through[run.origin] = self._held[run.origin].popleft().end
            if (count := count + run.events) >= EVENTS_A_RELEASE or place == len(passed):
                yield Release(through, min(run.rank, top))
                through, count = {}, 0
        self._released = top if top > LOWEST else self._released

    def report(self, origin: int, report: Report) -> Report:
        """Small runs are joined, so that the report stays short."""
        runs: list[_HeldRun] = []
        for run in self._held[origin]:
            if runs and runs[-1].events < EVENTS_A_RELEASE:
                last = runs.pop()
                run = run._replace(nbytes=last.nbytes + run.nbytes, events=last.events + run.events)
            runs.append(run)
        return report._replace(rank=self._rank(origin, report), held=[run.reported for run in runs])

    def take_records(self) -> dict[bytes, Any]:
        return {}

    def _rank(self, origin: int, report: Report) -> Rank:
        return held[-1].rank if (held := self._held.get(origin)) else report.rank

    def _is_new(self, run: _HeldRun) -> bool:
        return run.last_offset >= self._ends.get(run.origin, 0)
