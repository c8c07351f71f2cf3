"""What one transaction writes, and where."""

from collections import Counter, defaultdict
from typing import Any, TypeAlias

import numpy as np
import orjson

from streamgen.core.errors import BadInput
from streamgen.kafka.clients.interface import Headers, Outbox, Partition, Record
from streamgen.kafka.topics.partitioner import partition_of
from streamgen.kafka.topics.survey import Topology
from streamgen.pipeline.events.conditions import PassedOver
from streamgen.pipeline.events.json_codec import encode_record
from streamgen.pipeline.incidents.ledger import is_open
from streamgen.pipeline.result_batches import Results
from streamgen.pipeline.results import encode_result
from streamgen.pipeline.windows.progress import Untimely

# An event's partition and offset in the input, and its index in a record that was unwrapped.
Place: TypeAlias = tuple[int, int, int | None]

_MAX_DEAD_KEY_BYTES = 8 << 10
_MAX_REASON_LENGTH = 1_000
_BYTES_A_HEADER = 10


class Tombstone(BadInput):
    """A record with no value. It is counted, and is no fault."""


def fitting_headers(headers: Headers, room: int) -> tuple[list[tuple[str, bytes]], int]:
    """Return those of a record's headers that fit in `room` bytes, and the room that is left."""
    kept = []
    for name, value in headers or ():
        value = value or b""  # kafka-python cannot write a null
        if (size := len(name.encode()) + len(value) + _BYTES_A_HEADER) <= room:
            kept.append((name, value))
            room -= size
    return kept, room


class Outgoing:
    """Collects the records of a transaction, and counts them for the metrics."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.outbox: Outbox = defaultdict(list)
        self.tally: Counter[str] = Counter()
        self.unjudged: Counter[str | None] = Counter()
        self.results = self.judged = 0
        self.thresholds = 0.0  # summed over the judged events
        self.last_reason = self.last_refusal = ""
        self.new_keys: set[str | None] = set()
        output = topology.names.output
        self._results = [self.outbox[partition] for partition in topology.partitions(output)]
        self._result_limit = topology.value_limits[output]

    def add_results(self, keys: list[bytes | None], results: Results, origins: list[int]) -> None:
        """Add results. One with no key follows its origin, the partition of its event."""
        outboxes, count, limit = self._results, len(self._results), self._result_limit
        homes = {key: outboxes[partition_of(key, count)] for key in set(keys) if key}
        for key, value, origin in zip(keys, results.lines(), origins, strict=True):
            if len(value) > limit:
                value = _abridged(orjson.loads(value))
            (homes[key] if key else outboxes[origin % count]).append((key or None, value, None))
        thresholds = results.ordinary_thresholds()
        self.judged += int(np.isfinite(thresholds).sum())
        self.thresholds += float(np.nansum(thresholds))
        for place, result in results.of_note():
            if not result["warming_up"]:
                self.judged += 1
                self.thresholds += result["threshold"]
                if result["anomalous"]:
                    self.tally["anomalous"] += 1
            elif "refused" in result:
                self.tally["refused_windows"] += 1
                self.last_refusal = result["refused"]
            if result["alert"]:
                self.alert(keys[place] or None, result, origins[place])
                self.tally["alerts"] += 1
        self.results += len(results)

    def alert(self, key: bytes | None, record: dict[str, Any], origin: int) -> None:
        """Add a record to the alerts topic."""
        self._add(self.topology.names.alerts, key, record, origin)

    def incident(self, change: dict[str, Any], origin: int) -> None:
        """Add a change to an incident."""
        key = None if change["key"] is None else change["key"].encode(errors="replace")
        self._add(self.topology.names.incidents, key, change, origin)
        self.tally["incidents"] += change["alerts"] == 1 and is_open(change)
        self.tally["warnings"] += change["alerts"] == 0 and is_open(change)

    def counts(self) -> Counter[str]:
        """Return what each of the metrics' counters grows by."""
        return self.tally + Counter(events=self.results, judged_events=self.judged)

    def refuse(
        self, record: Record, event: bytes | dict[str, Any], place: Place, error: BadInput
    ) -> None:
        """Count a record that is left out on purpose, and make any other a dead letter."""
        if isinstance(error, PassedOver | Tombstone):
            self.tally["tombstones" if isinstance(error, Tombstone) else "filtered_events"] += 1
        else:
            self.tally["late_events"] += isinstance(error, Untimely)
            self.dead_letter(record, event, place, str(error))

    def dead_letter(
        self, record: Record, event: bytes | dict[str, Any], place: Place, reason: str
    ) -> None:
        """Add an event's own bytes and headers, followed by the reason and the source."""
        key, (origin, offset, item) = record[1], place
        value = event if isinstance(event, bytes) else encode_record(event)
        topic = self.topology.names.dead_letters
        limit, self.last_reason = self.topology.value_limits[topic], reason[:_MAX_REASON_LENGTH]
        source = self.topology.names.partition_at(origin)
        facts = {
            "reason": self.last_reason,
            "topic": source.topic,
            "partition": source.number,
            "offset": offset,
        }
        if item is not None:
            facts["item"] = item
        if len(value) > limit:
            facts["truncated_from"] = len(value)
        headers, _ = fitting_headers(record[4], limit - len(value))
        headers += [(name, str(fact).encode(errors="replace")) for name, fact in facts.items()]
        letter = (key and key[:_MAX_DEAD_KEY_BYTES], value[:limit], headers)
        self.outbox[Partition(topic, origin % self.topology.counts[topic])].append(letter)
        self.tally["dead_letters"] += 1

    def _add(self, topic: str, key: bytes | None, record: dict[str, Any], origin: int) -> None:
        value, count = encode_result(record), self.topology.counts[topic]
        if len(value) > self.topology.value_limits[topic]:
            value = _abridged(record)
        number = partition_of(key, count) if key else origin % count
        self.outbox[Partition(topic, number)].append((key, value, None))


def _abridged(result: dict[str, Any]) -> bytes:
    """Drop the parts that quote the event, so that even a huge one has its result."""
    quoting = (
        "explanation",
        "input",
        "ranges",
        "values",
        "measures",
        "prediction",
        "probabilities",
    )
    kept = {name: value for name, value in result.items() if name not in quoting}
    return encode_result(kept | {"explanation": [], "abridged": True})
