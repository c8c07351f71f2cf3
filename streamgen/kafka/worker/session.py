"""One life of a worker's clients: poll, score, commit. Any error ends it, and all its state."""

import logging
import threading
import time
from contextlib import ExitStack, closing, suppress

from streamgen.kafka.clients.interface import (
    Assignment,
    Client,
    Interrupted,
    Member,
    Partition,
    Record,
    Writer,
)
from streamgen.kafka.monitoring.metrics import Metrics
from streamgen.kafka.records.envelope import open_envelope
from streamgen.kafka.records.outgoing import Outgoing
from streamgen.kafka.state.checkpoints import Checkpointer
from streamgen.kafka.state.restore import Restorer, Steps, stable_offset
from streamgen.kafka.state.shard import Shard
from streamgen.kafka.topics.names import kafka_settings
from streamgen.kafka.topics.survey import Topology, check_partition_count
from streamgen.kafka.worker.command_reader import CommandReader
from streamgen.kafka.worker.first_look import FirstLook
from streamgen.kafka.worker.forwarding import Forwarding
from streamgen.kafka.worker.idle_timer import IdleTimer
from streamgen.kafka.worker.upkeep import Upkeep
from streamgen.pipeline.config.settings import PipelineConfig

log = logging.getLogger(__name__)

# A batch is sized to take this long to score, so that slow models do not stall a rebalance.
_BATCH_SECONDS = 0.25
_FIRST_BATCH, _MAX_BATCH = 100, 20_000
# While polls bring this many, there is a backlog, and a larger batch is worth more than haste.
_BACKLOG_RECORDS = 500
# One release may bring many batches. After this long the rest wait for the next commit.
_SCORING_SECONDS = 2.0
_IDLE_POLL_SECONDS, _WAITING_POLL_SECONDS = 0.25, 0.03
_RESTORE_SLICE_SECONDS = 0.2
_PROBE_SECONDS = 5.0
_FAREWELL_SECONDS = 15.0


class Session:
    """`name` is the process's transactional id. `close` leaves the group."""

    def __init__(
        self,
        config: PipelineConfig,
        client: Client,
        topology: Topology,
        metrics: Metrics,
        name: str,
    ) -> None:
        self._config, self._client, self._topology, self._metrics = (
            config,
            client,
            topology,
            metrics,
        )
        self._settings = kafka_settings(config)
        with ExitStack() as stack:
            # First, since it aborts any transaction that the last session left open.
            self._writer = stack.enter_context(closing(_transactional_writer(client, name)))
            reader = stack.enter_context(closing(client.reader(config.name)))
            self._upkeep = Upkeep(config, client, topology, metrics, reader)
            commands = stack.enter_context(closing(client.reader(config.name)))
            self._forwarding = stack.enter_context(closing(Forwarding(config, client, topology)))
            self._member: Member = client.member(config.name, topology.names.read)
            stack.callback(self._member.close)
            self.close = stack.pop_all().close
        self._restorer = Restorer(config, client, reader)
        self._checkpointer = Checkpointer(self._settings.checkpoint_interval, topology.can_replay)
        self._commands = CommandReader(client, commands, topology.names.commands)
        self._idle_timer = IdleTimer(client, topology.input_partitions)
        self._paused: set[Partition] = set()
        # Partitions that have met a new key, and wait for the restore to end.
        self._put_back: set[Partition] = set()
        self._assignment: Assignment | None = None
        self._shards: dict[Partition, Shard] = {}
        # Shards from before a rebalance, and the last generation in which they were ours.
        self._kept: dict[Partition, Shard] = {}
        self._kept_generation = -1
        # The group's offset for each partition that is being read. None if it has none yet.
        self._committed: dict[Partition, int | None] = {}
        self._restoring: Steps[None] | None = None
        self._batch_limit = _FIRST_BATCH
        self._probed_at = time.monotonic()

    def run(self, stopping: threading.Event, first_look: FirstLook) -> None:
        """Work until `stopping` is set, then save every model, to spare the next owner a replay."""
        while not stopping.is_set():
            self._metrics.beat()
            polled = self._poll()
            if self._member.assignment is not self._assignment:
                self._reassign()  # what was polled is dropped, and will be read again
            elif self._assignment is not None:
                self._put_back_new_keys(polled)
                first_look.look(polled)
                self._commit(self._assignment, polled)
                self._restore_a_little()
                if time.monotonic() > self._probed_at + _PROBE_SECONDS:
                    self._probe()
        deadline = time.monotonic() + _FAREWELL_SECONDS
        while self._assignment is not None and time.monotonic() < deadline:
            if not self._commit(self._assignment, {}, hurry=True):
                break

    def _poll(self) -> dict[Partition, list[Record]]:
        """Gather records up to a number or a time. This is never called inside a transaction."""
        if self._assignment is None:
            return self._member.poll(_IDLE_POLL_SECONDS, 1)
        has_work = self._restoring or any(shard.is_busy for shard in self._shards.values())
        seconds = _WAITING_POLL_SECONDS if self._forwarding.is_waiting else _IDLE_POLL_SECONDS
        polled = self._member.poll(0 if has_work else seconds, self._batch_limit)
        count = sum(map(len, polled.values()))
        room = self._batch_limit - count
        deadline = time.monotonic() + self._settings.commit_interval
        while polled and room > 0 and self._member.assignment is self._assignment:
            left = deadline - time.monotonic()
            if left <= 0 and count < _BACKLOG_RECORDS:
                break
            count = 0
            for partition, records in self._member.poll(max(left, 0.005), room).items():
                polled.setdefault(partition, []).extend(records)
                count += len(records)
            room -= count
        return polled

    def _put_back_new_keys(self, polled: dict[Partition, list[Record]]) -> None:
        """A key that is new to one partition may have a model in another, not yet restored."""
        if not self._restoring or self._topology.names.repartition:
            self._put_back = set()
            return
        for partition in [at for at, own in polled.items() if self._shards[at].has_new_key(own)]:
            self._member.start(partition, polled.pop(partition)[0][0])
            self._put_back.add(partition)

    def _commit(
        self, assignment: Assignment, polled: dict[Partition, list[Record]], hurry: bool = False
    ) -> bool:
        """Put results, dead letters, snapshots and offsets in one transaction, if there are any."""
        count = sum(map(len, polled.values()))
        started, outgoing = time.monotonic(), Outgoing(self._topology)
        # Positions pass commit markers, which would otherwise look like lag for ever.
        positions = {partition: self._member.position(partition) for partition in self._committed}
        is_backlog = count >= min(self._batch_limit, _BACKLOG_RECORDS)
        self._forwarding.forward(polled, positions, outgoing, is_backlog)
        self._commands.deliver(self._shards.values(), outgoing)
        if not hurry:
            self._tick(positions, outgoing)
        input_bytes = 0
        for partition, shard in self._shards.items():
            if (records := polled.get(partition, [])) or (shard.is_busy and not hurry):
                shard.process(records, outgoing, started + _SCORING_SECONDS)
                input_bytes += sum([len(value) for _, _, value, _, _ in records if value])
            if not shard.is_busy:
                shard.offset = positions[partition]
            positions[partition] = shard.offset
        self._pause_those_ahead()
        saved = self._checkpointer.save(self._shards.values(), input_bytes, hurry)
        self._size_next_batch(count, time.monotonic() - started)
        # A partition whose state is written has its offset committed too: that fences the write.
        fences = {at for at, shard in self._shards.items() if shard in saved or shard.has_news}
        fences |= self._forwarding.fences()
        offsets = {at: n for at, n in positions.items() if n != self._committed[at] or at in fences}
        if not offsets:
            return False
        for partition in offsets.keys() & self._shards.keys():
            self._shards[partition].checkpoint(outgoing)
        self._forwarding.checkpoint(offsets, outgoing)
        if outgoing.new_keys:  # a key that was moved by new partitions looks like a new one
            self._check_partition_count()
            self._upkeep.check_new_keys(outgoing.new_keys, self._shards)
        self._writer.commit(outgoing.outbox, offsets, assignment)
        self._upkeep.committed(outgoing.outbox)
        self._committed |= offsets
        outgoing.tally["checkpoint_bytes"] = sum(saved.values())
        if outgoing.unjudged:
            self._metrics.turned_away(outgoing.unjudged, str(self._restorer.budget))
        self._metrics.committed(outgoing, polled.keys(), self._oldest_timestamp(polled))
        self._count_keys()
        return True

    def _tick(self, positions: dict[Partition, int], outgoing: Outgoing) -> None:
        """Move the time of idle input on."""
        for at, shard in self._shards.items():
            clock, heard = shard.operator.clock(at.number), -1 if shard.is_busy else positions[at]
            if clock and (notice := self._idle_timer.tick(clock, {at: heard})):
                shard.tick(notice, outgoing)
        self._forwarding.tick(self._idle_timer, outgoing)

    def _pause_those_ahead(self) -> None:
        busy = {at for at, shard in self._shards.items() if shard.is_busy}
        ahead = self._forwarding.far_ahead() | busy | self._put_back
        for partition in ahead - self._paused:
            self._member.pause(partition)
        for partition in self._paused - ahead:
            self._member.start(partition, self._member.position(partition))
        self._paused = ahead

    def _size_next_batch(self, count: int, seconds: float) -> None:
        if count >= self._batch_limit or (count and seconds > _BATCH_SECONDS):
            fitting = int(count * _BATCH_SECONDS / max(seconds, 1e-6))
            self._batch_limit = max(self._batch_limit // 2, min(fitting, _MAX_BATCH), 1)

    def _oldest_timestamp(self, polled: dict[Partition, list[Record]]) -> float | None:
        """Return when the longest-waiting event that was scored entered the input."""
        firsts = [records[0] for at, records in polled.items() if at in self._shards]
        if self._topology.names.repartition is None:
            return min((timestamp / 1000 for _, _, _, timestamp, _ in firsts), default=None)
        envelopes = (open_envelope(value) for _, _, value, _, _ in firsts if value)
        return min((at / 1000 for place, at, _ in envelopes if place[1] >= 0), default=None)

    def _reassign(self) -> None:
        if self._assignment is not None:
            self._kept |= {at: s for at, s in self._shards.items() if not s.has_read_ahead}
            self._kept_generation = self._assignment.generation
        self._assignment = assignment = self._member.assignment
        self._shards, self._committed, self._restoring = {}, {}, None
        self._forwarding.give_up()
        self._paused, self._put_back = set(), set()
        self._idle_timer = IdleTimer(self._client, self._topology.input_partitions)
        self._metrics.assigned(None if assignment is None else assignment.partitions)
        if assignment is None:
            return
        if assignment.generation < 0:  # the broker would not fence a commit made with it
            raise Interrupted("this worker lost its place in the group while joining")
        # In a generation that we missed, another member may have changed the state.
        is_unbroken = assignment.generation == self._kept_generation + 1
        self._kept = {
            at: s for at, s in self._kept.items() if is_unbroken and at in assignment.partitions
        }
        self._check_partition_count()
        log.info("assigned %s", ", ".join(map(str, sorted(assignment.partitions))) or "nothing")
        self._restoring = self._take_over(assignment)

    def _take_over(self, assignment: Assignment) -> Steps[None]:
        names, restorer, partitions = self._topology.names, self._restorer, assignment.partitions
        # Forwarding comes last: it must not begin under settings that the stored state refuses.
        scored = sorted(
            (at for at in partitions if at.topic == names.scored),
            key=lambda at: (at not in self._kept, at),
        )
        for done, partition in enumerate(scored, 1):
            started = time.monotonic()
            committed = yield from stable_offset(self._member, partition)
            shard = self._kept.pop(partition, None)
            if shard is None or shard.offset != committed:
                count = self._topology.counts[names.state]
                shard = yield from restorer.shard(partition.number, count, committed)
                if shard.is_outdated:
                    yield from self._change_settings(shard, assignment)
                    committed = shard.offset
                _log_restored(shard, time.monotonic() - started)
            self._commands.follow(shard)
            self._shards[partition] = shard
            self._start(partition, committed, shard.offset, len(partitions) - done)
        if inputs := sorted(partitions.difference(scored)):
            yield from self._take_over_forwarding(inputs)
        self._count_keys()

    def _take_over_forwarding(self, inputs: list[Partition]) -> Steps[None]:
        """Start every partition at once, so that none runs ahead while another is looked up."""
        committed = {}
        for partition in inputs:
            committed[partition] = yield from stable_offset(self._member, partition)
        starts = yield from self._forwarding.take_over(committed, self._restorer)
        for partition, offset in starts.items():
            self._start(partition, committed[partition], offset, 0)

    def _start(self, partition: Partition, committed: int | None, offset: int, left: int) -> None:
        self._committed[partition] = committed
        self._member.start(partition, offset)
        self._metrics.restored(left, self._restorer.lost)
        self._restorer.lost = 0

    def _change_settings(self, shard: Shard, assignment: Assignment) -> Steps[None]:
        log.info("%s was learned under other settings: saving it first", shard.partition)
        for must_commit in shard.adopt():
            if must_commit:
                shard.checkpoint(outgoing := Outgoing(self._topology))
                self._writer.commit(outgoing.outbox, {shard.partition: shard.offset}, assignment)
            yield len(shard.operator.table.unsaved)

    def _count_keys(self) -> None:
        self._metrics.keys.set(sum(len(s.operator.table.entries) for s in self._shards.values()))

    def _restore_a_little(self) -> None:
        deadline = time.monotonic() + _RESTORE_SLICE_SECONDS
        while self._restoring and time.monotonic() < deadline:
            remaining = next(self._restoring, None)
            self._metrics.restoring(remaining)
            if remaining is None:
                self._restoring = None
                self._metrics.is_ready = True
                log.info("ready")

    def _probe(self) -> None:
        """Measure the lag. Failing to is no reason to drop the state: nothing was written."""
        is_reachable, has_grown = False, False
        with suppress(Interrupted):
            self._check_partition_count()
            ends = self._client.end_offsets(list(self._committed)) if self._committed else {}
            self._metrics.probed({at: end - (self._committed[at] or 0) for at, end in ends.items()})
            has_grown = self._forwarding.has_input_grown()
            is_reachable = True
            self._upkeep.probe({} if self._restoring else self._shards)
        if has_grown:
            raise Interrupted(f"{' or '.join(self._topology.names.inputs)} has new partitions")
        if not is_reachable:
            log.warning("Kafka does not answer; waiting for it")
        self._metrics.is_ready = is_reachable and not self._restoring
        self._probed_at = time.monotonic()

    def _check_partition_count(self) -> None:
        names = self._topology.names
        if not (count := self._client.partition_count(names.scored)):
            raise Interrupted(f"the topic {names.scored} is gone")
        check_partition_count(names, self._topology.counts[names.state], count)


def _transactional_writer(client: Client, name: str) -> Writer:
    try:
        return client.writer(name)
    except Interrupted as error:
        raise Interrupted(
            f"cannot start transactions ({error}). With under three brokers, they need a lower "
            "transaction.state.log.replication.factor and transaction.state.log.min.isr"
        ) from None


def _log_restored(shard: Shard, seconds: float) -> None:
    keys = len(shard.operator.table.entries)
    facts = {"partition": str(shard.partition), "keys": keys, "offset": shard.offset}
    log.info(
        "restored %s: %d keys in %.1f s", shard.partition, keys, seconds, extra={"facts": facts}
    )
