"""Sending events to a pipeline's input topic, at a chosen rate."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_EVENT_BYTES
from streamgen.core.values import flatten
from streamgen.kafka.clients import connect
from streamgen.kafka.clients.interface import BATCH_BYTES, MAX_RECORD_BYTES, Outbox, Partition
from streamgen.kafka.topics.creation import PLAIN, create_topic
from streamgen.kafka.topics.partitioner import partition_of
from streamgen.pipeline.config.kafka import KafkaSettings
from streamgen.pipeline.config.settings import EventSettings
from streamgen.pipeline.events.json_codec import encode_record
from streamgen.pipeline.events.spelling import key_of
from streamgen.pipeline.formats.readers import metric_reader

# Events that are due within this time are sent together.
_TICK_SECONDS = 0.02
_USUAL_REPLICAS = 3
_MOST_METRIC_BYTES = MAX_RECORD_BYTES // 2


def keyed_record(record: Mapping[str, Any], events: EventSettings) -> tuple[str | None, bytes]:
    """Return an event's key, and the event as JSON."""
    # The file's reader has unwrapped it, and the workers will expect to.
    value = encode_record(record)
    if events.unwrap is not None:
        value = b"{%s:%s}" % (json.dumps(events.unwrap).encode(), value)
    if len(value) > MAX_EVENT_BYTES:
        raise BadInput(f"the event has {len(value):,} bytes; the limit is {MAX_EVENT_BYTES:,}")
    return key_of(flatten(record), events.key_fields), value


def keyed_metrics(record: bytes, events: EventSettings) -> tuple[str | None, bytes]:
    """Return a key for a record of metrics, and the record as it is, once it has been read."""
    if len(record) > _MOST_METRIC_BYTES:
        raise BadInput(f"the record has {len(record):,} bytes; the limit is {_MOST_METRIC_BYTES:,}")
    points = metric_reader(events.format)(record)
    # An export holds many series, which stay in order only if all exports share a partition.
    return None if events.format == "otlp" else key_of(points[0], events.key_fields), record


def replay(
    settings: KafkaSettings,
    events: Iterable[tuple[str | None, bytes]],
    rate: float | None = None,
    partitions: int = 1,
    is_live: bool = False,
) -> int:
    """Send each (key, value), `rate` a second, and return their number.

    A missing topic is created with `partitions`. Events with no key all go to the first
    partition, so they stay in order. With `is_live`, none is held back to wait for the next.
    """
    topic, sent, size = settings.inputs[0], 0, 0
    with closing(connect(settings)) as client:
        if not (count := client.partition_count(topic)):
            copies = settings.replication_factor or min(client.broker_count(), _USUAL_REPLICAS)
            count = create_topic(client, topic, partitions, copies, PLAIN)
        with closing(client.writer()) as writer:
            outbox: Outbox = defaultdict(list)
            started = flushed_at = time.monotonic()
            for sent, (entity, value) in enumerate(events, 1):
                key = None if entity is None else entity.encode()
                number = partition_of(key, count) if key else 0
                outbox[Partition(topic, number)].append((key, value, None))
                size += len(value)
                next_due = started + sent / rate if rate else 0.0
                if is_live or size > BATCH_BYTES or next_due > flushed_at + _TICK_SECONDS:
                    writer.write(outbox)
                    time.sleep(max(next_due - time.monotonic(), 0))
                    outbox, size, flushed_at = defaultdict(list), 0, time.monotonic()
            writer.write(outbox)
    return sent
