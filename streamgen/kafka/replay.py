"""Sending events to a pipeline's input topic, at a chosen rate."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

from pydantic_core import to_json

from streamgen.core.errors import BadInput
from streamgen.core.limits import MAX_EVENT_BYTES
from streamgen.core.values import flatten
from streamgen.kafka.clients import connect
from streamgen.kafka.clients.interface import BATCH_BYTES, MAX_RECORD_BYTES, Outbox, Partition
from streamgen.kafka.layout import create_topic
from streamgen.kafka.outgoing import partition_of
from streamgen.pipeline.events import as_text
from streamgen.pipeline.kafka_settings import KafkaSettings

# Events that are due within this time are sent together.
_TICK_SECONDS = 0.02


def keyed_record(record: Mapping[str, Any], key_field: str | None) -> tuple[str | None, bytes]:
    """Return an event's key, and the event as JSON."""
    value = to_json(record, bytes_mode="base64", fallback=str)
    if len(value) > MAX_EVENT_BYTES:
        raise BadInput(f"the event has {len(value):,} bytes; the limit is {MAX_EVENT_BYTES:,}")
    return None if key_field is None else as_text(flatten(record).get(key_field)), value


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
    topic, sent, size = settings.input, 0, 0
    with closing(connect(settings)) as client:
        roomy = {"max.message.bytes": str(MAX_RECORD_BYTES)}
        count = client.partition_count(topic) or create_topic(client, topic, partitions, roomy)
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
