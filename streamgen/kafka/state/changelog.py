"""What the state topic does not know yet of one partition's keys."""

import time
from collections import OrderedDict

from streamgen.core.errors import SnapshotError
from streamgen.kafka.state import snapshots
from streamgen.kafka.state.snapshots import Changes, StoredKey, StoredPartition
from streamgen.pipeline.keys.room import Room
from streamgen.pipeline.keys.silence import Rhythm, SilenceWatch
from streamgen.pipeline.keys.table import Entry, KeyTable
from streamgen.pipeline.models.kinds import ModelStore


class Changelog:
    """Follows `table` and `watch`. An `offset` is the one at which the partition stands."""

    def __init__(self, room: Room) -> None:
        # Collections and not methods: a cycle would keep a dropped shard's models in memory.
        self._evicted: list[str | None] = []
        self._claimants: set[str | None] = set()
        self.table = KeyTable(room, self._evicted.append, self._claimants.add)
        self.watch = SilenceWatch()
        #: The offset and the arrival of each key's first event since its snapshot, oldest first.
        self.unsaved: OrderedDict[str | None, tuple[int, float]] = OrderedDict()
        #: Keys that no replay may have to go back for, so the next commit saves them.
        self.urgent: set[str | None] = set()
        self.changes: Changes = {}
        self._parts: dict[str | None, int] = {}  # only of keys that take several records

    def load(self, state: StoredPartition, key: str | None, store: ModelStore) -> int:
        """Restore one key, and return the offset at which it was saved."""
        if parts := state.parts(key):
            self._parts[key] = parts
        saved, reported = state.take(key)
        model = store.create() if saved.snapshot is None else store.load(saved.snapshot)
        self.table.add(key, Entry(model, saved.seen, saved.last))
        if key is not None and (saved.rhythm is not None or reported is not None):
            self.watch.rhythms[key] = Rhythm.restored(saved.rhythm, reported)
        return saved.through

    def save(self, key: str | None, store: ModelStore, offset: int) -> int:
        """Add a key's snapshot, and return its bytes."""
        self.unsaved.pop(key, None)
        entry, rhythm = self.table.entries[key], self.watch.rhythms.get(key or "")
        try:
            snapshot = store.dump(entry.model)
        except SnapshotError as error:
            raise SnapshotError(f"the model of key {key!r} cannot be saved: {error}") from None
        timing = None if rhythm is None else rhythm.stored()
        state = StoredKey(offset, entry.seen, entry.last, timing, snapshot)
        records = snapshots.model_records(key, state)
        if key in self._parts:
            self.changes |= snapshots.tombstones(key, self._parts.pop(key), has_silence=False)
        if len(records) > 1:
            self._parts[key] = len(records) - 1
        self.changes |= records
        return sum(len(name) + len(value or b"") for name, value in records.items())

    def admit(self, key: str | None, position: int, item: int | None) -> None:
        """Note that a key got its model at `item` of the record at `position`."""
        self.unsaved[key] = (position, time.monotonic())
        self.changes |= snapshots.model_records(key, StoredKey(through=position))
        if item:  # a replay would begin with the record's first event, which this model never saw
            self.urgent.add(key)

    def forget(self, key: str | None) -> None:
        self.unsaved.pop(key, None)
        rhythm = self.watch.rhythms.pop(key or "", None)
        has_silence = rhythm is not None and rhythm.reported is not None
        self.changes |= snapshots.tombstones(key, self._parts.pop(key, 0), has_silence)

    def forget_evicted(self) -> None:
        while self._evicted:
            self.forget(self._evicted.pop())

    def take(self, store: ModelStore, offset: int) -> Changes:
        """Return all that the next commit must write of the keys."""
        for key in self.urgent & self.unsaved.keys():
            self.save(key, store, offset)
        for key in self._claimants:
            self.changes |= snapshots.claim_record(key, self.table.claims.get(key))
        self.urgent.clear()
        self._claimants.clear()
        changes, self.changes = self.changes, {}
        return changes
