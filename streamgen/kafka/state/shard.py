"""One partition's operator, between its records, its transactions and the state topic."""

import itertools
import logging
import math
import time
from collections import deque
from collections.abc import Iterator

from streamgen.kafka.clients.interface import Partition, Record
from streamgen.kafka.records.intake import Intake, Row
from streamgen.kafka.records.outgoing import Outgoing
from streamgen.kafka.records.payload import key_bytes, key_reader
from streamgen.kafka.repartition.merger import Bookmark, Merger
from streamgen.kafka.state import snapshots
from streamgen.kafka.state.changelog import Changelog
from streamgen.kafka.state.in_force import InForce, as_it_was, check_replayable, in_force
from streamgen.kafka.state.snapshots import Head, StoredPartition
from streamgen.kafka.topics.names import kafka_settings, topic_names
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.events.batches import Batch
from streamgen.pipeline.events.decoding import batch_size
from streamgen.pipeline.incidents.commands import Command, Confirmation, spell_record
from streamgen.pipeline.keys.budget import Budget
from streamgen.pipeline.keys.silence import Tick
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.output import Output
from streamgen.pipeline.state import State
from streamgen.pipeline.state_file import state_shape
from streamgen.pipeline.windows.clock import Closing

log = logging.getLogger(__name__)

_SLICE_BYTES = 8 << 20


class Shard:
    """Between transactions it stands exactly at `offset`, the group's committed offset.

    A worker's shards share one `budget`.
    """

    def __init__(
        self, config: PipelineConfig, number: int, partitions: int, budget: Budget | None = None
    ) -> None:
        self._config, self._names = config, (names := topic_names(config))
        self.partition = Partition(names.scored, number)
        self.state_partition = Partition(names.state, number)
        self.commands_from, self._partitions = 0, partitions
        self.changelog = Changelog(budget or Budget(config))
        state = State(self.changelog.table, is_whole=partitions == 1, is_tracked=True)
        self.operator = Operator(config, state, keeps_time=names.repartition is None)
        self.settings: InForce | None = in_force(config)
        self._intake = Intake(config, names.repartition is not None)
        self._merger = Merger(by_time=bool(config.window)) if names.repartition else None
        inputs = names.input if len(names.inputs) == 1 else list(names.inputs)
        self.shape = state_shape(config, self.operator.store) | {"kafka.input": inputs}
        if config.events.key is not None:
            self.shape["kafka.input_is_keyed"] = names.repartition is None
        elif kafka_settings(config).repartition:
            self.shape["kafka.repartition"] = True
        #: The records that wait, and the work in hand, while windows take several commits.
        self._waiting: deque[Record] = deque()
        self._work: Iterator[tuple[Output, Batch | None, list[Row]]] | None = None
        self._has_news = False
        self._saved_through: dict[str | None, int] = {}  # only while restoring

    @property
    def offset(self) -> int:
        return self.operator.state.position

    @offset.setter
    def offset(self, offset: int) -> None:
        self.operator.state.position = offset

    @property
    def is_outdated(self) -> bool:
        """It was restored under other settings than the present ones, and must `adopt` those."""
        return self.settings != in_force(self._config)

    @property
    def is_busy(self) -> bool:
        """It has work with no new input, and stands short of the records that it was given."""
        return self.has_read_ahead or self.operator.state.progress.is_behind

    @property
    def has_read_ahead(self) -> bool:
        """It holds records from past its offset, and so could not be given them again."""
        return bool(self._work or self._waiting)

    @property
    def has_news(self) -> bool:
        """It has changed in a way that its offset does not show."""
        return self._has_news or self.operator.state.side.has_changes

    def has_new_key(self, records: list[Record]) -> bool:
        """Say whether any of these records of the input has a key that has no model here."""
        batch, _ = self._intake.read(records, self.partition.number)
        return any(key not in self.operator.table.entries for key in filter(None, batch.keys))

    def process(
        self, records: list[Record], outgoing: Outgoing, deadline: float = math.inf
    ) -> None:
        """Take in records, as far as one transaction can hold the windows that they close.

        It begins no further batch after `deadline`, a monotonic time.
        """
        self._waiting.extend(self._merger.take(records) if self._merger else records)
        while self.is_busy:
            self._work = self._work or self._run_next()
            try:
                step = next(self._work, None)
            except Exception:
                log.error(
                    "stopping with nothing committed, from %s at %d", self.partition, self.offset
                )
                raise
            if step is None:
                self._work = None
                if time.monotonic() > deadline:
                    return
                continue
            self._send(*step, outgoing)
            if self.operator.state.progress.is_behind:
                return

    def tick(self, notice: Closing | Tick, outgoing: Outgoing) -> None:
        """Let time move on, while it is not busy."""
        self._work = ((output, None, []) for output in self.operator.tick(notice))
        self.process([], outgoing)

    def obey(self, command: Command, offset: int, outgoing: Outgoing) -> None:
        """Apply the command at `offset` of the commands topic, and confirm it."""
        found, self.commands_from = self.operator.obey(command), offset + 1
        self._send(self.operator.state.take_output(), None, [], outgoing)
        confirmation = Confirmation(
            confirms=command.id,
            partition=self.partition.number,
            partitions=self._partitions,
            offset=self.offset,
            found=found,
        )
        outgoing.outbox[Partition(self._names.commands, 0)].append(
            (None, spell_record(confirmation), None)
        )
        self._has_news = True

    def save_oldest(self) -> int:
        """Add a snapshot of the key that has been unsaved longest, and return its bytes."""
        return self.changelog.save(next(iter(self.operator.table.unsaved)), self.operator)

    def checkpoint(self, outgoing: Outgoing) -> None:
        """Add everything that a restore at `offset` would need."""
        operator, table = self.operator, self.operator.table
        self._send(operator.state.take_output(), None, [], outgoing)
        changes = self.changelog.take(operator)
        changes |= snapshots.side_records(operator.state.side.take_changes())
        replay_from = next(iter(table.unsaved.values()), self.offset)
        head = Head(self.shape, self._partitions, self.offset, replay_from, len(table))
        head.replay_at(self.bookmark(replay_from))
        head.settings, head.commands_from = self.settings, self.commands_from
        head.time = operator.dump_time()
        outgoing.outbox[self.state_partition] += snapshots.messages(changes, head)
        self._has_news = False

    def bookmark(self, position: int) -> Bookmark | None:
        """Return what a replay of the repartition topic from `position` needs."""
        return self._merger.bookmark(position) if self._merger else None

    def recall(self, state: StoredPartition, head: Head) -> None:
        """Begin a restore, under the settings that were in force at `head`."""
        if (stored := head.settings) != self.settings:
            if head.replay_from < head.offset:
                check_replayable(self._config, stored)
            self._configure(
                self._config if stored is None else as_it_was(self._config, stored), stored
            )
        self.operator.state.side.restore(state.side_items())
        self.operator.restore_time(head.time)
        self.commands_from = head.commands_from
        if self._merger and head.bookmark:
            self._merger.start_at(Bookmark(*head.bookmark))

    def load(self, state: StoredPartition, key: str | None) -> None:
        """Restore one key, as it was saved."""
        self._saved_through[key] = self.changelog.load(state, key, self.operator)

    def replay(self, records: list[Record]) -> None:
        """Learn again what the snapshots lack. Nothing is written."""
        records = self._merger.take(records) if self._merger else records
        batch, rows = self._intake.read(records, self.partition.number)
        self.operator.replay(batch, self._intake.places(rows), self._saved_through)

    def finish_restore(self, state: StoredPartition, head: Head) -> None:
        """Stand at `head`, once every key is loaded and the replay is over."""
        self.operator.resume(head.offset, head.time)
        self.operator.table.replace(self.operator.table.entries, state.claims())
        self._saved_through = {}

    def adopt(self) -> Iterator[bool]:
        """Change over to the present settings, yielding True where a commit must follow.

        All that was learned under the earlier ones is saved first, so no replay spans the change.
        """
        size = 0
        for size_of_key in itertools.chain(self._save_all(), self._decode_raw_keys()):
            if (size := size + size_of_key) > _SLICE_BYTES:
                size = 0
                yield True
        earlier, was = self.operator.store, self.settings
        self._configure(self._config, settings := in_force(self._config))
        # A model takes on new thresholds, and a new choice of fields, as it is loaded.
        for entry in self.operator.table.entries.values() if was not in (None, settings) else ():
            entry.model = self.operator.store.load(earlier.dump(entry.model))
            yield False
        yield True

    def _configure(self, config: PipelineConfig, settings: InForce | None) -> None:
        """Format version 1 stored no settings, and its keys kept their Avro framing."""
        self.settings = settings
        self.operator.configure(config)
        self._intake = Intake(config, self._names.repartition is not None, settings is None)

    def _run_next(self) -> Iterator[tuple[Output, Batch | None, list[Row]]]:
        count = min(len(self._waiting), batch_size(self._config))
        records = [self._waiting.popleft() for _ in range(count)]
        while self._waiting and self._waiting[0][0] == records[-1][0]:  # released together
            records.append(self._waiting.popleft())
        batch, rows = self._intake.read(records, self.partition.number)
        for output in self.operator.run(batch, self._intake.places(rows)):
            yield output, batch, rows
        if records and (clock := self.operator.clock(self.partition.number)):
            clock.watermark.note_arrival(records[-1][3] / 1000, time.time())

    def _send(
        self, output: Output, batch: Batch | None, rows: list[Row], outgoing: Outgoing
    ) -> None:
        number, has_key_field = self.partition.number, self._config.events.key is not None
        if output.rows:
            own = list(map(rows.__getitem__, output.rows))
            origins = [row.place[0] for row in own]
        else:
            origins = [number] * len(output.results)
        if output.rows and not has_key_field:  # the record's own bytes, which may be Avro
            keys = [row.record[1] for row in own]
        else:
            keys = [key.encode() if key else None for key in output.results.keys()]  # noqa: SIM118
        outgoing.add_results(keys, output.results, origins)
        for row, error in sorted(output.refused.items()):
            outgoing.refuse(*rows[row][:3], error)
        for change in output.changes:
            outgoing.incident(change, number)
        for silence, origin in output.silences:
            outgoing.alert(silence.key.encode(), silence.record(), origin)
        admitted = (
            {batch.keys[row]: rows[row].record[0] for row in output.admitted} if batch else {}
        )
        outgoing.new_keys |= admitted.keys() | output.unjudged.keys()
        outgoing.unjudged.update(output.unjudged)
        outgoing.tally.update(
            silences=len(output.silences),
            windowed_events=output.windowed,
            evictions=self.changelog.follow(self.operator, admitted, output),
        )
        self._has_news |= bool(output.results or output.silent_keys or self.operator.state.urgent)

    def _save_all(self) -> Iterator[int]:
        while self.operator.table.unsaved:
            yield self.save_oldest()

    def _decode_raw_keys(self) -> Iterator[int]:
        """Rename each model that was stored under raw Avro key bytes to the decoded key."""
        if self._config.events.key is not None:
            return
        table, read_key = self.operator.table, key_reader(self._config)
        for raw in [key for key in table.entries if key and key.startswith("\0")]:
            if (entity := read_key(key_bytes(raw), 0)) == raw:
                continue
            entry = table.remove(raw)
            self.changelog.forget(raw)
            self.operator.state.watch.reporters.pop(raw, None)
            if entity in table.entries:  # it was written with several schemas
                entry = max(entry, table.remove(entity), key=lambda rival: rival.last)
            table.add(entity, entry)
            yield self.changelog.save(entity, self.operator)
        table.replace(table.entries, table.claims)
