"""Finding a stretch of one key's results in the results topic, which has no index of them."""

import statistics
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from streamgen.kafka.clients import connect
from streamgen.kafka.clients.interface import LoneReader, Partition, Record
from streamgen.kafka.topics.names import kafka_settings, topic_names
from streamgen.kafka.topics.partitioner import partition_of
from streamgen.pipeline.config.settings import PipelineConfig

_PROBE, _BLOCK = 500, 4_000  # offsets
_SECONDS, _STALLED_SECONDS = 15.0, 2.0
#: So many results beyond the span end a search. Fewer might be wrong clocks.
_BEYOND = 3


@dataclass(frozen=True)
class Wanted:
    """The results of `key` whose `place` is from `start` to `end`.

    It helps to know when one of them was `written`, as keys' clocks need not agree.
    """

    key: str | None
    start: float
    end: float
    place: Callable[[bytes], float | None]
    written: float | None = None


def look_up(config: PipelineConfig, wanted: Wanted) -> tuple[list[bytes], str | None]:
    """Return the results in order, and a sentence if some may be missing."""
    topic, deadline = topic_names(config).output, time.monotonic() + _SECONDS
    results: list[bytes] = []
    gap = None
    with (
        closing(connect(kafka_settings(config))) as client,
        closing(client.reader(config.name)) as reader,
    ):
        if not (count := client.partition_count(topic)):
            return [], f"There is no topic {topic}."
        key = wanted.key.encode(errors="replace") if wanted.key else None
        numbers = [partition_of(key, count)] if key else range(count)
        partitions = [Partition(topic, number) for number in numbers]
        firsts, ends = client.first_offsets(partitions), client.end_offsets(partitions)
        for at in partitions:
            search = _Search(reader, at, range(firsts[at], ends[at]), key, wanted)
            gap = search.run(deadline) or gap
            results += [search.found[offset] for offset in sorted(search.found)]
            reader.stop()
    return results, gap


class _Search:
    """Bisects one partition, then reads outward in both directions."""

    def __init__(
        self, reader: LoneReader, at: Partition, offsets: range, key: bytes | None, wanted: Wanted
    ) -> None:
        self._reader, self._at, self._offsets = reader, at, offsets
        self._key, self._wanted = key, wanted
        self.found: dict[int, bytes] = {}

    def run(self, deadline: float) -> str | None:
        first, end, wanted = self._offsets.start, self._offsets.stop, self._wanted
        low = high = self._bisect(None)
        if wanted.written is not None:
            self._take(low, min(low + _BLOCK, end))
            if not self.found:  # the topic is not in the order of its events
                low = high = self._bisect(wanted.written)
        has_start = has_end = False
        while (low > first and not has_start) or (high < end and not has_end):
            if time.monotonic() > deadline:
                return "The topic is too busy to read all of this span. Zoom in."
            if high < end and not has_end:
                places = self._take(high, high := min(high + _BLOCK, end))
                has_end = sum(x > wanted.end for x in places) >= _BEYOND
            if low > first and not has_start:
                places = self._take(max(low - _BLOCK, first), low)
                has_start, low = sum(x < wanted.start for x in places) >= _BEYOND, low - _BLOCK
        if first and not has_start:
            earliest = self._places(self._read(first, min(first + _PROBE, end)))
            if not earliest or statistics.median(earliest[:_BEYOND]) > wanted.start:
                return "The topic no longer holds the earlier results."
        return None

    def _bisect(self, written: float | None) -> int:
        low, high, wanted = self._offsets.start, self._offsets.stop, self._wanted
        while high - low > _BLOCK:
            middle = (low + high) // 2
            records = self._read(middle, middle + _PROBE)
            if written is not None:
                is_early = bool(records) and records[0][3] / 1000 < written
            else:
                places = self._places(records)
                centre = (wanted.start + wanted.end) / 2
                is_early = bool(places) and statistics.median(places) < centre
            low, high = (middle, high) if is_early else (low, middle)
        return low

    def _take(self, start: int, end: int) -> list[float]:
        """Keep the wanted results between two offsets, and return the places that were met."""
        records, wanted = self._read(start, end), self._wanted
        places = []
        for offset, key, value, _, _ in records:
            if (key or None) == self._key and value and (x := wanted.place(value)) is not None:
                places.append(x)
                if wanted.start <= x <= wanted.end:
                    self.found[offset] = value
        return places if len(places) >= _BEYOND else places + self._sample(records)

    def _places(self, records: list[Record]) -> list[float]:
        """Return the places of some of the key's results or, if it has none here, of others'."""
        own = [record for record in records if (record[1] or None) == self._key]
        return self._sample(own or records)

    def _sample(self, records: list[Record]) -> list[float]:
        values = (value for _, _, value, _, _ in records[: 2 * _BEYOND - 1] if value)
        return [x for value in values if (x := self._wanted.place(value)) is not None]

    def _read(self, start: int, end: int) -> list[Record]:
        reader, at = self._reader, self._at
        reader.start(at, start)
        records: list[Record] = []
        position, moved = start, time.monotonic()
        # The end may lie in a transaction that is still open.
        while position < end and time.monotonic() < moved + _STALLED_SECONDS:
            records += reader.poll(0.05, end - position).get(at, ())
            if (now_at := reader.position(at)) != position:
                position, moved = now_at, time.monotonic()
        return [record for record in records if record[0] < end]
