"""Sending each event of the input to the one partition that holds its entity."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from streamgen.core.errors import BadInput
from streamgen.kafka.clients.interface import Record
from streamgen.kafka.records.envelope import HELD, HELD_VERSION
from streamgen.kafka.records.intake import Intake
from streamgen.kafka.records.outgoing import Outgoing, fitting_headers
from streamgen.kafka.repartition.reports import OVERHEAD_BYTES, Run
from streamgen.kafka.topics.names import topic_names
from streamgen.kafka.topics.partitioner import partition_of
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.json_codec import encode_record

_TOO_LARGE = BadInput("the event is larger than the repartition topic allows")


class Router:
    def __init__(self, config: PipelineConfig) -> None:
        self._topic = topic_names(config).scored
        self._intake = Intake(config, is_forwarded=False)

    def route(
        self, origin: int, records: list[Record], serial: int, size: int, outgoing: Outgoing
    ) -> Iterator[Run]:
        """Add each event to the repartition topic or the dead letters, and number it from `serial`.

        Yield them in runs of up to `size`. A run is added only when it is asked for.
        """
        limit = outgoing.topology.value_limits[self._topic]
        targets = [outgoing.outbox[at] for at in outgoing.topology.partitions(self._topic)]
        batch, rows = self._intake.read(records, origin)
        values = [own if isinstance(own, bytes) else encode_record(own) for _, own, _, _ in rows]
        faults = {row: _TOO_LARGE for row, own in enumerate(values) if len(own) > limit}
        faults |= batch.marks
        for row in sorted(faults):
            outgoing.refuse(rows[row].record, values[row], rows[row].place, faults[row])
        encoded = {key: None if key is None else key.encode() for key in set(batch.keys)}
        homes = batch.extras.get("peers") or batch.keys
        by_home = {
            home: targets[partition_of(home.encode(), len(targets)) if home else 0].append
            for home in set(homes)
        }
        columns: list[list[Any]] = [rows, values, batch.keys, batch.times, homes]
        if faults:
            columns = [[cell for n, cell in enumerate(own) if n not in faults] for own in columns]
        pack = HELD.pack
        for start in range(0, len(columns[0]), size):
            rows, values, keys, times, homes = (own[start : start + size] for own in columns)
            each = zip(rows, values, keys, times, homes, count(serial + start), strict=False)
            for (record, _, (_, offset, item), timestamp), value, key, time, home, number in each:
                item = -1 if item is None else item
                head = pack(HELD_VERSION, origin, offset, timestamp, item, number, time or 0.0)
                # The model may yet refuse it, and its dead letter would need the headers.
                headers = fitting_headers(record[4], limit - len(value))[0] if record[4] else None
                by_home[home]((encoded[key], head + value, headers))
            outgoing.tally["forwarded_events"] += len(rows)
            nbytes = sum(map(len, values)) + OVERHEAD_BYTES * len(rows)
            timestamps = [row[3] for row in rows]
            yield Run(origin, serial + start, timestamps, times, keys, nbytes, offset)
