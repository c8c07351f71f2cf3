"""The repartition step: sending each event to the one partition that holds its entity."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from streamgen.core.errors import BadInput
from streamgen.core.storage.packing import pack, unpack
from streamgen.kafka.clients.interface import Message, Partition, Record
from streamgen.kafka.records.envelope import TICK, envelope
from streamgen.kafka.records.outgoing import Outgoing, Place, fitting_headers, partition_of
from streamgen.kafka.records.payload import parser, splitter
from streamgen.kafka.repartition.interleaver import Arrival, Interleaver, Part
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.decoding import EventDecoder, encode_record
from streamgen.pipeline.keys.silence import SilenceWatch

# A round of ticks is sent after so many events, or seconds, for each partition that gets one.
_EVENTS_A_TICK, _SECONDS_A_TICK = 50, 0.25
# Records that had to wait join a transaction, besides its own, this many at a time.
_CATCH_UP_RECORDS = 10_000


def offset_name(partition: Partition) -> bytes:
    """Return the key of an input partition's record in the offsets topic."""
    return f"{partition.topic}:{partition.number}".encode()


def read_offset(value: bytes) -> int:
    """Return the offset in a record of the offsets topic."""
    return int(unpack(value))


class Forwarder:
    """Forwards `partitions`, which are the whole input or, in every other worker, none."""

    def __init__(self, config: PipelineConfig) -> None:
        self.partitions: set[Partition] = set()
        self.interleaver = Interleaver()
        self._parse = parser(config)
        self._decode = EventDecoder(config).decode
        self._split = splitter(config) if config.events.is_split else None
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
        if not self.partitions:
            return {}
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
        outgoing.outbox[Partition(str(outgoing.topology.names.offsets), 0)].append(copy)

    def _take_in(self, origin: int, records: list[Record], outgoing: Outgoing) -> None:
        limit = outgoing.topology.value_limits[outgoing.topology.names.scored]
        for record in records:
            offset, _, value, timestamp, _ = record
            if value is None:
                outgoing.tally["tombstones"] += 1
                continue
            whole = (origin, offset, None)
            try:
                if self._split is None:
                    parts = [self._part(whole, self._parse(value), value, limit)]
                else:
                    parts = [
                        self._part((origin, offset, index), item, encode_record(item), limit)
                        for index, item in enumerate(self._split(self._parse(value)))
                    ]
            except BadInput as error:
                parts = [Part(whole, value, fault=str(error))]
            tiebreak = (parts[0].time if parts else None) or 0.0
            self.interleaver.add(Arrival(timestamp, tiebreak, origin, record, parts, len(value)))

    def _part(self, place: Place, fields: dict[str, Any], value: bytes, limit: int) -> Part:
        try:
            event = self._decode(fields)
        except BadInput as error:
            return Part(place, value, fault=str(error))
        if len(value) > limit:
            return Part(place, value, fault="the event is larger than the repartition topic allows")
        return Part(place, value, event.key, event.time)

    def _send(self, arrivals: Iterable[Arrival], outgoing: Outgoing) -> None:
        topology, now = outgoing.topology, time.monotonic()
        targets = [outgoing.outbox[at] for at in topology.partitions(topology.names.scored)]
        limit = topology.value_limits[topology.names.scored]
        for timestamp, _, origin, record, parts, _ in arrivals:
            for place, value, entity, event_time, fault in parts:
                if fault is not None:
                    outgoing.dead_letter(record, value, place, fault)
                    continue
                key = None if entity is None else entity.encode()
                # The model may yet refuse it, and its dead letter would need the headers.
                headers = fitting_headers(record[4], limit - len(value))[0] if record[4] else None
                message = (key, envelope(place, timestamp) + value, headers)
                targets[partition_of(key, len(targets)) if key else 0].append(message)
                if self._watch is not None and event_time is not None:
                    stream_time = self._watch.overhear(event_time, origin).now
                    self._tick(targets, origin, place[1], stream_time, now)

    def _tick(
        self, targets: list[list[Message]], origin: int, offset: int, stream_time: float, now: float
    ) -> None:
        last, when = self._ticked.setdefault(origin, (offset, now))
        count = len(targets)
        if offset - last > _EVENTS_A_TICK * count or now - when > _SECONDS_A_TICK * count:
            self._ticked[origin] = (offset, now)
            tick = envelope((origin, TICK, None), int(stream_time * 1000))
            for target in targets:
                target.append((None, tick, None))
