"""The models of one partition, and what the state topic does not know of them yet."""

import itertools
import logging
import math
import time
from collections import OrderedDict
from collections.abc import Iterator

from streamgen.core.errors import BadInput, SnapshotError
from streamgen.kafka.clients.interface import Partition, Record
from streamgen.kafka.records.intake import Intake
from streamgen.kafka.records.outgoing import Outgoing
from streamgen.kafka.records.payload import key_bytes, key_reader
from streamgen.kafka.state import snapshots
from streamgen.kafka.state.in_force import InForce, as_it_was, check_replayable, in_force
from streamgen.kafka.state.snapshots import Changes, Head, StoredKey, StoredPartition
from streamgen.kafka.topics.names import kafka_settings, topic_names
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.keys.room import Room
from streamgen.pipeline.keys.silence import Rhythm, SilenceWatch
from streamgen.pipeline.keys.table import Entry, KeyTable
from streamgen.pipeline.scorer import Scorer
from streamgen.pipeline.state_file import state_shape

log = logging.getLogger(__name__)

_SLICE_BYTES = 8 << 20


class Shard:
    """Between transactions it stands exactly at `offset`, the group's committed offset.

    A worker's shards share one `room`.
    """

    def __init__(
        self, config: PipelineConfig, number: int, partitions: int, room: Room | None = None
    ) -> None:
        self._config, self._names = config, (names := topic_names(config))
        self.partition = Partition(names.scored, number)
        self.state_partition = Partition(names.state, number)
        self.offset = 0
        # Collections and not methods: a cycle would keep a dropped shard's models in memory.
        self._evicted: list[str | None] = []
        self._claimants: set[str | None] = set()
        self._table = KeyTable(
            room or Room(config.keys.limit), self._evicted.append, self._claimants.add
        )
        self.watch = SilenceWatch()
        self._work_under(config, in_force(config))
        self.shape = state_shape(config, self.scorer.kind) | {"kafka.input": names.input}
        if config.events.key is not None:
            self.shape["kafka.input_is_keyed"] = names.repartition is None
        # The offset and the arrival of each key's first event since its snapshot, oldest first.
        self.unsaved: OrderedDict[str | None, tuple[int, float]] = OrderedDict()
        self._partitions = partitions
        self._changes: Changes = {}
        self._save_at_once: set[str | None] = set()
        self._parts: dict[str | None, int] = {}  # only of keys that take several records
        self._saved_through: dict[str | None, int] = {}  # only while restoring

    @property
    def is_outdated(self) -> bool:
        """It was restored under other settings than the present ones, and must `adopt` those."""
        return self.settings != in_force(self._config)

    def process(self, records: list[Record], outgoing: Outgoing) -> None:
        """Score and learn each record. Only a fault of its own makes it a dead letter."""
        judge, entries, unsaved = self.scorer.judge, self._table.entries, self.unsaved
        hear = self.watch.hear if self._is_watched else None
        topic, now, evictions = self._names.input, time.monotonic(), self._table.evictions
        has_key_field = self._config.events.key is not None
        scored = warming_up = anomalous = 0
        thresholds = 0.0

        def on_tick(origin: int, stream_time: float) -> None:
            self.watch.advance(origin, stream_time)
            if hear:
                self._report_silences(origin, outgoing)

        for event, record, payload, place in self._intake.events(records, outgoing, on_tick):
            origin, offset, item = place
            entity, position, key = event.key, record[0], record[1]
            is_new = entity not in entries
            # Marked first: a user's model may change and then fail, and a replay must repeat that.
            if not is_new and entity not in unsaved:
                unsaved[entity] = (position, now)
            source = {"topic": topic, "partition": origin, "offset": offset}
            if item is not None:
                source["item"] = item
            try:
                result = judge(event, source, position)
            except BadInput as error:
                outgoing.dead_letter(record, payload, place, str(error))
                continue
            except Exception:
                log.error("stopping with nothing committed, as the model failed on %s", source)
                raise
            if is_new:
                self._note_newcomer(entity, position, item, outgoing)
            while self._evicted:
                self._forget(self._evicted.pop())
            if has_key_field:
                key = None if entity is None else entity.encode()
            outgoing.result(key, result, origin)
            scored += 1
            if result["warming_up"]:
                warming_up += 1
            else:
                thresholds += result["threshold"]
            anomalous += result["anomalous"]
            if hear and entity and (at := event.time) is not None:
                if entity not in entries:
                    self.watch.overhear(at, origin)
                elif hear(entity, at, origin, position):
                    self._report_silences(origin, outgoing)
        outgoing.thresholds += thresholds
        outgoing.tally.update(
            events=scored,
            judged_events=scored - warming_up,
            anomalous=anomalous,
            evictions=self._table.evictions - evictions,
        )

    def save_oldest(self) -> int:
        """Add a snapshot of the key that has been unsaved longest, and return its bytes."""
        return self._save(next(iter(self.unsaved)))

    def seal(self, outgoing: Outgoing) -> None:
        """Add everything that a restore at `offset` would need."""
        for key in self._save_at_once & self.unsaved.keys():
            self._save(key)
        for key in self._claimants:
            self._changes |= snapshots.claim_record(key, self._table.claims.get(key))
        head = Head(
            shape=self.shape,
            partitions=self._partitions,
            offset=self.offset,
            replay_from=next(iter(self.unsaved.values()))[0] if self.unsaved else self.offset,
            keys=len(self._table),
            stream_times=self.watch.stream_times(),
            settings=self.settings,
        )
        outgoing.outbox[self.state_partition] += snapshots.messages(self._changes, head)
        self._changes = {}
        self._save_at_once.clear()
        self._claimants.clear()

    def recall(self, head: Head) -> None:
        """Begin a restore, under the settings that were in force at `head`."""
        if head.settings == self.settings:
            return
        if head.replay_from < head.offset:
            check_replayable(self._config, head.settings)
        earlier = self._config if head.settings is None else as_it_was(self._config, head.settings)
        self._work_under(earlier, head.settings)

    def load(self, state: StoredPartition, key: str | None) -> None:
        """Restore one key, as it was saved."""
        if parts := state.parts(key):
            self._parts[key] = parts
        saved, reported = state.take(key)
        kind = self.scorer.kind
        model = kind.create() if saved.snapshot is None else kind.load(saved.snapshot)
        self._table.add(key, Entry(model, saved.seen, saved.last))
        self._saved_through[key] = saved.through
        if key is not None and (saved.rhythm is not None or reported is not None):
            self.watch.rhythms[key] = Rhythm.restored(saved.rhythm, reported)

    def replay(self, records: list[Record]) -> None:
        """Learn again what the snapshots lack. Nothing is written, created or evicted."""
        table, learn, now = self._table, self.scorer.kind.learn, time.monotonic()
        for event, record, _, place in self._intake.events(records, None, self.watch.advance):
            entity, position = event.key, record[0]
            if position < self._saved_through.get(entity, math.inf):
                if self._is_watched and entity and event.time is not None:
                    self.watch.overhear(event.time, place[0])
                continue
            self.unsaved.setdefault(entity, (position, now))
            entry = table.entries[entity]
            try:
                learn(entry.model, event)
            except BadInput:
                continue  # it became a dead letter the first time
            table.touch(entity, entry, position)
            if self._is_watched and entity and event.time is not None:
                self.watch.hear(entity, event.time, place[0], position)

    def finish_restore(self, state: StoredPartition, head: Head) -> None:
        """Stand at `head`, once every key is loaded and the replay is over."""
        self.offset = head.offset
        self._table.replace(self._table.entries, state.claims())
        self.watch.resume(head.stream_times)
        self._saved_through = {}

    def adopt(self) -> Iterator[bool]:
        """Change over to the present settings, yielding True where a commit must follow.

        All that was learned under the earlier ones is saved first, so no replay spans the change.
        """
        size = 0
        for size_of_key in itertools.chain(self._save_all(), self._respell_keys()):
            if (size := size + size_of_key) > _SLICE_BYTES:
                size = 0
                yield True
        earlier, settings = self.scorer.kind, in_force(self._config)
        has_new_thresholds = (
            self.settings is not None and self.settings["model"] != settings["model"]
        )
        self._work_under(self._config, settings)
        for entry in self._table.entries.values() if has_new_thresholds else ():
            entry.model = self.scorer.kind.load(earlier.dump(entry.model))
            yield False
        yield True

    def _work_under(self, config: PipelineConfig, settings: InForce | None) -> None:
        """The first release stored no settings, and did not read Avro in a record's key."""
        self.settings = settings
        self.scorer = Scorer(config, self._table)
        self._intake = Intake(config, self.partition.number, has_raw_keys=settings is None)
        self._is_watched = config.keys.silence

    def _save_all(self) -> Iterator[int]:
        while self.unsaved:
            yield self.save_oldest()

    def _respell_keys(self) -> Iterator[int]:
        """Give a model whose key was taken with its Avro framing the entity that is inside it."""
        if self._config.events.key is not None:
            return
        table, read_key = self._table, key_reader(kafka_settings(self._config).schema_registry)
        for raw in [key for key in table.entries if key and key.startswith("\0")]:
            if (entity := read_key(key_bytes(raw))) == raw:
                continue
            entry = table.remove(raw)
            self._forget(raw)
            if entity in table.entries:  # it was written with several schemas
                entry = max(entry, table.remove(entity), key=lambda rival: rival.last)
            table.add(entity, entry)
            yield self._save(entity)
        table.replace(table.entries, table.claims)

    def _save(self, key: str | None) -> int:
        self.unsaved.pop(key, None)
        entry, rhythm = self._table.entries[key], self.watch.rhythms.get(key or "")
        try:
            snapshot = self.scorer.kind.dump(entry.model)
        except SnapshotError as error:
            raise SnapshotError(f"the model of key {key!r} cannot be saved: {error}") from None
        timing = None if rhythm is None else rhythm.stored()
        state = StoredKey(self.offset, entry.seen, entry.last, timing, snapshot)
        records = snapshots.model_records(key, state)
        if key in self._parts:
            self._changes |= snapshots.tombstones(key, self._parts.pop(key), has_silence=False)
        if len(records) > 1:
            self._parts[key] = len(records) - 1
        self._changes |= records
        return sum(len(name) + len(value or b"") for name, value in records.items())

    def _note_newcomer(
        self, key: str | None, position: int, item: int | None, outgoing: Outgoing
    ) -> None:
        outgoing.has_new_keys = True
        if key not in self._table.entries:
            outgoing.unjudged[key] += 1
            return
        self.unsaved[key] = (position, time.monotonic())
        self._changes |= snapshots.model_records(key, StoredKey(through=position))
        if item:  # a replay would begin with the record's first event, which this model never saw
            self._save_at_once.add(key)

    def _report_silences(self, origin: int, outgoing: Outgoing) -> None:
        for silence in self.watch.silences(origin):
            key = silence["key"]
            self._changes |= snapshots.silence_record(key, self.watch.rhythms[key].last)
            outgoing.alert(key.encode(), silence, origin)
            outgoing.tally["silences"] += 1

    def _forget(self, key: str | None) -> None:
        self.unsaved.pop(key, None)
        rhythm = self.watch.rhythms.pop(key or "", None)
        has_silence = rhythm is not None and rhythm.reported is not None
        self._changes |= snapshots.tombstones(key, self._parts.pop(key, 0), has_silence)
