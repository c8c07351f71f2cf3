"""The repartition step: sending each event to the one partition that holds its entity."""

import struct
import time
from collections.abc import Iterable, Mapping

from streamgen.core.errors import BadInput, SnapshotError
from streamgen.core.packing import pack, unpack
from streamgen.kafka.clients.interface import Partition, Record
from streamgen.kafka.interleaver import Arrival, Interleaver
from streamgen.kafka.names import kafka_settings
from streamgen.kafka.outgoing import Outgoing, partition_of
from streamgen.kafka.payload import parser
from streamgen.pipeline.config import PipelineConfig
from streamgen.pipeline.events import EventDecoder
from streamgen.pipeline.silence import SilenceWatch

# Before the event's own bytes: a version, and its partition, offset and timestamp in the input.
_ENVELOPE, _VERSION = struct.Struct("<BIqq"), 1
# An envelope with this offset holds no event, and its timestamp is its partition's stream time.
# Without such ticks, time would stop with a key that no other accompanies from its partition.
TICK = -1
# A round of ticks is sent after so many events, or seconds, for each partition that gets one.
_EVENTS_A_TICK, _SECONDS_A_TICK = 50, 0.25
# Records that had to wait join a transaction, besides its own, this many at a time.
_CATCH_UP_RECORDS = 10_000


def unwrap(value: bytes) -> tuple[int, int, int, bytes]:
    """Return a forwarded event's partition, offset and timestamp in the input, and its bytes."""
    if len(value) < _ENVELOPE.size or value[0] != _VERSION:
        raise SnapshotError(
            "the repartition topic holds a record that this streamgen did not write: "
            "only workers may write to it, and none may be of a newer release"
        )
    _, origin, offset, timestamp = _ENVELOPE.unpack_from(value)
    return origin, offset, timestamp, value[_ENVELOPE.size :]


def offset_name(partition: Partition) -> bytes:
    """Return the key of an input partition's record in the offsets topic."""
    return f"{partition.topic}:{partition.number}".encode()


def read_offset(value: bytes) -> int:
    """Return the offset in a record of the offsets topic."""
    return int(unpack(value))


class Forwarder:
    """Forwards `partitions`, this worker's share of the input."""

    def __init__(self, config: PipelineConfig) -> None:
        self.partitions: set[Partition] = set()
        self.interleaver = Interleaver()
        self._parse = parser(kafka_settings(config).schema_registry)
        self._decode = EventDecoder(config).decode
        self._watch = SilenceWatch() if config.keys.silence else None
        # For each input partition: the offset and the wall-clock time of its last ticks.
        self._ticked: dict[int, tuple[int, float]] = {}

    def forward(
        self,
        polled: Mapping[Partition, list[Record]],
        positions: Mapping[Partition, int],
        outgoing: Outgoing,
    ) -> dict[Partition, int]:
        """Add each event whose turn it is to the repartition topic, or to the dead letters.

        Return the offset to commit for each partition that has events still waiting.
        """
        count = 0
        for partition in self.partitions & polled.keys():
            self._take_in(partition.number, polled[partition], outgoing)
            count += len(polled[partition])
        self._send(self.interleaver.release(positions, count + _CATCH_UP_RECORDS), outgoing)
        held = {at: self.interleaver.first_held(at.number) for at in self.partitions}
        return {at: offset for at, offset in held.items() if offset is not None}

    def seal(self, partition: Partition, offset: int, outgoing: Outgoing) -> None:
        """Keep a copy of the offset, which the group forgets after a week with no workers."""
        copy = (offset_name(partition), pack(offset), None)
        outgoing.outbox[Partition(str(outgoing.layout.names.offsets), 0)].append(copy)

    def _take_in(self, origin: int, records: list[Record], outgoing: Outgoing) -> None:
        topic = outgoing.layout.names.scored
        for offset, key, value, timestamp in records:
            if value is None:
                outgoing.tally["tombstones"] += 1
                continue
            try:
                event = self._decode(self._parse(value))
                if len(value) > outgoing.layout.value_limits[topic]:
                    raise BadInput(f"the event is larger than the topic {topic} allows")
            except BadInput as error:
                arrival = Arrival(timestamp, 0.0, origin, offset, key, value, str(error))
            else:
                reading = event.key, event.time
                arrival = Arrival(timestamp, event.time or 0.0, origin, offset, key, value, reading)
            self.interleaver.add(arrival)

    def _send(self, arrivals: Iterable[Arrival], outgoing: Outgoing) -> None:
        layout = outgoing.layout
        targets = [outgoing.outbox[at] for at in layout.partitions(layout.names.scored)]
        tick_events, tick_seconds = _EVENTS_A_TICK * len(targets), _SECONDS_A_TICK * len(targets)
        now = time.monotonic()
        for timestamp, _, origin, offset, key, value, reading in arrivals:
            if isinstance(reading, str):
                outgoing.dead_letter(key, value, origin, offset, reading)
                continue
            entity, event_time = reading
            key = None if entity is None else entity.encode()
            wrapped = _ENVELOPE.pack(_VERSION, origin, offset, timestamp) + value
            targets[partition_of(key, len(targets)) if key else 0].append((key, wrapped, None))
            if self._watch is not None and event_time is not None:
                stream_time = self._watch.overhear(event_time, origin).now
                last, when = self._ticked.setdefault(origin, (offset, now))
                if offset - last > tick_events or now - when > tick_seconds:
                    self._ticked[origin] = (offset, now)
                    tick = _ENVELOPE.pack(_VERSION, origin, TICK, int(stream_time * 1000))
                    for target in targets:
                        target.append((None, tick, None))
