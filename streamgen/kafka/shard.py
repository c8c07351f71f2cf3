"""The models of one partition, and what the state topic does not know of them yet."""

import logging
import math
import time
from collections import OrderedDict
from collections.abc import Iterator

from streamgen.core.errors import BadInput, SnapshotError, StreamgenError
from streamgen.kafka import stored
from streamgen.kafka.clients.interface import Partition, Record
from streamgen.kafka.forwarder import TICK, unwrap
from streamgen.kafka.names import kafka_settings, topic_names
from streamgen.kafka.outgoing import Outgoing
from streamgen.kafka.payload import key_text, parser
from streamgen.kafka.stored import Changes, Head, StoredKey, StoredPartition
from streamgen.pipeline.config import PipelineConfig
from streamgen.pipeline.events import Event
from streamgen.pipeline.keys import Entry
from streamgen.pipeline.scorer import Scorer
from streamgen.pipeline.silence import Rhythm, SilenceWatch
from streamgen.pipeline.state import state_shape

log = logging.getLogger(__name__)


class Shard:
    """Between transactions it stands exactly at `offset`, the group's committed offset."""

    def __init__(self, config: PipelineConfig, number: int, partitions: int) -> None:
        self._names = names = topic_names(config)
        self.partition = Partition(names.scored, number)
        self.state_partition = Partition(names.state, number)
        self.offset = 0
        # A list and not a method: a cycle would keep a dropped shard's models in memory.
        self._evicted: list[str | None] = []
        self.scorer = Scorer(
            config, math.ceil(config.keys.limit / partitions), self._evicted.append
        )
        self.watch = SilenceWatch()
        self.shape = state_shape(config, self.scorer.kind) | {"kafka.input": names.input}
        if config.events.key is not None:
            self.shape["kafka.input_is_keyed"] = names.repartition is None
        # The offset and the arrival of each key's first event since its snapshot, oldest first.
        self.unsaved: OrderedDict[str | None, tuple[int, float]] = OrderedDict()
        self._partitions = partitions
        self._parse = parser(kafka_settings(config).schema_registry)
        self._is_watched = config.keys.silence
        self._has_key_field = config.events.key is not None
        self._changes: Changes = {}
        self._parts: dict[str | None, int] = {}  # only of keys that take several records
        self._saved_through: dict[str | None, int] = {}  # only while restoring

    def process(self, records: list[Record], outgoing: Outgoing) -> None:
        """Score and learn each record."""
        judge, entries, unsaved = self.scorer.judge, self.scorer.table.entries, self.unsaved
        hear = self.watch.hear if self._is_watched else None
        topic, now, evictions = self._names.input, time.monotonic(), self.scorer.evictions
        scored = warming_up = anomalous = 0
        thresholds = 0.0
        for position, event, key, value, origin, offset in self._events(records, outgoing):
            entity = event.key
            is_new = entity not in entries
            # Marked first: a user's model may change and then fail, and a replay must repeat that.
            if not is_new and entity not in unsaved:
                unsaved[entity] = (position, now)
            source = {"topic": topic, "partition": origin, "offset": offset}
            try:
                result = judge(event, source, position)
            except Exception as error:
                outgoing.dead_letter(key, value, origin, offset, _reason(error))
                continue
            if is_new:
                outgoing.has_new_keys = True
                unsaved[entity] = (position, now)
                self._changes |= stored.model_records(entity, StoredKey(through=position))
                while self._evicted:
                    self._forget(self._evicted.pop())
            if self._has_key_field:
                key = None if entity is None else entity.encode()
            outgoing.result(key, result, origin)
            scored += 1
            if result["warming_up"]:
                warming_up += 1
            else:
                thresholds += result["threshold"]
            anomalous += result["anomalous"]
            if (
                hear
                and entity
                and (at := event.time) is not None
                and hear(entity, at, origin, position)
            ):
                self._report_silences(origin, outgoing)
        outgoing.thresholds += thresholds
        outgoing.tally.update(
            events=scored,
            judged_events=scored - warming_up,
            anomalous=anomalous,
            evictions=self.scorer.evictions - evictions,
        )

    def save_oldest(self) -> int:
        """Add a snapshot of the key that has been unsaved longest, and return its bytes."""
        key, _ = self.unsaved.popitem(last=False)
        entry, rhythm = self.scorer.table.entries[key], self.watch.rhythms.get(key or "")
        try:
            snapshot = self.scorer.kind.dump(entry.model)
        except SnapshotError as error:
            raise SnapshotError(f"the model of key {key!r} cannot be saved: {error}") from None
        timing = None if rhythm is None else rhythm.stored()
        state = StoredKey(self.offset, entry.seen, entry.last, timing, snapshot)
        records = stored.model_records(key, state)
        if key in self._parts:
            self._changes |= stored.tombstones(key, self._parts.pop(key), has_silence=False)
        if len(records) > 1:
            self._parts[key] = len(records) - 1
        self._changes |= records
        return sum(len(name) + len(value or b"") for name, value in records.items())

    def seal(self, outgoing: Outgoing) -> None:
        """Add everything that a restore at `offset` would need."""
        head = Head(
            shape=self.shape,
            partitions=self._partitions,
            offset=self.offset,
            replay_from=next(iter(self.unsaved.values()))[0] if self.unsaved else self.offset,
            keys=len(self.scorer.table.entries),
            stream_times=self.watch.stream_times(),
        )
        outgoing.outbox[self.state_partition] += stored.messages(self._changes, head)
        self._changes = {}

    def load(self, state: StoredPartition, key: str | None) -> None:
        """Restore one key, as it was saved."""
        if parts := state.parts(key):
            self._parts[key] = parts
        saved, reported = state.take(key)
        kind = self.scorer.kind
        model = kind.create() if saved.snapshot is None else kind.load(saved.snapshot)
        self.scorer.table.add(key, Entry(model, saved.seen, saved.last))
        self._saved_through[key] = saved.through
        if key is not None and (saved.rhythm is not None or reported is not None):
            self.watch.rhythms[key] = Rhythm.restored(saved.rhythm, reported)

    def replay(self, records: list[Record]) -> None:
        """Learn again what the snapshots lack. Nothing is written, created or evicted."""
        table, learn, now = self.scorer.table, self.scorer.kind.learn, time.monotonic()
        for position, event, _, _, origin, _ in self._events(records, None):
            entity = event.key
            if position < self._saved_through.get(entity, math.inf):
                if self._is_watched and entity and event.time is not None:
                    self.watch.overhear(event.time, origin)
                continue
            self.unsaved.setdefault(entity, (position, now))
            entry = table.entries[entity]
            try:
                learn(entry.model, event)
            except Exception:
                continue  # it became a dead letter the first time
            table.touch(entity, entry, position)
            if self._is_watched and entity and event.time is not None:
                self.watch.hear(entity, event.time, origin, position)

    def finish_restore(self, head: Head) -> None:
        """Stand at `head`, once every key is loaded and the replay is over."""
        self.offset = head.offset
        self.scorer.table.replace(self.scorer.table.entries)
        self.watch.resume(head.stream_times)
        self._saved_through = {}

    def _events(
        self, records: list[Record], outgoing: Outgoing | None
    ) -> Iterator[tuple[int, Event, bytes | None, bytes, int, int]]:
        """Yield (position, event, key, value, input partition, input offset) for good records."""
        parse, decode = self._parse, self.scorer.decode
        is_wrapped, origin = self._names.repartition is not None, self.partition.number
        for position, key, value, _ in records:
            if value is None:
                if outgoing:
                    outgoing.tally["tombstones"] += 1
                continue
            offset = position
            if is_wrapped:
                origin, offset, timestamp, value = unwrap(value)
                if offset == TICK:
                    self.watch.advance(origin, timestamp / 1000)
                    if outgoing and self._is_watched:
                        self._report_silences(origin, outgoing)
                    continue
            try:
                event = decode(parse(value), None if self._has_key_field else key_text(key))
            except BadInput as error:
                if outgoing:
                    outgoing.dead_letter(key, value, origin, offset, str(error))
                continue
            yield position, event, key, value, origin, offset

    def _report_silences(self, origin: int, outgoing: Outgoing) -> None:
        for silence in self.watch.silences(origin):
            key = silence["key"]
            self._changes |= stored.silence_record(key, self.watch.rhythms[key].last)
            outgoing.alert(key.encode(), silence, origin)
            outgoing.tally["silences"] += 1

    def _forget(self, key: str | None) -> None:
        self.unsaved.pop(key, None)
        rhythm = self.watch.rhythms.pop(key or "", None)
        has_silence = rhythm is not None and rhythm.reported is not None
        self._changes |= stored.tombstones(key, self._parts.pop(key, 0), has_silence)


def _reason(error: Exception) -> str:
    """Even a fault of our own must not let one event stop the stream for good."""
    if isinstance(error, StreamgenError):
        return str(error)
    log.error("the model failed on an event", exc_info=error)
    return f"the model failed: {error!r}"
