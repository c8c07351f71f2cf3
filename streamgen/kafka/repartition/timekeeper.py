"""With windows: the one clock of a stream whose partitions several workers forward."""

import math
import time
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any

from streamgen.kafka.records.envelope import Release
from streamgen.kafka.repartition.interleaver import Interleaver, Sample
from streamgen.kafka.repartition.reports import (
    CLOCK,
    EVENTS_A_RELEASE,
    RELEASED,
    VOTES,
    Named,
    Report,
    record_name,
)
from streamgen.kafka.repartition.sampling import Samples
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.windows.clock import Closing, StreamClock

#: Each may close a window, and every closing is written to every partition.
_SAMPLES_A_COMMIT = 20_000


class Timekeeper:
    """Hears every partition's samples in order, releases their events, and closes windows.

    It goes on from the `stored` records. `released` gives the serial number that each origin's
    events have been released before.
    """

    def __init__(
        self, config: PipelineConfig, origins: Collection[int], share: int, stored: Named
    ) -> None:
        assert config.window is not None
        self.clock = StreamClock(config)
        self.interleaver = Interleaver(config.window, self.clock, origins, share)
        self.released = dict.fromkeys(origins, 0) | stored.get(RELEASED, {})
        self._announced, self._heard = dict(self.released), dict(self.released)
        self._moved: set[int] = set()
        if CLOCK in stored:
            self.clock.restore(stored[CLOCK])
        for origin, source in self.interleaver.sources.items():
            if votes := stored.get(record_name(VOTES, origin)):
                source.votes.restore(votes)

    def add(self, origin: int, samples: Samples, now: float) -> None:
        """Take in a partition's next samples. Those that it has had already are passed over."""
        source, heard = self.interleaver.sources[origin], self._heard[origin]
        columns = samples.serials, samples.timestamps, samples.times, samples.keys
        for serial, timestamp, event_time, key in zip(*columns, strict=True):
            if serial >= heard:
                source.add(Sample(serial, timestamp, event_time, key, samples.weight, now))
        self._heard[origin] = max(heard, samples.serials[-1] + 1)

    def release(self, reports: Mapping[int, Report]) -> Iterator[Release | Closing]:
        """Yield what the shards are to be told, in order."""
        positions = {origin: report.position for origin, report in reports.items()}
        released, bound = self.released, self.interleaver.watermark
        rank, count, sample = -math.inf, 0, None
        for origin, rank, sample in islice(self.interleaver.release(positions), _SAMPLES_A_COMMIT):
            count += sample.serial + 1 - released[origin]
            released[origin] = sample.serial + 1
            closing = self.clock.hear(sample.time, sample.key, bound)
            if closing or count >= EVENTS_A_RELEASE:
                yield from self._announce(rank)
                yield from [closing] if closing else ()
                count = 0
        if sample:
            self.clock.watermark.note_arrival(sample.timestamp / 1000, time.time())
        for origin, source in self.interleaver.sources.items():
            if not source.queue:  # any events that are left have no time
                released[origin] = max(released[origin], reports[origin].serial)
        yield from self._announce(rank)

    def take_records(self) -> dict[bytes, Any]:
        """Return what the next owner needs, of all that may have changed."""
        moved, self._moved, sources = self._moved, set(), self.interleaver.sources
        votes = {record_name(VOTES, origin): sources[origin].votes.dump() for origin in moved}
        return votes | {CLOCK: self.clock.dump()} | ({RELEASED: self.released} if moved else {})

    def _announce(self, rank: float) -> Iterator[Release]:
        through = {n: serial for n, serial in self.released.items() if serial > self._announced[n]}
        if through:
            self._announced |= through
            self._moved |= through.keys()
            # The events between two samples go by their own times.
            before = {n: s.queue[0].serial for n, s in self.interleaver.sources.items() if s.queue}
            yield Release(through, (0, rank), before)
