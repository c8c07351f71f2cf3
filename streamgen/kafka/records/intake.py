"""From a partition's records to the events that its models see."""

import functools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from streamgen.core.errors import BadInput
from streamgen.kafka.clients.interface import Record
from streamgen.kafka.records.envelope import CLOSING, TICK, open_envelope
from streamgen.kafka.records.outgoing import Outgoing, Place
from streamgen.kafka.records.payload import forwarded_parser, key_reader, key_text, parser, splitter
from streamgen.kafka.topics.names import kafka_settings, topic_names
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.decoding import Event, EventDecoder
from streamgen.pipeline.windows.clock import Closing

# An event, its record, what a dead letter would hold of it, and its place in the input.
Taken: TypeAlias = tuple[Event, Record, bytes | dict[str, Any], Place]


class Intake:
    """Reads partition `number` of the topic that is scored."""

    def __init__(self, config: PipelineConfig, number: int, has_raw_keys: bool) -> None:
        registry = kafka_settings(config).schema_registry
        self._number = number
        self._partition_at = functools.cache(topic_names(config).partition_at)
        self._decode = EventDecoder(config).decode
        self._has_key_field = config.events.key is not None
        self._is_forwarded = topic_names(config).repartition is not None
        self._read_key = key_text if has_raw_keys or self._is_forwarded else key_reader(registry)
        self._parse = forwarded_parser(config) if self._is_forwarded else parser(config)
        # The forwarder has already split what it sends.
        is_whole = not config.events.is_split or self._is_forwarded
        self._split = None if is_whole else splitter(config)

    def source(self, place: Place) -> dict[str, Any]:
        """Return a result's `source`."""
        origin, offset, item = place
        topic, number = self._partition_at(origin)
        source = {"topic": topic, "partition": number, "offset": offset}
        return source if item is None else source | {"item": item}

    def events(
        self,
        records: Iterable[Record],
        outgoing: Outgoing | None,
        on_tick: Callable[[int, float], object],
        on_closing: Callable[[Closing], object] = lambda closing: None,
    ) -> Iterator[Taken]:
        """Yield the good events. The rest become dead letters, unless this is a replay."""
        parse, decode, split = self._parse, self._decode, self._split
        for record in records:
            offset, key, value, timestamp, _ = record
            if value is None:
                if outgoing:
                    outgoing.tally["tombstones"] += 1
                continue
            place: Place = (self._number, offset, None)
            if self._is_forwarded:
                place, timestamp, value = open_envelope(value)
                if place[1] == TICK:
                    on_tick(place[0], timestamp / 1000)
                    continue
                if place[1] == CLOSING:
                    until, outages = json.loads(value)
                    on_closing(Closing(until, list(map(tuple, outages))))
                    continue
            try:
                entity = None if self._has_key_field else self._read_key(key)
                if split is None:
                    event = decode(parse(value), entity)
                else:
                    items = split(parse(value))
            except BadInput as error:
                if outgoing:
                    outgoing.refuse(record, value, place, error)
                continue
            if split is None:
                event.arrived = timestamp / 1000
                yield event, record, value, place
                continue
            for index, item in enumerate(items):
                place = (self._number, offset, index)
                try:
                    event = decode(item, entity)
                except BadInput as error:
                    if outgoing:
                        outgoing.refuse(record, item, place, error)
                else:
                    event.arrived = timestamp / 1000
                    yield event, record, item, place
