"""Bringing a partition's models back from the state topic and the input.

The work is done by generators that yield often, with the number of records still to read, so
that a worker can keep its place in the group and score its other partitions meanwhile.
"""

import logging
import shlex
import time
from collections.abc import Callable, Generator, Iterable
from typing import TypeAlias, TypeVar

from streamgen.core.errors import ConfigError, SnapshotError
from streamgen.kafka.clients.guards import IF_IT_HANGS
from streamgen.kafka.clients.interface import Client, LoneReader, Member, Partition, Record
from streamgen.kafka.repartition.reports import offset_name, read_offset
from streamgen.kafka.state.shard import Shard
from streamgen.kafka.state.snapshots import Head, StoredPartition
from streamgen.kafka.topics.names import topic_names
from streamgen.kafka.topics.start import START_NAME, read_start, start_partition
from streamgen.kafka.topics.survey import check_partition_count
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.keys.budget import Budget
from streamgen.pipeline.state_file import check_shape

log = logging.getLogger(__name__)

_T = TypeVar("_T")
Steps: TypeAlias = Generator[int, None, _T]
Latest: TypeAlias = dict[bytes | None, bytes | None]

_STALL_SECONDS = 60.0
_AFRESH = "give the pipeline a new name to start afresh"


def finish(steps: Steps[_T]) -> _T:
    """Run `steps` to its end, and return its result."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: _T = end.value
            return result


class _Stall:
    """Says once a minute that a restore is not getting on, and what to do about it."""

    def __init__(self) -> None:
        self._place, self._since = "", time.monotonic()

    def stands_at(self, place: str) -> None:
        if place != self._place:
            self._place, self._since = place, time.monotonic()
        elif time.monotonic() > self._since + _STALL_SECONDS:
            self._since = time.monotonic()
            log.warning("the restore waits for an open transaction %s: %s", place, IF_IT_HANGS)


def stable_offset(member: Member, partition: Partition) -> Steps[int | None]:
    """Wait until no transaction of an earlier owner can commit, and return the group's offset."""
    stall = _Stall()
    while True:
        try:
            return member.committed(partition)
        except TimeoutError:
            stall.stands_at(f"on the group's offset of {partition}")
            yield 0


class Restorer:
    """Reads one partition at a time. `lost` counts the events that retention took."""

    def __init__(self, config: PipelineConfig, client: Client, reader: LoneReader) -> None:
        self.lost = 0
        self._config, self._client, self._reader = config, client, reader
        self._names = topic_names(config)
        self.budget = Budget(config)
        self._start: dict[Partition, int] | None = None

    def shard(self, number: int, partitions: int, committed: int | None) -> Steps[Shard]:
        """Restore a shard to take over from `committed`, the group's stable offset."""
        shard = Shard(self._config, number, partitions, self.budget)
        state = yield from self.read_state(number)
        head = state.head()
        if head is None:
            if committed is not None or any(state.pending.values()):
                raise SnapshotError(
                    f"{state.partition} holds no complete state, yet this is not a new pipeline: "
                    "the topic was deleted, a seeding was cut short, or another application has "
                    f"the consumer group {self._config.name}. Seed it again, or {_AFRESH}"
                )
            shard.offset = yield from self.first_offset(shard.partition)
            return shard
        check_partition_count(self._names, head.partitions, partitions)
        if committed not in (None, head.offset):
            raise ConfigError(
                f"the group {self._config.name} stands at offset {committed} of {shard.partition}, "
                f"but its models at {head.offset}: its offsets were moved by hand. Delete the "
                f"group to resume from the models, or {_AFRESH}"
            )
        yield from self.rebuild(shard, state, head, state.keys())
        if (found := len(shard.operator.table.entries)) != head.keys:
            raise SnapshotError(
                f"{state.partition} should hold {head.keys:,} keys but has {found:,}: records "
                f"were deleted from it, or added. To go on, {_AFRESH}"
            )
        shard.operator.drop_strangers()
        shard.offset = self.still_held(shard.partition, head.offset)
        return shard

    def read_state(self, number: int) -> Steps[StoredPartition]:
        """Read a partition of the state topic."""
        state = StoredPartition(Partition(self._names.state, number))
        yield from self._read_all(state.partition, state.add)
        state.pending.pop(START_NAME, None)  # it comes before any head, and is no state
        return state

    def check_fit(self, shard: Shard, head: Head) -> None:
        """Refuse stored state that was learned under other settings than the shard's."""
        check_shape(head.shape, shard.shape, f"the state in {self._names.state}", _AFRESH)

    def rebuild(
        self, shard: Shard, state: StoredPartition, head: Head, keys: Iterable[str | None]
    ) -> Steps[None]:
        """Load the snapshots of `keys`, and replay what came after them."""
        self.check_fit(shard, head)
        shard.recall(state, head)
        for count, key in enumerate(keys, 1):
            try:
                shard.load(state, key)
            except SnapshotError as error:
                raise SnapshotError(
                    f"the model of key {key!r} in {state.partition} cannot be restored: {error}. "
                    f"To let that key start afresh: streamgen state reset PIPELINE "
                    f"{shlex.quote(key or '')}"
                ) from None
            if count % 100 == 0:
                yield head.keys - count + head.offset - head.replay_from
        first = min(self._oldest_left(shard.partition, head.offset), head.offset)
        if first > head.replay_from:
            log.warning(
                "retention has deleted up to %s events of %s that were scored but are in no "
                "snapshot: the models go on without them",
                f"{first - head.replay_from:,}",
                shard.partition,
            )
        start = max(first, head.replay_from)
        yield from self._read(shard.partition, start, head.offset, shard.replay)
        shard.finish_restore(state, head)

    def forwarded_offset(
        self, partition: Partition, committed: int | None, latest: Latest
    ) -> Steps[int]:
        """Return where to go on forwarding an input partition from."""
        if committed is None:
            if (copy := latest.get(offset_name(partition))) is None:
                return (yield from self.first_offset(partition))
            committed = read_offset(copy)
        return self.still_held(partition, committed)

    def first_offset(self, partition: Partition) -> Steps[int]:
        """Return where to start a partition of which nothing was ever committed."""
        if partition.topic in self._names.inputs:
            start = yield from self._recorded_start()
            if partition in start:
                return self.still_held(partition, start[partition])
        return self._client.first_offsets([partition])[partition]

    def still_held(self, partition: Partition, offset: int) -> int:
        """Return `offset`, or the oldest that is left if retention has passed it."""
        first = self._oldest_left(partition, offset)
        if first > offset:
            self.lost += first - offset
            log.error(
                "retention has deleted offsets %d to %d of %s before they were scored: up to %s "
                "events are lost",
                *(offset, first - 1, partition, f"{first - offset:,}"),
            )
        return max(first, offset)

    def _recorded_start(self) -> Steps[dict[Partition, int]]:
        if self._start is None:
            found: list[Record] = []
            yield from self._read_all(
                start_partition(self._names),
                lambda records: found.extend(r for r in records if r[1] == START_NAME),
            )
            self._start = read_start(value) if found and (value := found[-1][2]) else {}
        return self._start

    def forwarders_records(self) -> Steps[Latest]:
        """Return the latest of each record in the offsets topic."""
        latest: Latest = {}
        yield from self._read_all(
            Partition(str(self._names.offsets), 0),
            lambda records: latest.update((name, value) for _, name, value, _, _ in records),
        )
        return latest

    def _oldest_left(self, partition: Partition, offset: int) -> int:
        """Return the oldest offset left, having checked that `offset` is not past the end."""
        if offset > (end := self._client.end_offsets([partition])[partition]):
            raise ConfigError(
                f"the pipeline stands at offset {offset} of {partition}, which ends at {end}: the "
                f"topic was deleted and made again. To go on, {_AFRESH}"
            )
        return self._client.first_offsets([partition])[partition]

    def _read_all(self, partition: Partition, take: Callable[[list[Record]], None]) -> Steps[None]:
        # The end lies past any open transaction. The committed end would stop at a dead worker's,
        # and hide what was committed after it.
        end = self._client.end_offsets([partition])[partition]
        yield from self._read(
            partition, self._client.first_offsets([partition])[partition], end, take
        )

    def _read(
        self, partition: Partition, start: int, end: int, take: Callable[[list[Record]], None]
    ) -> Steps[None]:
        if start >= end:
            return
        self._reader.stop()  # a rebalance may have cut the last read short
        self._reader.start(partition, start)
        stall = _Stall()
        # The last record may lie well short of `end`: commit markers leave gaps in offsets.
        while (position := self._reader.position(partition)) < end:
            stall.stands_at(f"at offset {position} of {partition}")
            yield end - position
            records = self._reader.poll(0.05, 2_000).get(partition, [])
            take([record for record in records if record[0] < end])
        self._reader.stop()
