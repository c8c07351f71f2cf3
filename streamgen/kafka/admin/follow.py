"""Following a pipeline's committed results, from outside its consumer group."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from streamgen.kafka.clients import connect
from streamgen.kafka.clients.interface import Client, Interrupted, Partition
from streamgen.kafka.topics.names import kafka_settings, topic_names
from streamgen.pipeline.config.settings import PipelineConfig

_SILENCE_PREFIX = b'{"kind":"silence"'
_PROBE_SECONDS = 2.0


@dataclass
class Batch:
    """JSON records as bytes. `problem` says why nothing can be read just now.

    `timestamp` is when the newest of them was written, in epoch seconds.
    """

    results: list[bytes] = field(default_factory=list)
    silences: list[bytes] = field(default_factory=list)
    timestamp: float | None = None
    problem: str | None = None


def follow(config: PipelineConfig, history: int = 50_000) -> Generator[Batch, None, None]:
    """Yield results and silences without end, from about `history` records back.

    While the broker answers, a batch comes at least four times a second, even if it is empty.
    Outages are waited out, and nothing is repeated or missed across them. Wrong settings raise.
    """
    settings = kafka_settings(config)
    positions: dict[Partition, int] = {}
    while True:
        try:
            with closing(connect(settings)) as client:
                yield from _read(client, config, positions, history)
        except Interrupted as error:
            yield Batch(problem=str(error))
            time.sleep(0.5)


def _read(
    client: Client, config: PipelineConfig, positions: dict[Partition, int], history: int
) -> Iterator[Batch]:
    names = topic_names(config)
    with closing(client.reader(config.name)) as reader:
        started: set[Partition] = set()
        probed = -math.inf
        while True:
            # A poll alone would notice neither an outage nor a new partition.
            if time.monotonic() > probed + _PROBE_SECONDS:
                for topic in (names.output, names.alerts):
                    for partition, offset in _starts(client, topic, started, positions, history):
                        reader.start(partition, offset)
                        started.add(partition)
                        positions[partition] = offset
                probed = time.monotonic()
            batch = Batch()
            for partition, records in reader.poll(0.25, 5_000).items():
                positions[partition] = records[-1][0] + 1
                batch.timestamp = max(batch.timestamp or 0.0, records[-1][3] / 1000)
                values = [value for _, _, value, _, _ in records if value]
                if partition.topic == names.output:
                    batch.results += values
                else:
                    batch.silences += [v for v in values if v.startswith(_SILENCE_PREFIX)]
            if Partition(names.output, 0) not in started:
                batch.problem = f"there is no topic {names.output} yet: start `streamgen run`"
            yield batch


def _starts(
    client: Client,
    topic: str,
    started: set[Partition],
    positions: dict[Partition, int],
    history: int,
) -> Iterator[tuple[Partition, int]]:
    """Yield each partition that is not being read yet, with the offset to read it from."""
    count = client.partition_count(topic)
    if waiting := [at for n in range(count) if (at := Partition(topic, n)) not in started]:
        first, end = client.first_offsets(waiting), client.end_offsets(waiting)
        for partition in waiting:
            offset = positions.get(partition, end[partition] - history // count)
            yield (
                partition,
                offset if first[partition] <= offset <= end[partition] else first[partition],
            )
