"""From a partition's records to a batch of events."""

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from streamgen.core.errors import BadInput
from streamgen.kafka.clients.interface import Partition, Record
from streamgen.kafka.records.envelope import open_envelope, read_notice
from streamgen.kafka.records.outgoing import Place, Tombstone
from streamgen.kafka.records.payload import (
    forwarded_parser,
    key_reader,
    key_text,
    parse_plain,
    parser,
    splitter,
)
from streamgen.kafka.topics.names import topic_names
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.batches import Batch, Places, Table
from streamgen.pipeline.events.decoding import EventDecoder


class Row(NamedTuple):
    """What a row of a batch came from. A dead letter would hold its `payload`."""

    record: Record
    payload: bytes | dict[str, Any]
    place: Place
    #: When it entered the input, in milliseconds.
    timestamp: int


class Intake:
    """Reads the input or, if `is_forwarded`, the repartition topic."""

    def __init__(
        self, config: PipelineConfig, is_forwarded: bool, has_raw_keys: bool = False
    ) -> None:
        self._partition_at = functools.cache(topic_names(config).partition_at)
        self._decode, self._is_forwarded = EventDecoder(config).decode, is_forwarded
        self._has_key_field = config.events.key is not None
        self._read_key = key_text if has_raw_keys or is_forwarded else key_reader(config)
        self._parse = forwarded_parser(config) if is_forwarded else parser(config)
        # The forwarder has already split what it sends.
        self._split = splitter(config) if config.events.is_split and not is_forwarded else None
        self._is_plain = is_forwarded or not config.events.is_split

    def read(self, records: Sequence[Record], origin: int) -> tuple[Batch, list[Row]]:
        """Return a row for each event, fault and notice. `origin` is the partition's."""
        found = self._read_plain(records, origin) if records and self._is_plain else None
        return found or self._read_each(records, origin)

    def _read_plain(self, records: Sequence[Record], origin: int) -> tuple[Batch, list[Row]] | None:
        """`read` by the column, if every event is plain JSON."""
        offsets, raw_keys, values, timestamps, _ = zip(*records, strict=True)
        places: Any = zip(repeat(origin), offsets, repeat(None))
        events, notices = list(values), []
        if self._is_forwarded and None not in values:
            places, timestamps, values = zip(*map(open_envelope, values), strict=True)
            notices = [row for row, place in enumerate(places) if place[1] < 0]
            events = list(values)
            for row in notices:
                events[row] = b"{}"
        items: list[Any] | None = parse_plain(events)
        if items is None:
            return None
        for row in notices:
            items[row] = read_notice(places[row], timestamps[row], values[row])
        distinct = () if self._has_key_field else set(raw_keys)
        keys = map({key: self._read_key(key, origin) for key in distinct}.get, raw_keys)
        rows = map(_as_row, zip(records, values, places, timestamps, strict=True))
        return self._decode(Table.of_records(items), list(keys)), list(rows)

    def _read_each(self, records: Sequence[Record], origin: int) -> tuple[Batch, list[Row]]:
        rows: list[Any] = []
        items: list[Any] = []
        keys: list[str | None] = []
        parse, split, has_key_field = self._parse, self._split, self._has_key_field
        for record in records:
            offset, key, value, timestamp, _ = record
            place: Place = (origin, offset, None)
            entity: str | None = None
            item: Any
            try:
                if value is None:
                    raise Tombstone
                if self._is_forwarded:
                    place, timestamp, value = open_envelope(value)
                if place[1] < 0:
                    item = read_notice(place, timestamp, value)
                else:
                    entity = None if has_key_field else self._read_key(key, place[0])
                    item = parse(value, place[0])
                    if split is not None:
                        events = split(item)
                        rows += [
                            (record, own, (origin, offset, n), timestamp)
                            for n, own in enumerate(events)
                        ]
                        items += events
                        keys += [entity] * len(events)
                        continue
            except BadInput as error:
                item = error.with_traceback(None)
            rows.append((record, value or b"", place, timestamp))
            items.append(item)
            keys.append(entity)
        return self._decode(Table.of_records(items), keys), list(map(_as_row, rows))

    def places(self, rows: Sequence[Row]) -> Places:
        places, arrivals = [row[2] for row in rows], [row[3] / 1000 for row in rows]
        positions, origins = [row[0][0] for row in rows], [place[0] for place in places]
        return Places(_Sources(places, self._partition_at), positions, origins, arrivals)


class _Sources(Sequence[dict[str, Any]]):
    """Sources that are made when they are asked for, as a window wants only its last event's."""

    def __init__(self, places: list[Place], partition_at: Callable[[int], Partition]) -> None:
        self._places, self._partition_at = places, partition_at

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, row: Any) -> Any:
        return self._of([self._places[row]])[0]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._of(self._places))

    def _of(self, places: list[Place]) -> list[dict[str, Any]]:
        partition_at = self._partition_at
        return [
            {"topic": own[0], "partition": own[1], "offset": offset}
            if item is None
            else {"topic": own[0], "partition": own[1], "offset": offset, "item": item}
            for origin, offset, item in places
            for own in [partition_at(origin)]
        ]


_as_row = functools.partial(tuple.__new__, Row)
