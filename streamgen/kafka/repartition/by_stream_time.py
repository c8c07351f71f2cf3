"""With windows: a worker's samples of its own partitions, which the timekeeper releases."""

import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from streamgen.kafka.records.envelope import Release
from streamgen.kafka.repartition.reports import (
    RELEASED,
    SAMPLES,
    Named,
    Report,
    Run,
    parts_of,
    record_name,
)
from streamgen.kafka.repartition.sampling import Sampler, Samples
from streamgen.kafka.repartition.timekeeper import Timekeeper
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.windows.clock import Closing, StreamClock


class StreamTimeOrder:
    """The worker that forwards origin 0 has the `timekeeper`.

    Samples lie in numbered slots of a compacted topic. A slot is used again only once its samples
    have been released, so a new timekeeper finds all that wait.
    """

    def __init__(
        self, config: PipelineConfig, own: Collection[int], timekeeper: Timekeeper | None
    ) -> None:
        self.timekeeper = timekeeper
        self._samplers = {origin: Sampler(config) for origin in own}
        self._slots: defaultdict[int, dict[int, Samples]] = defaultdict(dict)
        self._released: dict[int, int] = timekeeper.released if timekeeper else {}
        self._unwritten: dict[bytes, Any] = {}

    @property
    def clock(self) -> StreamClock | None:
        return self.timekeeper.clock if self.timekeeper else None

    def hear(self, records: Named, now: float) -> None:
        if not self.timekeeper:
            for origin, serial in records.get(RELEASED, {}).items():
                self._released[origin] = max(self._released.get(origin, 0), serial)
        named = ((parts_of(name), value) for name, value in records.items())
        found = [(Samples(*value), numbers) for (kind, numbers), value in named if kind == SAMPLES]
        for samples, (origin, slot) in sorted(found, key=lambda item: item[0].serials[0]):
            self._keep(origin, slot, samples, now)

    def add(self, run: Run, now: float) -> None:
        if samples := self._samplers[run.origin].sample(run):
            taken = self._waiting(run.origin)
            slot = next(slot for slot in itertools.count() if slot not in taken)
            self._unwritten[record_name(SAMPLES, run.origin, slot)] = tuple(samples)
            self._keep(run.origin, slot, samples, now)

    def held_bytes(self, origin: int) -> int:
        """The timekeeper counts alike, so it never waits for more of a paused partition."""
        released = self._released.get(origin, 0)
        return sum(
            own.weight * (len(own.serials) - bisect_left(own.serials, released))
            for own in self._waiting(origin).values()
        )

    def holds(self, origin: int) -> bool:
        if self.timekeeper:
            return bool(self.timekeeper.interleaver.sources[origin].queue)
        return bool(self._waiting(origin))

    def expect(self, ends: Mapping[int, int], looked_at: float) -> None:
        if self.timekeeper:
            self.timekeeper.interleaver.expect(ends, looked_at)

    def needs_ends(self, now: float) -> bool:
        return self.timekeeper is not None and self.timekeeper.interleaver.needs_ends(now)

    def release(self, reports: Mapping[int, Report]) -> Iterator[Release | Closing]:
        yield from self.timekeeper.release(reports) if self.timekeeper else ()

    def report(self, origin: int, report: Report) -> Report:
        return report

    def take_records(self) -> dict[bytes, Any]:
        records, self._unwritten = self._unwritten, {}
        return records | (self.timekeeper.take_records() if self.timekeeper else {})

    def _keep(self, origin: int, slot: int, samples: Samples, now: float) -> None:
        if origin in self._samplers:
            self._slots[origin][slot] = samples
        if self.timekeeper and origin in self.timekeeper.interleaver.sources:
            self.timekeeper.add(origin, samples, now)

    def _waiting(self, origin: int) -> dict[int, Samples]:
        released, slots = self._released.get(origin, 0), self._slots[origin].items()
        self._slots[origin] = {slot: own for slot, own in slots if own.serials[-1] >= released}
        return self._slots[origin]
