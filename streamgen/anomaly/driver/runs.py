"""A batch's events through their keys' engines, a run of them in each compiled call."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgen.anomaly.driver.columns import Cells, Columns
from streamgen.anomaly.driver.engine import Engine
from streamgen.anomaly.engine import step
from streamgen.anomaly.engine.state import FIRST_FIELD
from streamgen.anomaly.findings import Evidence
from streamgen.core.kernels import Floats, Ints

#: The rows of some events, and a column of values for each of their fields: a batch's "block",
#: which is no engine's block of memory.
FieldColumns = tuple[Sequence[int], Mapping[Any, Sequence[Any]]]


class Runs:
    """Row i has the time and offset `moments[i]`, and is for the engine that `owners[i]` has.

    The rows `alone` are never in a run, and nor is one that its engine has no place for. Rows are
    stored and learned owner by owner, so that an engine is brought into the cache only once.
    """

    def __init__(
        self,
        blocks: Sequence[FieldColumns],
        moments: Floats,
        owners: Ints,
        engines: list[Engine | None],
        alone: Collection[int],
        ranges: int,
    ) -> None:
        size, self._engines = len(owners), engines
        # The row in each slot of the arrays, each row's slot, and where each owner's slots end.
        self._row_in = np.argsort(owners, kind="stable")
        self._slot_of = np.empty(size, np.int64)
        self._slot_of[self._row_in] = np.arange(size)
        self._owners = owners[self._row_in]
        self._ends = np.bincount(owners, minlength=len(engines)).cumsum().tolist()
        self._blocks, self._cells = blocks, dict[int, dict[Hashable, Cells]]()
        self._block_of, self._place = np.full(size, -1), np.zeros(size, np.int64)
        for number, (rows, _) in enumerate(blocks):
            at = self._slot_of[rows] if len(rows) < size else self._slot_of
            self._block_of[at], self._place[at] = number, np.arange(len(rows))
        self._block_of[self._slot_of[list(alone)]] = -1
        self._texts: dict[Hashable, NDArray[np.object_]] = {}
        self._rows, self._addresses = moments[self._row_in], np.zeros(size, np.int64)
        # The distinct layouts, and for each owner the number of its own and its engine's address.
        self._layouts: dict[Columns, int] = {}
        #: The numeric fields of each layout.
        self.names: list[Sequence[Hashable]] = []
        self._layout_of, self._address_of = np.array([*map(self._enrol, engines)]).T.copy()
        self._learned_as, self._done = np.zeros(size, np.int64), bytearray(size + 1)
        self._most_ranges, self._out = ranges, np.zeros((size, step.VERDICT))
        self._lay_out(np.arange(size))
        self._learn(0, size)

    def end_of_run(self, start: int) -> int:
        """Return the first row from `start` on that has not been judged and learned."""
        return self._done.index(0, start)

    def resume(self, owner: int, engine: Engine | None, start: int) -> None:
        """Go on with an owner's rows from `start`, after one taken alone or an eviction."""
        low, end = self._ends[owner - 1] if owner else 0, self._ends[owner]
        if self._row_in[end - 1] < start:
            return
        first = low + int(self._row_in[low:end].searchsorted(start))
        (layout, address), self._engines[owner] = self._enrol(engine), engine
        if (layout, address) != (self._layout_of[owner], self._address_of[owner]):
            self._layout_of[owner], self._address_of[owner] = layout, address
            np.frombuffer(self._done, np.uint8)[self._row_in[first:end]] = 0
            self._lay_out(np.arange(first, end))
        self._learn(first, end)

    def judged(self, row: int, limit: int) -> tuple[Evidence, dict[Hashable, list[float]]]:
        """Return a learned row's evidence, and `[value, low, high]` for `limit` numeric fields."""
        cells = iter(self._out[slot := self._slot_of.item(row)].tolist())
        evidence = Evidence.of(*islice(cells, step.VERDICT))
        each = zip(self.names[self._learned_as[slot]][:limit], *[cells] * step.BAND, strict=False)
        ranges = {name: [value, low, high] for name, value, low, high, _ in each if low == low}
        return evidence, ranges

    def verdicts(self, rows: Ints) -> Floats:
        """Return the surprise, log-likelihood, threshold and importance of learned rows."""
        return self._out[self._slot_of[rows], : step.VERDICT]

    def ranges(self, rows: Ints, limit: int) -> tuple[Ints, Floats]:
        """Return each learned row's place in `names`, and its ranges. NaN stands for none."""
        most = min((self._out.shape[1] - step.VERDICT) // step.BAND, limit)
        slots = self._slot_of[rows]
        cells = self._out[slots, step.VERDICT : step.VERDICT + step.BAND * most]
        bands = cells.reshape(len(rows), most, step.BAND)
        return self._learned_as[slots], bands[:, :, : step.EXPECTED]

    def _learn(self, at: int, stop: int) -> None:
        """Learn some slots, each owner's up to one that is not ordinary or must be taken alone."""
        while at < stop:
            if self._addresses[at] and (engine := self._engines[self._owners[at]]):
                rest = self._addresses[at:stop], self._rows[at:stop], self._out[at:stop]
                end = at + step.advance(
                    *rest, engine.rule, engine.weights, False, step.LEARN_ORDINARY
                )
                self._note_learned(slice(at, at := end))
                if at == stop:
                    return
            at = self._ends[self._owners[at]]

    def _note_learned(self, slots: slice) -> None:
        np.frombuffer(self._done, np.uint8)[self._row_in[slots]] = 1
        self._learned_as[slots] = self._layout_of[owners := self._owners[slots]]
        for name, texts in self._texts.items():
            for owner, text in set(zip(owners.tolist(), texts[slots].tolist(), strict=True)):
                if text is not None and (own := self._engines[owner]):
                    own.keep_label(name, text)

    def _enrol(self, engine: Engine | None) -> tuple[int, int]:
        if engine is None:
            return -1, 0
        if (layout := self._layouts.get(engine.columns)) is None:
            layout = self._layouts[engine.columns] = len(self._layouts)
            self.names.append(engine.columns.numbers)
        return layout, engine.lend()

    def _lay_out(self, rows: Ints) -> None:
        self._addresses[rows] = 0
        blocks, layouts = self._block_of[rows], self._layout_of[self._owners[rows]]
        is_ready, known = (blocks >= 0) & (layouts >= 0), list(self._layouts)
        rows, groups = rows[is_ready], (blocks * len(known) + layouts)[is_ready]
        if not len(rows):
            return
        if (more := max(layout.width for layout in known) - self._rows.shape[1]) > 0:
            self._rows = np.hstack([self._rows, np.empty((len(self._rows), more))])
        ranges = min(max(len(layout.numbers) for layout in known), self._most_ranges)
        if (more := step.VERDICT + step.BAND * ranges - self._out.shape[1]) > 0:
            self._out = np.hstack([self._out, np.full((len(self._out), more), np.nan)])
        self._rows[rows, FIRST_FIELD:] = math.nan
        order = np.argsort(groups, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            block, layout = divmod(int(groups[own[0]]), len(known))
            self._fill(rows[own], block, known[layout])

    def _fill(self, rows: Ints, block: int, layout: Columns) -> None:
        places, fits = self._place[rows], np.ones(len(rows), bool)
        for name, (numbers, codes, _) in self._cells_of(block).items():
            for cells, at in (numbers, layout.number_at), (codes, layout.category_at):
                if cells is not None and name in at:
                    self._rows[rows, at[name]] = cells[places]
                elif cells is not None:
                    fits &= ~np.isfinite(cells[places])
            if name in layout.category_at:  # an identifier may spell a number, which `load` knows
                column = self._blocks[block][1][name]
                for row in np.flatnonzero(np.isfinite(numbers[places])).tolist():
                    fits[row] &= type(column[places[row]]) is not str
        self._addresses[rows] = self._address_of[self._owners[rows]] * fits

    def _cells_of(self, block: int) -> dict[Hashable, Cells]:
        if block not in self._cells:
            rows, columns = self._blocks[block]
            self._cells[block] = {name: Cells.of(column) for name, column in columns.items()}
            for name, cells in self._cells[block].items():
                if cells.texts is not None:
                    texts = self._texts.setdefault(name, np.full(len(self._rows), None, object))
                    texts[self._slot_of[rows]] = cells.texts
        return self._cells[block]
