"""The repartition step. Each worker forwards the input partitions that its group gives it.

Events are written at once, and shards hold them until a release says that their turn has come.
Workers hear how far the others are from the offsets topic.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from streamgen.core.storage.packing import pack, unpack
from streamgen.kafka.clients.interface import Partition, Record
from streamgen.kafka.records.envelope import Notice, Release, held_tick, notice_record
from streamgen.kafka.records.outgoing import Outgoing
from streamgen.kafka.repartition import reports
from streamgen.kafka.repartition.by_stream_time import StreamTimeOrder
from streamgen.kafka.repartition.by_timestamp import TimestampOrder
from streamgen.kafka.repartition.order import Order
from streamgen.kafka.repartition.reports import REPORT, Report, Run, parts_of, record_name
from streamgen.kafka.repartition.router import Router
from streamgen.kafka.repartition.timekeeper import Timekeeper
from streamgen.kafka.topics.survey import Topology
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.keys.silence import SilenceWatch, SourceClock, Tick
from streamgen.pipeline.windows.clock import StreamClock

# A round of ticks is sent after so many events, or seconds, for each partition that gets one.
_EVENTS_A_TICK, _SECONDS_A_TICK = 50, 0.25
#: The records of the offsets topic, as keys and values.
Stored = Iterable[tuple[bytes | None, bytes | None]]


class Forwarder:
    """Forwards the partitions of `starts` from those offsets, going on from what is `stored`."""

    def __init__(
        self,
        config: PipelineConfig,
        topology: Topology,
        starts: Mapping[Partition, int],
        stored: Stored,
        now: float,
    ) -> None:
        self._names = names = topology.names
        self.partitions = {at: names.origin_of(at) for at in starts}
        self._inputs = {at: names.origin_of(at) for at in topology.input_partitions}
        self._targets = topology.partitions(names.scored)
        self._share = reports.MOST_HELD_BYTES // len(self._inputs)
        self._router, self._paused = Router(config), set[Partition]()
        self._watch = SilenceWatch() if config.keys.silence and not config.window else None
        # For each origin: the serial number and the wall-clock time of its last ticks.
        self._ticked: dict[int, tuple[int, float]] = {}
        #: The targets that may hold this worker's events.
        self._holding = set(self._targets)
        #: What a commit must report, and whether it has anything to tell that no offset shows.
        self._changed, self.has_news = set(self.partitions.values()), True
        self._reports = dict.fromkeys(self._inputs.values(), Report())
        records = {name: unpack(value) for name, value in stored if name and value}
        self._note_reports(records)
        own = {origin: self._reports[origin] for origin in self.partitions.values()}
        self._order: Order = TimestampOrder(own)
        if config.window:
            origins = self._inputs.values()
            keeper = Timekeeper(config, origins, self._share, records) if 0 in own else None
            self._order = StreamTimeOrder(config, own, keeper)
        self._order.hear(records, now)
        for partition, offset in starts.items():
            self._take_over(self.partitions[partition], offset)

    @property
    def is_waiting(self) -> bool:
        """Shards hold events that this worker is to release, or that hold it back."""
        return any(map(self._order.holds, self._inputs.values()))

    def hear(self, records: Stored, now: float) -> None:
        """Take in the next records of the offsets topic."""
        own = set(self.partitions.values())
        wanted = (REPORT, reports.SAMPLES if self._order.clock else reports.RELEASED)
        for name, value in records:
            kind, numbers = parts_of(name or b"")
            if name and value and kind in wanted and own.isdisjoint(numbers[:1]):
                self._note_reports(record := {name: unpack(value)})
                self._order.hear(record, now)

    def clocks(self) -> Iterator[tuple[StreamClock | SourceClock, dict[Partition, int]]]:
        """Yield each clock, with how far it has heard each of its partitions."""
        if clock := self._order.clock:
            yield clock, {at: self._heard(origin) for at, origin in self._inputs.items()}
        for origin, source in self._watch.clocks.items() if self._watch else ():
            yield source, {self._names.partition_at(origin): self._heard(origin)}

    def needs_ends(self, now: float) -> bool:
        """Say whether events wait to hear where the partitions end."""
        return self._order.needs_ends(now)

    def expect(self, ends: Mapping[Partition, int], looked_at: float) -> None:
        """Note the end offsets that the input's partitions had at a time, or later."""
        self._order.expect({self._inputs[at]: end for at, end in ends.items()}, looked_at)

    def far_ahead(self) -> set[Partition]:
        """Return the partitions to leave unread until more of their events have been released."""
        held = {at: self._order.held_bytes(origin) for at, origin in self.partitions.items()}
        self._paused = {at for at in self._paused if held[at] >= self._share}
        if sum(held.values()) > 2 * reports.MOST_HELD_BYTES:
            self._paused |= {at for at, nbytes in held.items() if nbytes >= 2 * self._share}
        return self._paused

    def forward(
        self,
        polled: Mapping[Partition, list[Record]],
        positions: Mapping[Partition, int],
        outgoing: Outgoing,
        now: float,
    ) -> None:
        """Add the polled events to the repartition topic, and then the releases that are due."""
        for partition, origin in self.partitions.items():
            if records := polled.get(partition):
                self._forward(origin, records, outgoing, now)
            if self._reports[origin].position != positions[partition]:
                self._update(origin, position=positions[partition])
        self._holding |= {at for at in self._targets if outgoing.outbox.get(at)}
        for notice in self._order.release(self._reports):
            self.announce(notice, outgoing)
        if not (self._order.clock or self.is_waiting):  # a timekeeper releases everyone's
            self._holding = set()

    def announce(self, notice: Notice, outgoing: Outgoing) -> None:
        """Tell the shards which events may go, which windows are over, or how far time has come."""
        message = (None, notice_record(notice), None)
        for partition in self._holding if isinstance(notice, Release) else self._targets:
            outgoing.outbox[partition].append(message)
        if isinstance(notice, Tick):
            self._changed.add(notice.origin)
        elif isinstance(notice, Release) and not self._order.clock:
            self._changed |= notice.through.keys()
        self.has_news = True

    def checkpoint(self, offsets: Mapping[Partition, int], outgoing: Outgoing) -> None:
        """Report how far it is. The offsets are a copy, as a group forgets them after a week."""
        if self.partitions.keys().isdisjoint(offsets):
            return
        records = self._order.take_records()
        # After the samples: a timekeeper that has read a report has read those too.
        for origin in self._changed:
            clock = self._watch.clocks.get(origin) if self._watch else None
            report = self._order.report(origin, self._reports[origin])
            report = report._replace(clock=(clock.now, clock.dump()) if clock else None)
            records[record_name(REPORT, origin)] = tuple(report)
        own = self.partitions.keys() & offsets.keys()
        records |= {reports.offset_name(at): offsets[at] for at in own}
        outbox = outgoing.outbox[Partition(str(self._names.offsets), 0)]
        outbox += [(name, pack(value), None) for name, value in records.items()]
        self._changed, self.has_news = set(), False

    def _note_reports(self, records: reports.Named) -> None:
        """Some are read twice after a takeover, so an older one is passed over."""
        for name, value in records.items():
            kind, numbers = parts_of(name)
            if kind == REPORT and (known := self._reports.get(numbers[0])):
                report = Report(*value)
                self._reports[numbers[0]] = report if report.serial >= known.serial else known

    def _take_over(self, origin: int, position: int) -> None:
        report = self._reports[origin]
        # By the clock, so that numbers still rise if the offsets topic was lost.
        self._update(origin, position=position, serial=report.serial or time.time_ns() // 1000)
        if self._watch and report.clock:
            self._watch.clock(origin, report.clock[0]).restore(report.clock[1])

    def _forward(self, origin: int, records: list[Record], outgoing: Outgoing, now: float) -> None:
        size = reports.EVENTS_A_RELEASE
        size = min(size, _EVENTS_A_TICK * len(self._targets)) if self._watch else size
        self._update(origin, rank=(records[-1][3], 0.0))  # even if none of them goes on
        for run in self._router.route(
            origin, records, self._reports[origin].serial, size, outgoing
        ):
            self._order.add(run, now)
            self._update(origin, serial=run.end)
            if self._watch:
                self._keep_time(self._watch, run, size, outgoing, now)
        if self._watch and (clock := self._watch.clocks.get(origin)):
            clock.watermark.note_arrival(records[-1][3] / 1000, time.time())

    def _keep_time(
        self, watch: SilenceWatch, run: Run, events_a_tick: int, outgoing: Outgoing, now: float
    ) -> None:
        origin, clock, last = run.origin, None, run.end - 1
        for event_time, key in zip(run.times, run.keys, strict=True):
            if event_time is not None:
                clock = clock or watch.clock(origin, event_time)
                clock.hear(event_time, key)
        serial, when = self._ticked.setdefault(origin, (run.serial - 1, now))
        is_due = last - serial >= events_a_tick or now - when > _SECONDS_A_TICK * len(self._targets)
        if clock and is_due:
            self._ticked[origin] = last, now
            rank = run.timestamps[-1], run.times[-1] or 0.0
            message = (None, held_tick(Tick(origin, clock.now), last, rank), None)
            for partition in self._targets:
                outgoing.outbox[partition].append(message)

    def _update(self, origin: int, **changes: Any) -> None:
        self._reports[origin] = self._reports[origin]._replace(**changes)
        self._changed.add(origin)

    def _heard(self, origin: int) -> int:
        return -1 if self._order.holds(origin) else self._reports[origin].position
