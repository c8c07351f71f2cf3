"""Following a pipeline's committed results, incidents and commands, from outside its group."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from streamgen.kafka.clients import connect
from streamgen.kafka.clients.interface import (
    Client,
    Interrupted,
    Partition,
    Reader,
    Record,
    Refused,
)
from streamgen.kafka.records.commands import read_record
from streamgen.kafka.topics.names import TopicNames, kafka_settings, topic_names
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.incidents.commands import Command

_PROBE_SECONDS = 2.0


@dataclass
class Batch:
    """JSON records as bytes. Times of writing are in epoch seconds."""

    results: list[bytes] = field(default_factory=list)
    #: When the newest result was written.
    timestamp: float | None = None
    #: The changes to incidents, each with when it was written.
    changes: list[tuple[bytes, float]] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    #: Why nothing can be read just now.
    problem: str | None = None
    #: Some of what the topics held at the start is still to come.
    is_behind: bool = True
    #: While no results come: the members of the pipeline's group, if the cluster tells.
    workers: int | None = None


def follow(config: PipelineConfig, history: int = 50_000) -> Generator[Batch, None, None]:
    """Yield every incident and command, and results from about `history` back, without end.

    While the broker answers, a batch comes at least four times a second, even if it is empty.
    Outages are waited out, and nothing is repeated or missed across them. Wrong settings raise.
    """
    settings = kafka_settings(config)
    positions: dict[Partition, int] = {}
    while True:
        with ExitStack() as stack:
            try:
                client = stack.enter_context(closing(connect(settings)))
                reader = stack.enter_context(closing(client.reader(config.name)))
                yield from _read(client, reader, config, positions, history)
            except Interrupted as error:  # said before closing, which an outage makes slow
                yield Batch(problem=str(error))
        time.sleep(0.5)


def _read(
    client: Client,
    reader: Reader,
    config: PipelineConfig,
    positions: dict[Partition, int],
    history: int,
) -> Iterator[Batch]:
    names = topic_names(config)
    depths = {names.incidents: math.inf, names.commands: math.inf, names.output: history}
    started: set[Partition] = set()
    behind: dict[Partition, int] = {}
    probed, heard, workers = -math.inf, time.monotonic(), None
    while True:
        # A poll alone would notice neither an outage nor a new partition.
        if time.monotonic() > probed + _PROBE_SECONDS:
            for topic, depth in depths.items():
                for partition, offset, end in _starts(client, topic, started, positions, depth):
                    reader.start(partition, offset)
                    started.add(partition)
                    positions[partition], behind[partition] = offset, end
            probed = time.monotonic()
            workers = _workers(client, config.name) if probed > heard + _PROBE_SECONDS else None
        batch = Batch(workers=workers)
        for partition, records in reader.poll(0.25, 5_000).items():
            positions[partition] = records[-1][0] + 1
            _sort(batch, names, partition.topic, records)
        if batch.results:
            heard = time.monotonic()
        behind = {at: end for at, end in behind.items() if reader.position(at) < end}
        batch.is_behind = bool(behind)
        if Partition(names.output, 0) not in started:
            batch.problem = f"there is no topic {names.output} yet: start `streamgen run`"
        yield batch


def _sort(batch: Batch, names: TopicNames, topic: str, records: list[Record]) -> None:
    if topic == names.output:
        batch.results += [value for _, _, value, _, _ in records if value]
        batch.timestamp = max(batch.timestamp or 0.0, records[-1][3] / 1000)
    elif topic == names.incidents:
        batch.changes += [(value, at / 1000) for _, _, value, at, _ in records if value]
    else:
        read = (read_record(value) for _, _, value, _, _ in records)
        batch.commands += [record for record in read if isinstance(record, Command)]


def _workers(client: Client, group: str) -> int | None:
    try:
        return client.group_size(group)
    except (Refused, Interrupted):  # results can be read without the group or its coordinator
        return None


def _starts(
    client: Client,
    topic: str,
    started: set[Partition],
    positions: dict[Partition, int],
    depth: float,
) -> Iterator[tuple[Partition, int, int]]:
    """Yield each partition that is not being read yet, the offset to read it from, and its end."""
    count = client.partition_count(topic)
    if waiting := [at for n in range(count) if (at := Partition(topic, n)) not in started]:
        first, end = client.first_offsets(waiting), client.end_offsets(waiting)
        for at in waiting:
            offset = positions.get(at, end[at] - depth / count)
            yield at, int(offset) if first[at] <= offset <= end[at] else first[at], end[at]
