"""What a worker's forwarder needs of Kafka: the others' reports, and where the input ends."""

import time
from collections.abc import Mapping
from contextlib import suppress

from streamgen.kafka.clients.interface import Client, Interrupted, LoneReader, Partition, Record
from streamgen.kafka.records.outgoing import Outgoing
from streamgen.kafka.repartition.by_timestamp import BACKLOG_SECONDS
from streamgen.kafka.repartition.forwarder import Forwarder
from streamgen.kafka.state.restore import Restorer, Steps
from streamgen.kafka.topics.survey import Topology
from streamgen.kafka.worker.idle_timer import IdleTimer
from streamgen.pipeline.config.settings import PipelineConfig

_REPORTS_A_POLL = 10_000


class Forwarding:
    """It does nothing while the worker has no input partition to forward."""

    def __init__(self, config: PipelineConfig, client: Client, topology: Topology) -> None:
        self._config, self._client, self._topology = config, client, topology
        self._inputs, self._reports = topology.input_partitions, str(topology.names.offsets)
        self._forwarder: Forwarder | None = None
        #: It reads the offsets topic, while other workers forward too.
        self._reader: LoneReader | None = None
        self._last_look: tuple[dict[Partition, int], float] = {}, 0.0

    @property
    def is_waiting(self) -> bool:
        return self._forwarder is not None and self._forwarder.is_waiting

    def take_over(
        self, committed: Mapping[Partition, int | None], restorer: Restorer
    ) -> Steps[dict[Partition, int]]:
        """Return where to read each partition from, given the group's stable offsets."""
        if unknown := committed.keys() - set(self._inputs):
            raise Interrupted(f"{min(unknown).topic} has new partitions")
        reports = Partition(self._reports, 0)
        heard_from = self._client.end_offsets([reports])[reports]
        stored, starts = (yield from restorer.forwarders_records()), {}
        for partition, offset in committed.items():
            starts[partition] = yield from restorer.forwarded_offset(partition, offset, stored)
        if len(starts) < len(self._inputs):
            self._reader = self._client.reader(self._config.name)
            self._reader.start(reports, heard_from)
        config, topology, now = self._config, self._topology, time.monotonic()
        self._forwarder = Forwarder(config, topology, starts, stored.items(), now)
        self._forwarder.expect(*self._look())
        return starts

    def give_up(self) -> None:
        self.close()
        self._forwarder = self._reader = None

    def forward(
        self,
        polled: Mapping[Partition, list[Record]],
        positions: Mapping[Partition, int],
        outgoing: Outgoing,
        is_backlog: bool,
    ) -> None:
        """Forward what was polled of the input. Old records are a backlog, however few."""
        if (forwarder := self._forwarder) is None:
            return
        now, long_ago = time.monotonic(), 1000 * (time.time() - BACKLOG_SECONDS)
        firsts = [polled[at][0] for at in forwarder.partitions if polled.get(at)]
        if any(is_backlog or own[3] < long_ago for own in firsts) or forwarder.needs_ends(now):
            with suppress(Interrupted):  # it is asked again for as long as events wait
                forwarder.expect(*self._look())
        elif (
            self._reader and not self._config.window and now > self._last_look[1] + BACKLOG_SECONDS
        ):
            # A worker that has not reached the ends of a while ago has stopped, or lags.
            forwarder.expect(*self._last_look)
            with suppress(Interrupted):
                self._look()
        for records in self._reader.poll(0, _REPORTS_A_POLL).values() if self._reader else ():
            forwarder.hear((record[1:3] for record in records), now)
        forwarder.forward(polled, positions, outgoing, now)

    def tick(self, timer: IdleTimer, outgoing: Outgoing) -> None:
        """Move the time of idle input on."""
        if forwarder := self._forwarder:
            for clock, positions in forwarder.clocks():
                if notice := timer.tick(clock, positions):
                    forwarder.announce(notice, outgoing)

    def far_ahead(self) -> set[Partition]:
        return self._forwarder.far_ahead() if self._forwarder else set()

    def fences(self) -> set[Partition]:
        """Return a partition whose offset must be committed, if there is news that none shows."""
        forwarder = self._forwarder
        return {min(forwarder.partitions)} if forwarder and forwarder.has_news else set()

    def checkpoint(self, offsets: Mapping[Partition, int], outgoing: Outgoing) -> None:
        if self._forwarder:
            self._forwarder.checkpoint(offsets, outgoing)

    def has_input_grown(self) -> bool:
        """Say whether a repartitioned input has partitions that this worker does not wait for."""
        names = self._topology.names
        counts = map(self._client.partition_count, names.inputs if names.repartition else ())
        return sum(counts) > len(self._inputs)

    def close(self) -> None:
        if self._reader:
            self._reader.close()

    def _look(self) -> tuple[dict[Partition, int], float]:
        """Return the input's end offsets, if it has partitions to merge, and their time."""
        asked_at = time.monotonic()
        self._last_look = (
            self._client.end_offsets(self._inputs) if self._inputs[1:] else {},
            asked_at,
        )
        return self._last_look
