"""Reading a topic's committed records up to a known end, from outside any group."""

import time
from collections.abc import Iterator
from contextlib import closing

from streamgen.kafka.clients.interface import PATIENCE, Client, Interrupted, Partition, Record


def topic_ends(client: Client, topic: str) -> dict[Partition, int]:
    """Return the end of each of a topic's partitions. A missing topic has none."""
    partitions = [Partition(topic, number) for number in range(client.partition_count(topic))]
    return client.end_offsets(partitions) if partitions else {}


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
