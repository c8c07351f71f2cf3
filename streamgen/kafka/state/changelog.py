"""What the state topic does not know yet of one partition's keys."""

import time
from collections import deque
from collections.abc import Mapping

from streamgen.core.errors import SnapshotError
from streamgen.kafka.state import snapshots
from streamgen.kafka.state.snapshots import Changes, StoredKey, StoredPartition
from streamgen.pipeline.keys.budget import Budget
from streamgen.pipeline.keys.silence import Reporter
from streamgen.pipeline.keys.table import Entry, KeyTable
from streamgen.pipeline.operator import Operator
from streamgen.pipeline.output import Output


class Changelog:
    """Follows the operator that has `table`."""

    def __init__(self, budget: Budget) -> None:
        self._evicted: list[str | None] = []
        self._claimants: set[str | None] = set()
        self.table = KeyTable(budget, self._evicted.append, self._claimants.add)
        self._changes: Changes = {}
        self._parts: dict[str | None, int] = {}  # only of keys that take several records
        self._has_silence: set[str | None] = set()
        self._evictions = 0
        #: Offsets, each with when the changes at it and before were first asked about.
        self._ages: deque[tuple[int, float]] = deque()

    def load(self, state: StoredPartition, key: str | None, operator: Operator) -> int:
        """Restore one key, and return the offset at which it was saved."""
        if parts := state.parts(key):
            self._parts[key] = parts
        (saved, reported), store = state.take(key), operator.store
        model = store.create() if saved.snapshot is None else store.load(saved.snapshot)
        self.table.add(key, Entry(model, saved.seen, saved.last))
        if reported is not None:
            self._has_silence.add(key)
        if key is not None and (saved.rhythm is not None or reported is not None):
            operator.state.watch.reporters[key] = Reporter.restored(saved.rhythm, reported)
        return saved.through

    def save(self, key: str | None, operator: Operator) -> int:
        """Add a key's snapshot, and return its bytes."""
        self.table.unsaved.pop(key, None)
        entry, reporter = self.table.entries[key], operator.state.watch.reporters.get(key or "")
        try:
            snapshot = operator.store.dump(entry.model)
        except SnapshotError as error:
            raise SnapshotError(f"the model of key {key!r} cannot be saved: {error}") from None
        rhythm = None if reporter is None else reporter.dump()
        state = StoredKey(operator.state.position, entry.seen, entry.last, rhythm, snapshot)
        records = snapshots.model_records(key, state)
        if key in self._parts:
            self._changes |= snapshots.tombstones(key, self._parts.pop(key), has_silence=False)
        if len(records) > 1:
            self._parts[key] = len(records) - 1
        self._changes |= records
        return sum(len(name) + len(value or b"") for name, value in records.items())

    def follow(self, operator: Operator, admitted: Mapping[str | None, int], output: Output) -> int:
        """Note the keys that have gone, come at an offset, or fallen silent. Count evictions."""
        # Events may share an offset, and a replay must not learn those from before a key came.
        operator.state.urgent |= admitted.keys() & {*self._evicted, *output.unjudged}
        while self._evicted:
            self.forget(self._evicted.pop())
        for key, offset in admitted.items():
            if key in self.table.entries:
                self._changes |= snapshots.model_records(key, StoredKey(through=offset))
        for key in output.silent_keys:
            if (
                reporter := operator.state.watch.reporters.get(key)
            ) and reporter.reported is not None:
                self._changes |= snapshots.silence_record(key, reporter.reported)
                self._has_silence.add(key)
        before, self._evictions = self._evictions, self.table.evictions
        return self._evictions - before

    def forget(self, key: str | None) -> None:
        self._changes |= snapshots.tombstones(
            key, self._parts.pop(key, 0), key in self._has_silence
        )
        self._has_silence.discard(key)

    def longest_wait(self, offset: int) -> tuple[int, float]:
        """Return the offset of the oldest change that is unsaved, and its age in seconds."""
        oldest, ages, now = next(iter(self.table.unsaved.values())), self._ages, time.monotonic()
        if not ages or ages[-1][0] < offset:
            ages.append((offset, now))
        while ages[0][0] <= oldest and len(ages) > 1:
            ages.popleft()
        return oldest, now - ages[0][1]

    def take(self, operator: Operator) -> Changes:
        """Return all that the next commit must write of the keys."""
        for key in operator.state.urgent & self.table.unsaved.keys():
            self.save(key, operator)
        for key in self._claimants:
            self._changes |= snapshots.claim_record(key, self.table.claims.get(key))
        operator.state.urgent.clear()
        self._claimants.clear()
        changes, self._changes = self._changes, {}
        return changes
