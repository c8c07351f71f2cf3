"""Following a pipeline's committed results, incidents and commands, from outside its group."""

import heapq
import math
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from operator import itemgetter
from typing import TypeAlias

from streamgen.kafka.clients import connect
from streamgen.kafka.clients.interface import (
    Client,
    Interrupted,
    Partition,
    Reader,
    Record,
    Refused,
)
from streamgen.kafka.topics.names import TopicNames, kafka_settings, topic_names
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.incidents.commands import Command, Confirmation, read_record

_PROBE_SECONDS = 2.0

_Changes: TypeAlias = dict[Partition, list[tuple[bytes, float]]]


@dataclass
class Batch:
    """JSON records as bytes. Times of writing are in epoch seconds."""

    results: list[bytes] = field(default_factory=list)
    #: When the newest result was written.
    timestamp: float | None = None
    #: Each second in which results were written.
    seconds: set[int] = field(default_factory=set)
    #: The topic has earlier results than those that are read.
    skips_results: bool = False
    #: The changes to incidents, each with when it was written, in that order.
    changes: list[tuple[bytes, float]] = field(default_factory=list)
    commands: list[Command | Confirmation] = field(default_factory=list)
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
    held: _Changes = {}
    while True:
        with ExitStack() as stack:
            try:
                client = stack.enter_context(closing(connect(settings)))
                reader = stack.enter_context(closing(client.reader(config.name)))
                yield from _read(client, reader, config, positions, held, history)
            except Interrupted as error:  # said before closing, which an outage makes slow
                yield Batch(problem=str(error))
        time.sleep(0.5)


def _read(
    client: Client,
    reader: Reader,
    config: PipelineConfig,
    positions: dict[Partition, int],
    held: _Changes,
    history: int,
) -> Iterator[Batch]:
    names = topic_names(config)
    depths = {names.incidents: math.inf, names.commands: math.inf, names.output: history}
    started: set[Partition] = set()
    behind: dict[Partition, int] = {}
    probed, heard, workers = -math.inf, time.monotonic(), None
    skips_results = False
    while True:
        # A poll alone would notice neither an outage nor a new partition.
        if time.monotonic() > probed + _PROBE_SECONDS:
            for topic, depth in depths.items():
                for partition, offset, kept in _starts(client, topic, started, positions, depth):
                    skips_results |= partition not in positions and offset > kept.start
                    reader.start(partition, offset)
                    started.add(partition)
                    positions[partition], behind[partition] = offset, kept.stop
            probed = time.monotonic()
            workers = _workers(client, config.name) if probed > heard + _PROBE_SECONDS else None
        batch = Batch(workers=workers, skips_results=skips_results)
        for partition, records in reader.poll(0.25, 5_000).items():
            positions[partition] = records[-1][0] + 1
            _take_records(batch, held, names, partition, records)
        if batch.results:
            heard = time.monotonic()
        behind = {at: end for at, end in behind.items() if reader.position(at) < end}
        batch.is_behind = bool(behind)
        # Problems depend on the order of the changes, so a backlog waits for all its partitions.
        if not any(at.topic == names.incidents for at in behind):
            batch.changes = list(heapq.merge(*map(held.pop, sorted(held)), key=itemgetter(1)))
        if Partition(names.output, 0) not in started:
            batch.problem = f"there is no topic {names.output} yet: start `streamgen run`"
        yield batch


def _take_records(
    batch: Batch, held: _Changes, names: TopicNames, partition: Partition, records: list[Record]
) -> None:
    if partition.topic == names.output:
        batch.results += [value for _, _, value, _, _ in records if value]
        batch.seconds |= {at // 1000 for _, _, _, at, _ in records}
        batch.timestamp = max(batch.timestamp or 0.0, records[-1][3] / 1000)
    elif partition.topic == names.incidents:
        changes = [(value, at / 1000) for _, _, value, at, _ in records if value]
        held.setdefault(partition, []).extend(changes)
    else:
        batch.commands += filter(None, (read_record(value) for _, _, value, _, _ in records))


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
) -> Iterator[tuple[Partition, int, range]]:
    """Yield each partition that is not being read yet, where to read it from, and its offsets."""
    count = client.partition_count(topic)
    if waiting := [at for n in range(count) if (at := Partition(topic, n)) not in started]:
        first, end = client.first_offsets(waiting), client.end_offsets(waiting)
        for at in waiting:
            offset = positions.get(at, end[at] - depth / count)
            start = int(offset) if first[at] <= offset <= end[at] else first[at]
            yield at, start, range(first[at], end[at])
