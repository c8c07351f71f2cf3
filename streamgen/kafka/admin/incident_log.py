"""Reading a pipeline's committed incidents, from outside its consumer group."""

import heapq
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from operator import itemgetter

from streamgen.core.errors import BadInput
from streamgen.kafka.clients.interface import PATIENCE, Client, Interrupted, Partition, Record
from streamgen.pipeline.incidents.ledger import Incident, parse_change

log = logging.getLogger(__name__)


def topic_ends(client: Client, topic: str) -> dict[Partition, int]:
    """Return the end of each of a topic's partitions. A missing topic has none."""
    partitions = [Partition(topic, number) for number in range(client.partition_count(topic))]
    return client.end_offsets(partitions) if partitions else {}


def read_changes(
    client: Client, group: str, ends: dict[Partition, int]
) -> list[tuple[Incident, float]]:
    """Return the changes that lie before the offsets `ends`, as `in_order` does."""
    return in_order(read_until(client, group, ends))


def in_order(batches: Iterable[tuple[Partition, list[Record]]]) -> list[tuple[Incident, float]]:
    """Return changes as they were written, so that all readers make the same problems of them."""
    each: dict[Partition, list[tuple[Incident, float]]] = {}
    for partition, records in batches:
        each.setdefault(partition, []).extend(_changes(partition, records))
    return list(heapq.merge(*map(each.__getitem__, sorted(each)), key=itemgetter(1)))


def _changes(partition: Partition, records: Iterable[Record]) -> Iterator[tuple[Incident, float]]:
    """Yield each change, and when it was written. A stray record must not hide those after it."""
    for offset, _, value, timestamp, _ in records:
        try:
            yield parse_change(value or b""), timestamp / 1000
        except BadInput as error:
            log.warning("skipping offset %d of %s: %s", offset, partition, error)


def read_until(
    client: Client, group: str, ends: dict[Partition, int]
) -> Iterator[tuple[Partition, list[Record]]]:
    """Yield all the committed records that lie before `ends`."""
    if not ends:
        return
    with closing(client.reader(group)) as reader:
        for partition, first in client.first_offsets(list(ends)).items():
            reader.start(partition, first)
        stood_at: dict[Partition, int] = {}
        since = time.monotonic()
        # The last record may lie well short of the end: commit markers leave gaps in offsets.
        while behind := {at: n for at in ends if (n := reader.position(at)) < ends[at]}:
            if behind != stood_at:
                stood_at, since = behind, time.monotonic()
            elif time.monotonic() > since + 3 * PATIENCE:
                raise Interrupted(
                    f"cannot read {min(behind)} past offset {behind[min(behind)]}: "
                    "a transaction is still open there, or Kafka is away"
                )
            for partition, records in reader.poll(0.05, 2_000).items():
                yield partition, [record for record in records if record[0] < ends[partition]]
