"""A topic's past in the order of its events, read from outside any group."""

import heapq
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from operator import itemgetter
from typing import Any

from streamgen.core.errors import ConfigError
from streamgen.kafka.clients import connect
from streamgen.kafka.clients.interface import PATIENCE, Interrupted, Partition, Reader, Record
from streamgen.kafka.records.intake import Intake
from streamgen.kafka.records.outgoing import Tombstone
from streamgen.kafka.topics.names import kafka_settings, topic_names
from streamgen.kafka.topics.reading import topic_ends
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.batches import Batch, Event
from streamgen.pipeline.events.conditions import PassedOver
from streamgen.pipeline.events.decoding import batch_size
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.output import Output

#: Of all partitions together; one that is this far ahead of the others is left unread.
_MOST_HELD = 200_000
#: An event takes its turn by the earliest of so many, so that a fast clock holds up no partition.
_LOOK_AHEAD = 5


class TopicPast:
    """The records that entered the input from `since` until now. Each `feed` reads the same."""

    def __init__(self, config: PipelineConfig, since: float) -> None:
        self._config, self._names = config, topic_names(config)
        with closing(connect(kafka_settings(config))) as client:
            partitions: list[Partition] = []
            for topic in self._names.inputs:
                if not (own := topic_ends(client, topic)):
                    raise ConfigError(f"there is no topic {topic}")
                partitions += own
            ends, starts = client.stable_offsets(partitions), client.offsets_at(partitions, since)
        self._spans = {at: range(starts[at], ends[at]) for at in starts if starts[at] < ends[at]}
        self._read, self._unreadable, self._first_fault = 0, 0, ""

    def fraction_done(self) -> float:
        return self._read / max(sum(map(len, self._spans.values())), 1)

    def feed(self, operator: Operator, observe: Callable[[Output], object]) -> list[str]:
        """Take it through an operator, as its settings say. Return what was left out."""
        self._unreadable, self._first_fault = 0, ""
        for output in self._outputs(operator):
            observe(output)
        skipped = f"{self._unreadable:,} records could not be read, first {self._first_fault}"
        return [skipped] if self._unreadable else []

    def _outputs(self, operator: Operator) -> Iterator[Output]:
        config = operator.config
        kafka = config.kafka or self._config.kafka
        config, self._read = config.model_copy(update={"kafka": kafka}), 0
        if topic_names(config).inputs != self._names.inputs:
            raise ConfigError("both pipelines must have the same kafka.input")
        intake = Intake(config, is_forwarded=False)
        with (
            closing(connect(kafka_settings(self._config))) as client,
            closing(client.reader(self._config.name)) as reader,
        ):
            backlog = _Backlog(reader, self._spans)
            each = [self._events(at, backlog, intake) for at in self._spans]
            merged = heapq.merge(*each, key=itemgetter(0))
            while some := list(islice(merged, batch_size(config))):
                _, events, sources = zip(*some, strict=True)
                yield from operator.run(Batch.of_events(events), operator.places(sources))
        yield from operator.finish()

    def _events(
        self, at: Partition, backlog: "_Backlog", intake: Intake
    ) -> Iterator[tuple[float, Event, dict[str, Any]]]:
        """Yield a partition's events and their sources, each after the time to merge it by."""
        while records := backlog.take(at):
            batch, rows = intake.read(records, self._names.origin_of(at))
            sources, self._read = list(intake.places(rows).sources), self._read + len(records)
            for row, fault in batch.marks.items():
                if not isinstance(fault, PassedOver | Tombstone):
                    self._first_fault = (
                        self._first_fault or f"{at} at {rows[row].place[1]}: {fault}"
                    )
                    self._unreadable += 1
            kept = [row for row in range(len(batch)) if row not in batch.marks]
            times = [batch.times[row] or rows[row].timestamp / 1000 for row in kept]
            for place, row in enumerate(kept):
                yield min(times[place : place + _LOOK_AHEAD]), batch.event(row), sources[row]


class _Backlog:
    """Hands out each partition's records when they are asked for."""

    def __init__(self, reader: Reader, spans: dict[Partition, range]) -> None:
        self._reader, self._spans = reader, spans
        self._held = {at: deque[list[Record]]() for at in spans}
        self._paused = {at: span.start for at, span in spans.items()}
        for at in spans:
            self._resume(at)

    def take(self, at: Partition) -> list[Record]:
        """Return a partition's next records, or none at its end."""
        held, moved_at, position = self._held[at], time.monotonic(), -math.inf
        if len(held) < 2:
            self._resume(at)
        while not held and (now_at := self._reader.position(at)) < self._spans[at].stop:
            if now_at > position:
                moved_at, position = time.monotonic(), now_at
            elif time.monotonic() > moved_at + 3 * PATIENCE:
                raise Interrupted(f"cannot read {at} past offset {now_at}: Kafka is away")
            self._poll()
        return held.popleft() if held else []

    def _poll(self) -> None:
        for at, polled in self._reader.poll(0.05, 2_000).items():
            held, end = self._held[at], self._spans[at].stop
            if records := [record for record in polled if record[0] < end]:
                held.append(records)
            if polled[-1][0] + 1 >= end:
                self._reader.pause(at)
            elif sum(map(len, held)) * len(self._spans) > _MOST_HELD:
                self._paused[at] = polled[-1][0] + 1
                self._reader.pause(at)

    def _resume(self, at: Partition) -> None:
        if at in self._paused:
            self._reader.start(at, self._paused.pop(at))
