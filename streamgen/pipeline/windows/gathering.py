"""Putting a batch's events in their keys' windows."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from streamgen.core.errors import BadInput
from streamgen.pipeline.events.batches import Batch, Places
from streamgen.pipeline.keys.table import Entry, KeyTable
from streamgen.pipeline.logs.logbook import gather
from streamgen.pipeline.output import Output
from streamgen.pipeline.windows.rows import Rows
from streamgen.pipeline.windows.windows import Windows


class Gathering:
    """One batch. `create` makes a new key's series."""

    def __init__(
        self,
        batch: Batch,
        places: Places,
        windows: Windows,
        table: KeyTable,
        create: Callable[[], Any],
    ) -> None:
        self._batch, self._places, self._windows, self._table = batch, places, windows, table
        self._create, nothing = create, [None] * len(batch)
        self._entities, self._peers = (batch.extras.get(n, nothing) for n in ("entity", "peers"))
        self._texts = batch.extras.get("texts")
        self._rows, self._numbers = Rows(batch), windows.grid.numbers(batch.times)

    def add(self, rows: Sequence[int], output: Output, settle: Callable[[], object] | None) -> None:
        """Gather events between which no window closes. Keys are evicted only with a `settle`."""
        keys, table, positions = self._batch.keys, self._table, self._places.positions
        for own in self._by_admission(rows):
            key, position = keys[own[0]], positions[own[0]]
            if key in table.entries:
                if (growth := self._add_known(own, output)) > 0 and settle:
                    table.shed(growth, positions[own[-1]])
            elif not table.may_enter(key, position):
                table.turn_away(key, position)
                output.unjudged[key] += 1
            elif self._put(key, series := self._create(), own, output):
                table.enter(key, Entry(series, 1, position))
                output.admitted.append(own[0])
            if table.departed and settle:
                settle()

    def _by_admission(self, rows: Sequence[int]) -> Iterator[Sequence[int]]:
        """Yield each event of a key that has no model by itself, and the runs between those."""
        keys, entries, start = self._batch.keys, self._table.entries, 0
        if entries.keys() >= set(map(keys.__getitem__, rows)):
            yield from [rows] if rows else ()
            return
        while start < len(rows):
            end = start
            while end < len(rows) and keys[rows[end]] in entries:
                end += 1
            yield rows[start : (start := max(end, start + 1))]

    def _add_known(self, rows: Sequence[int], output: Output) -> int:
        """Return the bytes that the keys' models have grown by."""
        keys, numbers, table = self._batch.keys, self._numbers, self._table
        positions = self._places.positions
        groups: defaultdict[tuple[Any, Any], list[int]] = defaultdict(list)
        for row in rows:
            groups[keys[row], numbers[row]].append(row)
        counts: dict[Any, tuple[int, int]] = {}
        for (key, _), own in groups.items():
            if self._put(key, table.entries[key].model, own, output):
                table.unsaved.setdefault(key, positions[own[0]])
                last, count = counts.get(key, (0, 0))
                counts[key] = max(last, own[-1]), count + len(own)
        growth = 0
        for key, (last, count) in sorted(counts.items(), key=lambda item: item[1]):
            growth += table.touch(key, table.entries[key], positions[last], count)
        return growth

    def _put(self, key: str | None, series: Any, rows: Sequence[int], output: Output) -> bool:
        last = rows[-1]
        try:
            window = self._windows.add(key, series, self._numbers[last], self._rows.of(rows))
        except BadInput as error:
            output.refused |= dict.fromkeys(rows, error.with_traceback(None))
            return False
        for texts in filter(None, map(self._texts.__getitem__, rows)) if self._texts else ():
            gather(window.lines, texts)
        entity, peers = self._entities[last], self._peers[last]
        window.latest = self._places.sources[last], self._batch.offsets[last], entity, peers
        output.windowed += len(rows)
        return True
